"""What MkDocs adds to these pages: the README as the first, and the API reference from the docstrings."""

import inspect
import re
from pathlib import Path
from types import ModuleType
from typing import Any

from mkdocs.structure.files import File

import fewshot_tf as fs
from fewshot_tf.config.settings import PLAIN_DEFAULTS, SETTINGS

README = Path(__file__).parent.parent / "README.md"


def public_objects(module: ModuleType = fs, prefix: str = "fs") -> dict[str, Any]:
    """Everything in `__all__`, by the name that users write; each subpackage after the top level."""
    named = {f"{prefix}.{name}": getattr(module, name) for name in module.__all__}
    packages = {name: found for name, found in named.items() if module is fs and inspect.ismodule(found)}
    objects = {name: found for name, found in named.items() if name not in packages}
    for name, package in packages.items():
        objects |= public_objects(package, name)
    return objects


def on_files(files: Any, config: Any) -> None:
    text = re.sub(r"\[([^]]*)]\((?!http|docs/)[^)]*\)", r"\1", README.read_text(encoding="utf-8"))
    files.append(File.generated(config, "index.md", content=text.replace("](docs/", "](")))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if page.file.src_uri != "api.md":
        return markdown
    sections: dict[str, list[str]] = {}
    for name, found in public_objects().items():
        sections.setdefault(name.rpartition(".")[0], []).append(_entry(name, found))
    return "\n\n".join(
        [markdown, *("\n\n".join([f"## {name}", *entries]) for name, entries in sections.items())]
    )


def _entry(name: str, found: Any) -> str:
    """The names load lazily, so mkdocstrings is pointed at where each is defined."""
    path = found.__name__ if inspect.ismodule(found) else f"{found.__module__}.{found.__qualname__}"
    entry = f"::: {path}\n    options:\n      heading: {name}\n      toc_label: {name.rpartition('.')[2]}"
    if found is fs.FewShotModel:
        entry += "\n      inherited_members: [compile]\n      members: true"
    if found is fs.Config:
        entry += "\n      members: false\n      merge_init_into_class: false\n\n" + _settings_table()
    return entry


def _settings_table() -> str:
    rows = []
    for name, setting in SETTINGS.items():
        default = f"`{PLAIN_DEFAULTS[name]!r}`" if name in PLAIN_DEFAULTS else "the method's"
        rows.append(f"| `{name}` | {default} | {setting.description} |")
    return "\n".join(["| setting | default | meaning |", "|---|---|---|", *rows])

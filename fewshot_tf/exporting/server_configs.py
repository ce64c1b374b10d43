"""TF Serving's `models.config` and `batching.config`, kept beside the models' folders.

They are edited as text, so that a user's comments, settings and layout stay.
"""

import os
import re
import textwrap
from pathlib import Path
from typing import NamedTuple

from google.protobuf import text_encoding

from fewshot_tf.exporting.publishing import versions
from pipelines.errors import UserError
from pipelines.progress import log
from pipelines.storage import write_text

MOUNT, MISSING = "/models", "#missing# "
NO_MODELS = """\
# One block a model. This folder is mounted at /models, so its folder NAME is /models/NAME.
model_config_list {
}
"""
BATCHING = """\
# It counts pictures, or tasks for `episode`. A larger request is refused.
max_batch_size { value: 64 }
batch_timeout_micros { value: 5000 }
max_enqueued_batches { value: 100 }
num_batch_threads { value: 2 }
# Without it, episodes of different sizes that meet in a batch all fail.
pad_variable_length_inputs: true
"""
STRING = r""" "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' """
TOKEN = re.compile(rf"{STRING} | \#.* | \w+ | [^\s,;:]", re.VERBOSE)
BASE_PATH = re.compile(rf"base_path \s*:\s* ({STRING})", re.VERBOSE)


class ModelBlock(NamedTuple):
    start: int
    end: int
    name: str
    mount: str
    folder: str


def update_server_configs(root: Path) -> None:
    """Make the two files right for the models in `root`. A failure is only a warning."""
    try:
        _update_batching(root / "batching.config")
        # Again after writing, because another export may have published meanwhile.
        while _update_models(root / "models.config"):
            pass
    except (OSError, ValueError, UserError) as error:
        log.warning("The server's configs in %s were not updated, so check them by hand: %s", root, error)


def _update_batching(file: Path) -> None:
    if not file.exists():
        write_text(file, BATCHING)
    elif not re.search(r"(?m)^[^#\n]*pad_variable_length_inputs\s*:\s*[tT1]", file.read_text("utf-8")):
        log.warning("%s lacks 'pad_variable_length_inputs: true', so batched episodes may fail.", file)


def _update_models(file: Path) -> bool:
    """Whether it had to change."""
    old = file.read_text("utf-8-sig") if file.exists() else ""
    models = sorted(folder.name for folder in file.parent.glob("[!.]*") if _is_model(folder))
    text = re.sub(f"(?m)^{MISSING}", "", old) if TOKEN.sub(_unless_comment, old).strip() else old + NO_MODELS
    blocks, _ = _model_blocks(text)
    # A user who mounts this folder elsewhere shows where in the blocks of the models that are here.
    mounts = [block.mount for block in blocks if block.folder in models]
    mount = MOUNT if MOUNT in mounts or not mounts else mounts[0]
    for block in reversed(blocks):
        is_gone = block.folder not in models and not Path(block.mount, block.folder).is_dir()
        if block.mount == mount and is_gone:
            text = _without(text, block)
    # A block that the user commented out stays out.
    listed = {_unquoted(path).rstrip("/").rpartition("/")[2] for path in BASE_PATH.findall(text)}
    listed |= {block.name for block in blocks if block.mount != mount or block.folder in models}
    if added := "".join(_block_text(name, mount) for name in models if name not in listed):
        end = _model_blocks(text)[1]
        text = text[:end].rstrip(" \t").removesuffix("\n") + "\n" + added + text[end:]
    if text != old:
        write_text(file.resolve(), text)
        if text.count(MISSING) > old.count(MISSING):
            log.warning("A missing model would stop the server, so %s has its block commented out.", file)
    return text != old


def _is_model(folder: Path) -> bool:
    return os.access(folder, os.R_OK | os.X_OK) and bool(versions(folder))


def _unless_comment(token: re.Match[str]) -> str:
    return "" if token[0].startswith("#") else token[0]


def _model_blocks(text: str) -> tuple[list[ModelBlock], int]:
    """Each `config { … }` of the list, and the place of the brace that closes the list."""
    tokens = [token for token in TOKEN.finditer(text) if not token[0].startswith("#")]
    blocks, fields, depth, start = list[ModelBlock](), dict[str, str](), 0, 0
    is_list = tokens[0][0] == "model_config_list"
    for previous, token in zip(tokens, tokens[1:] if is_list else [], strict=False):
        if token[0] in "{<":
            depth += 1
            if depth == 2:
                start, fields = previous.start(), {}
        elif token[0] in "}>":
            depth -= 1
            if depth == 0:
                return blocks, token.start()
            if depth == 1:
                mount, _, folder = fields.get("base_path", "").rstrip("/").rpartition("/")
                blocks.append(ModelBlock(start, token.end(), fields.get("name", ""), mount, folder))
        elif depth == 2 and token[0][0] in "\"'":
            fields[previous[0]] = _unquoted(token[0])
        elif depth == 1 and token[0] != "config":
            break
    raise ValueError("models.config is not one model_config_list { config { … } … }.")


def _without(text: str, block: ModelBlock) -> str:
    """A block as it was added is removed. An edited one is commented out until its model returns."""
    lead, own = text[: block.start].rstrip(" \t"), text[block.start : block.end]
    rest = re.sub(r"\A[ \t]*[,;]?[ \t]*\n?", "", text[block.end :])
    if own.split() == _block_text(block.folder, block.mount).split():
        return lead + rest
    kept = textwrap.indent(text[len(lead) : block.end], MISSING)
    return lead.removesuffix("\n") + "\n" + kept + "\n" + rest


def _block_text(name: str, mount: str) -> str:
    name, path = (text_encoding.CEscape(part, as_utf8=True) for part in (name, f"{mount}/{name}"))
    fields = f'name: "{name}"\nbase_path: "{path}"\nmodel_platform: "tensorflow"\n'
    return f"  config {{\n{textwrap.indent(fields, '    ')}  }}\n"


def _unquoted(string: str) -> str:
    return text_encoding.CUnescape(string[1:-1]).decode()

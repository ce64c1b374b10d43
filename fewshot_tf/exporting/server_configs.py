"""TF Serving's `models.config` and `batching.config`, kept beside the models' folders.

The protobuf library reads `models.config`, but would drop a user's comments in writing it. So a block is put
into the text or taken out of it, and an edit is used only if the library reads the intended blocks from it.
"""

import os
import re
import textwrap
from pathlib import Path

from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelConfig, ModelConfigList, ModelServerConfig

from fewshot_tf.exporting.publishing import versions
from pipelines.errors import UserError
from pipelines.progress import log
from pipelines.storage import write_text

MOST_ITEMS = 1024
"""In one input of a request, for TF Serving and for `serve`."""
MOUNT = "/models"
MISSING = "#missing# "
NO_MODELS = """\
# One block a model. This folder is mounted at /models, so its folder NAME is /models/NAME.
model_config_list {
}
"""
BATCHING = f"""\
# It counts pictures, or tasks for `episode`. A larger request is refused, as it is by `serve`.
max_batch_size {{ value: {MOST_ITEMS} }}
batch_timeout_micros {{ value: 5000 }}
max_enqueued_batches {{ value: 8 }}
num_batch_threads {{ value: 2 }}
# Without it, episodes of different sizes that meet in a batch all fail.
pad_variable_length_inputs: true
"""
BLOCK_START = re.compile(r"[ \t]*\bconfig\b")
BLOCK_END = re.compile(r"[}>][ \t]*[,;]?[ \t]*\n?")
LIST_END = re.compile(r"[ \t]*[}>]")
COMMENTED_FOLDER = re.compile(r"""#.*base_path\s*:\s*["'][^"']*?([^/"']+)/?["']""")


def update_server_configs(root: Path) -> None:
    """Make the two files right for the models in `root`. A failure is only a warning."""
    try:
        _update_batching(root / "batching.config")
        # Again after writing, because another export may have published meanwhile.
        while _update_models(root / "models.config"):
            pass
    except (OSError, ValueError, UserError, text_format.ParseError) as error:
        log.warning("The server's configs in %s were not updated, so check them by hand: %s", root, error)


def _update_batching(file: Path) -> None:
    if not file.exists():
        write_text(file, BATCHING)
        return
    settings = re.sub("#.*", "", file.read_text("utf-8"))
    if not re.search(r"pad_variable_length_inputs\s*:\s*[tT1]", settings):
        log.warning("%s lacks 'pad_variable_length_inputs: true', so batched episodes may fail.", file)
    limit = re.search(r"max_batch_size\W+value\W+(\d+)", settings)
    if limit and int(limit[1]) < MOST_ITEMS:
        log.info("With %s, TF Serving takes only %s pictures a request, not %d.", file, limit[1], MOST_ITEMS)


def _update_models(file: Path) -> bool:
    """Returns whether the file had to change."""
    old_text = file.read_text("utf-8-sig") if file.exists() else ""
    models = sorted(folder.name for folder in file.parent.glob("[!.]*") if _is_model(folder))
    text = re.sub(f"(?m)^{MISSING}", "", old_text)
    if not text_format.Parse(text, ModelServerConfig()).ListFields():
        text += NO_MODELS

    # A user who mounts this folder elsewhere shows where in the blocks of the models that are here.
    mounts = [_mount(block) for block in _blocks(text) if _folder(block) in models]
    mount = MOUNT if MOUNT in mounts or not mounts else mounts[0]
    for block in _blocks(text):
        is_gone = _folder(block) not in models and not Path(block.base_path).is_dir()
        if is_gone and _mount(block) == mount:
            text = _without_block(text, block)

    listed = {name for block in _blocks(text) for name in (block.name, _folder(block))}
    listed.update(COMMENTED_FOLDER.findall(text))  # a block that the user commented out stays out
    for name in models:
        if name not in listed:
            text = _with_block(text, _new_block(name, mount))

    if text == old_text:
        return False
    write_text(file.resolve(), text)
    if text.count(MISSING) > old_text.count(MISSING):
        log.warning("A missing model would stop the server, so %s has its block commented out.", file)
    return True


def _with_block(text: str, block: ModelConfig) -> str:
    """The text, with the block at the end of its list."""
    wanted = [*_blocks(text), block]
    for brace in reversed(list(LIST_END.finditer(text))):
        before = text[: brace.start()].removesuffix("\n")
        edited = f"{before}\n{_block_text(block)}{text[brace.start() :]}"
        if _lists_exactly(edited, wanted):
            return edited
    raise ValueError(f"no place for {block.name} was found in the model_config_list of models.config.")


def _without_block(text: str, block: ModelConfig) -> str:
    """A block as `export` added it is removed. An edited one is commented out until its model returns."""
    wanted = _blocks(text)
    wanted.remove(block)
    for start in BLOCK_START.finditer(text):
        for end in BLOCK_END.finditer(text, start.end()):
            before, found, after = text[: start.start()], text[start.start() : end.end()], text[end.end() :]
            if not _lists_exactly(f"model_config_list {{ {found}\n}}", [block]):
                continue
            if found.split() == _block_text(_new_block(_folder(block), _mount(block))).split():
                edited = before + after
            else:
                commented = textwrap.indent(found.removesuffix("\n"), MISSING)
                edited = "\n".join([before.removesuffix("\n"), commented, after])
            if _lists_exactly(edited, wanted):
                return edited
    raise ValueError(f"the block of the missing model {block.name} could not be taken out of models.config.")


def _blocks(text: str) -> list[ModelConfig]:
    return list(text_format.Parse(text, ModelServerConfig()).model_config_list.config)


def _lists_exactly(text: str, blocks: list[ModelConfig]) -> bool:
    try:
        return _blocks(text) == blocks
    except text_format.ParseError:
        return False


def _new_block(name: str, mount: str) -> ModelConfig:
    return ModelConfig(name=name, base_path=f"{mount}/{name}", model_platform="tensorflow")


def _block_text(block: ModelConfig) -> str:
    return text_format.MessageToString(ModelConfigList(config=[block]), as_utf8=True, indent=2)


def _mount(block: ModelConfig) -> str:
    return block.base_path.rstrip("/").rpartition("/")[0]


def _folder(block: ModelConfig) -> str:
    return block.base_path.rstrip("/").rpartition("/")[2]


def _is_model(folder: Path) -> bool:
    return os.access(folder, os.R_OK | os.X_OK) and bool(versions(folder))

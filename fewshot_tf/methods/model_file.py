"""The `.keras` file."""

import json
import tempfile
import zipfile
from os import PathLike
from pathlib import Path

from fewshot_tf.methods.model import FewShotModel
from fewshot_tf.methods.model_config import MODEL_FORMAT
from pipelines.errors import UserError
from pipelines.storage import check_format, replacing

MODEL_FILE = "model.keras"


def plain_copy(model: FewShotModel) -> FewShotModel:
    """The same weights with no optimiser and outside any distribution strategy."""
    copy = FewShotModel.from_config(model.get_config())
    copy.restore(model.snapshot())
    return copy


def save_model(model: FewShotModel, path: Path) -> None:
    with replacing(path) as partial:
        (plain_copy(model) if model.compiled else model).save(partial)


def load_model(path: str | PathLike[str]) -> FewShotModel:
    """Load a run folder's model, or a `.keras` file of a `FewShotModel`, without its optimiser.

    The file runs no code. Parts of your own are found in the modules that you have imported.

    Args:
        path: the folder or the file.

    Returns:
        The model, built and with its weights.

    Examples:
        >>> fs.FewShotModel(backbone=fs.backbones.Conv4(), size=16).save("mine.keras")
        >>> fs.load_model("mine.keras").dim
        64
    """
    file = Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
    try:
        with zipfile.ZipFile(file) as archive:
            config = json.loads(archive.read("config.json"))["config"]
        check_format(file, config["format"], MODEL_FORMAT)
        try:
            model = FewShotModel.from_config(config)
        except UserError as error:
            raise UserError(f"{file}: {error}") from error
        _load_weights(model, file)
    except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise UserError(
            f"{file} is missing, damaged or no fewshot-tf model ({str(error).splitlines()[0]}). "
            "Running its `train` command again writes it anew."
        ) from error
    return model


def _load_weights(model: FewShotModel, file: Path) -> None:
    """Unpacked first, because inside the zip each step back starts again from the file's beginning."""
    try:
        with zipfile.ZipFile(file) as archive, tempfile.TemporaryDirectory() as scratch:
            model.load_weights(archive.extract("model.weights.h5", scratch))
    except OSError:  # a full disk must not stop a model from loading
        model.load_weights(file)

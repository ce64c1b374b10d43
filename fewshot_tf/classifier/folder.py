"""A classifier on disk: `classifier.json`, and the model and arrays that it names by their checksums.

The JSON is replaced last, so a save that is cut short leaves the earlier classifier whole. Nothing
else in the folder is touched.
"""

import re
import tempfile
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy
from filelock import FileLock

from pipelines.errors import UserError
from pipelines.storage import read_versioned_json, remove_partials, replacing, write_json

if TYPE_CHECKING:
    from fewshot_tf.classifier.fitted import Fitted

CLASSIFIER_FORMAT = 2
DESCRIPTION_FILE, LOCK = "classifier.json", ".lock"
JOURNAL_FILE = "labelling.jsonl"
"""What `label` keeps in the folder, even before there is a classifier."""
# By the key of each file's checksum in the description.
PARTS = {"checksum": "arrays-{:08x}.safetensors", "model_checksum": "model-{:08x}.keras"}
PART_FILE = re.compile(r"arrays-[0-9a-f]{8}\.safetensors|model-[0-9a-f]{8}\.keras")


def is_classifier(folder: Path) -> bool:
    return (folder / DESCRIPTION_FILE).is_file()


def refuse_if_foreign(folder: Path) -> None:
    if file := next((path for path in (folder, *folder.parents) if path.is_file()), None):
        raise UserError(f"{file} is a file. Choose a folder for the classifier.")
    are_parts = [bool(PART_FILE.fullmatch(entry.name)) for entry in folder.glob("[!.]*")]
    is_ours = is_classifier(folder) and (any(are_parts) or (folder / LOCK).exists())
    if not (all(are_parts) or is_ours or (folder / JOURNAL_FILE).is_file()):
        raise UserError(f"{folder} holds other files and is no classifier. Choose a new or empty folder.")


def save_fitted(fitted: "Fitted", folder: Path) -> None:
    from fewshot_tf.methods.model_file import MODEL_FILE, save_model

    refuse_if_foreign(folder)
    description, arrays = fitted.stored()
    contents = {"checksum": safetensors.numpy.save({n: np.ascontiguousarray(a) for n, a in arrays.items()})}
    with tempfile.TemporaryDirectory() as scratch:
        save_model(fitted.encoder.model, Path(scratch, MODEL_FILE))
        contents["model_checksum"] = Path(scratch, MODEL_FILE).read_bytes()
    checksums = {key: zlib.crc32(content) for key, content in contents.items()}
    files = {folder / PARTS[key].format(checksums[key]): content for key, content in contents.items()}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = FileLock(folder / LOCK).acquire()
    except OSError as error:
        raise UserError(f"Could not write {folder}: {error.strerror}. Choose another place.") from error
    with held:
        remove_partials(folder)
        for file, content in files.items():
            with replacing(file) as partial:
                partial.write_bytes(content)
        write_json(folder / DESCRIPTION_FILE, {"format": CLASSIFIER_FORMAT, **checksums, **description})
        for entry in folder.iterdir():
            if PART_FILE.fullmatch(entry.name) and entry not in files:
                entry.unlink()


def read_description(folder: Path) -> dict[str, Any]:
    if is_classifier(folder):
        return read_versioned_json(folder / DESCRIPTION_FILE, CLASSIFIER_FORMAT)
    if (folder / "results.json").is_file():
        raise UserError(
            f"{folder} is a run, which knows no classes. Make a classifier from it first: "
            f"fit PHOTOS --backbone {folder} --out MODEL."
        )
    if (folder / JOURNAL_FILE).is_file():
        raise UserError(f"{folder} holds labels, but no classifier yet. Run `label` again, and press Finish.")
    raise UserError(f"{folder} is not a classifier's folder. Name the --out of a `fit` command.")


def load_fitted(folder: Path) -> "Fitted":
    """Damage is found before TensorFlow is imported."""
    description = read_description(folder)
    try:
        arrays = safetensors.numpy.load_file(_checked(folder, description, "checksum"))
        model_file = _checked(folder, description, "model_checksum") if description["format"] > 1 else None

        from fewshot_tf.classifier.fitted import Fitted
        from fewshot_tf.methods.model_file import FewShotModel, load_model

        if model_file:
            model = load_model(model_file)
        else:  # format 1 keeps the model among the arrays
            model = FewShotModel.from_config(description["model"])
            model.restore({name.removeprefix("model/"): array for name, array in arrays.items()})
        return Fitted.from_stored(description, arrays, model)
    except (OSError, ValueError, LookupError, TypeError, safetensors.SafetensorError) as error:
        raise UserError(
            f"The classifier in {folder} is damaged or incomplete ({str(error).splitlines()[0]}). "
            "Copy the whole folder again, or run `fit` again."
        ) from error


def _checked(folder: Path, description: dict[str, Any], key: str) -> Path:
    file = folder / PARTS[key].format(description[key])
    if zlib.crc32(file.read_bytes()) != description[key]:
        raise ValueError(f"{file.name} fails its checksum")
    return file

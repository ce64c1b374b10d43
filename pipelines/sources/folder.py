"""A folder of class folders, nested or not, with or without train, val and test."""

from collections.abc import Sequence
from pathlib import Path

from pipelines.errors import UserError
from pipelines.progress import log
from pipelines.sources.listing import UNLABELLED, ListedFile, warn_of_unlabelled
from pipelines.sources.spellings import normal_form
from pipelines.sources.split_folders import Parts, Placement, place_folders
from pipelines.sources.split_names import is_for_prediction, is_generic, plain_split
from pipelines.walk import portable


def list_folder(root: Path, names: Sequence[str], unwrap: bool = False) -> list[ListedFile]:
    """Each of these pictures with its class: the path of its folder, less the part that names a split."""
    if not names:
        raise UserError(f"{root} holds no pictures. Name a folder that has one folder of pictures per class.")
    parents = [portable(name).rpartition("/")[0] for name in names]
    folders = {
        parent: tuple(part.strip() or part for part in parent.split("/")) for parent in set(parents) - {""}
    }
    classes = _labelled(place_folders(root, set(folders.values()), unwrap))
    files, loose = [], []
    for name, parent in zip(names, parents, strict=True):
        if placed := classes.get(folders.get(parent, ())):
            files.append(ListedFile("/".join(placed.label), portable(name), f"{root}/{name}", placed.split))
        else:
            loose.append(portable(name))
    if not files:
        raise UserError(
            f"The pictures in {root} are not in class folders. Put each class in a folder of its own, "
            "name the folder above, or list the pictures in a table of path and label."
        )
    warn_of_unlabelled(loose)
    for label, split in sorted(set(classes.values()), key=lambda placed: placed.label):
        if not split and plain_split(label[-1]) == "test":
            log.warning(
                "'%s' counts as a class, since there is no train folder beside it. If it holds pictures to "
                "test on, move it away.",
                "/".join(label),
            )
    return files


def _labelled(placed: dict[Parts, Placement]) -> dict[Parts, Placement]:
    """Without the folders that only gather pictures, as `test/images` does."""
    train, val, test = (
        {normal_form("/".join(one.label)) for one in placed.values() if one.split == split}
        for split in ("train", "val", "test")
    )
    # Few-shot benchmarks give each split classes of its own.
    has_own_classes = bool(val) and val.isdisjoint(train)

    def is_class(label: Parts, split: str | None) -> bool:
        if label[-1].lower() in UNLABELLED:
            return False
        name = normal_form("/".join(label))
        if split in (None, "train") or name in train or not train:
            return True
        if all(is_generic(part) or is_for_prediction(part) or part.lower() == "unknown" for part in label):
            return False
        return split == "val" or name in val or len(test) > 1 or has_own_classes

    return {parts: one for parts, one in placed.items() if is_class(*one)}

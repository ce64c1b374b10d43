"""What the name of a folder or a table says: a split, as `Training` does, or nothing, as `images` does."""

import functools
import re
from collections.abc import Sequence

SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
# Words that say nothing of what the pictures show.
FILLER_WORDS = {
    "image", "images", "img", "imgs", "picture", "pictures", "pics", "photos", "files", "uploads",
    "data", "dataset", "set", "split", "part", "batch", "all", "raw", "labels",
    "meta", "base", "novel", "public", "private", "final",
    "annotations", "instances", "obj", "autosplit",
}  # fmt: skip
# What inspection sets call the parts that have no defect.
GOOD_WORDS = {"good", "ok", "normal", "nominal", "healthy", "pass"}
PREDICTION_WORDS = {"pred", "predict", "prediction", "predictions", "inference", "unlabeled", "unlabelled"}
_GLUED = re.compile(rf"\b({'|'.join(SPLIT_WORDS)})(set|data|dataset|images|imgs|val)\b")


def split_named(name: str) -> str | None:
    """The split that the name mentions, as `Valid`, `train2017` and `seg_test` do, and `covid test` too."""
    splits = {SPLIT_WORDS[word] for word in words_of(name) if word in SPLIT_WORDS}
    if splits == {"train", "val"}:
        return "train"
    return splits.pop() if len(splits) == 1 else None


def plain_split(name: str) -> str | None:
    """The split, if the name says nothing else: `test_images`, but not `covid test`."""
    return None if qualifiers(name) else split_named(name)


def split_of_folder(name: str) -> str | None:
    """The split that the folders of a file's path mention, the innermost first."""
    return _innermost_split(name.split("/")[:-1], is_strict=False)


def splits_in(paths: Sequence[str]) -> list[str | None]:
    """The split that each path names. `covid test` is no split, unless another path is for training."""
    parts = [path.split("/") for path in paths]
    splits = [_innermost_split(names, is_strict=False) for names in parts]
    return splits if "train" in splits else [_innermost_split(names, is_strict=True) for names in parts]


def qualifiers(name: str) -> list[str]:
    """The name's words other than splits and fillers."""
    return [word for word in words_of(name) if word not in SPLIT_WORDS and word not in FILLER_WORDS]


def is_generic(name: str) -> bool:
    """Whether the name could not tell one class from another, as `images` or `test1`."""
    return bool(words_of(name)) and not qualifiers(name)


def is_for_prediction(name: str) -> bool:
    return not PREDICTION_WORDS.isdisjoint(words_of(name))


def is_good(name: str) -> bool:
    return not GOOD_WORDS.isdisjoint(words_of(name))


@functools.lru_cache(4096)
def words_of(name: str) -> tuple[str, ...]:
    """In lower case and without numbers: `TrainSet2` has the words `train` and `set`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+", " ", name).lower()
    return tuple(re.findall(r"[a-z]+|[^a-z ]+", _GLUED.sub(r"\1 \2", spaced)))


def _innermost_split(names: Sequence[str], is_strict: bool) -> str | None:
    for name in reversed(names):
        split = plain_split(name) if is_strict else split_named(name)
        if split:
            return split
    return None

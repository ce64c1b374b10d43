"""What the name of a folder or a table says: a split, as `Training` does, or nothing, as `images` does."""

import functools
import re

SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
# Words that say nothing of what the pictures show.
FILLER_WORDS = {
    *("image", "images", "img", "imgs", "picture", "pictures", "pics", "photos", "files", "uploads"),
    *("data", "dataset", "set", "split", "part", "batch", "all", "raw", "labels"),
    *("meta", "base", "novel", "public", "private", "final"),
}
PREDICTION_WORDS = {"pred", "predict", "prediction", "predictions", "inference", "unlabeled", "unlabelled"}
_GLUED = re.compile(rf"\b({'|'.join(SPLIT_WORDS)})(set|data|dataset|images|imgs|val)\b")


def split_named(name: str) -> str | None:
    """The split that the name mentions, as `Valid`, `train2017` and `seg_test` do, and `covid test` too."""
    splits = {SPLIT_WORDS[word] for word in _words(name) if word in SPLIT_WORDS}
    if splits == {"train", "val"}:
        return "train"
    return splits.pop() if len(splits) == 1 else None


def plain_split(name: str) -> str | None:
    """The split, if the name says nothing else: `test_images`, but not `covid test`."""
    return None if qualifiers(name) else split_named(name)


def qualifiers(name: str) -> list[str]:
    """The name's words other than splits and fillers."""
    return [word for word in _words(name) if word not in SPLIT_WORDS and word not in FILLER_WORDS]


def is_generic(name: str) -> bool:
    """Whether the name could not tell one class from another, as `images` or `test1`."""
    return bool(_words(name)) and not qualifiers(name)


def is_for_prediction(name: str) -> bool:
    return not PREDICTION_WORDS.isdisjoint(_words(name))


@functools.lru_cache(4096)
def _words(name: str) -> tuple[str, ...]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+", " ", name).lower()
    return tuple(re.findall(r"[a-z]+|[^a-z ]+", _GLUED.sub(r"\1 \2", spaced)))

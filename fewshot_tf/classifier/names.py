"""The classes' names as vectors, which a classifier keeps in the place of a text tower."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fewshot_tf.backbones.pretrained.hub import Checkpoint
from fewshot_tf.classifier.labels import label_text
from pipelines.errors import UserError, some_of, unknown_name

if TYPE_CHECKING:
    from fewshot_tf.classifier.encoder import Encoder

PROMPT = "this is a photo of {}."  # as SigLIP's authors word it
Names = str | Iterable[Any] | Mapping[Any, str] | bool | None


class ClassNames(NamedTuple):
    checkpoint: Checkpoint
    words: dict[str, str]
    """By class, where the user gave them; the other classes are read from their labels."""
    vectors: dict[str, np.ndarray]
    """By words."""

    def words_of(self, label: str) -> str:
        return self.words.get(label) or words_in(label)

    def kernel(self, classes: Sequence[str]) -> np.ndarray | None:
        """`[width, classes]`. A class with no words gets the others' mean; None if most have none."""
        found = [self.vectors.get(self.words_of(label)) for label in classes]
        if 2 * len(known := [vector for vector in found if vector is not None]) < len(classes):
            return None
        mean = np.mean(known, axis=0)
        return np.stack([np.zeros_like(mean) if one is None else one - mean for one in found], axis=1)

    def unread(self, classes: Iterable[str]) -> list[str]:
        return [label for label in classes if self.words_of(label) not in self.vectors]

    def renamed(self, old: str, new: str | None) -> "ClassNames":
        """Words that were given go with the class, unless they were only its name. None removes it."""
        words = dict(self.words)
        if (own := words.pop(old, None)) and new:
            words.setdefault(new, (words_in(new) or new) if own == (words_in(old) or old) else own)
        return self._replace(words=words)

    def read(self, classes: Iterable[str], encoder: "Encoder", may_download: bool = True) -> "ClassNames":
        """With a vector for each of these classes that has words, if the text tower is within reach."""
        missing = sorted({self.words_of(label) for label in classes} - {"", *self.vectors})
        keys = {
            words: "text-" + hashlib.sha256(PROMPT.format(words).encode()).hexdigest()[:32]
            for words in missing
        }
        vectors = {
            words: vector for words in missing if (vector := encoder.cache.load(keys[words])) is not None
        }
        new = [words for words in missing if words not in vectors]
        if new and self.checkpoint.has_text_files(may_download):
            from fewshot_tf.backbones.pretrained.text_tower import embed_texts

            texts = [PROMPT.format(words) for words in new]
            for words, vector in zip(
                new, embed_texts(self.checkpoint, texts, encoder.precision), strict=True
            ):
                encoder.cache.store(keys[words], vectors.setdefault(words, vector))
        return self._replace(vectors=self.vectors | vectors)

    def stored(self) -> tuple[dict[str, Any], np.ndarray]:
        name, config, weights = self.checkpoint
        place = {"name": name, "config": config, "weights": weights and str(weights.absolute())}
        return place | {"words": self.words, "read": list(self.vectors)}, np.asarray(
            [*self.vectors.values()], np.float32
        )

    @classmethod
    def from_stored(cls, stored: dict[str, Any], vectors: np.ndarray) -> "ClassNames":
        checkpoint = Checkpoint(
            stored["name"], stored["config"], stored["weights"] and Path(stored["weights"])
        )
        return cls(checkpoint, stored["words"], dict(zip(stored["read"], vectors, strict=True)))


def words_in(label: str) -> str:
    """`Fruit/Apple/012.GrannySmith` reads "granny smith apple". A label with no word in it reads ""."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label)
    *parents, own = (
        re.sub(r"^\d+[.)_-]\s*(?=\D)|[_\s-]+", " ", part).lower().split() for part in spaced.split("/")
    )
    words = own + [word for word in (parents[-1] if parents else []) if word not in own]
    return " ".join(words) if re.search(r"[^\W\d_]{3}|[^\W\x00-\x7f]", " ".join(own)) else ""


def given_words(names: Names, classes: Sequence[str] | None = None) -> dict[str, str]:
    """Each named class's words, from a mapping, or from a list or text of `CLASS` and `CLASS=WORDS`.

    Args:
        classes: those that have examples, which are then the only ones that can be named.
    """
    if names is None or isinstance(names, bool):
        return {}
    if isinstance(names, Mapping):
        pairs = list(names.items())
    else:
        items = [item for item in names.split(",") if item.strip()] if isinstance(names, str) else names
        pairs = [label_text(item, "A name").partition("=")[::2] for item in items]
    labels = [label_text(label, "A class in `names`") for label, _ in pairs]
    if twice := sorted({label for label in labels if labels.count(label) > 1}):
        raise UserError(f"`names` has {some_of(twice, 3)} more than once. Give each class once.")
    for label in labels:
        if classes is not None and label not in classes:
            raise UserError(
                f"{unknown_name('class', label, classes)} Beside examples, `names` rewords their classes."
            )
    return {
        label: str(words).strip() or words_in(label) or label
        for label, (_, words) in zip(labels, pairs, strict=True)
    }

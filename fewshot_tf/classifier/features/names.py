"""The classes' names as vectors, which a classifier keeps in the place of a text tower."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fewshot_tf.backbones.pretrained.hub import Checkpoint
from fewshot_tf.classifier.data.labels import label_text
from fewshot_tf.classifier.features.encoder import Encoder
from fewshot_tf.classifier.features.source import BackboneSource
from pipelines.errors import UserError, some_of, unknown_name

PROMPT = "this is a photo of {}."  # as SigLIP's authors word it
Names = str | Iterable[Any] | Mapping[Any, str] | bool | None


class ClassNames(NamedTuple):
    checkpoint: Checkpoint
    """That of the backbone that reads text."""
    words: dict[str, str]
    """By class, where the user gave them. The other classes are read from their labels."""
    vectors: dict[str, np.ndarray]
    """By words."""

    @classmethod
    def of(cls, source: BackboneSource, words: dict[str, str] | None = None) -> "ClassNames | None":
        """Names that are not read yet. It is None if no backbone of the source reads text."""
        checkpoint = source.text_checkpoint
        if words:
            if not checkpoint:
                raise UserError(
                    f"{source.name} reads no text. Drop `names`, or add siglip2-base to `backbone`."
                )
            checkpoint.tokenizer()  # so that a missing one is refused before any picture is embedded
        return checkpoint and cls(checkpoint, words or {}, {})

    def words_of(self, label: str) -> str:
        return self.words.get(label) or words_in(label)

    def kernel(self, classes: Sequence[str]) -> np.ndarray | None:
        """The centred vectors, `[width, classes]`, with zeros for a class that has none. None if most do."""
        vectors = [self.vectors.get(self.words_of(label)) for label in classes]
        known = [vector for vector in vectors if vector is not None]
        if 2 * len(known) < len(classes):
            return None
        mean = np.mean(known, axis=0)
        return np.stack([np.zeros_like(mean) if vector is None else vector - mean for vector in vectors], 1)

    def unread(self, classes: Iterable[str]) -> list[str]:
        return [label for label in classes if self.words_of(label) not in self.vectors]

    def renamed(self, old: str, new: str | None) -> "ClassNames":
        """Words that were given go with the class, unless they were only its name. None removes it."""
        words = dict(self.words)
        old_words = words.pop(old, None)
        if old_words and new:
            were_its_name = old_words == (words_in(old) or old)
            words.setdefault(new, (words_in(new) or new) if were_its_name else old_words)
        return self._replace(words=words)

    def read(self, classes: Iterable[str], encoder: Encoder, may_download: bool = True) -> "ClassNames":
        """With a vector for each of these classes that has words, if the text tower is within reach."""
        vectors = dict(self.vectors)
        missing = []
        for words in sorted({self.words_of(label) for label in classes} - {"", *vectors}):
            cached = encoder.cache.load(_cache_key(words))
            if cached is None:
                missing.append(words)
            else:
                vectors[words] = cached
        if missing and self.checkpoint.has_text_files(may_download):
            from fewshot_tf.backbones.pretrained.text_tower import embed_texts

            texts = [PROMPT.format(words) for words in missing]
            embedded = embed_texts(self.checkpoint, texts, encoder.backend.dtype)
            for words, vector in zip(missing, embedded, strict=True):
                vectors[words] = vector
                encoder.cache.store(_cache_key(words), vector)
        return self._replace(vectors=vectors)

    def stored(self) -> tuple[dict[str, Any], np.ndarray]:
        """Data for JSON, and the vectors, from which `from_stored` makes it again."""
        weights = self.checkpoint.local_weights
        description = {
            "name": self.checkpoint.name,
            "config": self.checkpoint.config,
            "weights": weights and str(weights.absolute()),
            "words": self.words,
            "read": list(self.vectors),
        }
        return description, np.asarray(list(self.vectors.values()), np.float32)

    @classmethod
    def from_stored(cls, stored: dict[str, Any], vectors: np.ndarray) -> "ClassNames":
        checkpoint = Checkpoint(
            stored["name"], stored["config"], stored["weights"] and Path(stored["weights"])
        )
        return cls(checkpoint, stored["words"], dict(zip(stored["read"], vectors, strict=True)))


def words_in(label: str) -> str:
    """`Fruit/Apple/012.GrannySmith` reads "granny smith apple". A label with no word in it reads ""."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label)
    levels = [re.sub(r"^\d+[.)_-]\s*(?=\D)|[_\s-]+", " ", part).lower().split() for part in spaced.split("/")]
    words = levels[-1]
    has_word = re.search(r"[^\W\d_]{3}|[^\W\x00-\x7f]", " ".join(words))
    parent_words = levels[-2] if len(levels) > 1 else []
    return " ".join(words + [word for word in parent_words if word not in words]) if has_word else ""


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
    repeated = sorted(label for label, count in Counter(labels).items() if count > 1)
    if repeated:
        raise UserError(f"`names` has {some_of(repeated, 3)} more than once. Give each class once.")
    for label in labels:
        if classes is not None and label not in classes:
            raise UserError(
                f"{unknown_name('class', label, classes)} Beside examples, `names` rewords their classes."
            )
    return {
        label: str(words).strip() or words_in(label) or label
        for label, (_, words) in zip(labels, pairs, strict=True)
    }


def _cache_key(words: str) -> str:
    return "text-" + hashlib.sha256(PROMPT.format(words).encode()).hexdigest()[:32]

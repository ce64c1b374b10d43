"""A classifier's whole state, made from examples or from what was stored."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from fewshot_tf.classifier.assessment import assess
from fewshot_tf.classifier.decision import decide, represent, served_outputs
from fewshot_tf.classifier.encoder import Encoder
from fewshot_tf.classifier.examples import Example
from fewshot_tf.classifier.familiarity import UNKNOWN, Spread, cosines_of
from fewshot_tf.classifier.inputs import Named, Read, read_in_batches
from fewshot_tf.classifier.learning import Rule, learn
from fewshot_tf.classifier.prediction import RUNNERS_UP, Answer, Prediction, shown_labels
from fewshot_tf.methods.model import FewShotModel

RULE_ARRAYS = ("kernel", "bias", "prototypes")


@dataclasses.dataclass(frozen=True, eq=False)
class Fitted:
    encoder: Encoder
    examples: Sequence[Example]
    features: np.ndarray
    """The backbone's, `[examples, dim]`. They let classes be added when the photos are gone."""
    head: str
    """As it was asked for, so perhaps "auto"."""
    rule: Rule
    report: dict[str, Any]

    @classmethod
    def learn(
        cls, encoder: Encoder, examples: Sequence[Example], features: np.ndarray, head: str, embedded: int
    ) -> "Fitted":
        # One order, so that the result does not depend on the order in which examples were given.
        order = sorted(range(len(examples)), key=lambda n: (examples[n].label, examples[n].digest))
        examples, features, model = [examples[n] for n in order], features[order], encoder.model
        numbers = {label: n for n, label in enumerate(_own_classes(examples))}
        labels = np.array([numbers[example.label] for example in examples])
        represented = represent(model, features, features).numpy()
        cosines = cosines_of(model.spec.backbone, centred=model.head.centre.numpy().any())
        lesson = learn(represented, labels, cosines, head)
        report = {
            "backbone": model.spec.backbone,
            "size": model.spec.size,
            "attention": model.attention is not None,
            "embedded": embedded,
            **assess(lesson, represented, labels, examples, shown_labels(numbers)),
        }
        if model.gate:
            report["warnings"].append("The run's gate reads whole episodes, so the classifier leaves it out.")
        return cls(encoder, examples, features, head, lesson.rule, report)

    @classmethod
    def from_stored(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> "Fitted":
        model = FewShotModel.from_config(description["model"])
        model.restore({name.removeprefix("model/"): array for name, array in arrays.items()})
        thumbnails = np.split(arrays["thumbnails"], arrays["thumbnail_ends"][:-1])
        examples = [
            Example(example["label"], example["name"], example["digest"], thumbnail.tobytes())
            for example, thumbnail in zip(description["examples"], thumbnails, strict=True)
        ]
        if len(_own_classes(examples)) != len(arrays["bias"]):
            raise ValueError("the examples' labels do not match the head")
        rule = Rule(
            **{name: arrays[name] for name in RULE_ARRAYS}, spread=Spread(**description["familiarity"])
        )
        return cls(
            Encoder(model), examples, arrays["features"], description["head"], rule, description["report"]
        )

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        description = {
            "report": self.report,
            "head": self.head,
            "familiarity": self.rule.spread._asdict(),
            "model": self.encoder.model.get_config(),
            "examples": [{"label": e.label, "name": e.name, "digest": e.digest} for e in self.examples],
        }
        return description, {
            **{f"model/{name}": array for name, array in self.encoder.model.snapshot().items()},
            **{name: getattr(self.rule, name) for name in RULE_ARRAYS},
            "features": self.features,
            "thumbnails": np.frombuffer(b"".join(example.thumbnail for example in self.examples), np.uint8),
            "thumbnail_ends": np.cumsum([len(example.thumbnail) for example in self.examples]),
        }

    @functools.cached_property
    def classes(self) -> list[str]:
        return list(self._shown.values())

    def answers(self, pictures: Iterable[Named], strictness: float) -> Iterator[Answer]:
        """In the pictures' order, holding one batch at a time."""
        for batch in read_in_batches(pictures, self.encoder.framing):
            answers = self._answer_readable([read for read in batch if not read.fault], strictness)
            for read in batch:
                yield Answer(Prediction(read.name, error=read.fault)) if read.fault else next(answers)

    def served(self, features: tf.Tensor, strictness: float) -> dict[str, tf.Tensor]:
        represented = represent(self.encoder.model, features, self.features)
        return served_outputs(decide(self.rule, represented, strictness), self.classes)

    @functools.cached_property
    def _shown(self) -> dict[str, str]:
        own = _own_classes(self.examples)
        return dict(zip(own, shown_labels(own), strict=True))

    @functools.cached_property
    def _represented(self) -> np.ndarray:
        return represent(self.encoder.model, self.features, self.features).numpy()

    def _answer_readable(self, reads: list[Read], strictness: float) -> Iterator[Answer]:
        features = self.encoder.embed(np.stack([read.pixels for read in reads]))  # type: ignore[misc]
        represented = represent(self.encoder.model, features, self.features)
        decision = [part.numpy() for part in decide(self.rule, represented, strictness)]
        # In TensorFlow, since NumPy's threads would spin on the cores that the next batch needs.
        nearest = tf.argmax(tf.matmul(represented, self._represented, transpose_b=True), axis=1).numpy()
        for read, place, probabilities, likeliest, confidence, familiarity, known in zip(
            reads, nearest, *decision, strict=True
        ):
            others = np.argsort(-probabilities, kind="stable")[int(known) :][:RUNNERS_UP]
            example = self.examples[place]
            prediction = Prediction(
                path=read.name,
                label=self.classes[likeliest] if known else UNKNOWN,
                confidence=float(confidence),
                known=bool(known),
                familiarity=float(familiarity),
                runners_up=tuple((self.classes[other], float(probabilities[other])) for other in others),
                nearest_example=example.name,
                nearest_label=self._shown[example.label],
            )
            yield Answer(prediction, read.pixels, example)


def _own_classes(examples: Sequence[Example]) -> list[str]:
    """As the user spelt them, in the order of the head's columns."""
    return list(dict.fromkeys(example.label for example in examples))

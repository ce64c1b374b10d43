"""A classifier's whole state, made from examples or from what was stored."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from fewshot_tf.classifier.assessment import assess
from fewshot_tf.classifier.decision import Decision, decide, served_outputs
from fewshot_tf.classifier.encoder import Encoder
from fewshot_tf.classifier.examples import Example
from fewshot_tf.classifier.familiarity import UNKNOWN, Spread, cosines_of
from fewshot_tf.classifier.heads import HeadChoice
from fewshot_tf.classifier.inputs import Named, Read, read_in_batches
from fewshot_tf.classifier.learning import DecisionRule, learn
from fewshot_tf.classifier.prediction import RUNNERS_UP, Answer, Prediction, shown_labels
from fewshot_tf.classifier.representation import Representation
from fewshot_tf.methods.model import FewShotModel

RULE_ARRAYS = ("kernel", "bias", "prototypes")


@dataclasses.dataclass(frozen=True, eq=False)
class Fitted:
    encoder: Encoder
    examples: Sequence[Example]
    features: np.ndarray
    """The backbone's, `[examples, dim]`. They let classes be changed when the photos are gone."""
    head: str | HeadChoice
    """As it was asked for, so perhaps "auto"."""
    rule: DecisionRule
    report: dict[str, Any]
    plain_attention: bool = False
    """As for `Representation`."""

    @classmethod
    def learn(
        cls,
        encoder: Encoder,
        examples: Sequence[Example],
        features: np.ndarray,
        head: str | HeadChoice,
        embedded: int,
        plain_attention: bool = False,
    ) -> "Fitted":
        # One order, so that the result does not depend on the order in which examples were given.
        order = sorted(range(len(examples)), key=lambda n: (examples[n].label, examples[n].digest))
        examples, features, model = [examples[n] for n in order], features[order], encoder.model
        labels = _numbered(examples)
        representation = Representation(model, features, labels, plain_attention)
        represented = representation.of_pictures(features).numpy()
        backbone = model.spec.backbone if model.spec else model.backbone.name
        cosines = cosines_of(backbone, centred=model.head.centre.numpy().any())
        with_support = representation.with_support if representation.treats_examples_apart else None
        head_fit = learn(represented, labels, cosines, head, with_support)
        report = {
            "backbone": backbone,
            "size": model.framing.size,
            "attention": representation.attention is not None,
            "embedded": embedded,
            **assess(head_fit, represented, labels, examples, shown_labels(_own_classes(examples))),
        }
        report["warnings"] += [
            f"The run's {adapter.name} reads whole episodes, so the classifier leaves it out."
            for adapter in model.adapters
            if adapter is not representation.attention
        ]
        return cls(encoder, examples, features, head, head_fit.rule, report, plain_attention)

    def relearn(self, examples: Sequence[Example], features: np.ndarray, embedded: int = 0) -> "Fitted":
        """The same kind of classifier, of other examples."""
        return self.learn(self.encoder, examples, features, self.head, embedded, self.plain_attention)

    @classmethod
    def from_stored(
        cls, description: dict[str, Any], arrays: dict[str, np.ndarray], model: FewShotModel
    ) -> "Fitted":
        thumbnails = np.split(arrays["thumbnails"], arrays["thumbnail_ends"][:-1])
        examples = [
            Example(example["label"], example["name"], example["digest"], thumbnail.tobytes())
            for example, thumbnail in zip(description["examples"], thumbnails, strict=True)
        ]
        if len(_own_classes(examples)) != len(arrays["bias"]):
            raise ValueError("the examples' labels do not match the head")
        rule = DecisionRule(
            **{name: arrays[name] for name in RULE_ARRAYS}, spread=Spread(**description["familiarity"])
        )
        head, report, plain = (
            description["head"],
            description["report"],
            description.get("plain_attention", True),
        )
        return cls(Encoder(model), examples, arrays["features"], head, rule, report, plain)

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """All but the encoder's model."""
        description = {
            "report": self.report,
            "head": self.head,
            "plain_attention": self.plain_attention,
            "familiarity": self.rule.spread._asdict(),
            "examples": [{"label": e.label, "name": e.name, "digest": e.digest} for e in self.examples],
        }
        return description, {
            **{name: getattr(self.rule, name) for name in RULE_ARRAYS},
            "features": self.features,
            "thumbnails": np.frombuffer(b"".join(example.thumbnail for example in self.examples), np.uint8),
            "thumbnail_ends": np.cumsum([len(example.thumbnail) for example in self.examples]),
        }

    @functools.cached_property
    def own_classes(self) -> list[str]:
        """As the user spelt them, in the order of the head's columns."""
        return _own_classes(self.examples)

    @functools.cached_property
    def classes(self) -> list[str]:
        """As answers spell them."""
        return shown_labels(self.own_classes)

    @functools.cached_property
    def class_numbers(self) -> dict[str, int]:
        """By either spelling, since a label may have been copied from a prediction."""
        return {name.strip(): n for names in (self.classes, self.own_classes) for n, name in enumerate(names)}

    def represent(self, features: tf.Tensor) -> tf.Tensor:
        """New pictures' features as the head sees them."""
        return self._representation.of_pictures(features)

    def decide(self, features: tf.Tensor, strictness: float) -> Decision:
        return decide(self.rule, self.represent(features), strictness)

    def served(self, features: tf.Tensor, strictness: float) -> dict[str, tf.Tensor]:
        return served_outputs(self.decide(features, strictness), self.classes)

    def answers(self, pictures: Iterable[Named], strictness: float) -> Iterator[Answer]:
        """In the pictures' order, holding one batch at a time."""
        for batch in read_in_batches(pictures, self.encoder.framing):
            answers = self._answer_readable([read for read in batch if not read.fault], strictness)
            for read in batch:
                yield Answer(Prediction(read.name, error=read.fault)) if read.fault else next(answers)

    @functools.cached_property
    def _representation(self) -> Representation:
        return Representation(
            self.encoder.model, self.features, _numbered(self.examples), self.plain_attention
        )

    @functools.cached_property
    def _represented(self) -> np.ndarray:
        return self.represent(self.features).numpy()

    def _answer_readable(self, reads: list[Read], strictness: float) -> Iterator[Answer]:
        represented = self.represent(self.encoder.embed_batch(reads))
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
                nearest_label=self.classes[self._representation.labels[place]],
            )
            yield Answer(prediction, read.pixels, example, int(likeliest))


def _own_classes(examples: Sequence[Example]) -> list[str]:
    return list(dict.fromkeys(example.label for example in examples))


def _numbered(examples: Sequence[Example]) -> np.ndarray:
    numbers = {label: n for n, label in enumerate(_own_classes(examples))}
    return np.array([numbers[example.label] for example in examples])

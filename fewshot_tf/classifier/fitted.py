"""A classifier's whole state, made from examples or from what was stored."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from fewshot_tf.classifier.assessment import assess, unassessed
from fewshot_tf.classifier.bulk_decision import probabilities_and_familiarities
from fewshot_tf.classifier.decision import Decision, decide, served_outputs, standard_rows
from fewshot_tf.classifier.encoder import Encoder
from fewshot_tf.classifier.examples import Example
from fewshot_tf.classifier.familiarity import UNKNOWN
from fewshot_tf.classifier.heads import HeadChoice
from fewshot_tf.classifier.inputs import Named, Read, read_in_batches
from fewshot_tf.classifier.learning import learn
from fewshot_tf.classifier.name_weight import NameHead, rule_of_names
from fewshot_tf.classifier.names import ClassNames
from fewshot_tf.classifier.one_class import learn_one_class, one_class_warnings
from fewshot_tf.classifier.prediction import RUNNERS_UP, Answer, Prediction, shown_labels
from fewshot_tf.classifier.representation import Representation
from fewshot_tf.classifier.rules import DecisionRule, OneClassRule, Rule, rule_from_stored, stored_rule
from fewshot_tf.methods.model import FewShotModel
from pipelines.errors import UserError, some_of

ROWS_AT_ONCE = 128


@dataclasses.dataclass(frozen=True, eq=False)
class Fitted:
    encoder: Encoder
    examples: Sequence[Example]
    features: np.ndarray
    """The backbone's, `[examples, dim]`. They let classes be changed when the photos are gone."""
    head: str | HeadChoice
    """As it was asked for, so perhaps "auto"."""
    rule: Rule
    report: dict[str, Any]
    plain_attention: bool = False
    """As for `Representation`."""
    names: ClassNames | None = None
    tuned_on: frozenset[str] = frozenset()
    """The digests of the examples that the backbone was trained on."""

    @classmethod
    def learn(
        cls,
        encoder: Encoder,
        examples: Sequence[Example],
        features: np.ndarray,
        head: str | HeadChoice,
        embedded: int,
        **kept: Any,
    ) -> "Fitted":
        """`kept` are the fields after `report`."""
        # One order, so that the result does not depend on the order in which examples were given.
        order = sorted(range(len(examples)), key=lambda n: (examples[n].label, examples[n].digest))
        if order != sorted(order):
            examples, features = [examples[n] for n in order], features[order]
        blank = cls(encoder, examples, np.asarray(features, np.float32), head, None, {}, **kept)  # type: ignore[arg-type]
        rule, findings = blank._learnt()
        attention, layered = blank._representation.attention, encoder.layered
        report = {
            "backbone": encoder.name,
            "size": max(layered.sizes) if layered else encoder.framing.size,
            "tiles": list(layered.grid) if layered else [1, 1],
            "attention": attention is not None,
            "embedded": embedded,
            **findings,
        }
        report["warnings"] += [
            f"The run's {adapter.name} reads whole episodes, so the classifier leaves it out."
            for adapter in encoder.model.adapters
            if adapter is not attention
        ]
        return dataclasses.replace(blank, rule=rule, report=report)

    def relearn(self, examples: Sequence[Example], features: np.ndarray, embedded: int = 0) -> "Fitted":
        """The same kind of classifier, of other examples. New names are read if that needs no network."""
        classes = {example.label for example in examples}
        names = self.names and self.names.read(
            {*classes, *self.names.words}, self.encoder, may_download=False
        )
        kept = {"plain_attention": self.plain_attention, "names": names, "tuned_on": self.tuned_on}
        return self.learn(self.encoder, examples, features, self.head, embedded, **kept)

    @classmethod
    def from_stored(
        cls, description: dict[str, Any], arrays: dict[str, np.ndarray], model: FewShotModel
    ) -> "Fitted":
        thumbnails = np.split(arrays["thumbnails"], arrays["thumbnail_ends"])[:-1]
        examples = [
            Example(example["label"], example["name"], example["digest"], thumbnail.tobytes())
            for example, thumbnail in zip(description["examples"], thumbnails, strict=True)
        ]
        fitted = cls(
            *(Encoder(model), examples, arrays["features"], description["head"]),
            *(rule := rule_from_stored(description, arrays), description["report"]),
            description.get("plain_attention", True),
            ClassNames.from_stored(description["names"], arrays["names"]) if "names" in description else None,
            frozenset(description.get("tuned_on", ())),
        )
        if len(fitted.own_classes) != (1 if isinstance(rule, OneClassRule) else len(rule.bias)):
            raise ValueError("the examples' labels do not match the head")
        return fitted

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """All but the encoder's model."""
        description, arrays = stored_rule(self.rule)
        if self.names:
            description["names"], arrays["names"] = self.names.stored()
        description |= {
            "report": self.report,
            "head": self.head,
            "plain_attention": self.plain_attention,
            "tuned_on": sorted(self.tuned_on),
            "examples": [{"label": e.label, "name": e.name, "digest": e.digest} for e in self.examples],
        }
        return description, arrays | {
            "features": self.features,
            "thumbnails": np.frombuffer(b"".join(example.thumbnail for example in self.examples), np.uint8),
            "thumbnail_ends": np.cumsum(
                [len(example.thumbnail) for example in self.examples], dtype=np.int64
            ),
        }

    @functools.cached_property
    def own_classes(self) -> list[str]:
        """As the user spelt them, in the order of the head's columns."""
        return sorted(
            {*(example.label for example in self.examples), *(self.names.words if self.names else ())}
        )

    @functools.cached_property
    def labels(self) -> np.ndarray:
        """Each example's class, by number."""
        numbers = {label: n for n, label in enumerate(self.own_classes)}
        return np.array([numbers[example.label] for example in self.examples], int)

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
        return features if self.encoder.layered else self._representation.of_pictures(features)

    def decide(self, features: tf.Tensor, strictness: float) -> Decision:
        return decide(self.rule, self.represent(features), strictness)

    def decide_many(self, features: Any) -> tuple[np.ndarray, np.ndarray]:
        """`decide`'s probabilities and familiarities, for an array or a list of any number of rows."""
        if self.encoder.layered and isinstance(self.rule, DecisionRule):
            return probabilities_and_familiarities(self.rule, features)
        starts = range(0, len(features) or 1, ROWS_AT_ONCE)
        parts = [self.decide(np.asarray(features[n : n + ROWS_AT_ONCE]), 0.0) for n in starts]
        probabilities, familiarities = zip(
            *((one.probabilities, one.familiarities) for one in parts), strict=True
        )
        return np.concatenate(probabilities), np.concatenate(familiarities)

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
        return Representation(self.encoder.model, self.features, self.labels, self.plain_attention)

    def _learnt(self) -> tuple[Rule, dict[str, Any]]:
        """The rule, and the report's findings."""
        encoder, counts = self.encoder, (len(self.classes), len(self.examples))
        kernel = self.names.kernel(self.own_classes) if self.names else None
        names = None
        if self.names and kernel is not None:
            names = NameHead(encoder.output_span(self.names.checkpoint.name), kernel)
        if bare := sorted(set(self.own_classes) - {example.label for example in self.examples}):
            if (unread := self.names.unread(self.own_classes) if self.names else []) or not names:
                raise UserError(
                    f"There is no example of {some_of(bare, 3)}, so the classifier goes by names, and it "
                    f"cannot read {some_of(unread, 3)}. Add examples of every class."
                )
            lacking = f"with no example of {some_of(bare, 3)}, nothing is estimated or called unknown."
            return rule_of_names(names), unassessed(*counts, "names", [f"It goes by names alone: {lacking}"])
        represented = np.asarray(self.represent(self.features))
        if len(self.classes) == 1:
            rule = learn_one_class(represented, encoder.blocks, encoder.patch_width)
            return rule, unassessed(
                *counts, "one class", one_class_warnings(self.classes[0], len(self.examples))
            )
        representation = self._representation
        head_fit = learn(
            *(
                represented[:, : sum(block.size for block in encoder.blocks)],
                self.labels,
                encoder.blocks,
                self.head,
            ),
            representation.with_support if representation.treats_examples_apart else None,
            names,
            np.array([example.digest not in self.tuned_on for example in self.examples]),
        )
        weights = zip(encoder.blocks, head_fit.choice.weights, strict=True)
        return head_fit.rule, assess(head_fit, self.labels, self.examples, self.classes) | {
            "blocks": {
                block.name: round(weight, 3) for block, weight in sorted(weights, key=lambda pair: -pair[1])
            },
            "name_weight": round(head_fit.name_weight, 3) if names else None,
        }

    @functools.cached_property
    def _example_rows(self) -> tuple[tf.Tensor, tf.Tensor]:
        rows = standard_rows(self.rule, self.represent(self.features))
        return rows, tf.reduce_sum(tf.square(rows), axis=1)

    def _nearest(self, represented: tf.Tensor) -> list[int | None]:
        """In TensorFlow, since NumPy's threads would spin on the cores that the next batch needs."""
        if not self.examples:
            return [None] * len(represented)
        rows, squares = self._example_rows
        return (
            tf.argmin(
                squares - 2 * tf.matmul(standard_rows(self.rule, represented), rows, transpose_b=True), 1
            )
            .numpy()
            .tolist()
        )

    def _answer_readable(self, reads: list[Read], strictness: float) -> Iterator[Answer]:
        represented = self.represent(self.encoder.embed_batch(reads))
        decision = [part.numpy() for part in decide(self.rule, represented, strictness)]
        for read, place, probabilities, likeliest, confidence, familiarity, known in zip(
            reads, self._nearest(represented), *decision, strict=True
        ):
            others = np.argsort(-probabilities, kind="stable")[int(known) :][:RUNNERS_UP]
            example = None if place is None else self.examples[place]
            prediction = Prediction(
                path=read.name,
                label=self.classes[likeliest] if known else UNKNOWN,
                confidence=float(confidence),
                known=bool(known),
                familiarity=float(familiarity),
                runners_up=tuple((self.classes[other], float(probabilities[other])) for other in others),
                nearest_example=example.name if example else None,
                nearest_label=self.classes[self.labels[place]] if example else None,
            )
            yield Answer(prediction, read.pixels, example, int(likeliest))

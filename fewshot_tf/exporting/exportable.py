"""A classifier or a run, opened to be exported or served. Checking one imports no TensorFlow."""

import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fewshot_tf.classifier import (
    DEFAULT_STRICTNESS,
    JOINER,
    UNKNOWN,
    Classifier,
    Decision,
    MultiLabelHead,
    example_pictures,
    is_classifier,
)
from fewshot_tf.runs.folder import Run, RunFolder
from pipelines.errors import UserError
from pipelines.progress import log

if TYPE_CHECKING:
    import tensorflow as tf

    from fewshot_tf.methods.model import FewShotModel

MOST_THUMBNAILS = 6


class Exportable(NamedTuple):
    model: "FewShotModel"
    classifier: Classifier | None = None
    strictness: float = DEFAULT_STRICTNESS

    def write_saved_model(self, folder: Path) -> None:
        from fewshot_tf.exporting.saved_model import write_saved_model

        counts = " and ".join(f"{count} {name}" for name, count in self.model.fixed_counts.items())
        if counts:
            log.warning(
                "This model has a weight for each place, so `episode` takes only its trained size: %s.",
                counts,
            )
        write_saved_model(self.model, folder, self._served_outputs if self.classifier else None)

    @property
    def classes(self) -> list[str] | None:
        return self.classifier.classes if self.classifier else None

    @property
    def thumbnails(self) -> list[bytes]:
        """Those of some examples, as far as this machine has them."""
        examples = example_pictures(self.classifier) if self.classifier else []
        step = max(1, math.ceil(len(examples) / MOST_THUMBNAILS))
        thumbnails = [example.thumbnail for example in examples[::step]]
        return [thumbnail for thumbnail in thumbnails if thumbnail]

    @property
    def unknown_rule(self) -> dict[str, Any] | None:
        """A picture gets the `label` if its `output` is `below` a number."""
        if not self.classifier or not self.strictness or self.classifier.multi_label:
            return None
        threshold = min(self.classifier.head.threshold(self.strictness), sys.float_info.max)
        return {"label": UNKNOWN, "output": "familiarity", "below": threshold, "strictness": self.strictness}

    def picture_outputs(self, features: "tf.Tensor") -> dict[str, "tf.Tensor"]:
        """What a converted file gives, in order."""
        if not self.classifier:
            return {"embedding": features}
        decision = self._decision(features)
        familiarity = {"familiarity": decision.familiarities} if self.unknown_rule else {}
        return {
            "probabilities": decision.probabilities,
            **familiarity,
            **further_outputs(self.classifier, decision),
        }

    def _decision(self, features: "tf.Tensor") -> Decision:
        import tensorflow as tf

        assert self.classifier
        return self.classifier.head.decide(features, self.strictness, xp=tf.experimental.numpy)

    def _served_outputs(self, features: "tf.Tensor") -> dict[str, "tf.Tensor"]:
        """Every output has a row for each picture, so that a server can split a batch among its clients."""
        import tensorflow as tf

        assert self.classifier
        decision = self._decision(features)
        classes = tf.constant(self.classes)
        further = further_outputs(self.classifier, decision)
        if self.classifier.multi_label:
            class_rows = tf.broadcast_to(classes, tf.shape(further["present"]))
            labels = tf.strings.reduce_join(
                tf.ragged.boolean_mask(class_rows, further["present"]), 1, separator=JOINER
            )
        else:
            labels = tf.where(decision.known, tf.gather(classes, decision.likeliest), UNKNOWN)
        return {
            "labels": labels,
            "confidences": decision.confidences,
            "probabilities": decision.probabilities,
            "classes": tf.tile(classes[None], [tf.size(decision.known), 1]),
            "known": decision.known,
            "familiarities": decision.familiarities,
            **further,
        }


def further_outputs(classifier: Classifier, decision: Decision) -> dict[str, Any]:
    """The outputs that only some classifiers have, as arrays or as tensors, whichever the decision holds."""
    outputs = {}
    if isinstance(classifier.head, MultiLabelHead):
        outputs["present"] = classifier.head.present(decision.probabilities)
    if classifier.review_rule:
        outputs["review"] = classifier.review_rule.needed(decision)
    return outputs


def is_exportable(folder: Path) -> bool:
    return is_classifier(folder) or RunFolder(folder).config_file.is_file()


def open_exportable(folder: Path, strictness: float = DEFAULT_STRICTNESS) -> Exportable:
    if not is_exportable(folder):
        raise UserError(f"{folder} is neither a classifier nor a run. Name the folder of `fit` or `train`.")
    if is_classifier(folder):
        classifier = Classifier.load(folder)
        return Exportable(
            classifier.encoder.episode_model(), classifier, classifier.strictness_for(strictness)
        )
    if Run(folder).config.leaking:
        raise UserError(
            f"{folder} is leaking: it was trained on queries in class order, and would label requests by "
            "their position. Train it again without `query_order=class`."
        )
    if strictness != DEFAULT_STRICTNESS:
        raise UserError(f"{folder} is a run, which has no classes to be unknown among. Drop `unknown`.")
    from fewshot_tf.methods.model_file import load_model

    return Exportable(load_model(folder))

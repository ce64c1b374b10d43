"""A classifier or a run, opened to be exported or served. Checking one imports no TensorFlow."""

import functools
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fewshot_tf.classifier.familiarity import DEFAULT_STRICTNESS, UNKNOWN
from fewshot_tf.classifier.folder import is_classifier, load_fitted
from fewshot_tf.runs.folder import Run, RunFolder
from pipelines.errors import UserError
from pipelines.progress import log

if TYPE_CHECKING:
    import tensorflow as tf

    from fewshot_tf.classifier.fitted import Fitted
    from fewshot_tf.methods.model import FewShotModel


class Exportable(NamedTuple):
    model: "FewShotModel"
    classifier: "Fitted | None" = None
    strictness: float = DEFAULT_STRICTNESS

    def write_saved_model(self, folder: Path, for_this_machine: bool = False) -> None:
        """`for_this_machine` takes `predict`'s precision in place of float32."""
        from fewshot_tf.exporting.saved_model import write_saved_model

        if counts := " and ".join(f"{count} {name}" for name, count in self.model.fixed_counts.items()):
            log.warning(
                "This model has a weight for each place, so `episode` takes only its trained size: %s.",
                counts,
            )
        fitted = self.classifier
        classify = functools.partial(fitted.served, strictness=self.strictness) if fitted else None
        precision = fitted.encoder.precision if fitted and for_this_machine else "float32"
        write_saved_model(self.model, folder, classify, precision)

    @property
    def classes(self) -> list[str] | None:
        return self.classifier.classes if self.classifier else None

    @property
    def thumbnails(self) -> list[bytes]:
        examples = self.classifier.examples if self.classifier else []
        return [example.thumbnail for example in examples if example.thumbnail]

    @property
    def unknown_rule(self) -> dict[str, Any] | None:
        """A picture gets the `label` if its `output` is `below` a number."""
        if not (self.classifier and self.strictness):
            return None
        threshold = min(float(self.classifier.rule.spread.threshold(self.strictness)), sys.float_info.max)
        return {"label": UNKNOWN, "output": "familiarity", "below": threshold, "strictness": self.strictness}

    def picture_outputs(self, features: "tf.Tensor") -> dict[str, "tf.Tensor"]:
        """What a converted file gives, in order."""
        if not self.classifier:
            return {"embedding": features}
        decision = self.classifier.decide(features, self.strictness)
        familiarity = {"familiarity": decision.familiarities} if self.unknown_rule else {}
        return {"probabilities": decision.probabilities, **familiarity}


def is_exportable(folder: Path) -> bool:
    return is_classifier(folder) or RunFolder(folder).config_file.is_file()


def open_exportable(folder: Path, strictness: float = DEFAULT_STRICTNESS) -> Exportable:
    if not is_exportable(folder):
        raise UserError(f"{folder} is neither a classifier nor a run. Name the folder of `fit` or `train`.")
    if is_classifier(folder):
        fitted = load_fitted(folder)
        return Exportable(fitted.encoder.model, fitted, strictness)
    if Run(folder).config.leaking:
        raise UserError(
            f"{folder} is leaking: it was trained on queries in class order, and would label requests by "
            "their position. Train it again without `query_order=class`."
        )
    if strictness != DEFAULT_STRICTNESS:
        raise UserError(f"{folder} is a run, which has no classes to be unknown among. Drop `unknown`.")
    from fewshot_tf.methods.model_file import load_model

    return Exportable(load_model(folder))

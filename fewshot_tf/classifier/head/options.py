"""What a fit is asked for. A classifier keeps this, so that `add` fits as `fit` did."""

from typing import NamedTuple

from fewshot_tf.classifier.data.examples import ExampleSet
from fewshot_tf.classifier.data.label_sets import classes_in, label_of
from fewshot_tf.classifier.features.encoder import Encoder
from fewshot_tf.classifier.features.names import ClassNames
from fewshot_tf.classifier.head.heads import AUTO, HeadChoice


class FitOptions(NamedTuple):
    head: str | HeadChoice = AUTO
    """One of `HEAD_NAMES`; or an earlier head's `choice`, which makes the fit quick."""
    names: ClassNames | None = None
    """None leaves the classes' names unread."""
    named_classes: tuple[str, ...] = ()
    """The classes that exist even without an example."""
    multi_label: bool = False
    """An example's label then joins any number of classes, as `miner;rust` does."""

    def classes_of(self, examples: ExampleSet) -> list[str]:
        """All the classes in order, as the user spelt them."""
        if self.multi_label:
            return classes_in(label_of(examples.classes))
        return sorted({*examples.classes, *self.named_classes})

    def with_names_read(
        self, examples: ExampleSet, encoder: Encoder, may_download: bool = True
    ) -> "FitOptions":
        """With a vector for each class's name. A lone class needs none."""
        classes = self.classes_of(examples)
        if not self.names or len(classes) < 2:
            return self
        return self._replace(names=self.names.read(classes, encoder, may_download))

    def renamed(self, old: str, new: str | None) -> "FitOptions":
        """The options after a class has got a new name. None removes the class."""
        named = {new if label == old else label for label in self.named_classes}
        return self._replace(
            names=self.names and self.names.renamed(old, new),
            named_classes=tuple(sorted(label for label in named if label is not None)),
        )

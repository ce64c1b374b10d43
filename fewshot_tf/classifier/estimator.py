"""`Classifier` as a scikit-learn estimator."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from fewshot_tf.classifier.classifier import Classifier, Place
from fewshot_tf.classifier.data.labels import label_texts, shown_labels
from fewshot_tf.classifier.data.pictures import is_path
from fewshot_tf.classifier.features.names import Names
from fewshot_tf.classifier.features.source import DEFAULT_BACKBONE
from fewshot_tf.classifier.head.heads import AUTO
from pipelines.errors import UserError


class FewShotClassifier(ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, BaseEstimator):
    """A scikit-learn estimator whose `X` is a list, a column or a stack of pictures.

    It works in `Pipeline`, `cross_val_score` and `GridSearchCV`. Features are cached, so folds and
    candidates on one backbone share them. After `fit`, `classifier_` is the `Classifier`.

    Args:
        backbone: as for `Classifier.fit`, like the rest.
        init: a folder with the pretrained backbone's weights.
        size: the side of the backbone's input.
        crop: the share of a picture's short side that is kept.
        head: "prototypes", "whitened", "ridge", "logistic" or "auto".
        skip_unreadable: leave out examples that cannot be read.
        names: other words for classes, or False to leave their names unread.
        tiles: along a picture's short side.
        finetune: train a few of the backbones' weights too.
        precision: "auto" or "float32".

    Examples:
        >>> from pathlib import Path
        >>> files = sorted(Path("photos").glob("*/*"))
        >>> estimator = fs.FewShotClassifier("runs/melr").fit(files, [file.parent.name for file in files])
        >>> estimator.classes_.tolist(), estimator.predict_proba(["new.jpg"]).shape
        (['cats', 'dogs'], (1, 2))
    """

    def __init__(
        self,
        backbone: Place = DEFAULT_BACKBONE,
        *,
        init: Place | None = None,
        size: int | None = None,
        crop: float | None = None,
        head: str = AUTO,
        skip_unreadable: bool = False,
        names: Names = None,
        tiles: int | None = None,
        finetune: bool = False,
        precision: str = "auto",
    ) -> None:
        self.backbone = backbone
        self.init = init
        self.size = size
        self.crop = crop
        self.head = head
        self.skip_unreadable = skip_unreadable
        self.names = names
        self.tiles = tiles
        self.finetune = finetune
        self.precision = precision

    def fit(self, X: Any, y: Any) -> "FewShotClassifier":
        """Learn a label for each picture of `X` from `y`, and return the estimator."""
        labels = column_or_1d(y, warn=True)
        if all(isinstance(label, float) for label in labels.tolist()):
            check_classification_targets(labels.astype(float))  # it refuses a continuous `y`
        self.classifier_ = Classifier.fit(_pictures(X), labels, **self.get_params())
        self.classes_ = np.unique(labels)
        names = shown_labels(label_texts(self.classes_, len(self.classes_)))
        self._columns = [names.index(name) for name in self.classifier_.classes]
        self._n_features_out = self.classifier_.encoder.dim
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Each picture's likeliest class, of `y`'s type. None is called unknown."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_proba(self, X: Any) -> np.ndarray:
        """`[pictures, classes]`, with the columns in the order of `classes_`."""
        check_is_fitted(self)
        shares = self.classifier_.predict_proba(_pictures(X)).astype(np.float64)
        probabilities = np.zeros((len(shares), len(self.classes_)))
        probabilities[:, self._columns] = shares / shares.sum(axis=1, keepdims=True)
        return probabilities

    def transform(self, X: Any) -> np.ndarray:
        """The backbone's features, `[pictures, dim]`, for a later step of a pipeline."""
        check_is_fitted(self)
        return self.classifier_.embed(_pictures(X))


def _pictures(X: Any) -> Any:
    """The first axis always counts pictures, where `Classifier` would take a small array for one."""
    shape = tuple(getattr(X, "shape", ()))
    if is_path(X) or (len(shape) == 2 and shape[1] != 1):
        raise UserError("X needs a picture in each row. Give a list, a column or a stack of pictures.")
    if len(shape) == 2:
        return np.asarray(X)[:, 0]
    return np.asarray(X)[..., None] if len(shape) == 3 else X

"""The practical classifier: a few pictures of each class in, and answers out.

    pictures ─► ExampleSet ─► Encoder ─► features ─► fit_head ─► head, FitReport

`data/` lists and reads the pictures, `features/` embeds them, and `head/` fits and decides. The rest of the
project imports the names below, and no module of this package. None of them imports TensorFlow until a
picture must be embedded.
"""

from fewshot_tf.classifier.classifier import Classifier, evidence_map, example_pictures
from fewshot_tf.classifier.data.examples import MOST_CLASSES, MOST_EXAMPLES, ExampleSet
from fewshot_tf.classifier.data.labels import (
    UNKNOWN,
    LabelledPicture,
    label_text,
    list_examples,
    pictures_to_score,
    shown_labels,
)
from fewshot_tf.classifier.data.pictures import (
    DecodedPicture,
    ExamplePicture,
    PictureInput,
    picture_inputs,
    pixel_digest,
    read_in_batches,
    thumbnail,
)
from fewshot_tf.classifier.features.encoder import Encoder
from fewshot_tf.classifier.features.names import ClassNames
from fewshot_tf.classifier.features.source import (
    DEFAULT_BACKBONE,
    PRECISIONS,
    QUICK_BACKBONE,
    BackboneSource,
    choose_source,
)
from fewshot_tf.classifier.head.heads import (
    AUTO,
    DEFAULT_STRICTNESS,
    HEAD_NAMES,
    Decision,
    HeadChoice,
    strictness_of,
)
from fewshot_tf.classifier.head.options import FitOptions
from fewshot_tf.classifier.head.report import FitReport, FlaggedExample
from fewshot_tf.classifier.prediction import RUNNERS_UP, Answer, Prediction
from fewshot_tf.classifier.scoring import score_pictures
from fewshot_tf.classifier.storage import (
    DESCRIPTION_FILE,
    JOURNAL_FILE,
    check_classifier_folder,
    is_classifier,
    read_description,
)

__all__ = [
    "AUTO",
    "DEFAULT_BACKBONE",
    "DEFAULT_STRICTNESS",
    "DESCRIPTION_FILE",
    "HEAD_NAMES",
    "JOURNAL_FILE",
    "MOST_CLASSES",
    "MOST_EXAMPLES",
    "PRECISIONS",
    "QUICK_BACKBONE",
    "RUNNERS_UP",
    "UNKNOWN",
    "Answer",
    "BackboneSource",
    "ClassNames",
    "Classifier",
    "Decision",
    "DecodedPicture",
    "Encoder",
    "ExamplePicture",
    "ExampleSet",
    "FitOptions",
    "FitReport",
    "FlaggedExample",
    "HeadChoice",
    "LabelledPicture",
    "PictureInput",
    "Prediction",
    "check_classifier_folder",
    "choose_source",
    "evidence_map",
    "example_pictures",
    "is_classifier",
    "label_text",
    "list_examples",
    "picture_inputs",
    "pictures_to_score",
    "pixel_digest",
    "read_description",
    "read_in_batches",
    "score_pictures",
    "shown_labels",
    "strictness_of",
    "thumbnail",
]

"""The practical classifier: a few pictures of each class in, and answers out.

    pictures ─► ExampleSet ─► Encoder ─► features ─► fit_head ─► head, FitReport

`data/` lists and reads the pictures, `features/` embeds them, and `head/` fits and decides. The rest of the
project imports the names below, and no module of this package. None of them imports TensorFlow until a
picture must be embedded.
"""

from fewshot_tf.classifier.classifier import Classifier, evidence_map, example_pictures
from fewshot_tf.classifier.comparison import PairedScores, paired_scores
from fewshot_tf.classifier.data.examples import MOST_CLASSES, MOST_EXAMPLES, ExampleSet
from fewshot_tf.classifier.data.label_sets import JOINER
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
from fewshot_tf.classifier.head.accuracy import STRANGER
from fewshot_tf.classifier.head.heads import (
    AUTO,
    DEFAULT_STRICTNESS,
    HEAD_NAMES,
    Decision,
    HeadChoice,
    MultiLabelHead,
    strictness_of,
)
from fewshot_tf.classifier.head.options import FitOptions
from fewshot_tf.classifier.head.report import FitReport, FlaggedExample
from fewshot_tf.classifier.head.review import MAX_MISS, ReviewRule, review_figures
from fewshot_tf.classifier.maps import PlaceMap
from fewshot_tf.classifier.prediction import RUNNERS_UP, Answer, Prediction
from fewshot_tf.classifier.scoring import Scores, score_pictures
from fewshot_tf.classifier.storage import (
    DESCRIPTION_FILE,
    JOURNAL_FILE,
    check_classifier_folder,
    is_classifier,
    is_multi_label,
    read_description,
)
from fewshot_tf.classifier.versions import editing, previous_version, save_next_version

__all__ = [
    "AUTO",
    "DEFAULT_BACKBONE",
    "DEFAULT_STRICTNESS",
    "DESCRIPTION_FILE",
    "HEAD_NAMES",
    "JOINER",
    "JOURNAL_FILE",
    "MAX_MISS",
    "MOST_CLASSES",
    "MOST_EXAMPLES",
    "PRECISIONS",
    "QUICK_BACKBONE",
    "RUNNERS_UP",
    "STRANGER",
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
    "MultiLabelHead",
    "PairedScores",
    "PictureInput",
    "PlaceMap",
    "Prediction",
    "ReviewRule",
    "Scores",
    "check_classifier_folder",
    "choose_source",
    "editing",
    "evidence_map",
    "example_pictures",
    "is_classifier",
    "is_multi_label",
    "label_text",
    "list_examples",
    "paired_scores",
    "picture_inputs",
    "pictures_to_score",
    "pixel_digest",
    "previous_version",
    "read_description",
    "read_in_batches",
    "review_figures",
    "save_next_version",
    "score_pictures",
    "shown_labels",
    "strictness_of",
    "thumbnail",
]

"""Training a few of the backbones' weights on the examples, and keeping them only if held-out ones agree."""

import hashlib

import numpy as np

from fewshot_tf.backbones.pretrained.vit import VisionTransformer
from fewshot_tf.classifier.data.examples import ExampleSet, ReadPictures
from fewshot_tf.classifier.features.encoder import Encoder
from fewshot_tf.classifier.features.keras_backend import make_network
from fewshot_tf.classifier.features.layout import FeatureLayout
from fewshot_tf.classifier.features.low_rank import train_updates
from fewshot_tf.classifier.features.source import BackboneSource
from fewshot_tf.classifier.head.accuracy import per_cent
from fewshot_tf.classifier.head.fit import fit_head
from fewshot_tf.classifier.head.heads import LEAST_TO_ESTIMATE
from fewshot_tf.classifier.head.holdout import NEVER_HELD_OUT, HeldOutScores, plan_holdout
from fewshot_tf.classifier.head.options import FitOptions
from fewshot_tf.classifier.head.report import FineTuning

ENOUGH_TO_JUDGE = 25


def finetuned(
    source: BackboneSource, encoder: Encoder, examples: ExampleSet, read: ReadPictures, options: FitOptions
) -> tuple[Encoder, ExampleSet, FineTuning | None]:
    """The better of the frozen and the tuned encoder, the examples in its features, and the comparison.

    Some examples are set aside before training, and they alone judge. If they are too few, nothing is
    trained, and the comparison is None.
    """
    labels = examples.label_numbers()
    judges = _judges(encoder, examples)
    if judges.sum() < LEAST_TO_ESTIMATE:
        return encoder, examples, None
    trained = np.flatnonzero(~judges)
    trained_pictures = [read.listed[row].picture for row in trained]
    content = repr(list(zip(labels[trained].tolist(), examples.digests[trained], strict=True)))
    key = hashlib.sha256(content.encode()).hexdigest()[:24]

    network = make_network(source)  # afresh, so that the frozen encoder stays as it is
    for number, (tower, name, size) in enumerate(
        zip(network.towers, network.names, network.sizes, strict=True)
    ):
        if isinstance(tower, VisionTransformer):
            outputs = examples.features[trained, encoder.layout.output_span(name)]
            train_updates(
                tower, size, trained_pictures, labels[trained], outputs, encoder, f"tuning-{number}-{key}"
            )
    tuned_encoder = Encoder.of_network(network, source)
    tuned_examples = examples.with_columns(features=tuned_encoder.embed_examples(read)[0].features)

    before = _judged(examples, judges, encoder.layout, options)
    after = _judged(tuned_examples, judges, encoder.layout, options)
    accuracy_before = per_cent(np.mean(before.predicted == labels[judges]))
    accuracy_after = per_cent(np.mean(after.predicted == labels[judges]))
    helps = bool(after.losses.mean() < before.losses.mean()) and accuracy_after >= accuracy_before
    comparison = FineTuning(
        kept=helps, held_out=int(judges.sum()), before=accuracy_before, after=accuracy_after
    )
    if helps:
        return tuned_encoder, tuned_examples.with_columns(in_estimate=judges), comparison
    return encoder, examples, comparison


def _judges(encoder: Encoder, examples: ExampleSet) -> np.ndarray:
    """A mask of one fold of the examples, or of two if one is small. Every class keeps some to train on."""
    labels = examples.label_numbers()
    directions = encoder.directions(examples.features)
    folds = plan_holdout(directions - directions.mean(axis=0), labels, examples.groups).folds
    fold_count = 1 if np.sum(folds == 0) >= ENOUGH_TO_JUDGE else 2
    judges = (folds != NEVER_HELD_OUT) & (folds < fold_count)
    for label in np.flatnonzero(np.bincount(labels, ~judges) == 0):
        judges[labels == label] &= folds[labels == label] == 0
    return judges & examples.in_estimate


def _judged(
    examples: ExampleSet, judges: np.ndarray, layout: FeatureLayout, options: FitOptions
) -> HeldOutScores:
    """How a head of the other examples does on the judges."""
    head, _ = fit_head(examples.take(~judges), layout, options)
    probabilities = head.decide(examples.features[judges], 0.0).probabilities
    return HeldOutScores.of(np.log(probabilities.clip(1e-30)), examples.label_numbers()[judges])

"""Training a few of the backbones' weights on the examples, and keeping them only if held-out ones agree."""

import dataclasses
import hashlib
from collections.abc import Sequence

import numpy as np

from fewshot_tf.backbones.pretrained.vit import VisionTransformer
from fewshot_tf.classifier.encoder import Encoder
from fewshot_tf.classifier.fitted import Fitted
from fewshot_tf.classifier.inputs import Named
from fewshot_tf.classifier.low_rank import add_updates, train_updates
from fewshot_tf.classifier.settings import LEAST_TO_ESTIMATE
from fewshot_tf.classifier.validation import (
    NEVER_HELD_OUT,
    Trial,
    assign_folds,
    held_out_units,
    trial_of,
    twin_groups,
)

ENOUGH_TO_JUDGE = 25


def finetuned(frozen: Fitted, pictures: Sequence[Named]) -> Fitted:
    """The better of the two, with the comparison in its report. `pictures` are in the examples' order."""
    encoder, labels = frozen.encoder, frozen.labels
    directions = encoder.directions(frozen.features)
    folds = assign_folds(
        labels, held_out_units(labels, twin_groups(directions - directions.mean(axis=0), labels))
    )
    held_out = (folds != NEVER_HELD_OUT) & (folds < (1 if np.sum(folds == 0) >= ENOUGH_TO_JUDGE else 2))
    for label in np.flatnonzero(np.bincount(labels, ~held_out) == 0):
        held_out[labels == label] &= folds[labels == label] == 0
    if held_out.sum() < LEAST_TO_ESTIMATE:
        frozen.report["warnings"].append(
            f"Nothing was fine-tuned, since {LEAST_TO_ESTIMATE} examples could not be held out to judge it."
        )
        return frozen
    before, kept = _trial(frozen, frozen.features, held_out), np.flatnonzero(~held_out).tolist()
    key = hashlib.sha256(repr([(labels[n], frozen.examples[n].digest) for n in kept]).encode()).hexdigest()[
        :24
    ]
    backbone, originals = encoder.model.backbone, []
    for number, (tower, size) in enumerate(zip(backbone.towers, backbone.sizes, strict=True)):
        if isinstance(tower, VisionTransformer):
            outputs = frozen.features[kept, encoder.output_span(backbone.names[number])]
            examples = [pictures[n] for n in kept], labels[kept], outputs
            originals += add_updates(
                tower, train_updates(tower, size, *examples, encoder, f"tuning-{number}-{key}")
            )
    tuned = Encoder(encoder.model)
    features = tuned.embed_examples(list(zip(frozen.examples, pictures, strict=True)))[0]
    after = _trial(frozen, features, held_out)
    accuracies = [
        round(100 * float(np.mean(one.predicted == labels[held_out])), 2) for one in (before, after)
    ]
    helps = bool(after.losses.mean() < before.losses.mean()) and accuracies[1] >= accuracies[0]
    if helps:
        digests = frozenset(frozen.examples[n].digest for n in kept)
        best = dataclasses.replace(frozen, encoder=tuned, tuned_on=digests)
        best = best.relearn(frozen.examples, features, frozen.report["embedded"])
    else:
        best = frozen
        for weight, values in originals:
            weight.assign(values)
    best.report["finetune"] = {
        "kept": helps,
        "held_out": int(held_out.sum()),
        "before": accuracies[0],
        "after": accuracies[1],
    }
    return best


def _trial(like: Fitted, features: np.ndarray, held_out: np.ndarray) -> Trial:
    """How a classifier of the other examples does on those of the mask."""
    rest = like.relearn(
        [one for one, out in zip(like.examples, held_out, strict=True) if not out], features[~held_out]
    )
    probabilities = rest.decide(features[held_out], 0.0).probabilities.numpy()
    return trial_of(rest.report["head"], np.log(probabilities.clip(1e-30)), like.labels[held_out])

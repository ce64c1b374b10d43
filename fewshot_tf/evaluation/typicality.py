"""Ranking each class's pictures by how typical they are, for the poor-shots protocol."""

from collections.abc import Sequence

import numpy as np

from fewshot_tf.backbones import make_backbone
from fewshot_tf.evaluation.features import Embedder, weights_digest
from fewshot_tf.methods.model import FewShotModel
from fewshot_tf.methods.model_file import load_model
from fewshot_tf.runs.folder import Run
from pipelines.errors import UserError
from pipelines.records import Records

HUB_RANKER = "resnet18"


def least_typical(
    ranker: str, data: str, records: Records, split: str, compared: Sequence[FewShotModel]
) -> dict[int, np.ndarray]:
    """Each class's picture numbers, from the farthest from its mean direction to the nearest.

    `ranker` is "resnet18" or a run folder. It may not be one of those compared, which would then be
    handed exactly the pictures that it finds hardest.
    """
    if ranker == HUB_RANKER:
        model = FewShotModel(backbone=make_backbone(ranker), size=records.framing.size)
        model.backbone.load_pretrained()
        ranked_records = records
    else:
        model, ranked_records = load_model(ranker), Run(ranker).records(data)
    if weights_digest(model.backbone) in {weights_digest(other.backbone) for other in compared}:
        raise UserError(f"`ranker={ranker}` has the backbone of a run being compared. Name another run.")
    if ranked_records.names != records.names:
        raise UserError(
            f"`ranker={ranker}` reads {data} differently. Name a run with the same data settings."
        )
    table = Embedder(model, ranked_records).split(split)
    ranking = {}
    for label in records.classes_in(split):
        numbers = records.class_starts[label] + np.arange(records.class_counts[label])
        features = table.read(numbers)
        directions = features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-12)
        ranking[int(label)] = numbers[np.argsort(directions @ directions.mean(axis=0), kind="stable")]
    return ranking

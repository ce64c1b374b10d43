"""The poor-shots protocol: episodes whose support is partly mislabelled, occluded or atypical."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fewshot_tf.backbones import make_backbone
from fewshot_tf.evaluation.features import Embedder, weights_digest
from fewshot_tf.evaluation.sources import records_to_score
from fewshot_tf.methods.model import FewShotModel
from fewshot_tf.methods.model_file import load_model
from fewshot_tf.runs.folder import Run
from pipelines import randomness
from pipelines.episode import Draw
from pipelines.errors import UserError
from pipelines.records import Records
from pipelines.sampler import Sampler

ATYPICAL_SHARE = 0.1
GREY = 128
HUB_RANKER = "resnet18"


@dataclass(frozen=True)
class PoorShots:
    """Two support sets of the same classes, as two views with the same queries, each partly spoilt.

    Args:
        sampler: draws twice the shots; each half is one support set.
        kind: "mislabelled" takes a picture of another of the episode's classes, "occluded" greys out
            half of the picture, and "atypical" takes one of the class's least typical tenth.
        share: of each support set, spread evenly over the classes.
        pictures: how many the records hold. Occluded pictures are numbered from there on.
        least_typical: for "atypical", each class's picture numbers, least typical first.
    """

    sampler: Sampler
    kind: str
    share: float
    pictures: int
    least_typical: dict[int, np.ndarray] | None = None

    @property
    def spoilt(self) -> np.ndarray:
        """Which shots are replaced, `[way, shot]`."""
        way = self.sampler.shape.way
        shot = self.sampler.shape.shot // 2
        count = int(self.share * way * shot + 0.5)
        return count > np.arange(way * shot).reshape(shot, way).T

    def batches(self, tasks: int, batch: int) -> Iterator[Draw]:
        way, shot = self.spoilt.shape
        for first in range(0, tasks, batch):
            count = min(batch, tasks - first)
            draw = self.sampler.draw(first, count)
            task_keys = randomness.fold(self.sampler.keys(first, count), self.kind)
            view_keys = randomness.split(task_keys, 2)
            clean = draw.support.reshape(count, way, 2, shot).swapaxes(1, 2)  # [tasks, views, way, shot]
            if self.kind == "occluded":
                replacements = clean + self.pictures
            elif self.kind == "mislabelled":
                replacements = self._of_other_classes(clean, view_keys)
            else:
                replacements = self._atypical(draw, clean, view_keys)
            yield Draw(
                classes=draw.classes,
                support=np.where(self.spoilt, replacements, clean).reshape(count, 2, -1),
                support_labels=np.tile(np.arange(way).repeat(shot), (count, 2, 1)),
                query=draw.query.repeat(2, axis=1),
                query_labels=draw.query_labels.repeat(2, axis=1),
            )

    def _of_other_classes(self, clean: np.ndarray, view_keys: np.ndarray) -> np.ndarray:
        """They come from the other support set, so that no picture stands twice in one set."""
        way, shot = self.spoilt.shape
        shifts = 1 + (randomness.uniform(view_keys, shot) * (way - 1)).astype(int)
        other_classes = (np.arange(way)[:, None] + shifts[:, :, None]) % way
        return np.take_along_axis(clean[:, ::-1], other_classes, axis=2)

    def _atypical(self, draw: Draw, clean: np.ndarray, view_keys: np.ndarray) -> np.ndarray:
        assert self.least_typical is not None
        way, shot = self.spoilt.shape
        picked = np.empty_like(clean)
        for task, view, label in np.ndindex(*clean.shape[:3]):
            ranked = self.least_typical[int(draw.classes[task, label])]
            kept_shots = clean[task, view, label][~self.spoilt[label]]
            in_use = np.concatenate([draw.query[task, 0], kept_shots])
            tail_length = max(shot, round(ATYPICAL_SHARE * len(ranked)))
            candidates = ranked[~np.isin(ranked, in_use)][:tail_length]
            class_key = randomness.split(view_keys[task, view, None], way)[:, label]
            order = randomness.permutation(class_key, len(candidates))[0]
            picked[task, view, label] = candidates[order[:shot]]
        return picked


@dataclass(frozen=True)
class WithOccluded:
    """The records' pictures, followed by the same again with one half grey."""

    records: Records

    def read(self, numbers: np.ndarray) -> np.ndarray:
        occluded, originals = np.divmod(numbers, len(self.records))
        pictures = self.records.read(originals)
        middle = self.records.framing.size // 2
        halves = (np.s_[:middle], np.s_[middle:], np.s_[:, :middle], np.s_[:, middle:])
        for place in zip(*np.nonzero(occluded), strict=True):
            half = halves[originals[place] % len(halves)]
            pictures[place][half] = GREY
        return pictures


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
        model = load_model(ranker)
        (ranked_records,) = records_to_score([Run(ranker)], data, "test")
    if weights_digest(model.backbone) in {weights_digest(other.backbone) for other in compared}:
        raise UserError(f"`ranker={ranker}` has the backbone of a run being compared. Name another run.")
    if ranked_records.names != records.names:
        raise UserError(
            f"`ranker={ranker}` reads {data} differently. Name a run with the same data settings."
        )
    table = Embedder(model, ranked_records).cached(records.pictures_in(split))
    ranking = {}
    for label in records.classes_in(split):
        numbers = records.class_starts[label] + np.arange(records.class_counts[label])
        features = table.read(numbers)
        directions = features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-12)
        typicality = directions @ directions.mean(axis=0)
        ranking[int(label)] = numbers[np.argsort(typicality, kind="stable")]
    return ranking

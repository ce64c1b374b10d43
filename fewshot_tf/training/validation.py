"""The figures that choose a checkpoint. They come from validation classes only."""

import itertools

import numpy as np
import tensorflow as tf

from fewshot_tf.config.config import Config
from fewshot_tf.evaluation import scoring
from fewshot_tf.evaluation.features import Embedder, pictures_used
from fewshot_tf.evaluation.statistics import estimate
from fewshot_tf.losses.consistency import Consistency
from fewshot_tf.methods.model import FewShotModel
from fewshot_tf.training.samplers import Samplers
from pipelines.episode import Episode, Table
from pipelines.records import Records

MOST_PAIRS = 200


class Validator:
    """Scores a model's current weights, always on the same episodes."""

    def __init__(self, model: FewShotModel, records: Records, samplers: Samplers, config: Config) -> None:
        self.model, self.sampler, self.config = model, samplers.validation, config
        self.embedder = Embedder(model, records)
        self.encoder = (
            self.embedder if model.reads == "vectors" else Embedder(model, records, for_method=True)
        )
        self._consistency = _watched_consistency(model)
        self.pairs = []
        if samplers.validation_pairs is not None and config.steps and model.reads == "vectors":
            batch = scoring.tasks_per_batch(samplers.validation_pairs.shape, model.dim)
            self.pairs = list(
                samplers.validation_pairs.batches(min(MOST_PAIRS, config.validation_episodes), batch)
            )
        episodes = self.sampler.batches(config.validation_episodes, 1000)
        self.numbers = pictures_used(itertools.chain(episodes, self.pairs), len(records))
        self.by_method = scoring.model_predictor(model)
        self.by_prototypes = scoring.head_predictor("prototypes", model, config.shot)
        self._measure_pairs = scoring.compiled(self._pair_figures)

    def backbone(self) -> dict[str, float]:
        """Nearest-prototype accuracy, which judges pre-training."""
        return self._accuracy(self.by_prototypes, self.embedder.table(self.numbers))

    def method(self) -> dict[str, float]:
        """The method's accuracy; and, for MELR's Fig. 8, accuracy and CECR loss on pairs."""
        table = self._table()
        if self.model.head.uses_centre:
            self.model.head.calibrate(*self.embedder.training_sample())
        figures = self._accuracy(self.by_method, table)
        if self.pairs:
            batches = [self._measure_pairs(draw.load(table), draw.query_labels) for draw in self.pairs]
            figures |= {name: float(np.concatenate([b[name] for b in batches]).mean()) for name in batches[0]}
        return figures

    def episode_accuracies(self) -> np.ndarray:
        """The method's accuracy on each episode, for paired comparisons."""
        return self._scores(self.by_method, self._table())

    def _table(self) -> Table:
        return self.encoder.split("val") if self.config.freeze_backbone else self.encoder.table(self.numbers)

    def _accuracy(self, predict: scoring.Predict, table: Table) -> dict[str, float]:
        return estimate(self._scores(predict, table)).as_json()

    def _scores(self, predict: scoring.Predict, table: Table) -> np.ndarray:
        return scoring.sampled_accuracies(predict, table, self.sampler, self.config.validation_episodes)

    def _pair_figures(self, episode: Episode, labels: tf.Tensor) -> dict[str, tf.Tensor]:
        logits, adapted, _ = self.model(episode)
        correct = tf.cast(tf.argmax(logits, -1, labels.dtype) == labels, tf.float32)
        loss = self._consistency(adapted, labels, head=self.model.head)
        return {"pair_accuracy": 100 * tf.reduce_mean(correct, axis=[1, 2]), "pair_consistency": loss}


def _watched_consistency(model: FewShotModel) -> Consistency:
    """The loss that validation shows for any method: MELR Eq. 8, at the model's own T if it has one."""
    for loss in model.extra_losses:
        if isinstance(loss, Consistency):
            return Consistency(temperature=loss.temperature, standardise=loss.standardise)
    return Consistency()

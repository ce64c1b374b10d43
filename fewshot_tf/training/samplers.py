"""A run's samplers. Making them checks the data against the episodes before any training."""

import dataclasses
import functools
from dataclasses import dataclass

from fewshot_tf.config.config import Config
from pipelines.episode import EpisodeShape
from pipelines.errors import UserError
from pipelines.progress import log
from pipelines.records import Records
from pipelines.sampler import Sampler, class_pool
from pipelines.variable_sampler import VariableSampler


@dataclass(frozen=True)
class Samplers:
    train: Sampler | None
    """None if there is no meta-training."""
    validation: Sampler
    validation_pairs: Sampler | None
    """For MELR's Fig. 8; None if the validation classes are too small for pairs."""
    test: Sampler


def make_samplers(config: Config, records: Records) -> Samplers:
    if config.protocol == "meta-dataset":
        varying = functools.partial(VariableSampler.of, records, drop_small=config.drop_small_classes)
        training = varying("train", config.seed, config.views) if config.steps else None
        return Samplers(
            training, varying("val", config.episode_seed), None, varying("test", config.episode_seed)
        )

    def sampler(split: str, shape: EpisodeShape, seed: int, drop_small: bool = False) -> Sampler:
        return Sampler(class_pool(records, split, shape, drop_small), shape, seed, config.leaking)

    drop = config.drop_small_classes
    test = sampler("test", config.test_shape, config.episode_seed, drop)
    train = sampler("train", config.train_shape, config.seed, drop) if config.steps else None
    has_fixed_size = bool(config.assembly().declaring("fixed_size"))
    shape = config.test_shape if has_fixed_size else _validation_shape(config, records)
    validation = sampler("val", shape, config.episode_seed, drop)
    pair_shape = dataclasses.replace(shape, views=2)
    if not has_fixed_size:
        pair_shape = dataclasses.replace(pair_shape, query=min(shape.query, config.train_query))
    try:
        pairs = sampler("val", pair_shape, config.episode_seed)
    except UserError:
        pairs = None
    return Samplers(train, validation, pairs, test)


def _validation_shape(config: Config, records: Records) -> EpisodeShape:
    shape = config.test_shape
    usable = int((records.class_counts[records.classes_in("val")] >= shape.pictures_per_class).sum())
    if 2 <= usable < shape.way:
        log.warning("Validating %d-way: the val split has no more classes of the size needed.", usable)
        return dataclasses.replace(shape, way=usable)
    return shape

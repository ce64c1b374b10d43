"""A run's samplers. Making them checks the data against the episodes before any training."""

import dataclasses
from dataclasses import dataclass

from fewshot_tf.config.config import Config
from pipelines.episode import EpisodeShape
from pipelines.errors import UserError
from pipelines.mixture import AnySampler, JoinedRecords, MixedSampler
from pipelines.progress import log
from pipelines.records import Records
from pipelines.sampler import Sampler, class_pool
from pipelines.variable_sampler import VariableSampler


@dataclass(frozen=True)
class Samplers:
    train: AnySampler | None
    """None if there is no meta-training."""
    validation: AnySampler
    validation_pairs: AnySampler | None
    """For MELR's Fig. 8; None if the validation classes are too small for pairs."""
    test: AnySampler


def make_samplers(config: Config, records: Records) -> Samplers:
    def sampler(split: str, shape: EpisodeShape, drop_small: bool = config.drop_small_classes) -> AnySampler:
        if not isinstance(records, JoinedRecords):
            return _sampler(config, records, split, shape, drop_small)
        samplers = []
        for source, part in zip(config.sources, records.parts, strict=True):
            try:
                samplers.append(_sampler(config, part, split, shape, drop_small))
            except UserError as error:
                raise UserError(f"{source}: {error}") from error
        return MixedSampler(records, samplers)

    test = sampler("test", config.test_shape)
    train = sampler("train", config.train_shape) if config.steps else None
    if config.protocol == "meta-dataset":
        return Samplers(train, sampler("val", config.test_shape), None, test)
    has_fixed_size = bool(config.assembly().declaring("fixed_size"))
    shape = config.test_shape if has_fixed_size else _validation_shape(config, records)
    validation = sampler("val", shape)
    pair_shape = dataclasses.replace(shape, views=2)
    if not has_fixed_size:
        pair_shape = dataclasses.replace(pair_shape, query=min(shape.query, config.train_query))
    try:
        pairs = sampler("val", pair_shape, drop_small=False)
    except UserError:
        pairs = None
    return Samplers(train, validation, pairs, test)


def _sampler(config: Config, records: Records, split: str, shape: EpisodeShape, drop_small: bool) -> Sampler:
    """The sampler of one source."""
    seed = config.seed if split == "train" else config.episode_seed
    if config.protocol == "meta-dataset":
        return VariableSampler.of(records, split, seed, shape.views, drop_small)
    spoil = config.spoil if split == "train" else 0.0
    return Sampler(class_pool(records, split, shape, drop_small), shape, seed, config.leaking, spoil)


def _validation_shape(config: Config, records: Records) -> EpisodeShape:
    shape = config.test_shape
    class_sizes = [part.class_counts[part.classes_in("val")] for part in records.parts]
    usable = min(int((sizes >= shape.pictures_per_class).sum()) for sizes in class_sizes)
    if 2 <= usable < shape.way:
        log.warning("Validating %d-way: the val split has no more classes of the size needed.", usable)
        return dataclasses.replace(shape, way=usable)
    return shape

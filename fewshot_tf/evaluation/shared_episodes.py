"""Runs set up to be scored on the same episodes."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from fewshot_tf.config.config import Config
from fewshot_tf.config.settings import DEVICE_SETTINGS
from fewshot_tf.evaluation import scoring
from fewshot_tf.evaluation.dirichlet import DirichletQueries
from fewshot_tf.evaluation.episode_lists import EpisodeList
from fewshot_tf.evaluation.features import Embedder
from fewshot_tf.evaluation.plan import OWN_METHOD, Plan
from fewshot_tf.evaluation.poor_shots import PoorShots, WithOccluded, least_typical
from fewshot_tf.evaluation.sources import no_shared_episodes, records_to_score, source_names
from fewshot_tf.heads import head_class
from fewshot_tf.methods.model import FewShotModel
from fewshot_tf.methods.model_file import load_model
from fewshot_tf.runs.folder import Run
from fewshot_tf.runs.trained_classes import trained_among
from fewshot_tf.runs.wording import result_warnings
from pipelines.episode import Draw, EpisodeShape, Table
from pipelines.errors import UserError, some_of
from pipelines.records import Records
from pipelines.sampler import Sampler, class_pool
from pipelines.variable_sampler import VariableSampler

_NOT_TRAINING = ("seed", "episodes", *DEVICE_SETTINGS)


class Origin(NamedTuple):
    """Where an entry's features come from."""

    path: Path
    seed: int
    settings: tuple
    """Equal for runs that differ only in their seed."""
    facts: dict[str, Any]
    """What a result says of it."""


@dataclass(frozen=True, eq=False)
class Entry:
    """A run's own method, or a head on its backbone. One on stored features has no `run` and no `model`."""

    name: str
    origin: Origin
    head: str
    transductive: bool
    predict: scoring.Predict
    table: Table
    run: Any = None
    model: Any = None

    def labels(self, draw: Draw) -> np.ndarray:
        """Predicted labels, shaped like the draw's queries. Each view is scored alone."""
        if self.head == OWN_METHOD:
            refuse_other_size(self.name, self.model, draw.support.shape[-1], draw.query.shape[-1])
        predicted = scoring.predicted_labels(self.predict, self.table, draw.views_as_tasks())
        return predicted.reshape(draw.query.shape)


class EpisodeSource(Protocol):
    def batches(self, tasks: int, batch: int) -> Iterator[Draw]:
        """The first `tasks` tasks, at most `batch` at a time."""


@dataclass(frozen=True)
class Condition:
    """One set of episodes. Only the poor-shots protocol has several, each with a kind and a share."""

    source: EpisodeSource
    kind: str = ""
    share: float = 0.0


class SharedEpisodes:
    """Opens the runs, settles the plan's blanks, and embeds each picture once for each backbone."""

    def __init__(self, runs: Sequence[Run], plan: Plan) -> None:
        self.runs = runs
        self._data = plan.data or runs[0].config.sources[plan.source_number]
        if plan.data:
            self._records_of_runs = records_to_score(runs, plan.data, plan.split)
        else:
            self._records_of_runs = [run.records(plan.source_number) for run in runs]
        records = self._records_of_runs[0]
        for run, run_records in zip(runs, self._records_of_runs, strict=True):
            if not _same_pictures(run_records, records):
                raise no_shared_episodes(runs[0], run)
        self.source_name = plan.source_name or source_names([self._data])[0]
        self._settle(plan, records, runs[0].config, class_order=all(run.config.leaking for run in runs))
        self.models = [load_model(run.path) for run in runs]
        self.item_size = max(model.encoded_dim for model in self.models)
        self.conditions = self._conditions()
        self.entries = list(self._entries())

    def _settle(self, plan: Plan, records: Any, defaults: Config, class_order: bool) -> None:
        """Fill the plan's blanks from `defaults` and `class_order`."""
        is_sized = bool(plan.way or plan.shot or plan.query or plan.query_order)
        if is_sized and plan.protocol == "meta-dataset":
            raise UserError(
                "This protocol draws each episode's size. Drop `way`, `shot`, `query` and `query_order`."
            )
        protocol = plan.protocol or ("balanced" if is_sized else defaults.protocol)
        self.plan = dataclasses.replace(plan, protocol=protocol)
        self.records = records
        self.drop_small = plan.drop_small_classes or defaults.drop_small_classes
        self.shape = dataclasses.replace(
            defaults.test_shape, way=plan.way or defaults.way, query=plan.query or defaults.query
        )
        if plan.shot:
            self.shape = dataclasses.replace(self.shape, shot=plan.shot, unlabelled=0)
        self.seed = defaults.episode_seed if plan.seed is None else plan.seed
        self.episodes = plan.episodes or defaults.episodes
        self.class_order = plan.query_order == "class" if plan.query_order else class_order
        self.listed = EpisodeList(Path(plan.load_episodes), records) if plan.load_episodes else None
        if self.listed:
            self.episodes = min(plan.episodes or self.listed.count, self.listed.count)
            self.shape = _shape_of(next(self.listed.batches(1, 1)))

    @functools.cached_property
    def sampler(self) -> Sampler:
        return self._sampler(self.shape)

    @property
    def classes(self) -> np.ndarray:
        """The numbers of the classes that are scored."""
        return np.unique(self.records.labels[self._pictures])

    def batches(self, condition: Condition) -> Iterator[Draw]:
        batch = scoring.tasks_per_batch(self.shape, self.item_size)
        return condition.source.batches(self.episodes, batch)

    def is_leaking(self, entry: Entry) -> bool:
        position_tells_label = self.listed.position_tells_label if self.listed else self.class_order
        reads_order = entry.model.order_sensitive and entry.head == OWN_METHOD
        return entry.run.config.leaking or (position_tells_label and reads_order)

    def warnings(self, entry: Entry) -> list[str]:
        run = entry.run
        warnings = result_warnings(
            run.config.backbone, self.records.benchmark, self.is_leaking(entry), self.records.class_names
        )
        seen = trained_among(run.trained_classes, self.records, self.classes)
        if seen:
            warnings.append(
                f"{run.path} was trained on {len(seen)} classes named as these are: {some_of(seen, 3)}."
            )
        return warnings

    @property
    def _pictures(self) -> np.ndarray:
        return self.listed.pictures if self.listed else self.records.pictures_in(self.plan.split)

    def _sampler(self, shape: EpisodeShape) -> Sampler:
        pool = class_pool(self.records, self.plan.split, shape, self.drop_small)
        return Sampler(pool, shape, self.seed, self.class_order)

    def _conditions(self) -> list[Condition]:
        plan = self.plan
        if self.listed:
            return [Condition(self.listed)]
        if plan.protocol == "meta-dataset":
            return [Condition(VariableSampler.of(self.records, plan.split, self.seed, 1, self.drop_small))]
        if plan.protocol == "dirichlet":
            return [Condition(DirichletQueries(self.sampler))]
        if plan.protocol == "poor-shots":
            return self._poor_shot_conditions()
        return [Condition(self.sampler)]

    def _poor_shot_conditions(self) -> list[Condition]:
        """Clean episodes, and then the same ones with each kind and share of poor shots."""
        plan = self.plan
        self.shape = dataclasses.replace(self.shape, unlabelled=0)
        try:
            doubled = self._sampler(dataclasses.replace(self.shape, shot=2 * self.shape.shot))
        except UserError as error:
            raise UserError(f"The poor-shots protocol draws two support sets. {error}") from error
        ranking = None
        if "atypical" in plan.poor_kinds:
            ranking = least_typical(plan.ranker, self._data, self.records, plan.split, self.models)
        conditions = [Condition(PoorShots(doubled, "occluded", 0.0, len(self.records)), "clean")]
        for kind in plan.poor_kinds:
            for share in plan.poor_shares:
                source = PoorShots(doubled, kind, share, len(self.records), ranking)
                conditions.append(Condition(source, kind, float(source.spoilt.mean())))
        return conditions

    def _entries(self) -> Iterator[Entry]:
        numbers = self._pictures
        if any(condition.kind == "occluded" for condition in self.conditions):
            numbers = np.concatenate([numbers, numbers + len(self.records)])
        names = [run.path.resolve().name for run in self.runs]
        if len(set(names)) < len(names):
            names = [str(run.path) for run in self.runs]
        for name, run, model, records in zip(
            names, self.runs, self.models, self._records_of_runs, strict=True
        ):
            for head in self.plan.heads:
                if head == OWN_METHOD:
                    transductive = model.transductive
                    predict = scoring.model_predictor(model)
                else:
                    transductive = head_class(head).transductive
                    predict = scoring.head_predictor(head, model, self.shape.shot)
                embedder = Embedder(model, records, for_method=head == OWN_METHOD)
                table = embedder.cached(numbers, WithOccluded(records))
                yield Entry(name, _origin(run), head, transductive, predict, table, run, model)


def refuse_other_size(name: str, model: FewShotModel, supports: int, queries: int) -> None:
    given = {"support pictures": supports, "queries": queries}
    fixed = model.fixed_counts
    if any(given[kind] != count for kind, count in fixed.items()):
        wanted = " and ".join(f"{count} {kind}" for kind, count in fixed.items())
        other = ', or train with `gate="order-free"`' if model.gate else ""
        raise UserError(
            f"{name} takes {wanted}, not {' and '.join(str(given[kind]) for kind in fixed)}. "
            f"Keep its episode size{other}."
        )


def _origin(run: Run) -> Origin:
    config, results = run.config, run.results
    all_settings = sorted(config.as_settings().items())
    settings = tuple(f"{name}={value}" for name, value in all_settings if name not in _NOT_TRAINING)
    facts = {"method": config.method, "backbone": config.backbone, "budget": results["budget"]}
    return Origin(run.path, config.seed, settings, facts | {"kept_steps": [results["validation"]["step"]]})


def _same_pictures(first: Records, second: Records) -> bool:
    if first.framing == second.framing:
        return first.digest == second.digest
    return first.manifest["classes"] == second.manifest["classes"] and first.names == second.names


def _shape_of(draw: Draw) -> EpisodeShape:
    """The mean counts of a listed episode, whose classes may be unequal."""
    way = draw.classes.shape[-1]
    shot = round((draw.support_labels >= 0).sum() / way)
    query = max(1, round(draw.query.size / way))
    return EpisodeShape(way, shot, query)

"""Runs set up to be scored on the same episodes."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fewshot_tf.evaluation import protocols, scoring
from fewshot_tf.evaluation.episode_lists import EpisodeList
from fewshot_tf.evaluation.features import Embedder
from fewshot_tf.evaluation.plan import OWN_METHOD, Plan
from fewshot_tf.evaluation.typicality import least_typical
from fewshot_tf.heads import head_class
from fewshot_tf.methods.model import FewShotModel
from fewshot_tf.methods.model_file import load_model
from fewshot_tf.runs.config import DEVICE_SETTINGS, Config
from fewshot_tf.runs.folder import Run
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
        return scoring.predicted_labels(self.predict, self.table, draw.views_as_tasks()).reshape(
            draw.query.shape
        )


@dataclass(frozen=True)
class Condition:
    """One set of episodes. Only the poor-shots protocol has several, each with a kind and a share."""

    source: protocols.EpisodeSource
    kind: str = ""
    share: float = 0.0


class SharedEpisodes:
    """Opens the runs, settles the plan's blanks, and embeds each picture once for each backbone."""

    def __init__(self, runs: Sequence[Run], plan: Plan) -> None:
        self.runs, self._records = runs, [run.records(plan.data) for run in runs]
        for run, records in zip(runs, self._records, strict=True):
            if not _same_pictures(records, self._records[0]):
                raise UserError(
                    f"{runs[0].path} and {run.path} have different data or class splits, so they share no "
                    "episodes. Pass `data` to score both on one set, or evaluate them apart."
                )
        self._settle(plan, self._records[0], runs[0].config, all(run.config.leaking for run in runs))
        self.models = [load_model(run.path) for run in runs]
        self.item_size = max(model.encoded_dim for model in self.models)
        self.conditions = self._conditions()
        self.entries = list(self._entries())

    def _settle(self, plan: Plan, records: Any, first: Config, class_order: bool) -> None:
        """Fill the plan's blanks from the first run's settings."""
        is_sized = bool(plan.way or plan.shot or plan.query or plan.query_order)
        if is_sized and plan.protocol == "meta-dataset":
            raise UserError(
                "This protocol draws each episode's size. Drop `way`, `shot`, `query` and `query_order`."
            )
        plan = dataclasses.replace(
            plan, protocol=plan.protocol or ("balanced" if is_sized else first.protocol)
        )
        self.plan, self.records = plan, records
        self.drop_small = plan.drop_small_classes or first.drop_small_classes
        self.shape = dataclasses.replace(
            first.test_shape,
            way=plan.way or first.way,
            query=plan.query or first.query,
            **({"shot": plan.shot, "unlabelled": 0} if plan.shot else {}),
        )
        self.seed = first.episode_seed if plan.seed is None else plan.seed
        self.listed = EpisodeList(Path(plan.load_episodes), self.records) if plan.load_episodes else None
        self.episodes = plan.episodes or first.episodes
        self.class_order = plan.query_order == "class" if plan.query_order else class_order
        if self.listed:
            self.episodes = min(plan.episodes or self.listed.count, self.listed.count)
            self.shape = _shape_of(next(self.listed.batches(1, 1)))

    @functools.cached_property
    def sampler(self) -> Sampler:
        return self._sampler(self.shape)

    def batches(self, condition: Condition) -> Iterator[Draw]:
        batch = scoring.tasks_per_batch(self.shape, self.item_size)
        return condition.source.batches(self.episodes, batch)

    def is_leaking(self, entry: Entry) -> bool:
        ordered = self.listed.position_tells_label if self.listed else self.class_order
        reads_order = entry.model.order_sensitive and entry.head == OWN_METHOD
        return entry.run.config.leaking or (ordered and reads_order)

    def warnings(self, entry: Entry) -> list[str]:
        run, leaking = entry.run, self.is_leaking(entry)
        warnings = result_warnings(
            run.config.backbone, self.records.benchmark, leaking, self.records.class_names
        )
        if seen := run.trained_classes_among(self.records, np.unique(self.records.labels[self._pictures])):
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
        if plan.protocol == "balanced":
            return [Condition(self.sampler)]
        if plan.protocol == "dirichlet":
            return [Condition(protocols.DirichletQueries(self.sampler))]
        self.shape = dataclasses.replace(self.shape, unlabelled=0)
        try:
            doubled = self._sampler(dataclasses.replace(self.shape, shot=2 * self.shape.shot))
        except UserError as error:
            raise UserError(f"The poor-shots protocol draws two support sets. {error}") from error
        ranking = None
        if "atypical" in plan.poor_kinds:
            data = plan.data or self.runs[0].config.data
            ranking = least_typical(plan.ranker, data, self.records, plan.split, self.models)
        conditions = [Condition(protocols.PoorShots(doubled, "occluded", 0.0, len(self.records)), "clean")]
        for kind in plan.poor_kinds:
            for share in plan.poor_shares:
                source = protocols.PoorShots(doubled, kind, share, len(self.records), ranking)
                conditions.append(Condition(source, kind, float(source.spoilt.mean())))
        return conditions

    def _entries(self) -> Iterator[Entry]:
        numbers = self._pictures
        if any(condition.kind == "occluded" for condition in self.conditions):
            numbers = np.concatenate([numbers, numbers + len(self.records)])
        names = [run.path.resolve().name for run in self.runs]
        if len(set(names)) < len(names):
            names = [str(run.path) for run in self.runs]
        for name, run, model, records in zip(names, self.runs, self.models, self._records, strict=True):
            origin = _origin(run)
            for head in self.plan.heads:
                if is_own := head == OWN_METHOD:
                    transductive, predict = model.transductive, scoring.model_predictor(model)
                else:
                    transductive = head_class(head).transductive
                    predict = scoring.head_predictor(head, model, self.shape.shot)
                table = Embedder(model, records, is_own).cached(numbers, protocols.WithOccluded(records))
                yield Entry(name, origin, head, transductive, predict, table, run, model)


def refuse_other_size(name: str, model: FewShotModel, supports: int, queries: int) -> None:
    given, fixed = {"support pictures": supports, "queries": queries}, model.fixed_counts
    if any(given[kind] != count for kind, count in fixed.items()):
        wanted = " and ".join(f"{count} {kind}" for kind, count in fixed.items())
        other = ', or train with `gate="order-free"`' if model.gate else ""
        raise UserError(
            f"{name} takes {wanted}, not {' and '.join(str(given[kind]) for kind in fixed)}. "
            f"Keep its episode size{other}."
        )


def _origin(run: Run) -> Origin:
    config, results = run.config, run.results
    settings = tuple(value for key, value in dataclasses.asdict(config).items() if key not in _NOT_TRAINING)
    facts = {"method": config.method, "backbone": config.backbone, "budget": results["budget"]}
    return Origin(run.path, config.seed, settings, facts | {"kept_steps": [results["validation"]["step"]]})


def _same_pictures(first: Records, second: Records) -> bool:
    if first.framing == second.framing:
        return first.digest == second.digest
    return first.manifest["classes"] == second.manifest["classes"] and first.names == second.names


def _shape_of(draw: Draw) -> EpisodeShape:
    """The mean counts of a listed episode, whose classes may be unequal."""
    way = draw.classes.shape[-1]
    return EpisodeShape(
        way, round((draw.support_labels >= 0).sum() / way), max(1, round(draw.query.size / way))
    )

"""The whole audit, for a run of ours or for anybody's method."""

import numpy as np

from fewshot_tf.config.config import make_config
from fewshot_tf.evaluation import audit_data, scoring
from fewshot_tf.evaluation.audit_episodes import EpisodeAudit
from fewshot_tf.evaluation.findings import Audit, Check
from fewshot_tf.evaluation.plan import Plan
from fewshot_tf.evaluation.shared_episodes import SharedEpisodes
from fewshot_tf.evaluation.statistics import estimate
from fewshot_tf.runs.folder import Run, records_for
from fewshot_tf.runs.trained_classes import trained_among
from fewshot_tf.runs.wording import result_warnings
from pipelines.episode import Episode
from pipelines.errors import UserError
from pipelines.sampler import Sampler, class_pool


def audit_run(run: Run, plan: Plan) -> Audit:
    shared = SharedEpisodes([run], plan)
    entry = shared.entries[0]
    episodes = EpisodeAudit(entry.predict, entry.table, shared.sampler, shared.episodes)
    trained = trained_among(run.trained_classes, shared.records, shared.sampler.pool.classes)
    data_checks = audit_data.data_checks(shared.records, episodes, run.config.backbone, trained)
    return _audit(episodes, entry.transductive, entry.model.fixed_size, data_checks, shared.warnings(entry))


def audit_method(
    predict: scoring.Predict,
    data: str = "demo",
    *,
    transductive: bool = False,
    fixed_size: bool = False,
    episodes: int = 600,
    **settings: object,
) -> Audit:
    """Run `audit`'s checks on any method, in any framework.

    Args:
        predict: takes an `Episode` of NumPy arrays, with uint8 pictures, and returns logits
            `[tasks, views, queries, way]`.
        data: as for `train`. The episodes come from its test classes.
        transductive: the method declares that it reads the other queries.
        fixed_size: it takes only its own number of queries, so they cannot be shown alone.
        episodes: how many each check uses.
        **settings: `train`'s settings for data and episodes, such as `way`, `shot`, `query` and `size`.
            Pass `query_order="class"` if the method's own sampler lists queries class by class.

    Returns:
        The `accuracy` with its `ci95`, the `checks`, and the names of the `leaks`. It prints as a table.

    Examples:
        >>> def by_position(episode):
        ...     return np.eye(5)[episode.query_mask.cumsum(axis=-1, dtype=int) // 16]
        >>> fs.audit_method(by_position, episodes=20, query_order="class").leaks[0]
        'queries shuffled'
    """
    config = make_config(**{"method": "protonet", **settings}, data=data, episodes=episodes)
    if len(config.sources) > 1:
        raise UserError("`audit_method` takes one source. Call it for each.")
    records = records_for(config)
    shape = config.test_shape
    pool = class_pool(records, "test", shape, config.drop_small_classes)

    def checked(episode: Episode) -> np.ndarray:
        logits = np.asarray(predict(episode))
        wanted = (*episode.query_mask.shape, shape.way)
        if logits.shape != wanted:
            raise UserError(
                f"predict returned shape {logits.shape}; return [tasks, views, queries, way] = {wanted}."
            )
        return logits

    sampler = Sampler(pool, shape, config.episode_seed, config.leaking)
    audit = EpisodeAudit(checked, records, sampler, episodes)
    warnings = result_warnings(config.backbone, records.benchmark, False, records.class_names)
    data_checks = audit_data.data_checks(records, audit, config.backbone)
    return _audit(audit, transductive, fixed_size, data_checks, warnings)


def _audit(
    episodes: EpisodeAudit,
    transductive: bool,
    fixed_size: bool,
    data_checks: list[Check],
    warnings: list[str],
) -> Audit:
    checks = [
        episodes.shuffled_queries(),
        episodes.renamed_classes(),
        episodes.random_pictures(),
        episodes.queries_alone(transductive, fixed_size),
        episodes.unequal_queries(),
        *data_checks,
    ]
    accuracy, ci95 = estimate(episodes.accuracies).as_json().values()
    return Audit(accuracy, ci95, episodes.episodes, checks, warnings)

"""The end of a search: the winner, whether it stands out, its one test, and the files."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fewshot_tf.config.config import make_config
from fewshot_tf.config.recipes import write_recipe
from fewshot_tf.config.settings import DEVICE_SETTINGS, spelt_out
from fewshot_tf.evaluation.statistics import estimate
from fewshot_tf.training.run import train_run
from pipelines.errors import UserError
from pipelines.storage import write_json
from tuning.search import RESULTS_FORMAT, Search
from tuning.space import Point
from tuning.summaries import write_hparams, write_sensitivity, write_table
from tuning.trials import Outcome


def conclude(search: Search, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    longest = {tuple(outcome.point.values()): outcome for outcome in sorted(outcomes, key=lambda o: o.steps)}
    ranked = sorted(longest.values(), key=_rank)
    best = ranked[0]
    if best.accuracy is None or not best.is_full:
        raise UserError(
            f"Every full trial in {search.folder} diverged. Search lower rates, into another `out`."
        )
    rows = [_row(outcome, best, rivals=len(ranked) - 1) for outcome in ranked]
    write_table(search.folder / "trials.csv", rows)
    write_sensitivity(search, rows)
    write_hparams(search, rows)
    config, run = search.config(best.point), search.trial_folder(best.point).path
    comment = f"The best of {len(rows)} points: {rows[0]['accuracy']:.2f}% on validation classes."
    write_recipe(search.folder / "best.toml", _recipe(search, best.point), comment)
    test = train_run(config, run)
    results = {
        "format": RESULTS_FORMAT,
        **{key: test[key] for key in ("accuracy", "ci95", "episodes")},
        "best": best.point,
        "run": str(run.relative_to(search.folder)),
        "validation_episodes": config.validation_episodes,
        "not_told_apart": sum(row["verdict"] == "not told apart" for row in rows),
        "trials": rows,
        "test": test,
    }
    write_json(search.folder / "results.json", results)
    return results


def _recipe(search: Search, point: Point) -> dict[str, Any]:
    """The settings that give the point's run: those chosen, and any whose default has changed since."""
    shared = search.base.as_settings()
    chosen = {name: value for name, value in shared.items() if name in search.base.given}
    chosen |= {name: shared[name] for name in ("data", "method", "backbone", "init") if shared[name]}
    by_default = make_config(**chosen).as_settings()
    chosen |= {name: value for name, value in shared.items() if value != by_default.get(name)}
    left_out = {*DEVICE_SETTINGS, *spelt_out(point)}
    return {name: value for name, value in chosen.items() if name not in left_out} | point


def _rank(outcome: Outcome) -> tuple[Any, ...]:
    """Full trials first. Ties go by value, so that the order in which workers finish does not matter."""
    return outcome.accuracy is None, not outcome.is_full, -(outcome.accuracy or 0), *outcome.point.values()


def _row(outcome: Outcome, best: Outcome, rivals: int) -> dict[str, Any]:
    row = {"point": outcome.point, "steps": outcome.steps, "best_step": outcome.best_step}
    if outcome.accuracy is None:
        return row | {"verdict": "diverged"}
    accuracies = np.array(outcome.accuracies)
    # The best was picked from many, so its lead must hold against all of them at once (Bonferroni).
    lead = estimate(np.array(best.accuracies) - accuracies, comparisons=max(rivals, 1))
    if outcome is best:
        verdict = "best"
    elif not outcome.is_full:
        verdict = "stopped early"
    else:
        verdict = "worse" if lead.mean > lead.ci95 else "not told apart"
    behind = {"behind": round(lead.mean, 4), "behind_ci95": round(lead.ci95, 4)}
    return row | estimate(accuracies).as_json() | behind | {"verdict": verdict}

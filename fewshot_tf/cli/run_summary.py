"""A run's results, in words."""

from typing import Any

from fewshot_tf.runs.wording import budget_in_words, counts_in_words

BASELINES = {
    "starting_weights": "before meta-training",
    "simpleshot": "starting backbone, centred prototypes",
    "prototypes": "starting backbone, plain prototypes",
    "untrained": "untrained network",
}


def run_summary(results: dict[str, Any], published: str = "") -> str:
    rows = [(results["method"], results)]
    if len(results.get("sources", ())) > 1:
        rows += [(f"  on {name}", figures) for name, figures in results["sources"].items()]
    rows += [
        (title, results["baselines"][key]) for key, title in BASELINES.items() if key in results["baselines"]
    ]
    setting = "transductive" if results["transductive"] else "inductive"
    lines = [
        f"{results['data']}, {counts_in_words(results)}, {results['backbone']}, {setting}; "
        f"{results['episodes']:,} test episodes, 95% intervals",
        *(f"  {title:<40}{row['accuracy']:6.2f} ± {row['ci95']:.2f}%" for title, row in rows),
        *([f"  {'published, for this recipe unchanged':<41}{published}%"] if published else []),
        *filter(None, [results.get("smaller_pictures")]),
        f"Training: {budget_in_words(results['budget'], [results['validation']['step']])}.",
        _gain(results),
        *results["warnings"],
    ]
    return "\n".join(lines)


def _gain(results: dict[str, Any]) -> str:
    step, points, margin = results["validation"]["step"], results["gain"]["points"], results["gain"]["ci95"]
    if not results["budget"]["steps"]:
        return "There was no meta-training: these are the starting weights."
    if step == 0:
        return "Meta-training gained nothing: the starting weights were best on validation, and were kept."
    kept = f"the starting weights (step {step:,}, chosen on validation)"
    if points < -margin:
        return f"Meta-training made it worse: it lost {-points:.2f} ± {margin:.2f} points against {kept}."
    change = f"{points:+.2f} ± {margin:.2f} points over {kept}"
    return (
        f"Meta-training gained {change}."
        if points > margin
        else f"Meta-training gained nothing clear: {change}."
    )

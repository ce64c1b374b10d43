"""The test of a classifier of one class, such as good parts. All shares are in per cent.

Every other class of the test is a kind of defect, and a picture that is called unknown raises an alarm.
"""

from typing import Any

import numpy as np

from fewshot_tf.classifier.head.accuracy import DEVIATIONS_FOR_95, effective_count, per_cent, share_of

FALSE_ALARMS_SHOWN = (1, 5, 10, 20)


def inspection_figures(
    kinds: np.ndarray, is_good: np.ndarray, familiarities: np.ndarray, known: np.ndarray, groups: np.ndarray
) -> dict[str, Any]:
    """The figures for all defects together, and under `kinds` for each kind.

    Each argument has an entry for each picture. A figure is None where the test lacks the pictures for it.
    """

    def figures_of(is_defect: np.ndarray) -> dict[str, Any]:
        return {
            "defects": int(is_defect.sum()),
            **_rate("caught", ~known[is_defect], groups[is_defect]),
            **_ranking(familiarities, is_good, is_defect, groups),
        }

    return {
        "pictures": len(kinds),
        "good": int(is_good.sum()),
        **_rate("false_alarms", ~known[is_good], groups[is_good]),
        **figures_of(~is_good),
        "kinds": {kind: figures_of(kinds == kind) for kind in sorted(set(kinds[~is_good]))},
    }


def _rate(name: str, alarms: np.ndarray, groups: np.ndarray) -> dict[str, Any]:
    if not len(alarms):
        return {name: None, f"{name}_interval": None}
    share = share_of(alarms, groups)
    return {name: share["accuracy"], f"{name}_interval": share["interval"]}


def _ranking(
    familiarities: np.ndarray, is_good: np.ndarray, is_defect: np.ndarray, groups: np.ndarray
) -> dict[str, Any]:
    """How well the familiarities part these defects from the good pictures, at every threshold."""
    if not (is_good.any() and is_defect.any()):
        return {"auroc": None, "auroc_interval": None, "caught_at": {}, "curve": []}
    from sklearn.metrics import auc, roc_curve  # slow to import

    compared = is_good | is_defect
    false_alarms, caught, _ = roc_curve(
        is_defect[compared], -familiarities[compared], drop_intermediate=False
    )
    auroc = auc(false_alarms, caught)
    interval = _auroc_interval(auroc, effective_count(groups[is_good]), effective_count(groups[is_defect]))
    return {
        "auroc": per_cent(auroc),
        "auroc_interval": [per_cent(limit) for limit in interval],
        "caught_at": {
            str(rate): per_cent(caught[false_alarms <= rate / 100].max()) for rate in FALSE_ALARMS_SHOWN
        },
        "curve": [
            {"false_alarms": per_cent(alarms), "caught": per_cent(share)}
            for alarms, share in zip(false_alarms, caught, strict=True)
        ],
    }


def _auroc_interval(auroc: float, good: float, defects: float) -> tuple[float, float]:
    """Newcombe's score interval (2006), which stays honest when every defect ranks below every good part."""
    areas = np.linspace(0, 1, 10_001)
    spread = 1 + ((good + defects) / 2 - 1) * ((1 - areas) / (2 - areas) + areas / (1 + areas))
    variances = areas * (1 - areas) * spread / (good * defects)
    plausible = np.append(areas[(areas - auroc) ** 2 <= DEVIATIONS_FOR_95**2 * variances], auroc)
    return float(plausible.min()), float(plausible.max())

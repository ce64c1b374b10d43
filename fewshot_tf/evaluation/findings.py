"""What an audit finds."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fewshot_tf.evaluation.statistics import standard_error
from fewshot_tf.runs.wording import DEMO

AUDIT_FORMAT = 1
STANDARD_ERRORS = 4


@dataclass(frozen=True)
class Check:
    name: str
    status: str
    """One of "pass", "note", "leak" and "skipped"."""
    figure: str
    verdict: str
    values: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Audit:
    """The accuracy on the unchanged episodes, in per cent, and each check."""

    accuracy: float
    ci95: float
    episodes: int
    checks: list[Check]
    warnings: list[str]

    @property
    def leaks(self) -> list[str]:
        """The names of the checks that found one."""
        return [check.name for check in self.checks if check.status == "leak"]

    def as_json(self) -> dict[str, Any]:
        return {"format": AUDIT_FORMAT, "leaks": self.leaks, **dataclasses.asdict(self)}

    def __str__(self) -> str:
        lines = [f"As tested: {self.accuracy:.2f} ± {self.ci95:.2f}% on {self.episodes:,} episodes."]
        for check in self.checks:
            status = check.status.upper() if check.status == "leak" else check.status
            lines.append(f"{status:<8}{check.name:<24}{check.figure}")
            lines += [f"{'':<32}{line}" for line in (check.verdict, *check.values.get("examples", ()))]
        return "\n".join([*lines, *self.warnings, self._ending()])

    def _ending(self) -> str:
        if self.leaks:
            return f"LEAK in: {', '.join(self.leaks)}."
        if set(self.warnings) - {DEMO}:
            return "The checks add nothing to the warning above, which stands."
        return "No leak found."


def clearly_above(values: np.ndarray, margin: float) -> bool:
    """The mean is above the margin, and four standard errors above zero."""
    return bool(values.mean() > max(margin, STANDARD_ERRORS * standard_error(values)))

"""What must be said wherever a run's figures show: its budget and its warnings."""

from typing import Any

from fewshot_tf.backbones import BACKBONES

DEMO = "This is the built-in demo on generated glyphs, not a benchmark."
LEAKING = "LEAKING: queries are in class order, so position tells the label. This is no few-shot accuracy."


def result_warnings(backbone: str, benchmark: str, leaking: bool) -> list[str]:
    warnings = [DEMO] if benchmark == "demo" else []
    if leaking:
        warnings.append(LEAKING)
    if benchmark in BACKBONES[backbone].has_seen:
        warnings.append(
            f"The training data of {backbone} overlaps the test classes of {benchmark}, so this accuracy "
            "cannot be compared with few-shot results."
        )
    return warnings


def budget_in_words(budget: dict[str, Any]) -> str:
    start = "given weights" if budget["given_weights"] else f"{budget['pretrain_steps']:,} pre-training steps"
    frozen = " on a frozen backbone" if budget["freeze_backbone"] else ""
    tasks = f" of {budget['tasks']} tasks" if budget["tasks"] > 1 else ""
    return f"{start} + {budget['steps']:,} meta-training steps{tasks}{frozen}, {budget['seconds']:,} s"

"""What must be said wherever a run's figures show: its budget and its warnings."""

import re
from collections.abc import Collection
from typing import Any

from fewshot_tf.backbones import BACKBONES
from fewshot_tf.runs.trained_classes import classes_seen_by, trained_among, training_classes_of
from pipelines.errors import some_of
from pipelines.records import Records
from pipelines.sources import FRAMINGS

DEMO = "This is the built-in demo on generated glyphs, not a benchmark."
LEAKING = "LEAKING: queries are in class order, so position tells the label. This is no few-shot accuracy."
_WORDNET_ID = re.compile(r"(?<![a-z0-9])n\d{8}(?!\d)")


def result_warnings(backbone: str, benchmark: str, leaking: bool, classes: Collection[str] = ()) -> list[str]:
    """`classes` are the data's class names, which can give away a benchmark that came as plain folders."""
    warnings = [DEMO] if benchmark == "demo" else []
    if leaking:
        warnings.append(LEAKING)
    overlap = pretraining_overlap(backbone, benchmark, classes)
    if overlap:
        warnings.append(overlap)
    return warnings


def pretraining_overlap(backbone: str, benchmark: str, classes: Collection[str]) -> str | None:
    """The warning that a pretrained backbone has seen this data's classes, or None."""
    entry = BACKBONES.get(backbone)
    has_seen = entry.has_seen if entry else ()
    names = [name for other in has_seen for name in _named_as_in(other, classes)]
    if benchmark in has_seen:
        seen = f"the test classes of {benchmark}"
    elif names:
        seen = f"these classes, to judge by their names ({some_of(sorted(set(names)), 3)})"
    else:
        return None
    return (
        f"The training data of {backbone} overlaps {seen}, so this accuracy "
        "cannot be compared with few-shot results."
    )


def init_overlap(init: str, records: Records) -> list[str]:
    """The warning, if one is due, that the starting weights were trained on some of the test classes."""
    seen = sorted(trained_among(classes_seen_by(init), records, records.classes_in("test")))
    return [f"{init} was trained on {len(seen)} of the test classes: {some_of(seen, 3)}."] if seen else []


def sources_overlap(records: Records) -> list[str]:
    """The warning, if one is due, that one source trains on classes that another tests."""
    seen = sorted(trained_among(training_classes_of(records), records, records.classes_in("test")))
    if not seen:
        return []
    return [f"{len(seen)} test classes are named like another source's training classes: {some_of(seen, 3)}."]


def smaller_pictures(records: Records) -> str | None:
    """The warning that a benchmark's pictures are smaller than those behind its published figures."""
    if records.benchmark in ("demo", "custom"):
        return None
    papers, side = FRAMINGS[records.benchmark], records.manifest.get("small_side")
    if records.framing.size < papers.size:
        ours, theirs = f"are read at {records.framing.size} px", f"read them at {papers.size}"
    elif side and side < papers.short_side:
        ours, theirs = f"have a short side of only {side} px", "start from larger originals"
    else:
        return None
    return f"These pictures {ours}, and the papers {theirs}, so published figures have an advantage."


def episode_counts(shape: Any, protocol: str | None) -> dict[str, int | None]:
    """The way, shot and query of a `Config` or an `EpisodeShape`, or None where each episode has its own."""
    return {
        name: None if protocol == "meta-dataset" else getattr(shape, name)
        for name in ("way", "shot", "query")
    }


def counts_in_words(results: dict[str, Any]) -> str:
    return f"{results['way']}-way {results['shot']}-shot" if results["way"] else "variable way and shot"


def budget_in_words(budget: dict[str, Any], kept_steps: Collection[int] = ()) -> str:
    """`kept_steps` holds, for each seed, the meta-training step whose weights validation chose."""
    start = f"{budget['pretrain_steps']:,} pre-training steps"
    if budget["given_weights"]:
        start = f"given weights + {start}" if budget["pretrain_steps"] else "given weights"
    frozen = " on a frozen backbone" if budget["freeze_backbone"] else ""
    tasks = f" of {budget['tasks']} tasks" if budget["tasks"] > 1 else ""
    steps, seconds = f"{budget['steps']:,} meta-training steps{tasks}{frozen}", f"{budget['seconds']:,} s"
    if set(kept_steps) <= {budget["steps"]}:
        return f"{start} + {steps}, {seconds}"
    if not any(kept_steps):
        start = f"{start} only" if budget["given_weights"] or budget["pretrain_steps"] else "none"
        return f"{start} (step 0 kept, of {steps}), {seconds}"
    kept = ", ".join(f"{step:,}" for step in kept_steps)
    return f"{start} + {steps} (step{'s' * (len(kept_steps) > 1)} {kept} kept), {seconds}"


def _named_as_in(benchmark: str, classes: Collection[str]) -> list[str]:
    from pipelines.sources.class_splits import StandardSplit

    if benchmark.endswith("imagenet"):
        return [name for name in classes if _WORDNET_ID.search(name)]
    standard = StandardSplit(benchmark).split_of
    return [name for name in classes if name.rpartition("/")[2] in standard]

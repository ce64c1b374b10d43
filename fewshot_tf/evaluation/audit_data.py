"""Checks of the data itself: classes and pictures shared between splits, and near-copies in a class."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from fewshot_tf.evaluation.audit_episodes import EpisodeAudit
from fewshot_tf.evaluation.findings import Check, clearly_above
from fewshot_tf.evaluation.statistics import estimate
from fewshot_tf.runs.wording import pretraining_overlap
from pipelines.duplicates import find_duplicates
from pipelines.errors import some_of
from pipelines.near_copies import near_copy_pairs
from pipelines.records import Records

EXAMPLES = 10
# A few stray copies are in every public set; past these limits they decide the result.
TOLERATED_SHARED_PICTURES = 0.01
TOLERATED_INFLATION_POINTS = 1.0


def data_checks(
    records: Records, audit: EpisodeAudit, backbone: str, trained_classes: Sequence[str] = ()
) -> list[Check]:
    checks = [
        shared_classes(records, trained_classes),
        shared_pictures(records, audit),
        near_copies(records, audit),
    ]
    tested = [records.class_names[number] for number in audit.sampler.pool.classes]
    if pretraining_overlap(backbone, records.benchmark, tested):
        verdict = "the test classes are not new to it: test on other data, or train a backbone here"
        checks.append(Check("pretrained backbone", "leak", backbone, verdict))
    return checks


def shared_classes(records: Records, also_trained: Sequence[str] = ()) -> Check:
    splits = defaultdict(set)
    for name, split in zip(records.class_names, records.class_splits, strict=True):
        splits[name].add(split)
    shared = sorted({name for name, found in splits.items() if len(found) > 1}.union(also_trained))
    status, verdict = "pass", "the splits share none"
    if shared:
        status, verdict = "leak", f"these classes are not new at test time: {some_of(shared)}"
    return Check("shared classes", status, f"{len(shared)} classes", verdict, {"classes": shared})


def shared_pictures(records: Records, audit: EpisodeAudit) -> Check:
    name = "identical pictures"
    groups = find_duplicates(records).across_splits
    if not groups:
        return Check(name, "pass", "0 pairs across splits", "the splits share none", {"pairs": 0})
    is_shared = np.zeros(len(records), bool)
    is_shared[np.concatenate(groups)] = True
    tested = is_shared[records.pictures_in(audit.sampler.pool.split)]
    shared_queries = np.concatenate([is_shared[draw.query[:, 0]] for draw in audit.draws()])
    _, without = _accuracy_without(audit, shared_queries)
    leak = tested.mean() > TOLERATED_SHARED_PICTURES
    verdict = f"{tested.sum():,} of {len(tested):,} test pictures are among them"
    verdict += ": remove them from the data" if leak else ", too few to matter"
    pairs = sum(len(group) - 1 for group in groups)
    examples = [
        " = ".join(_with_split(records, number) for number in group[:3]) for group in groups[:EXAMPLES]
    ]
    figure = f"{pairs:,} pairs across splits; {without}"
    return Check(name, "leak" if leak else "note", figure, verdict, {"pairs": pairs, "examples": examples})


def near_copies(records: Records, audit: EpisodeAudit) -> Check:
    """Bursts and video frames: a query that all but repeats a support picture tests nothing."""
    name = "near-copies"
    copies = _copies_within_classes(records, audit)
    if not len(copies):
        return Check(name, "pass", "0 pairs within test classes", "no picture repeats another", {"pairs": 0})
    # A pair of pictures is looked up as one number: first × all pictures + second.
    copy_pairs = np.concatenate([copies @ [len(records), 1], copies @ [1, len(records)]])
    repeats = []
    for draw in audit.draws():
        pairs = draw.query[:, 0, :, None] * len(records) + draw.support  # [tasks, queries, supports]
        repeats.append(np.isin(pairs, copy_pairs).any(axis=-1))
    inflation, without = _accuracy_without(audit, np.concatenate(repeats))
    leak = inflation is None or clearly_above(inflation, TOLERATED_INFLATION_POINTS)
    effect = "inflate the accuracy: keep one picture of each burst" if leak else "hardly move the accuracy"
    verdict = f"queries that repeat a support picture {effect}"
    values = {
        "pairs": len(copies),
        "inflation": None if inflation is None else round(float(inflation.mean()), 4),
        "examples": [f"{records.names[first]} ≈ {records.names[second]}" for first, second in copies[:3]],
    }
    figure = f"{len(copies):,} pairs within test classes; {without}"
    return Check(name, "leak" if leak else "note", figure, verdict, values)


def _with_split(records: Records, number: int) -> str:
    return f"{records.names[number]} ({records.class_splits[records.labels[number]]})"


def _accuracy_without(audit: EpisodeAudit, left_out: np.ndarray) -> tuple[np.ndarray | None, str]:
    """By how much the queries left out raise each episode's accuracy, and the accuracy without them."""
    kept = (~left_out).sum(axis=1)
    if np.count_nonzero(kept) < 2:
        return None, "no query is left without them"
    scores = 100 * (audit.hits & ~left_out).sum(axis=1)[kept > 0] / kept[kept > 0]
    return audit.accuracies[kept > 0] - scores, f"{estimate(scores)}% without them"


def _copies_within_classes(records: Records, audit: EpisodeAudit) -> np.ndarray:
    """Picture numbers, `[pairs, 2]`."""
    pairs = []
    for start, count in zip(audit.sampler.pool.starts, audit.sampler.pool.counts, strict=True):
        pictures = (records.read(np.array([number]))[0] for number in range(start, start + count))
        pairs.append(start + near_copy_pairs(pictures))
    return np.concatenate(pairs)

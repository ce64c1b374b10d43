"""Telling an inspection, with many good examples and a few defects, from a task with ordinary classes."""

from collections import Counter
from collections.abc import Iterable

from pipelines.sources.split_names import GOOD_WORDS

LEAST_GOOD_EXAMPLES = 10
GOOD_EXAMPLES_A_DEFECT = 2
# With more, a class has examples enough for an ordinary head.
MOST_OF_A_DEFECT = 10


def leading_class(labels: Iterable[str]) -> str | None:
    """The lone class; or the one that has many examples, where all the others have few."""
    ranked = Counter(labels).most_common()
    if not ranked:
        return None
    label, count = ranked[0]
    other_counts = [other_count for _, other_count in ranked[1:]]
    if not other_counts:
        return label
    has_many = count >= max(LEAST_GOOD_EXAMPLES, GOOD_EXAMPLES_A_DEFECT * sum(other_counts))
    return label if has_many and max(other_counts) <= MOST_OF_A_DEFECT else None


def named_good_class(labels: Iterable[str]) -> str | None:
    """The leading class, if its name says that it is the good one."""
    label = leading_class(labels)
    return label if label and label.lower() in GOOD_WORDS else None

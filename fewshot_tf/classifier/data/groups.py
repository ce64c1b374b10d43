"""Which pictures show the same thing, and so must not judge each other.

The user may name the groups. Among the other pictures of a class, `pipelines.groups` finds them.
"""

import io
import itertools
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL import Image

from fewshot_tf.classifier.data.examples import ExampleSet, ReadPictures
from fewshot_tf.classifier.data.labels import LabelledPicture
from fewshot_tf.classifier.data.pictures import ExamplePicture, is_path, pixel_digest, read_each
from pipelines.framing import Framing

if TYPE_CHECKING:  # it imports SciPy, which predicting does not need
    from pipelines.groups import Trace

# A group that was found is called this, followed by the digest of one of its pictures.
FOUND = "found "


class SortedTests(NamedTuple):
    """Test pictures, parted into those that can judge a classifier and the names of those that cannot."""

    new: list[LabelledPicture]
    groups: np.ndarray
    """A number for each new picture, which those share that show the same thing."""
    learnt: list[str]
    repeats: list[str]
    unreadable: list[str]


def with_found_groups(
    examples: ExampleSet, read: ReadPictures, framing: Framing, directions: np.ndarray
) -> tuple[ExampleSet, str]:
    """The examples with groups where the user named none, and a sentence on what was found, if anything.

    Args:
        read: the examples that are new. Only their classes are looked through.
        directions: the examples' unit rows, which tell which pictures are worth comparing.
    """
    from pipelines.groups import find_groups

    new_classes = {labelled.label for labelled in read.listed}
    rows = [
        row
        for row, (label, group) in enumerate(zip(examples.labels, examples.groups, strict=True))
        if label in new_classes and not is_named(group)
    ]
    if not rows:
        return examples, ""
    contents = {
        digest: labelled.picture.content for digest, labelled in zip(read.digests, read.listed, strict=True)
    }
    traces = [_example_trace(examples, row, framing, contents.get(examples.digests[row])) for row in rows]
    found = find_groups(traces, examples.labels[rows].tolist(), directions[rows])
    # Earlier finds stay, since the pictures that showed them may be gone.
    numbers = joined(found.numbers, group_numbers(examples.groups[rows]))
    _, first_places, sizes = np.unique(numbers, return_index=True, return_counts=True)
    names = FOUND + examples.digests[rows][first_places]
    groups = examples.groups.copy()
    groups[rows] = np.where(sizes > 1, names, "")[numbers]
    return examples.with_columns(groups=groups), found.summary()


def sort_out_tests(tests: Sequence[LabelledPicture], examples: ExampleSet, framing: Framing) -> SortedTests:
    """Read the test pictures, and find those that are an example, a near copy of one, or of its group."""
    from pipelines.groups import find_groups, trace_of

    example_digests = set(examples.digests)
    fresh, traces, digests, learnt, unreadable = [], [], [], [], []
    pictures = [test.picture for test in tests]
    for test, decoded in zip(tests, read_each(pictures, framing), strict=True):
        if decoded.pixels is None:
            unreadable.append(f"{decoded.name} ({decoded.fault})")
            continue
        digest = pixel_digest(decoded.pixels)
        if digest in example_digests:
            learnt.append(decoded.name)
        else:
            fresh.append(test)
            digests.append(digest)
            traces.append(trace_of(decoded.name, decoded.pixels, framing, _as_file(test.picture.content)))
    if not fresh:
        return SortedTests([], np.zeros(0, int), learnt, [], unreadable)

    # Groups that the user named are taken as they are, so nothing is looked for among those pictures.
    searched = [place for place, test in enumerate(fresh) if not test.group]
    labels = [fresh[place].label for place in searched]
    rows = np.flatnonzero(np.isin(examples.labels, list(set(labels)))).tolist()
    all_traces = [traces[place] for place in searched] + [
        _example_trace(examples, row, framing) for row in rows
    ]
    found = find_groups(all_traces, labels + examples.labels[rows].tolist()).numbers
    groups = np.array([test.group for test in fresh], object)
    groups[searched] = [f"{FOUND}{number}" for number in found[: len(searched)]]
    example_groups = {f"{FOUND}{number}" for number in found[len(searched) :]}
    example_groups |= set(filter(is_named, examples.groups))

    is_new = np.array([group not in example_groups for group in groups])
    numbers = joined(group_numbers(groups), group_numbers(np.array(digests, object)))
    repeats = [test.picture.name for test in itertools.compress(fresh, ~is_new)]
    return SortedTests(list(itertools.compress(fresh, is_new)), numbers[is_new], learnt, repeats, unreadable)


def is_named(group: str) -> bool:
    """Whether the user gave this group."""
    return bool(group) and not group.startswith(FOUND)


def group_numbers(names: np.ndarray) -> np.ndarray:
    """A number for each name. Every empty one gets a number to itself."""
    name_numbers = np.unique(names, return_inverse=True)[1]
    return np.where(names == "", np.arange(len(names)), len(names) + name_numbers)


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Group numbers, counting from 0, that are shared wherever those of `first` or of `second` are."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    nodes = first.max() + second.max() + 2
    links = coo_array((np.ones(len(first)), (first, first.max() + 1 + second)), (nodes, nodes))
    components = connected_components(links, directed=False)[1]
    return np.unique(components[first], return_inverse=True)[1]


def _example_trace(examples: ExampleSet, row: int, framing: Framing, content: Any = None) -> "Trace":
    """From the example's thumbnail, and from its file, which is `content` or else is looked for by name."""
    from pipelines.groups import trace_of

    name = examples.names[row]
    jpeg = ExamplePicture(name, examples.digests[row], framing).thumbnail
    pixels = np.asarray(Image.open(io.BytesIO(jpeg))) if jpeg else None
    if content is None and os.path.isfile(name):
        content = name
    return trace_of(name, pixels, framing, _as_file(content))


def _as_file(content: Any) -> Any:
    return content if is_path(content) or isinstance(content, bytes) else None

"""What a classifier learns from the labels. The page's guesses and the saved classifier learn the same."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from fewshot_tf.classifier import ClassNames
from fewshot_tf.labelling.heap import HeapPicture
from fewshot_tf.labelling.labels import ACCEPTED, Label, LabelState

Examples = dict[HeapPicture, Label]


def examples_among(pictures: Sequence[HeapPicture], given: Mapping[str, Label], most: int) -> Examples:
    """The labelled pictures, without copies.

    Past `most`, each class keeps its first and last labels, and accepted guesses are the first to go.
    """
    labelled = [(picture, given[picture.content]) for picture in pictures if picture.content in given]
    labelled.sort(key=lambda pair: (pair[1].step, pair[0].content))
    distinct: dict[tuple[str, str], tuple[HeapPicture, Label]] = {}
    for picture, label in labelled:
        if label.name:
            distinct.setdefault((picture.pixel_digest or picture.content, label.name), (picture, label))
    examples = dict(distinct.values())
    groups = {picture: (label.name, label.origin == ACCEPTED) for picture, label in examples.items()}
    sizes = Counter(groups.values())
    seen: Counter[tuple[str, bool]] = Counter()
    ranks = {}
    for picture, group in groups.items():
        from_either_end = min(seen[group], sizes[group] - 1 - seen[group])
        is_spare = examples[picture].origin == ACCEPTED and seen[group] > 0
        ranks[picture] = (is_spare, from_either_end)
        seen[group] += 1
    kept = sorted(examples, key=ranks.__getitem__)[:most]
    return {picture: examples[picture] for picture in kept}


def classes_of(examples: Examples) -> set[str]:
    return {label.name for label in examples.values()}


def named_classes(labels: LabelState, learnt: Collection[str], names: ClassNames | None) -> tuple[str, ...]:
    """The classes without an example that are guessed by their names.

    Only those that were added by name count, and not one that a slip left empty. They are weighed against
    the `learnt` classes by name too, so each of those needs a word in its name.
    """
    if not names or not all(names.words_of(name) for name in learnt):
        return ()
    added = [name for name, marks in labels.classes.items() if marks.is_added]
    return tuple(sorted(name for name in added if name not in learnt and names.words_of(name)))

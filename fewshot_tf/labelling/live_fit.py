"""The classifier of the labels so far, with its guess for every embedded picture."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fewshot_tf.classifier.examples import Example
from fewshot_tf.labelling.guesses import Guess, guess
from fewshot_tf.labelling.heap import HeapPicture

if TYPE_CHECKING:
    from fewshot_tf.classifier.encoder import Encoder
    from fewshot_tf.classifier.fitted import Fitted

# It keeps a refit quick once guesses have been accepted in bulk. The saved classifier learns from more.
MOST_LIVE_EXAMPLES = 1_000


class LiveFit(NamedTuple):
    examples: dict[HeapPicture, str]
    fitted: "Fitted | None"
    """None with fewer than two classes."""
    guesses: dict[HeapPicture, Guess]
    doubted: dict[str, dict[str, Any]]
    """The report's flagged examples by id, the most doubted first."""


NO_FIT = LiveFit({}, None, {}, {})


def refit(
    old: LiveFit, encoder: "Encoder", embedded: Sequence[HeapPicture], given: Mapping[str, str], head: Any
) -> LiveFit:
    """With the same examples and head as before, only the new pictures are guessed."""
    examples = examples_among(embedded, given, MOST_LIVE_EXAMPLES)
    if len(set(examples.values())) < 2:
        return NO_FIT
    if old.fitted and examples == old.examples and head == old.fitted.head:
        new = [picture for picture in embedded if picture not in old.guesses]
        return old._replace(guesses=old.guesses | guess(old.fitted, new))
    fitted = fit_to(examples, encoder, head)
    doubted = {one["path"]: one for one in fitted.report["flagged"]}
    return LiveFit(examples, fitted, guess(fitted, embedded), doubted)


def fit_to(examples: Mapping[HeapPicture, str], encoder: "Encoder", head: Any) -> "Fitted":
    """Its examples are named by their ids, and have no thumbnails."""
    from fewshot_tf.classifier.fitted import Fitted

    kept = [Example(label, picture.id, picture.digest, b"") for picture, label in examples.items()]
    return Fitted.learn(encoder, kept, np.array([picture.features for picture in examples]), head, 0)


def chosen_head(fitted: "Fitted") -> Any:
    """What its search settled on. As a `head`, it spares the next fit the search."""
    from fewshot_tf.classifier.heads import HeadChoice

    return HeadChoice(**fitted.report["head"])


def examples_among(
    pictures: Sequence[HeapPicture], given: Mapping[str, str], most: int
) -> dict[HeapPicture, str]:
    """Labelled pictures, without copies within a class. Past `most`, each class keeps its first and last."""
    by_name = {picture.name: picture for picture in pictures if picture.name in given}
    labelled = [(by_name[name], label) for name, label in given.items() if label and name in by_name]
    distinct = list(
        {(picture.digest or picture.id, label): (picture, label) for picture, label in labelled}.values()
    )
    sizes, seen, ranks = Counter(label for _, label in distinct), Counter[str](), {}
    for picture, label in distinct:
        ranks[picture] = min(seen[label], sizes[label] - 1 - seen[label])
        seen[label] += 1
    return dict(sorted(distinct, key=lambda pair: ranks[pair[0]])[: max(most, len(sizes))])

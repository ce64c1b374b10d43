"""What `fit` does with a source's splits: it learns from train and validation, and scores the test part."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fewshot_tf.classifier.accuracy import accuracy_figures, accuracy_warnings
from fewshot_tf.classifier.examples import Labelled, pixel_digest
from pipelines.errors import UserError, some_of
from pipelines.progress import progress_bar

if TYPE_CHECKING:
    from fewshot_tf.classifier.fitted import Fitted


def learnable(listed: Sequence[Labelled]) -> list[Labelled]:
    """Everything but the test part."""
    kept = [one for one in listed if one.split != "test"]
    if listed and not kept:
        raise UserError(
            f"Every labelled picture is in a test part, as {listed[0].named.name} is, and a test part is "
            "never learnt. Add a train part; or, to learn from these, name the test folder itself or remove "
            "the table's column of splits."
        )
    return kept


def report_on_splits(fitted: "Fitted", listed: Sequence[Labelled]) -> dict[str, Any]:
    """The report's `splits` and `test`, which are None where the source has none, and all its warnings."""
    counts = Counter(one.split or "train" for one in listed)
    test, warnings = _score(fitted, [one for one in listed if one.split == "test"])
    splits = {split: counts[split] for split in ("train", "val", "test")}
    return {
        "splits": splits if any(one.split for one in listed) else None,
        "test": test,
        "warnings": [*fitted.report["warnings"], *warnings],
    }


def _score(fitted: "Fitted", tests: Sequence[Labelled]) -> tuple[dict[str, Any] | None, list[str]]:
    """Each picture counts as its likeliest class, as in the estimate; none is turned away as unknown."""
    numbers = {label: n for n, label in enumerate(dict.fromkeys(one.label for one in fitted.examples))}
    digests = {example.digest for example in fitted.examples}
    scored = [one for one in tests if one.label in numbers]
    pairs, unreadable, copies = [], [], []
    with progress_bar("Testing", len(scored), "picture") as bar:
        for one, answer in zip(scored, fitted.answers((one.named for one in scored), 0.0), strict=True):
            bar.update()
            if answer.pixels is None:
                unreadable.append(f"{one.named.name} ({answer.prediction.error})")
                continue
            pairs.append((numbers[one.label], fitted.classes.index(str(answer.prediction.label))))
            if pixel_digest(answer.pixels) in digests:
                copies.append(one.named.name)
    warnings = []
    if unseen := sorted({f"'{one.label}'" for one in tests if one.label not in numbers}):
        warnings.append(
            f"The test leaves out {len(tests) - len(scored):,} pictures, whose classes have no example "
            f"outside the test part: {some_of(unseen, 5)}."
        )
    if unreadable:
        warnings.append(f"The test leaves out what cannot be read: {some_of(unreadable, 5)}.")
    if copies:
        warnings.append(
            f"{len(copies):,} of the test pictures are copies of examples, which flatters the test "
            f"accuracy: {some_of(copies, 3)}."
        )
    if not pairs:
        return None, warnings
    truth, predicted = np.array(pairs).T
    figures = {**accuracy_figures(truth, predicted, fitted.classes), "pictures": len(pairs)}
    return figures, warnings + accuracy_warnings(figures, len(numbers), "test pictures")

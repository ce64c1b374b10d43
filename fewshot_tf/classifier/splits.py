"""What `fit` does with a source's splits: it learns from train and validation, and scores the test part."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fewshot_tf.classifier.examples import Labelled
from fewshot_tf.classifier.scoring import score_pictures
from pipelines.errors import UserError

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
    scores = score_pictures(fitted, [one for one in listed if one.split == "test"])
    splits = {split: counts[split] for split in ("train", "val", "test")}
    return {
        "splits": splits if any(one.split for one in listed) else None,
        "test": scores.summary(),
        "warnings": [*fitted.report["warnings"], *scores.warnings],
    }

import pytest

from fewshot_tf.reproduction.budgets import read_budget
from fewshot_tf.reproduction.printing import reproduction_text
from fewshot_tf.reproduction.tables import read_table

RESULT = {
    "accuracy": 50.0,
    "ci95": 1.0,
    "episodes": 600,
    "runs": {"run": 50.0},
    "pretrain_steps": 2000,
    "pretrain_seconds": 600,
    "frozen": True,
}


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ((30, 30, 30), "2,000 + 30 frozen steps, 13 min"),
        ((30, 30, 10), "2,000 + 30 frozen steps, 13 min or 2,000 + 10 frozen steps, 12 min"),
    ],
)
def test_the_orders_show_each_schedule_once_with_its_longest_time(steps, expected):
    cells = {
        f"eaen-3/ea-proto/5way-1shot/{order}": RESULT | {"steps": count, "seconds": seconds}
        for order, count, seconds in zip(
            ("class-order", "shuffled", "order-free"), steps, (60, 180, 120), strict=True
        )
    }
    assert f"| {expected} |" in reproduction_text(
        read_table("eaen-3"), read_budget("cpu"), {"cells": cells}, "markdown"
    )


def test_smaller_pictures_are_mentioned_once_under_the_table():
    result = RESULT | {"steps": 1, "seconds": 1, "smaller_pictures": "These pictures are small."}
    cells = {f"melr-3/melr/{column}": result for column in ("1shot", "5shot")}
    text = reproduction_text(read_table("melr-3"), read_budget("cpu"), {"cells": cells}, "table")
    assert text.count("These pictures are small.") == 1

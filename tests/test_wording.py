"""Figures are put into words that do not flatter them."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from fewshot_tf.classifier import Answer, Prediction
from fewshot_tf.cli.run_summary import run_summary
from fewshot_tf.evaluation.findings import Audit
from fewshot_tf.reports.classifier.gallery import gallery_file
from fewshot_tf.runs.wording import DEMO, LEAKING, budget_in_words, result_warnings

BUDGET = {"given_weights": False, "pretrain_steps": 9, "steps": 500, "tasks": 1, "freeze_backbone": False}


@pytest.mark.parametrize(
    ("points", "words"), [(-10.47, "lost 10.47 ± 3.18"), (-3, "nothing clear: -3.00"), (4, "gained +4.00")]
)
def test_a_clear_loss_is_called_one(tiny_run, points, words):
    results = json.loads((tiny_run / "results.json").read_text())
    results |= {"gain": {"points": points, "ci95": 3.18}, "validation": {"step": 3}}
    assert words in run_summary(results) and "(step 3 kept)" in run_summary(results)


@pytest.mark.parametrize(
    ("kept", "words"),
    [
        ([500], "9 pre-training steps + 500 meta-training steps, 7 s"),
        ([0, 0], "9 pre-training steps only (step 0 kept, of 500 meta-training steps), 7 s"),
        ([0, 250], "9 pre-training steps + 500 meta-training steps (steps 0, 250 kept), 7 s"),
    ],
)
def test_a_budget_says_which_step_was_kept(kept, words):
    assert budget_in_words(BUDGET | {"seconds": 7}, kept) == words


@pytest.mark.parametrize(
    ("backbone", "name", "warned"),
    [
        ("resnet18", "n01930112", True),
        ("dinov2-small", "dogs/n02085620-Chihuahua", True),
        ("dinov2-small", "001.Black_footed_Albatross", True),
        ("dinov2-small", "scan20240101", False),
        ("conv4-64", "n01930112", False),
        ("pkg.module:function", "n01930112", False),
    ],
)
def test_a_benchmark_in_plain_folders_is_known_by_its_names(backbone, name, warned):
    assert bool(result_warnings(backbone, "custom", False, ["apple", name])) == warned


def test_an_audit_gives_no_all_clear_under_a_warning():
    assert str(Audit(50, 1, 9, [], [DEMO])).endswith("No leak found.")
    assert "No leak" not in str(Audit(50, 1, 9, [], [DEMO, LEAKING]))


@pytest.mark.parametrize(("nearest", "said"), [("cat", False), ("dog", True)])
def test_the_gallery_says_when_the_nearest_example_is_of_another_class(tmp_path, nearest, said):
    prediction = Prediction("1.jpg", "cat", 0.6, True, 0.5, (), "7.jpg", nearest)
    with gallery_file(tmp_path / "page.html") as add:
        add(Answer(prediction, np.zeros((4, 4, 3), np.uint8), SimpleNamespace(thumbnail=b"thumbnail")))
    assert (f"another class: <b>{nearest}<" in (tmp_path / "page.html").read_text()) == said


def test_the_gallery_names_an_example_whose_picture_is_gone(tmp_path):
    prediction = Prediction("1.jpg", "cat", 0.6, True, 0.5, (), "gone/7.jpg", "cat")
    with gallery_file(tmp_path / "page.html") as add:
        add(Answer(prediction, np.zeros((4, 4, 3), np.uint8), SimpleNamespace(thumbnail=b"")))
    page = (tmp_path / "page.html").read_text()
    assert page.count("<img") == 1 and ">gone/7.jpg<" in page

"""What `fit` does after embedding, on Gaussian classes whose truth is known."""

import numpy as np
import pytest

from fewshot_tf.classifier.accuracy import wilson_interval
from fewshot_tf.classifier.assessment import assess
from fewshot_tf.classifier.decision import decide
from fewshot_tf.classifier.examples import Example
from fewshot_tf.classifier.familiarity import cosines_of
from fewshot_tf.classifier.heads import weighted
from fewshot_tf.classifier.learning import learn
from fewshot_tf.classifier.settings import PENALTIES
from fewshot_tf.classifier.validation import assign_folds
from tests.synthetic import unit

COSINES, DIM = cosines_of("dinov2-small", centred=False), 64
CENTRES = np.random.default_rng(0).normal(size=(40, DIM))


def drawn(counts, spread=1.0, seed=1):
    labels = np.arange(len(counts)).repeat(counts)
    noise = np.random.default_rng(seed).normal(size=(len(labels), DIM))
    return np.float32(unit(CENTRES[labels] + spread * noise)), labels


def fitted(features, labels, head="auto"):
    head_fit = learn(features, labels, COSINES, head)
    examples = [Example(str(label), str(place), str(place), b"") for place, label in enumerate(labels)]
    return head_fit.rule, assess(head_fit, features, labels, examples, [*map(str, range(labels.max() + 1))])


@pytest.mark.parametrize("head", PENALTIES)
@pytest.mark.parametrize("counts", [[1, 1], [1, 2, 30, 5]])
def test_each_head_learns_unequal_classes_down_to_one_picture(head, counts):
    rule, report = fitted(*drawn(counts), head)
    features, labels = drawn([50] * len(counts), seed=2)
    right = decide(rule, features, 0).likeliest.numpy() == labels
    assert report["head"]["name"] == head and np.bincount(labels, right).min() >= 40


@pytest.mark.parametrize("count", [4, 40])
def test_left_out_scores_equal_refitting_without_each(count):
    features, labels = drawn([count] * 3)
    examples = weighted(np.float64(features), labels)
    penalty = np.diag([*[2 * examples.spread.mean_variance] * DIM, 0])
    rows = np.c_[features, np.ones(len(labels))]
    for place in (0, len(labels) - 1):
        scaled = rows.T * examples.weights[:, 0] * (np.arange(len(labels)) != place)
        kernel = np.linalg.solve(scaled @ rows + penalty, scaled @ examples.targets)
        np.testing.assert_allclose(examples.left_out_scores(2)[place], rows[place] @ kernel, atol=1e-6)


def test_the_estimate_and_the_confidences_hold_on_new_pictures():
    rule, report = fitted(*drawn([30] * 30, spread=2.8))  # enough that holding a fifth out costs little
    features, labels = drawn([100] * 30, spread=2.8, seed=2)
    decision = decide(rule, features, 0)
    accuracy = np.mean(decision.likeliest.numpy() == labels)
    assert 0.5 < accuracy < 0.9 and report["confused"] and not report["optimistic"]
    assert report["accuracy"] == pytest.approx(100 * accuracy, abs=6)
    assert decision.confidences.numpy().mean() == pytest.approx(accuracy, abs=0.06)


def test_labels_that_mean_nothing_are_estimated_at_chance():
    low, high = fitted(*drawn([20] * 5, spread=1000))[1]["interval"]
    assert low < 20 < high


def test_other_classes_are_unknown_and_known_ones_seldom():
    rule, _ = fitted(*drawn([1, 3, *[6] * 18]))
    features, labels = drawn([50] * 40, seed=2)
    known = decide(rule, features, 0.05).known.numpy()
    assert known[labels < 20].mean() > 0.9 and known[labels == 0].mean() > 0.7
    assert known[labels >= 20].mean() < 0.05 and decide(rule, features, 0).known.numpy().all()


def test_mislabelled_and_stray_examples_are_flagged_and_no_others():
    features, labels = drawn([8] * 10, spread=0.7)
    assert fitted(features, labels)[1]["flagged"] == []
    labels[3], features[20] = 7, unit(CENTRES[39])
    flagged = {
        one["path"]: (one["reason"], one["looks_like"]) for one in fitted(features, labels)[1]["flagged"]
    }
    assert flagged == {"3": ("mislabelled", "0"), "20": ("unrepresentative", None)}


def test_photos_from_one_shoot_are_held_out_together_and_warned_of():
    features, labels = drawn([4] * 6)
    jitter = np.random.default_rng(3).normal(0, 0.01, (3 * len(labels), DIM))
    report = fitted(np.float32(unit(features.repeat(3, 0) + jitter)), labels.repeat(3))[1]
    assert report["optimistic"] and "one shoot" in report["warnings"][0]
    folds = assign_folds(labels.repeat(3), np.arange(len(labels)).repeat(3))
    assert np.ptp(folds.reshape(-1, 3), axis=1).max() == 0 and len(set(folds)) == 5


def test_too_few_pictures_give_no_estimate():
    report = fitted(*drawn([2, 2, 1]))[1]
    assert report["accuracy"] is None and "too few pictures" in report["warnings"][0]


def test_wilsons_interval():
    assert wilson_interval(10, 10) == pytest.approx((0.7225, 1), abs=1e-4)
    assert wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)

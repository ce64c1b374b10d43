"""What `fit` does after embedding, on Gaussian classes whose truth is known."""

import numpy as np
import pytest

from fewshot_tf.classifier import bulk_decision
from fewshot_tf.classifier.accuracy import wilson_interval
from fewshot_tf.classifier.assessment import assess
from fewshot_tf.classifier.blocks import Block
from fewshot_tf.classifier.decision import decide
from fewshot_tf.classifier.distances import held_out_distances
from fewshot_tf.classifier.examples import Example
from fewshot_tf.classifier.kernel_ridge import KernelRidge
from fewshot_tf.classifier.learning import learn
from fewshot_tf.classifier.name_weight import NameHead
from fewshot_tf.classifier.settings import PENALTIES
from fewshot_tf.classifier.validation import assign_folds
from tests.synthetic import unit

DIM = 64
CENTRES = np.random.default_rng(0).normal(size=(40, DIM))


def drawn(counts, spread=1.0, seed=1):
    labels = np.arange(len(counts)).repeat(counts)
    noise = np.random.default_rng(seed).normal(size=(len(labels), DIM))
    return np.float32(unit(CENTRES[labels] + spread * noise)), labels


def fitted(features, labels, head="auto", **options):
    head_fit = learn(features, labels, head=head, **options)
    examples = [Example(str(label), str(place), str(place), b"") for place, label in enumerate(labels)]
    return head_fit.rule, assess(head_fit, labels, examples, [*map(str, range(labels.max() + 1))])


@pytest.mark.parametrize("head", PENALTIES)
@pytest.mark.parametrize("counts", [[1, 1], [1, 2, 30, 5]])
def test_each_head_learns_unequal_classes_down_to_one_picture(head, counts):
    rule, report = fitted(*drawn(counts), head)
    features, labels = drawn([50] * len(counts), seed=2)
    right = decide(rule, features, 0).likeliest.numpy() == labels
    assert report["head"]["name"] == head and np.bincount(labels, right).min() >= 40


@pytest.mark.parametrize("most_in_float64", [3000, 0])
def test_closed_forms_equal_refitting_without_each_group_of_near_copies(most_in_float64, monkeypatch):
    monkeypatch.setattr("fewshot_tf.classifier.kernel_ridge.MOST_IN_FLOAT64", most_in_float64)
    monkeypatch.setattr("fewshot_tf.classifier.kernel_ridge.ROWS_AT_ONCE", 4)
    (rows, labels), units = drawn([5, 3, 6]), np.array([0, 0, 1, 2, 2, 3, 4, 5, 6, 6, 6, 7, 8, 9])
    trust = np.random.default_rng(0).uniform(0.2, 1, len(labels))
    ridge = KernelRidge(rows @ rows.T, labels, 0.3, trust)
    scores, distances = ridge.held_out_scores(units), held_out_distances(rows @ rows.T, labels, trust, units)
    for place, unit_number in enumerate(units):
        weights = ridge.weights * (units != unit_number) * len(labels)
        centred = rows - np.average(rows, 0, weights)
        weighted_rows = centred.T * weights
        kernel = np.linalg.solve(
            weighted_rows @ centred + 0.3 * np.eye(DIM), weighted_rows @ np.eye(3)[labels]
        )
        gains = 1 + 2 / np.bincount(labels[units != unit_number])
        np.testing.assert_allclose(scores[place], centred[place] @ kernel * gains, atol=1e-4)
        for label in range(3):
            own = trust * (units != unit_number) * (labels == label)
            distance = np.sum((rows[place] - np.average(rows, 0, own)) ** 2) / (
                1 + own @ own / own.sum() ** 2
            )
            assert distances[place, label] == pytest.approx(distance, abs=1e-4)


def accuracy(rule, features, labels):
    return np.mean(decide(rule, features, 0).likeliest.numpy() == labels)


def test_the_block_that_tells_the_classes_apart_gets_the_weight_however_faint_it_is():
    def with_noise(counts, seed):
        features, labels = drawn(counts, spread=1.5, seed=seed)
        return np.hstack([drawn(counts, spread=1000, seed=seed + 9)[0], 0.1 + 0.05 * features]), labels

    blocks = [Block("output", DIM), Block("colour", DIM, is_output=False)]
    head_fit = learn(*with_noise([5] * 8, 1), blocks)
    assert head_fit.choice.weights[1] > 0.8 and accuracy(head_fit.rule, *with_noise([30] * 8, 2)) > 0.9
    again = learn(*with_noise([5] * 8, 1), blocks, head_fit.choice)
    np.testing.assert_allclose(again.rule.kernel, head_fit.rule.kernel, atol=1e-3)


@pytest.mark.parametrize("shots", [1, 3])
def test_names_help_where_they_mean_something_and_are_ignored_where_not(shots):
    examples, test = drawn([shots] * 20, spread=2.5), drawn([50] * 20, spread=2.5, seed=2)
    words = unit(CENTRES + 1.5 * np.random.default_rng(5).normal(size=CENTRES.shape))
    apt, idle = (NameHead(slice(0, DIM), np.float32(30 * own.T)) for own in (words[:20], words[20:]))
    without, helped, misled = (
        accuracy(learn(*examples, names=names).rule, *test) for names in (None, apt, idle)
    )
    assert helped > max(without, np.mean((test[0] @ apt.kernel).argmax(axis=1) == test[1])) + 0.02
    assert misled > without - 0.01


@pytest.mark.parametrize("spread", [0.7, 2.5])
def test_unknown_keeps_its_rate_whatever_the_features_spread(spread):
    rule, _ = fitted(*drawn([10] * 40, spread))
    features, _ = drawn([50] * 40, spread, seed=2)
    for rate in (0.05, 0.2):
        assert np.mean(~decide(rule, features, rate).known.numpy()) == pytest.approx(rate, rel=0.5)


def test_a_large_change_of_the_usual_kind_is_known_and_a_smaller_new_one_is_not():
    random, (light, novelty) = np.random.default_rng(4), unit(CENTRES[-2:])

    def lit(features):
        return np.float32(features + random.normal(0, 0.5, (len(features), 1)) * light)

    features, labels = drawn([12] * 8, spread=0.2)
    rule, _ = fitted(lit(features), labels)
    new, _ = drawn([50] * 8, spread=0.2, seed=2)
    assert decide(rule, lit(new), 0.05).known.numpy().mean() > 0.9
    assert decide(rule, np.float32(new + 0.5 * light), 0.05).known.numpy().mean() > 0.9
    assert decide(rule, np.float32(new + 0.3 * novelty), 0.05).known.numpy().mean() < 0.1


@pytest.mark.parametrize("counts", [[1, 1], [8] * 5])
def test_deciding_in_bulk_gives_the_same_answers(counts, monkeypatch):
    monkeypatch.setattr(bulk_decision, "NUMBERS_AT_ONCE", 7 * DIM)
    (rule, _), (features, _) = fitted(*drawn(counts, spread=2)), drawn([3] * 8, seed=2)
    probabilities, familiarities = bulk_decision.probabilities_and_familiarities(rule, list(features))
    expected = decide(rule, features, 0)
    np.testing.assert_allclose(probabilities, expected.probabilities, atol=1e-5)
    np.testing.assert_allclose(familiarities, expected.familiarities, atol=1e-5)


def test_examples_that_the_backbone_was_trained_on_judge_nothing():
    features, labels = drawn([10] * 4)
    assert fitted(features, labels, untouched=np.arange(40) % 2 == 0)[1]["held_out"] == 20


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

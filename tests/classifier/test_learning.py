"""What `fit` does after embedding, on Gaussian classes whose truth is known."""

import numpy as np
import pytest

from fewshot_tf.backbones.pretrained.hub import Checkpoint
from fewshot_tf.classifier import Classifier, ClassNames, Encoder, ExampleSet, FitOptions
from fewshot_tf.classifier.features.layout import Block, FeatureLayout
from fewshot_tf.classifier.head.accuracy import wilson_interval
from fewshot_tf.classifier.head.distances import held_out_distances
from fewshot_tf.classifier.head.fit import fit_head
from fewshot_tf.classifier.head.heads import PENALTIES
from fewshot_tf.classifier.head.holdout import assign_folds, plan_holdout
from fewshot_tf.classifier.head.ridge import KernelRidge
from pipelines.framing import Framing
from tests.synthetic import unit

DIM = 64
CENTRES = np.random.default_rng(0).normal(size=(40, DIM))


def drawn(counts, spread=1.0, seed=1):
    labels = np.arange(len(counts)).repeat(counts)
    noise = np.random.default_rng(seed).normal(size=(len(labels), DIM))
    return np.float32(unit(CENTRES[labels] + spread * noise)), labels


LAYOUT = FeatureLayout([Block("text output", DIM)])


def example_set(features, labels, **columns):
    places = range(len(labels))
    return ExampleSet.of([f"{label:02}" for label in labels], places, places, features, **columns)


def fitted(features, labels, head="auto", layout=LAYOUT, names=None, named_classes=(), **columns):
    return fit_head(example_set(features, labels, **columns), layout, FitOptions(head, names, named_classes))


def class_names(vectors):
    words = {f"{label:02}": f"word {label}" for label in range(len(vectors))}
    return ClassNames(
        Checkpoint("text", {}), words, dict(zip(words.values(), np.float32(vectors), strict=True))
    )


@pytest.mark.parametrize("name", PENALTIES)
@pytest.mark.parametrize("counts", [[1, 1], [1, 2, 30, 5]])
def test_each_head_learns_unequal_classes_down_to_one_picture(name, counts):
    head, report = fitted(*drawn(counts), name)
    features, labels = drawn([50] * len(counts), seed=2)
    right = head.decide(features, 0).likeliest == labels
    assert report["head"]["name"] == name and np.bincount(labels, right).min() >= 40


@pytest.mark.parametrize("most_in_float64", [3000, 0])
def test_closed_forms_equal_refitting_without_each_group(most_in_float64, monkeypatch):
    monkeypatch.setattr("fewshot_tf.classifier.head.ridge.MOST_IN_FLOAT64", most_in_float64)
    monkeypatch.setattr("fewshot_tf.classifier.head.ridge.ROWS_AT_ONCE", 4)
    rows, labels = drawn([5, 3, 6])
    groups = np.array([0, 0, 1, 2, 2, 2, 3, 4, 5, 5, 5, 0, 6, 7])  # two of them span classes
    trust = np.random.default_rng(0).uniform(0.2, 1, len(labels))
    ridge = KernelRidge(rows @ rows.T, labels, 0.3, trust)
    scores, distances = (
        ridge.held_out_scores(groups),
        held_out_distances(rows @ rows.T, labels, trust, groups),
    )
    for place, group in enumerate(groups):
        weights = ridge.weights * (groups != group) * len(labels)
        centred = rows - np.average(rows, 0, weights)
        weighted_rows = centred.T * weights
        kernel = np.linalg.solve(
            weighted_rows @ centred + 0.3 * np.eye(DIM), weighted_rows @ np.eye(3)[labels]
        )
        gains = 1 + 2 / np.bincount(labels[groups != group])
        np.testing.assert_allclose(scores[place], centred[place] @ kernel * gains, atol=1e-4)
        for label in range(3):
            kept = trust * (groups != group) * (labels == label)
            square = np.sum((rows[place] - np.average(rows, 0, kept)) ** 2)
            distance = square / (1 + kept @ kept / kept.sum() ** 2)
            assert distances[place, label] == pytest.approx(distance, abs=1e-4)


def accuracy(head, features, labels):
    return np.mean(head.decide(features, 0).likeliest == labels)


def test_the_block_that_tells_the_classes_apart_gets_the_weight_however_faint_it_is():
    def with_noise(counts, seed):
        features, labels = drawn(counts, spread=1.5, seed=seed)
        return np.hstack([drawn(counts, spread=1000, seed=seed + 9)[0], 0.1 + 0.05 * features]), labels

    layout = FeatureLayout([Block("output", DIM), Block("colour", DIM, is_output=False)])
    head, _ = fitted(*with_noise([5] * 8, 1), layout=layout)
    assert head.choice.weights[1] > 0.8 and accuracy(head, *with_noise([30] * 8, 2)) > 0.9
    again, _ = fitted(*with_noise([5] * 8, 1), head.choice, layout)
    np.testing.assert_allclose(again.kernel, head.kernel, atol=1e-3)


@pytest.mark.parametrize("shots", [1, 3])
def test_names_help_where_they_mean_something_and_are_ignored_where_not(shots):
    examples, test = drawn([shots] * 20, spread=2.5), drawn([50] * 20, spread=2.5, seed=2)
    words = unit(CENTRES + 1.5 * np.random.default_rng(5).normal(size=CENTRES.shape))
    apt, idle = class_names(30 * words[:20]), class_names(30 * words[20:])
    without, helped, misled = (
        accuracy(fitted(*examples, names=names)[0], *test) for names in (None, apt, idle)
    )
    assert helped > max(without, np.mean((test[0] @ words[:20].T).argmax(axis=1) == test[1])) + 0.02
    assert misled > without - 0.01


@pytest.mark.parametrize("spread", [0.7, 2.5])
def test_unknown_keeps_its_rate_whatever_the_features_spread(spread):
    head, _ = fitted(*drawn([10] * 40, spread))
    features, _ = drawn([50] * 40, spread, seed=2)
    for rate in (0.05, 0.2):
        assert np.mean(~head.decide(features, rate).known) == pytest.approx(rate, rel=0.5)


def test_a_large_change_of_the_usual_kind_is_known_and_a_smaller_new_one_is_not():
    random, (light, novelty) = np.random.default_rng(4), unit(CENTRES[-2:])

    def lit(features):
        return np.float32(features + random.normal(0, 0.5, (len(features), 1)) * light)

    features, labels = drawn([12] * 8, spread=0.2)
    head, _ = fitted(lit(features), labels)
    new, _ = drawn([50] * 8, spread=0.2, seed=2)
    assert head.decide(lit(new), 0.05).known.mean() > 0.9
    assert head.decide(np.float32(new + 0.5 * light), 0.05).known.mean() > 0.9
    assert head.decide(np.float32(new + 0.3 * novelty), 0.05).known.mean() < 0.1


@pytest.mark.parametrize("counts", [[1, 1], [8] * 5])
def test_deciding_in_bulk_gives_the_same_answers(counts, monkeypatch):
    monkeypatch.setattr("fewshot_tf.classifier.classifier.NUMBERS_AT_ONCE", 7 * DIM)
    encoder = Encoder(LAYOUT, Framing(8), "float32")
    classifier = Classifier.from_examples(encoder, example_set(*drawn(counts, spread=2)), FitOptions())
    features, _ = drawn([3] * 8, seed=2)
    for found, expected in zip(
        classifier.decide(list(features)), classifier.head.decide(features, 0.05), strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=1e-5)
    assert classifier.decide([]).probabilities.shape == (0, len(counts))


def test_examples_outside_the_estimate_are_learnt_and_judge_nothing():
    features, labels = drawn([10] * 4)
    head, report = fitted(features, labels, in_estimate=labels < 2)
    assert report["held_out"] == 20 and accuracy(head, *drawn([20] * 4, seed=2)) == 1


def test_a_class_with_only_a_name_leaves_the_others_to_their_examples():
    both = CENTRES[0] + CENTRES[1]
    words = 30 * unit(np.stack([both, both, CENTRES[2]]))  # the names cannot tell the first two classes apart
    head, report = fitted(*drawn([5, 5]), names=class_names(words), named_classes=("02",))
    assert report["head"]["name"] == "names" and accuracy(head, *drawn([30] * 3, seed=2)) > 0.95


def test_the_estimate_and_the_confidences_hold_on_new_pictures():
    head, report = fitted(*drawn([30] * 30, spread=2.8))  # enough that holding a fifth out costs little
    features, labels = drawn([100] * 30, spread=2.8, seed=2)
    decision = head.decide(features, 0)
    accuracy = np.mean(decision.likeliest == labels)
    assert 0.5 < accuracy < 0.9 and report["confused"] and not report["optimistic"]
    assert report["accuracy"] == pytest.approx(100 * accuracy, abs=6)
    assert decision.confidences.mean() == pytest.approx(accuracy, abs=0.06)


def test_labels_that_mean_nothing_are_estimated_at_chance():
    low, high = fitted(*drawn([20] * 5, spread=1000))[1]["interval"]
    assert low < 20 < high


def test_other_classes_are_unknown_and_known_ones_seldom():
    head, _ = fitted(*drawn([1, 3, *[6] * 18]))
    features, labels = drawn([50] * 40, seed=2)
    known = head.decide(features, 0.05).known
    assert known[labels < 20].mean() > 0.9 and known[labels == 0].mean() > 0.7
    assert known[labels >= 20].mean() < 0.05 and head.decide(features, 0).known.all()


def test_mislabelled_and_stray_examples_are_flagged_and_no_others():
    features, labels = drawn([8] * 10, spread=0.7)
    assert fitted(features, labels)[1]["flagged"] == []
    labels[3], features[20] = 7, unit(CENTRES[39])
    report = fitted(features, labels)[1]
    flagged = {found["path"]: (found["reason"], found["looks_like"]) for found in report["flagged"]}
    assert flagged == {"3": ("mislabelled", "00"), "20": ("unrepresentative", None)}


def test_photos_from_one_shoot_are_held_out_together_and_warned_of():
    features, labels = drawn([4] * 6)
    jitter = np.random.default_rng(3).normal(0, 0.01, (3 * len(labels), DIM))
    report = fitted(np.float32(unit(features.repeat(3, 0) + jitter)), labels.repeat(3))[1]
    assert report["optimistic"] and "one shoot" in report["warnings"][0]
    folds = assign_folds(labels.repeat(3), np.arange(len(labels)).repeat(3))
    assert np.ptp(folds.reshape(-1, 3), axis=1).max() == 0 and len(set(folds)) == 5


def group_sizes(places):
    """Of two classes, ten apart on a line, whose examples lie at these places from their starts."""
    rows = np.float32([*places, *np.add(places, 10)])[:, None]
    labels = np.arange(2).repeat(len(places))
    groups = plan_holdout(rows - rows.mean(), labels, np.full(len(labels), "", object)).groups
    return np.bincount(groups)[groups][: len(places)].tolist()


def test_a_shoot_that_is_most_of_its_class_is_held_out_in_pieces_of_at_most_half():
    assert group_sizes([0, 0.01, 0.02, 0.1, 0.11, 3]) == [3, 3, 3, 2, 2, 1]


def test_a_large_narrow_class_is_not_taken_for_two_shoots():
    assert max(group_sizes(np.random.default_rng(0).normal(0, 0.1, 200))) <= 10


def test_without_twins_every_example_is_held_out_alone():
    features, labels = drawn([8] * 4)
    assert fitted(features, labels)[1]["groups"] == 32


def test_too_few_pictures_give_no_estimate():
    report = fitted(*drawn([2, 2, 1]))[1]
    assert report["accuracy"] is None and "too few pictures" in report["warnings"][0]


def test_wilsons_interval():
    assert wilson_interval(10, 10) == pytest.approx((0.7225, 1), abs=1e-4)
    assert wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)

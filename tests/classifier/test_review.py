"""The thresholds that `calibrate` proves, on made-up answers whose true error is known."""

import re

import numpy as np
import pytest
from scipy.stats import binom

from fewshot_tf import UserError
from fewshot_tf.classifier import STRANGER, Decision
from fewshot_tf.classifier.head import bounds
from fewshot_tf.classifier.head.calibration import (
    good_class_of,
    rule_for_max_error,
    rule_for_max_miss,
)
from fewshot_tf.classifier.head.review import Sample


def sample_of(confidences, truth, groups=None, familiarities=None, is_one_class=False):
    """Every answer is class 0, and known."""
    count = len(truth)
    familiarities = np.ones(count) if familiarities is None else familiarities
    decision = Decision(
        probabilities=None,
        likeliest=np.zeros(count, int),
        confidences=np.float32(confidences),
        familiarities=np.float32(familiarities),
        known=np.ones(count, bool),
    )
    return Sample(decision, np.int64(truth), np.arange(count) if groups is None else groups, is_one_class)


def test_the_test_is_the_exact_binomial_one():
    chances = bounds.chance_of_so_few(np.arange(81) / 80, 80, 0.05)
    np.testing.assert_allclose(chances, binom.cdf(np.arange(81), 80, 0.05), atol=1e-12)
    assert (bounds.least_count(0.05), bounds.least_count(0.01)) == (59, 299)


@pytest.mark.parametrize("copies", [1, 5])
def test_a_bound_that_is_untrue_is_seldom_proven(copies):
    """Every threshold has an error of 5.5%, so every proof of 5% is wrong."""
    random, proofs = np.random.default_rng(0), 0
    for _ in range(200):
        groups = np.arange(300).repeat(copies)
        scores = random.random(300)[groups] + random.normal(0, 0.001, len(groups))
        wrong = (random.random(300) < 0.055)[groups]
        proofs += bounds.most_lenient_proven(bounds.Candidates.of(scores, wrong, groups), 0.05) is not None
    assert proofs <= 10


def test_the_bound_also_holds_on_the_next_batch_of_the_same_size():
    random, held = np.random.default_rng(0), 0
    for _ in range(400):
        scores = random.random((2, 1500))
        wrong = random.random((2, 1500)) < 0.9 * (1 - scores) ** 2
        candidates = bounds.Candidates.of(scores[0], wrong[0], np.arange(1500))
        is_accepted = scores[1] >= bounds.most_lenient_proven(candidates, 0.1)
        held += wrong[1, is_accepted].mean() <= 0.1
    assert held >= 0.95 * 400


def test_it_accepts_nearly_all_that_it_may():
    """With a chance of a mistake of 0.2 × (1 - confidence), the error is 5% from a confidence of 0.5 up."""
    random = np.random.default_rng(0)
    confidences = random.random(20_000)
    sample = sample_of(confidences, random.random(20_000) < 0.2 * (1 - confidences))
    assert 0.5 <= rule_for_max_error(sample, 0.05, 0.0).least_confidence < 0.6


def test_rounding_does_not_send_the_least_sure_accepted_picture_to_review():
    confidences = np.linspace(0.6, 0.9, 80, dtype=np.float32)
    rule = rule_for_max_error(sample_of(confidences, np.zeros(80)), 0.05, 0.0)
    rounded_down = sample_of(np.nextafter(confidences, np.float32(0)), np.zeros(80))
    assert not rule.needed(rounded_down.decision).any()


def test_wrong_answers_stay_out_however_near_the_threshold_they_are():
    just_under_one = np.nextafter(np.float32(1), np.float32(0))
    is_wrong = np.arange(400) >= 300
    sample = sample_of(np.where(is_wrong, just_under_one, 1), is_wrong)
    assert (rule_for_max_error(sample, 0.05, 0.0).needed(sample.decision) == is_wrong).all()


def test_confident_pictures_of_no_class_are_kept_out_by_familiarity():
    random = np.random.default_rng(0)
    truth = np.where(np.arange(1000) < 200, STRANGER, 0)
    familiarities = np.where(truth == STRANGER, 0.2, 0.6) + 0.2 * random.random(1000)
    sample = sample_of(0.9 + 0.1 * random.random(1000), truth, familiarities=familiarities)
    accepted = ~rule_for_max_error(sample, 0.05, 0.0).needed(sample.decision)
    assert accepted.sum() > 500 and sample.wrong[accepted].mean() < 0.05


def test_it_says_how_many_more_labels_a_bound_needs():
    def calibrate(count, groups=None):
        return rule_for_max_error(sample_of(np.ones(count), np.zeros(count), groups), 0.05, 0.0)

    with pytest.raises(UserError, match=r"40 pictures cannot prove .* about 19 more"):
        calibrate(40)
    with pytest.raises(UserError, match=r"120 pictures in 40 groups .* about 57 more"):
        calibrate(120, np.arange(40).repeat(3))
    assert calibrate(59).least_confidence == pytest.approx(0.99999, abs=1e-7)
    with pytest.raises(UserError, match="More labels would not help"):
        rule_for_max_error(sample_of(np.ones(500), np.arange(500) % 10 == 0), 0.05, 0.0)


@pytest.mark.parametrize("is_one_class", [True, False])
@pytest.mark.parametrize(("defects", "passing"), [(59, 0), (92, 0), (93, 1), (124, 2)])
def test_as_many_defects_pass_as_the_binomial_allows(defects, passing, is_one_class):
    scores = np.append(np.linspace(0.1, 0.7, defects), 0.9)
    truth = [STRANGER] * defects + [0]
    sample = sample_of(scores, truth, familiarities=scores, is_one_class=is_one_class)
    accepted = ~rule_for_max_miss(sample, 0.05, 0.0, good_class=0).needed(sample.decision)
    assert accepted[-1] and accepted[:-1].sum() == passing


def test_defects_count_by_their_groups():
    sample = sample_of(np.ones(100), np.ones(100), np.arange(50).repeat(2))
    with pytest.raises(UserError, match=r"100 defects in 50 groups .* Label 9 more"):
        rule_for_max_miss(sample, 0.05, 0.0, good_class=0)


def test_the_good_class_is_found_or_asked_for():
    assert good_class_of(["dent", "OK"], None) == 1
    assert good_class_of(["a", "b"], "b") == 1
    with pytest.raises(UserError, match=re.escape("`good`")):
        good_class_of(["a", "b"], None)

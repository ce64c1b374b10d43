"""Setting the thresholds of a `ReviewRule` from labelled pictures that the classifier has not learnt."""

import math
from collections.abc import Sequence

import numpy as np

from fewshot_tf.classifier.head import bounds
from fewshot_tf.classifier.head.accuracy import STRANGER, effective_count
from fewshot_tf.classifier.head.review import MAX_ERROR, MAX_MISS, ReviewRule, Sample
from pipelines.errors import UserError, some_of, unknown_name
from pipelines.sources.split_names import GOOD_WORDS

# A threshold lies this far from the picture that sets it, so that rounding cannot move that picture across.
MARGIN = 1e-5


def promise_of(max_error: float | None, max_miss: float | None) -> tuple[str, float]:
    """The one of the two that is given, and its bound."""
    given = {MAX_ERROR: max_error, MAX_MISS: max_miss}
    chosen = [(promise, bound) for promise, bound in given.items() if bound is not None]
    if len(chosen) != 1:
        raise UserError("Give either `max_error` or `max_miss`.")
    promise, bound = chosen[0]
    if not 0 < bound < 1:
        raise UserError(f"`{promise}` takes a share between 0 and 1, such as 0.05 for 5%, not {bound:g}.")
    return promise, float(bound)


def good_class_of(classes: Sequence[str], named: str | None) -> int:
    """The number of the class that is no defect."""
    if named is not None:
        if named not in classes:
            raise unknown_name("class", named, classes)
        return classes.index(named)
    likely = [number for number, name in enumerate(classes) if name.casefold() in GOOD_WORDS]
    if len(likely) == 1:
        return likely[0]
    raise UserError(f"Which of {some_of(classes, 5)} is no defect? Name it with `good`.")


def rule_for_max_error(sample: Sample, bound: float, least_familiarity: float) -> ReviewRule:
    """The rule that accepts the most pictures, of those that prove the bound.

    `least_familiarity` is the threshold below which the sample's pictures were called unknown.
    """
    if sample.is_one_class and STRANGER not in sample.truth:
        raise UserError("All these pictures are of the classifier's one class. Add some that are not.")
    known = sample.decision.known
    confidences, familiarities = sample.decision.confidences[known], sample.decision.familiarities[known]
    wrong, groups = sample.wrong[known], sample.groups[known]
    rising_confidences, rising_familiarities = np.sort(confidences), np.sort(familiarities)
    confidence_ranks = np.searchsorted(rising_confidences, confidences, side="right") - 1
    familiarity_ranks = np.searchsorted(rising_familiarities, familiarities, side="right") - 1

    # A picture of no class may well get a high confidence. So where there are any, a second order is tried,
    # in which the two thresholds rise together.
    orders = {}
    if not sample.is_one_class:
        orders["confidence"] = confidence_ranks
    if STRANGER in sample.truth:
        orders["both"] = np.minimum(confidence_ranks, familiarity_ranks)
    candidates = {name: bounds.Candidates.of(ranks, wrong, groups) for name, ranks in orders.items()}
    risk = bounds.RISK / len(orders)

    def proven_rules(sample_factor: float) -> list[ReviewRule]:
        rules = []
        for name, thresholds in candidates.items():
            rank = bounds.most_lenient_proven(thresholds.scaled(sample_factor), bound, risk)
            if rank is None:
                continue
            confidence = _just_below(rising_confidences, int(rank))
            familiarity = least_familiarity
            if name == "both":
                familiarity = _just_below(rising_familiarities, int(rank))
            rules.append(ReviewRule(MAX_ERROR, bound, confidence, float(familiarity)))
        return rules

    rules = proven_rules(1)
    if rules:
        return min(rules, key=lambda rule: rule.needed(sample.decision).sum())
    failure = f"{_in_words(sample.groups, 'pictures')} cannot prove that at most {100 * bound:g}% are wrong."
    more = bounds.labels_to_add(len(known), lambda factor: bool(proven_rules(factor)))
    if more is None:
        raise UserError(
            f"{failure} More labels would not help, as too few of the surest answers are right. Check the "
            "labels, add examples to the classifier, or raise `max_error`."
        )
    raise UserError(f"{failure} Label about {more:,} more like them, or raise `max_error`.")


def rule_for_max_miss(sample: Sample, bound: float, least_familiarity: float, good_class: int) -> ReviewRule:
    """The most lenient rule under which at most `bound` of the defects are accepted as good."""
    decision = sample.decision
    is_defect = sample.truth != good_class
    count = effective_count(sample.groups[is_defect]) if is_defect.any() else 0
    needed = bounds.least_count(bound)
    if count < needed:
        raise UserError(
            f"{_in_words(sample.groups[is_defect], 'defects')} cannot prove that at most {100 * bound:g}% "
            f"pass. Label {math.ceil(needed - count):,} more defects, each of another part, or raise "
            "`max_miss`."
        )
    scores = decision.familiarities if sample.is_one_class else decision.confidences
    scores = np.where(decision.known & (decision.likeliest == good_class), scores, 0)
    falling = np.sort(scores[is_defect])[::-1]
    shares = np.arange(len(falling)) / len(falling)
    may_pass = np.flatnonzero(bounds.chance_of_so_few(shares, count, bound) <= bounds.RISK)[-1]
    threshold = float(falling[may_pass]) * (1 + MARGIN)
    if sample.is_one_class:
        return ReviewRule(MAX_MISS, bound, 0.0, max(threshold, least_familiarity), good_class)
    return ReviewRule(MAX_MISS, bound, threshold, least_familiarity, good_class)


def _just_below(rising_scores: np.ndarray, rank: int) -> float:
    """A threshold that accepts the score of this rank with room to spare, and no lower one."""
    score = rising_scores[rank]
    next_lower = rising_scores[rising_scores < score].max(initial=0)
    least_that_refuses_it = np.nextafter(np.float32(next_lower), np.float32(score))
    return float(max(score * (1 - MARGIN), least_that_refuses_it))


def _in_words(groups: np.ndarray, things: str) -> str:
    group_count = len(set(groups))
    grouped = f" in {group_count:,} groups" if group_count < len(groups) else ""
    return f"{len(groups):,} {things}{grouped}"

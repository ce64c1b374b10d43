"""Each check must catch the cheat that it is for, and let an honest method pass."""

import numpy as np
import pytest
from PIL import Image
from scipy.optimize import linear_sum_assignment

from fewshot_tf import UserError, audit_method

SMALL = {"episodes": 60, "query": 4}


def nearest_pixels(episode):
    support, query = (
        np.float32(part).reshape(*part.shape[:3], -1) for part in (episode.support, episode.query)
    )
    centres = episode.support_labels.swapaxes(2, 3) @ support / episode.support_labels.sum(2)[..., None]
    return 2 * query @ centres.swapaxes(2, 3) - (centres**2).sum(-1)[:, :, None]


def test_an_honest_method_passes():
    audit = audit_method(nearest_pixels, **SMALL)
    assert audit.accuracy > 25 and not audit.leaks and "No leak found" in str(audit)
    assert len(audit.checks) == 8


def test_reading_labels_off_the_order_is_caught():
    def by_place(episode):
        return np.broadcast_to(
            np.eye(5)[np.arange(episode.query.shape[2]) // 4], (*episode.query_mask.shape, 5)
        )

    audit = audit_method(by_place, query_order="class", transductive=True, **SMALL)
    assert audit.accuracy == 100 and audit.leaks == ["queries shuffled", "classes renamed", "random pictures"]


@pytest.mark.parametrize(("transductive", "leaks"), [(False, ["each query alone"]), (True, [])])
def test_reading_the_other_queries_must_be_declared(transductive, leaks):
    def with_query_statistics(episode):
        logits = nearest_pixels(episode)
        return logits - 0.3 * logits.mean(axis=2, keepdims=True) * (logits.shape[2] > 1)

    assert audit_method(with_query_statistics, transductive=transductive, **SMALL).leaks == leaks


def shades(folder, copies=(), noise=40):
    """15 classes that differ in brightness; `copies` are (from, to) names of pictures to repeat."""
    rng, pictures = np.random.default_rng(0), {}
    for number in range(15):
        for n in range(30):
            name = f"{('train', 'val', 'test')[number % 3]}/c{number}/{n}.png"
            pictures[name] = 60 + 9 * number + rng.uniform(-noise, noise, (8, 8, 3))
    for source, copy, jitter in copies:
        pictures[copy] = pictures[source] + jitter * rng.uniform(-1, 1, (8, 8, 3))
    for name, pixels in pictures.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(pixels.clip(0, 255))).save(folder / name)
    return str(folder)


def test_living_on_equal_query_counts_is_caught(tmp_path):
    def equal_shares(episode):
        logits = nearest_pixels(episode)
        slots = [linear_sum_assignment(-task[0].repeat(4, axis=1))[1] // 4 for task in logits]
        return np.eye(5)[np.array(slots)][:, None]

    audit = audit_method(equal_shares, shades(tmp_path), size=16, transductive=True, fixed_size=True, **SMALL)
    assert audit.leaks == ["unequal query counts"]


@pytest.mark.parametrize(("count", "status"), [(1, "note"), (9, "leak")])
def test_pictures_in_two_splits_are_found(tmp_path, count, status):
    copies = [(f"test/c2/{n}.png", f"train/c0/{n}.png", 0) for n in range(count)]
    check = audit_method(nearest_pixels, shades(tmp_path, copies), size=16, **SMALL).checks[-2]
    assert (check.status, check.values["pairs"]) == (status, count)
    assert "test/c2/0.png" in check.values["examples"][0]


def test_bursts_are_found_and_the_accuracy_is_given_without_them(tmp_path):
    copies = [(f"test/c{c}/0.png", f"test/c{c}/{n}.png", 1) for c in range(2, 15, 3) for n in range(1, 20)]
    audit = audit_method(nearest_pixels, shades(tmp_path, copies, noise=400), size=16, **SMALL)
    check = audit.checks[-1]
    assert audit.leaks == ["near-copies"] and check.values["pairs"] == 5 * 190
    assert check.values["inflation"] > 10 and "without them" in check.figure


def test_logits_of_the_wrong_shape_are_explained():
    with pytest.raises(UserError, match=r"\[tasks, views, queries, way\]"):
        audit_method(lambda episode: nearest_pixels(episode)[:, 0], **SMALL)

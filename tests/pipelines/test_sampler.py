import dataclasses

import numpy as np
import pytest
from scipy.stats import chisquare

from pipelines.episode import EpisodeShape
from pipelines.errors import UserError
from pipelines.preparation import open_records
from pipelines.sampler import ClassPool, Sampler, class_pool


def pool_of(counts):
    counts = np.array(counts)
    return ClassPool("train", np.arange(len(counts)), np.cumsum(counts) - counts, counts)


@pytest.mark.parametrize("seed", range(25))
def test_views_share_their_classes_and_no_picture(seed):
    rng = np.random.default_rng(seed)
    shape = EpisodeShape(*map(int, rng.integers([2, 1, 1, 1, 0], [8, 5, 6, 5, 3])))
    pool = pool_of(shape.pictures_per_class + rng.integers(4, size=shape.way + rng.integers(5)))
    class_of = pool.classes.repeat(pool.counts)
    for classes, support, support_labels, query, labels in zip(
        *Sampler(pool, shape, seed).draw(seed, 10), strict=True
    ):
        assert len(set(classes)) == shape.way
        assert len({*support.flat, *query.flat}) == shape.way * shape.pictures_per_class
        assert (class_of[query] == classes[labels]).all()
        assert (class_of[support] == classes[support_labels])[support_labels >= 0].all()
        assert set(class_of[support].flat) == set(classes)
        assert all((np.bincount(view) == shape.query).all() for view in labels)
        assert (support_labels < 0).sum() == shape.views * shape.way * shape.unlabelled


def test_every_picture_is_drawn_about_equally_often_in_each_role_and_view():
    draw = Sampler(pool_of([20] * 12), EpisodeShape(5, 1, 3, views=2), 0).draw(0, 6000)
    for role in (draw.support[:, 0], draw.support[:, 1], draw.query[:, 0], draw.query[:, 1]):
        assert chisquare(np.bincount(role.ravel(), minlength=240)).pvalue > 1e-3


def test_a_querys_place_tells_its_label_only_in_class_order():
    shuffled, ordered = (
        Sampler(pool_of([20] * 8), EpisodeShape(), 0, flag).draw(0, 3000) for flag in (False, True)
    )
    counts = (shuffled.query_labels[:, 0, :, None] == np.arange(5)).sum(axis=0)
    assert chisquare(counts.ravel()).pvalue > 1e-3
    assert (ordered.query_labels == np.arange(5).repeat(15)).all()
    assert (np.sort(shuffled.query) == np.sort(ordered.query)).all()


def test_a_task_depends_on_its_seed_and_number_alone_in_every_release():
    sampler = Sampler(pool_of([38] * 20_000), EpisodeShape(3, 1, 1), 7)
    together = sampler.draw(10**6, 9)
    for whole, alone in zip(together, sampler.draw(10**6 + 5, 1), strict=True):
        assert (whole[5] == alone[0]).all()
    assert together.query[0, 0].tolist() == [308810, 654783, 398696]
    assert (Sampler(sampler.pool, sampler.shape, 8).draw(10**6, 9).classes != together.classes).any()


def test_splits_share_no_class_and_no_picture(demo_records):
    seen = {}
    for split in ("train", "val", "test"):
        draw = Sampler(class_pool(demo_records, split, EpisodeShape()), EpisodeShape(), 0).draw(0, 200)
        seen[split] = {demo_records.class_names[c] for c in demo_records.labels[draw.query].flat}
        assert set(demo_records.class_splits[draw.classes].flat) == {split}
    assert len(set.union(*seen.values())) == sum(map(len, seen.values())) == len(demo_records.class_names)


def test_small_classes_are_named_and_can_be_left_out(tmp_path, put_pictures):
    counts = {
        "train/big1": 8,
        "train/big2": 9,
        "train/tiny": 3,
        "val/v": 2,
        "val/w": 2,
        "test/t": 2,
        "test/u": 2,
    }
    put_pictures(tmp_path, [f"{name}/{n}.png" for name, count in counts.items() for n in range(count)])
    records, pair = open_records(str(tmp_path)), EpisodeShape(2, 1, 3, views=2)
    with pytest.raises(UserError, match=r"tiny \(3\). Each needs 8 pictures.*drop_small_classes.*other 2"):
        class_pool(records, "train", pair)
    assert [records.class_names[c] for c in class_pool(records, "train", pair, True).classes] == [
        "big1",
        "big2",
    ]
    with pytest.raises(UserError, match="4-way episodes need 4 classes, but the train split has 3"):
        class_pool(records, "train", EpisodeShape(4, 1, 1))


def test_two_classes_are_sent_to_fit_and_not_to_a_way_that_is_refused(tmp_path, put_pictures):
    records = open_records(str(put_pictures(tmp_path, ["cat/1.png", "dog/1.png"])))
    with pytest.raises(UserError, match=r"has 2 in all.*use `fit`") as refusal:
        class_pool(records, "test", EpisodeShape())
    assert "`way`" not in str(refusal.value)


def test_spoiling_moves_up_to_that_share_of_the_last_views_shots_and_nothing_else(demo_records):
    shape = EpisodeShape(way=4, shot=5, query=2, views=2)
    sampler = Sampler(class_pool(demo_records, "train", shape), shape, seed=3)
    clean, spoilt = sampler.draw(0, 200), dataclasses.replace(sampler, spoil=0.5).draw(0, 200)
    np.testing.assert_equal(spoilt._replace(support=None), clean._replace(support=None))
    np.testing.assert_array_equal(spoilt.support[:, 0], clean.support[:, 0])
    np.testing.assert_array_equal(np.sort(spoilt.support[:, 1]), np.sort(clean.support[:, 1]))
    labelled_as = np.take_along_axis(spoilt.classes, spoilt.support_labels[:, 1], axis=1)
    wrong = (demo_records.labels[spoilt.support[:, 1]] != labelled_as).reshape(200, 4, 5).sum(axis=-1)
    assert set(wrong.ravel()) == {0, 1, 2}
    np.testing.assert_array_equal(
        dataclasses.replace(sampler, spoil=0.5).draw(7, 1).support, spoilt.support[7:8]
    )

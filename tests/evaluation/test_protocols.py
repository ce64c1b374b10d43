import numpy as np
import pytest

from fewshot_tf.evaluation.dirichlet import DirichletQueries
from fewshot_tf.evaluation.poor_shots import GREY, PoorShots, WithOccluded
from pipelines.episode import EpisodeShape
from pipelines.sampler import ClassPool, Sampler

CLASSES, SIZE = 8, 100
POOL = ClassPool("test", np.arange(CLASSES), SIZE * np.arange(CLASSES), np.full(CLASSES, SIZE))


def test_dirichlet_counts_have_the_spread_of_dirichlet_2():
    (draw,) = DirichletQueries(Sampler(POOL, EpisodeShape(), 0)).batches(3000, 3000)
    shares = (draw.query_labels[..., None] == np.arange(5)).mean(axis=2)
    assert draw.query.shape == (3000, 1, 75)
    assert shares.std() == pytest.approx(np.sqrt(0.2 * 0.8 / 11), abs=0.005)
    assert (draw.query // SIZE == np.take_along_axis(draw.classes[:, None], draw.query_labels, -1)).all()


@pytest.mark.parametrize("kind", ["mislabelled", "occluded", "atypical"])
@pytest.mark.parametrize(("shot", "share"), [(5, 0.4), (1, 0.2), (5, 1.0)])
def test_poor_shots_replace_their_share_and_nothing_else(kind, shot, share):
    sampler, total = Sampler(POOL, EpisodeShape(shot=2 * shot), 0), CLASSES * SIZE
    ranking = {label: label * SIZE + np.arange(SIZE) for label in range(CLASSES)}
    (clean,), (poor,) = (PoorShots(sampler, kind, s, total, ranking).batches(40, 40) for s in (0, share))
    spoilt = PoorShots(sampler, kind, share, total).spoilt.ravel()
    assert spoilt.mean() == share and (poor.query == clean.query).all()
    assert (poor.support == clean.support)[..., ~spoilt].all()
    for support, query in zip(np.vstack(poor.support % total), np.vstack(poor.query), strict=True):
        assert len({*support, *query}) == len(support) + len(query)
    new, old = poor.support[..., spoilt], clean.support[..., spoilt]
    if kind == "mislabelled":
        assert (new // SIZE != old // SIZE).all()
        assert (new[..., None] // SIZE == poor.classes[:, None, None]).any(-1).all()
    elif kind == "occluded":
        assert (new == old + total).all()
    else:
        assert (new // SIZE == old // SIZE).all() and (new % SIZE).max() < 20


def test_episodes_do_not_depend_on_the_batch():
    sampler = Sampler(POOL, EpisodeShape(shot=4), 0)
    for source in (DirichletQueries(sampler), PoorShots(sampler, "mislabelled", 0.5, 800)):
        (whole,), parts = source.batches(9, 9), source.batches(9, 4)
        np.testing.assert_equal(list(whole), [np.concatenate(field) for field in zip(*parts, strict=True)])


def test_an_occluded_picture_is_half_grey(demo_records):
    plain, occluded = WithOccluded(demo_records).read(np.add.outer([0, len(demo_records)], range(4)))
    assert (plain == demo_records.read(np.arange(4))).all()
    assert ((occluded == plain) | (occluded == GREY)).all()
    assert (occluded == GREY).mean(axis=(1, 2, 3)) == pytest.approx([0.5] * 4, abs=0.01)

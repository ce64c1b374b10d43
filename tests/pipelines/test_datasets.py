import numpy as np
import pytest
import tensorflow as tf

from pipelines.augment import augment
from pipelines.datasets import classification_stream, episode_stream, plain_input_errors
from pipelines.episode import AUGMENTATIONS, EpisodeShape
from pipelines.errors import UserError
from pipelines.sampler import Sampler, class_pool

SHAPE = EpisodeShape(3, 1, 2, views=2)


@pytest.fixture
def sampler(demo_records):
    return Sampler(class_pool(demo_records, "train", SHAPE), SHAPE, 0)


def test_a_step_holds_the_samplers_pictures(demo_records, sampler):
    ((episode, labels),) = episode_stream(demo_records, sampler, range(3, 4), tasks=2).as_numpy_iterator()
    draw = sampler.draw(6, 2)
    assert (episode.support == demo_records.read(draw.support)).all()
    assert (episode.query == demo_records.read(draw.query)).all()
    assert (labels == draw.query_labels).all()


def test_a_stream_that_starts_later_has_the_same_augmented_steps(demo_records, sampler):
    for stream in (
        lambda steps: episode_stream(demo_records, sampler, steps, 1, "strong"),
        lambda steps: classification_stream(demo_records, 0, steps, 8, "strong"),
        lambda steps: episode_stream(demo_records, sampler, steps, 1, "paper"),
    ):
        whole, resumed = (list(stream(range(start, 4)).as_numpy_iterator()) for start in (0, 2))
        np.testing.assert_equal(tf.nest.flatten(whole[2:]), tf.nest.flatten(resumed))


def test_an_epoch_shows_each_training_picture_once(demo_records):
    pictures = demo_records.read(demo_records.pictures_in("train"))
    batches = classification_stream(demo_records, 0, range(len(pictures) // 84), 84).as_numpy_iterator()
    assert sorted(p.tobytes() for batch, _ in batches for p in batch) == sorted(p.tobytes() for p in pictures)


@pytest.mark.parametrize("kind", AUGMENTATIONS[1:])
def test_each_picture_is_augmented_by_itself_and_stays_in_range(kind):
    pictures = np.tile(
        np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype="uint8"), (2, 10, 1, 1, 1)
    )
    changed = augment(pictures, kind, tf.constant([0, 1])).numpy()
    assert changed.shape == pictures.shape and 0 <= changed.min() <= changed.max() <= 255
    assert len({picture.tobytes() for picture in changed.reshape(20, -1)}) == (2 if kind == "flip" else 20)


def test_an_error_inside_the_stream_comes_out_plainly(demo_records, sampler):
    class FailsLater:
        reads = 0

        def read(self, numbers):
            self.reads += 1
            if self.reads > 4:
                raise UserError("shard 3 is damaged. Prepare it again.")
            return demo_records.read(numbers)

    with pytest.raises(UserError, match=r"^shard 3 is damaged. Prepare it again.$"), plain_input_errors():
        list(episode_stream(FailsLater(), sampler, range(5)))

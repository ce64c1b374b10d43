import numpy as np
import pytest
from PIL import Image

from pipelines import randomness
from pipelines.datasets import classification_stream
from pipelines.errors import UserError
from pipelines.framing import Framing
from pipelines.preparation import open_records
from pipelines.random_crops import RandomCrops, random_boxes

SMALL = Framing(8)
KEY = randomness.root_key(0, "test")


@pytest.fixture
def striped(tmp_path):
    """Each class has its own green. Only the ends of a picture, which framing cuts off, have any red."""
    for number in range(15):
        pixels = np.zeros((40, 60, 3), np.uint8)
        pixels[..., 1] = 10 * number
        pixels[:, :3, 0] = pixels[:, -3:, 0] = 255
        (tmp_path / f"striped/c{number:02}").mkdir(parents=True)
        for name in "abc":
            Image.fromarray(pixels).save(tmp_path / f"striped/c{number:02}/{name}.png")
    return tmp_path / "striped"


def test_crops_reach_what_framing_cuts_off_and_the_framed_pictures_stay_as_they_were(striped):
    (striped / "c00/damaged.png").write_text("no picture")
    (striped / "c07/damaged.png").write_text("no picture")
    framed = open_records(str(striped), SMALL, skip_unreadable=True)
    both = open_records(str(striped), SMALL, skip_unreadable=True, uncropped=True)
    assert both.digest == framed.digest
    numbers = both.pictures_in("train")
    assert {picture.shape for picture in both.read_uncropped(numbers)} == {(15, 22, 3)}
    crops = RandomCrops(both, KEY).read(numbers)
    assert (crops[..., 1] == both.read(numbers)[..., 1]).all()
    assert crops[..., 0].max() > 100
    assert RandomCrops(framed, KEY).read(numbers)[..., 0].max() == 0
    assert RandomCrops(both, KEY).read(both.pictures_in("test"))[..., 0].max() == 0


def test_the_stream_crops_anew_at_each_step_and_at_the_size_asked_for(striped):
    records = open_records(str(striped), SMALL, uncropped=True)
    whole, resumed = (
        [batch for batch, _ in classification_stream(records, 0, steps, 15, "paper", 6).as_numpy_iterator()]
        for steps in (range(2), range(1, 2))
    )
    assert whole[0].shape == (15, 6, 6, 3)
    assert np.array_equal(whole[1], resumed[0]) and not np.array_equal(whole[0], whole[1])


def test_pictures_no_larger_than_the_framing_are_not_kept_twice(photos):
    assert not list(open_records(str(photos), SMALL, uncropped=True).folder.glob("uncropped*"))


def test_records_without_whole_pictures_say_so_and_damaged_ones_are_named(striped, caplog):
    open_records(str(open_records(str(striped), SMALL).folder), uncropped=True)
    assert "holds no uncropped pictures" in caplog.text
    records = open_records(str(striped), SMALL, uncropped=True)
    shard = records.folder / "uncropped-00000.tfrecord"
    shard.write_bytes(shard.read_bytes()[::-1])
    with pytest.raises(UserError, match=r"uncropped-00000\.tfrecord is damaged"):
        records.read_uncropped(np.array([0]))


def test_boxes_keep_8_to_100_per_cent_and_lie_within_the_picture():
    keys = randomness.split(KEY, 4000)[0]
    left, top, right, bottom = random_boxes(keys, np.full(4000, 300), np.full(4000, 360)).T
    assert (left.min(), top.min(), right.max(), bottom.max()) == (0, 0, 360, 300)
    areas, aspects = (right - left) * (bottom - top) / (300 * 360), (right - left) / (bottom - top)
    assert 0.078 < areas.min() < 0.085 and areas.max() > 0.97
    assert 0.74 < aspects.min() < 0.76 and 1.32 < aspects.max() < 1.35
    assert random_boxes(keys[:1], np.array([9]), np.array([900])).tolist() == [[444, 0, 456, 9]]

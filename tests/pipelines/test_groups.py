import io

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageEnhance, ImageOps

from pipelines.framing import tiled_framing
from pipelines.groups import BURST, COPY, NAME, Trace, find_groups, trace_of
from pipelines.pictures import read_picture
from tests.synthetic import encoded

WHOLE = tiled_framing(84, (1, 1), None)


def scene(seed):
    """Detail at several scales, as a photo has."""
    random = np.random.default_rng(seed)
    layers = [Image.fromarray(random.integers(256, size=(n, n, 3), dtype=np.uint8)) for n in (4, 12, 32)]
    mixed = np.mean([layer.resize((200, 200), Image.Resampling.BICUBIC) for layer in layers], axis=0)
    return Image.fromarray(np.uint8(mixed))


def shot(picture, across=0.0, down=0.0, zoom=1.0, mirrored=False, turn=0, light=1.0, height=160):
    left, top = 100 + 160 * (across - zoom / 2), 100 + height * (down - zoom / 2)
    box = (left, top, left + 160 * zoom, top + height * zoom)
    seen = picture.rotate(turn, Image.Resampling.BICUBIC).resize((160, height), Image.Resampling.BICUBIC, box)
    seen = ImageEnhance.Brightness(ImageOps.mirror(seen) if mirrored else seen).enhance(light)
    file = encoded(seen, "JPEG", quality=85)
    return trace_of("photo.jpg", read_picture(file, WHOLE), WHOLE, file)


def numbers(traces, labels=None, features=None):
    return find_groups(traces, labels or [0] * len(traces), features).numbers.tolist()


@pytest.mark.parametrize(
    "move",
    [
        {},
        {"across": 0.02},
        {"across": -0.05, "down": 0.06},
        {"zoom": 0.9},
        {"zoom": 0.7, "across": 0.12},
        {"zoom": 1.05, "down": 0.03},
        {"mirrored": True},
        {"mirrored": True, "zoom": 0.95, "across": 0.04},
        {"light": 0.3},
        {"turn": 90},
        {"turn": 14, "zoom": 0.85, "light": 1.3, "mirrored": True},
        {"turn": 25, "height": 110},
    ],
    ids=str,
)
def test_a_moved_camera_gives_a_copy_and_another_scene_does_not(move):
    scenes = [scene(seed) for seed in range(4)]
    originals = [shot(picture, height=move.get("height", 160)) for picture in scenes]
    assert numbers([*originals, *(shot(picture, **move) for picture in scenes[:2])]) == [0, 1, 2, 3, 0, 1]


def test_in_a_large_class_copies_are_found_by_their_layout_or_by_features():
    traces = [*(shot(scene(seed)) for seed in range(16)), shot(scene(3), mirrored=True, across=0.03)]
    features = np.eye(16)[[*range(16), 3]]
    assert numbers(traces) == numbers(traces, features=features) == [*range(16), 3]


def test_things_before_one_fixed_background_are_not_copies():
    def in_the_rig(seed):
        picture = scene(99)
        picture.paste(scene(seed).crop((70, 70, 130, 130)), (70, 70))
        return picture

    traces = [*(shot(in_the_rig(seed)) for seed in range(7)), shot(in_the_rig(2), light=0.8)]
    assert numbers(traces) == [*range(7), 2]
    assert numbers([*traces, shot(in_the_rig(7))], [0] * 8 + [1]) == [*range(7), 2, 8]


def test_a_class_that_repeats_one_scene_is_one_group():
    traces = [*(shot(scene(0), across=0.01 * step) for step in range(7)), shot(scene(1))]
    assert numbers(traces, [0] * 7 + [1]) == [0] * 7 + [7]


def test_blank_pictures_stripes_and_other_classes_match_nothing():
    stripes = np.tile(np.asarray(scene(0))[:1], (200, 1, 1))
    noises = np.random.default_rng(0).integers(-9, 9, (2, 200, 200, 1))
    striped = [shot(Image.fromarray(np.uint8(stripes + noise))) for noise in noises]
    assert numbers([shot(Image.new("RGB", (200, 200), "grey"))] * 3 + striped) == [0, 1, 2, 3, 4]
    assert numbers([shot(scene(0))] * 2, ["cat", "dog"]) == [0, 1]
    assert find_groups([], []).summary() == find_groups(striped[:1], [0]).summary() == ""


def taken_at(time):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = time
    file = io.BytesIO()
    Image.new("RGB", (8, 8)).save(file, "JPEG", exif=exif)
    return trace_of("photo.jpg", None, WHOLE, file.getvalue())


def test_names_and_times_link_pictures_and_each_reason_is_told():
    names = ["train/a_jpg.rf.01.jpg", "test\\a_jpg.rf.ff.jpg", "train/b_jpg.rf.01.jpg"]
    times = ["2024:05:01 09:59:58", "2024:05:01 10:00:01", "2024:05:01 10:00:30", "0000:00:00 00:00:00"]
    traces = [*map(Trace, names), *map(taken_at, times), shot(scene(0)), shot(scene(0), light=0.5)]
    groups = find_groups(traces, [0] * 9)
    assert groups.numbers.tolist() == [0, 0, 2, 3, 3, 5, 6, 7, 7]
    assert groups.summary() == f"6 pictures form 3 groups: 2 {NAME}, 2 {BURST}, 2 {COPY}."


def test_a_stopped_clock_makes_no_burst():
    assert numbers([taken_at("2000:01:01 00:00:00")] * 4) == [0, 1, 2, 3]

"""Good parts, a few defects, and maps of where a picture differs."""

import csv
import dataclasses
import json
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from fewshot_tf import Classifier, UserError, evaluate, predict
from fewshot_tf.classifier import Answer, PlaceMap, Prediction, choose_source
from fewshot_tf.classifier.features.blemishes import blemish_direction
from fewshot_tf.classifier.features.encoder import Encoder
from fewshot_tf.classifier.features.layout import Block, FeatureLayout
from fewshot_tf.classifier.head.good_class import leading_class, named_good_class
from fewshot_tf.classifier.head.one_class import fit_one_class
from fewshot_tf.classifier.maps import place_map
from fewshot_tf.evaluation.feature_folder import FeatureFolder
from fewshot_tf.reports.classifier.map_pictures import MapFolder
from pipelines.framing import Framing

PATCHES, WIDTH = 64, 32
LAYOUT = FeatureLayout([Block("output", 4)], patch_count=PATCHES, patch_width=WIDTH)
SPREAD = np.array([6.0] * 4 + [1.0] * (WIDTH - 4))


def rows(seed, count, defect_axis=None, strength=0.0):
    """Good patches vary widely along four axes. A defect moves one patch along another axis."""
    random = np.random.default_rng(seed)
    patches = random.normal(size=(count, PATCHES, WIDTH)) * SPREAD
    if defect_axis is not None:
        patches[:, 5, defect_axis] += strength
    return np.hstack([random.normal(size=(count, 4)), patches.reshape(count, -1)]).astype(np.float32)


def head_of(*classes, layout=LAYOUT):
    labels = np.arange(len(classes)).repeat([len(features) for features in classes])
    return fit_one_class(np.concatenate(classes), labels, 0, layout, np.full(len(labels), "", object))


def test_false_alarms_hold_and_a_defect_smaller_than_the_usual_variation_is_found():
    head = head_of(rows(0, 100))
    good, bad = head.decide(rows(1, 1000), 0.1), head.decide(rows(2, 100, 9, 10.0), 0.1)
    assert 0.04 < np.mean(~good.known) < 0.15 and np.mean(~bad.known) > 0.95
    assert (head.patch_distances(rows(2, 100, 9, 10.0)).argmax(axis=1) == 5).mean() > 0.95
    for decision in (good, bad):
        np.testing.assert_array_equal(decision.confidences > 0.5, decision.known)


@pytest.fixture(scope="module")
def taught():
    return head_of(rows(0, 60), rows(3, 2, 9, 14.0), rows(4, 2, 12, 14.0))


def test_two_examples_of_each_kind_catch_faint_defects_and_name_them(taught):
    faint = np.concatenate([rows(5, 200, 9, 5.0), rows(6, 200, 12, 5.0)])
    caught_untaught = np.mean(~head_of(rows(0, 60)).decide(faint, 0.05).known)
    answers = taught.decide(faint, 0.05).likeliest
    assert np.mean(answers != 0) > caught_untaught + 0.1
    assert np.mean((answers == np.repeat([1, 2], 200))[answers != 0]) > 0.85
    assert np.mean(taught.decide(rows(7, 1000), 0.05).likeliest != 0) < 0.1
    assert (taught.decide(rows(8, 20, 15, 14.0), 0.05).likeliest != 0).all()  # a new kind does not pass


def test_the_strongest_place_is_in_a_strange_region_and_not_at_a_lone_patch_that_is_a_little_worse():
    features = rows(1, 1)[0]
    patches = features[4:].reshape(8, 8, WIDTH)
    patches[2:5, 3:6, 9] += 30
    patches[6, 1, 9] += 35
    found = place_map(SimpleNamespace(layout=LAYOUT), head_of(rows(0, 60)), None, features, 0)
    assert 3 / 8 < found.x < 6 / 8 and 2 / 8 < found.y < 5 / 8


def test_a_wide_defect_is_found_and_placed_though_none_of_its_patches_stands_out():
    layout = LAYOUT._replace(patch_count=256)
    random = np.random.default_rng(0)
    features = random.normal(size=(100, layout.dim)).astype(np.float32)
    features[50:, 4:].reshape(50, 16, 16, WIDTH)[:, 8:14, 2:8, 9] += 2.5
    head = head_of(features[:50], layout=layout)
    assert not head.decide(features[50:], 0.05).known.any()
    found = place_map(SimpleNamespace(layout=layout), head, None, features[50], 0)
    assert 2 / 16 < found.x < 8 / 16 and 8 / 16 < found.y < 14 / 16


def test_of_two_equally_new_patches_the_one_like_a_blemish_counts_for_more():
    head = head_of(rows(0, 60), layout=LAYOUT._replace(blemish_direction=np.eye(WIDTH)[9].tolist()))
    blemished, stained = (head.patch_distances(rows(1, 50, axis, 6.0))[:, 5].mean() for axis in (9, 12))
    assert blemished > 2 * stained


def test_a_place_where_good_pictures_vary_counts_for_less():
    good = rows(0, 60)
    good[:, 4:].reshape(60, 8, 8, WIDTH)[:, :, 0] *= 3
    weights = head_of(good).place_weights.reshape(8, 8)
    assert weights[:, 0].max() < 0.6 * weights[:, 4:].min()


def test_what_all_of_a_pictures_patches_share_does_not_count():
    head, features = head_of(rows(0, 60)), rows(1, 3)
    in_other_light = features.copy()
    in_other_light[:, 4:].reshape(3, PATCHES, WIDTH)[..., 9] += 20
    expected = head.patch_distances(features)
    np.testing.assert_allclose(head.patch_distances(in_other_light), expected, rtol=1e-3)


def test_the_blemish_direction_points_from_a_pictures_usual_patch_to_its_painted_ones():
    """This encoder's patches hold their distance from the picture's median colour, and a constant."""

    def embed(pixels):
        contrast = np.abs(pixels[0] - np.median(pixels[0], axis=(0, 1))).reshape(32, 14, 32, 14, 3)
        patches = np.stack([contrast.mean(axis=(1, 3, 4)), np.full((32, 32), 50)], axis=-1)
        return patches.reshape(1, -1).astype(np.float32)

    encoder = Encoder(FeatureLayout([], patch_count=1024, patch_width=2), Framing(448), "float32")
    encoder.backend = SimpleNamespace(embed=embed, cache=FeatureFolder("contrast"))
    assert blemish_direction(encoder) == pytest.approx([1, 0], abs=1e-4)
    encoder.backend.embed = None  # the second time, the cache has the pictures
    assert blemish_direction(encoder) == pytest.approx([1, 0], abs=1e-4)


def test_a_graph_decides_as_numpy_does(taught, monkeypatch):
    taught = dataclasses.replace(taught, blemish_kernel=np.full(WIDTH, 0.01, np.float32))
    features = np.concatenate([rows(1, 3), rows(2, 3, 12, 9.0)])
    expected = taught.decide(features, 0.05)
    monkeypatch.setattr("fewshot_tf.classifier.head.inspection.CENTRES_AT_ONCE", 100)
    signature = [tf.TensorSpec([None, LAYOUT.dim])]
    graph = tf.function(lambda x: taught.decide(x, 0.05, tf.experimental.numpy), signature, autograph=False)
    for found, wanted in zip(graph(features), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4)


def test_which_examples_make_an_inspection():
    assert named_good_class(["OK"] * 20 + ["crack"] * 10) == "OK"
    assert named_good_class(["good"] * 99 + ["crack"] * 11) is None
    assert named_good_class(["good"] * 20 + ["crack"] * 6 + ["dent"] * 5) is None
    assert named_good_class(["good"] * 8 + ["crack"]) is None
    assert named_good_class(["cat"] * 20 + ["dog"]) is None and leading_class(["cat"] * 20 + ["dog"]) == "cat"


@pytest.mark.parametrize(
    ("side", "examples", "size", "expected"),
    [
        (20, 50, None, (32, 1, True)),
        (100, 50, None, (64, 1, True)),
        (100, 50, 32, (32, 2, True)),
        (400, 50, None, (64, 2, True)),
        (400, 5000, None, (48, 1, True)),
        (400, 50_000, None, (32, 3, False)),
    ],
)
def test_detail_follows_the_pictures_and_the_number_of_examples(tiny_model, side, examples, size, expected):
    source = choose_source(tiny_model("dinov2"), size=size)._replace(typical_size=(side, side))
    chosen = source.for_inspection(examples, try_tiles=True)
    assert (chosen.towers[0].size, chosen.grid[0], chosen.patches) == expected


def plate(path, seed, spot=None):
    """A grey plate twice as wide as high, perhaps with a red spot at these shares of its width and height."""
    pixels = np.random.default_rng(seed).normal(128, 12, (64, 128, 3))
    if spot:
        left, top = round(128 * spot[0]) - 4, round(64 * spot[1]) - 4
        pixels[top : top + 8, left : left + 8] = (255, 0, 0)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)
    return path


def test_maps_point_at_the_defect_and_added_defects_are_named(tiny_model, tmp_path, refusal, capsys):
    good = [plate(tmp_path / "good" / f"{seed}.png", seed) for seed in range(12)]
    spots = [(0.19, 0.69), (0.81, 0.31)]
    test, maps, model = tmp_path / "test", tmp_path / "test" / "maps", tmp_path / "model"
    for seed, spot in enumerate(spots):
        plate(test / "spot" / f"{seed}.png", 20 + seed, spot)
        plate(test / "good" / f"{seed}.png", 30 + seed)
    classifier = Classifier.fit({"fine": good}, backbone=tiny_model("dinov2"), precision="float32")
    classifier.save(model)
    flags = [model, test, "--maps", maps, "--csv", tmp_path / "p.csv", "--html", tmp_path / "p.html"]
    for _ in range(2):  # the maps of the first time are neither pictures to label nor in the way
        assert predict.main(list(map(str, flags))) == 0
    with (tmp_path / "p.csv").open(encoding="utf-8-sig") as file:
        found = list(csv.DictReader(file))
    assert [row["map"] for row in found] == [
        str(maps / kind / f"{number}.png") for kind in ("good", "spot") for number in (0, 1)
    ]
    for row, spot in zip(found[2:], spots, strict=True):
        assert (float(row["x"]), float(row["y"])) == pytest.approx(spot, abs=0.07)
        assert row["label"] == "unknown" and float(row["confidence"]) < 0.5 and not row["runner_up_1"]
    Image.new("RGB", (4, 4)).save(maps / "spot" / "0.png")
    assert "has been changed" in refusal(predict, *flags)
    assert "holds the pictures" in refusal(predict, model, test, "--maps", test)

    classifier.add([plate(tmp_path / "shown.png", 40, (0.44, 0.56))], "spot").rename("fine", "good")
    classifier.save(model)
    maps.rename(tmp_path / "maps")
    assert evaluate.main([str(model), "--data", str(test), "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert figures["caught"] == figures["auroc"] == 100 and figures["kinds"]["spot"]["defects"] == 2

    classifier.rename("good", "fine").calibrate({"fine": test / "good", "spot": test / "spot"}, max_miss=0.8)
    assert [answer.review for answer in classifier.predict(test / "spot")] == [True, True]
    with pytest.raises(UserError, match="is calibrated"):
        classifier.predict(test, unknown=0.01)


def test_a_map_of_a_central_square_is_placed_in_the_whole_picture(tmp_path):
    pictures = [plate(tmp_path / name, 0) for name in ("a.png", "a.bmp")]
    answer = Answer(Prediction("a"), place_map=PlaceMap(np.ones((8, 8), np.float32), x=1.0, y=0.25))
    maps = MapFolder(tmp_path / "maps", pictures, overwrite=False)
    prediction = maps.written(pictures[1], Framing(16), answer).prediction
    assert (prediction.x, prediction.y) == (0.75, 0.25) and prediction.map.endswith("a (2).png")
    blue = np.asarray(Image.open(prediction.map))[..., 2]
    assert blue.shape == (112, 224) and blue[:, :40].mean() > 120 > 70 > blue[:, 70:140].mean()

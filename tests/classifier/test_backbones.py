"""`fit` on tiny transformers: layers, tiles, names, one class and fine-tuning."""

import shutil

import numpy as np
import pytest
from PIL import Image

from fewshot_tf import Classifier, UserError, fit, predict
from fewshot_tf.backbones.layer_statistics import resized
from fewshot_tf.backbones.pretrained.hub import folder_checkpoint
from fewshot_tf.backbones.pretrained.text_tower import embed_texts
from fewshot_tf.backbones.pretrained.vit import pretrained_transformer
from fewshot_tf.classifier import choose_source, picture_inputs
from fewshot_tf.classifier.features.names import PROMPT, given_words, words_in
from fewshot_tf.exporting.decoding.decoder import picture_decoder
from pipelines.framing import Framing, tiled_framing
from pipelines.pictures import as_seen, framed_as_seen
from tests.synthetic import blotches, encoded, unit

COLOURS = ("blue", "green", "red")


def shots(count, first=0):
    return {colour: [blotches(colour, first + n) for n in range(count)] for colour in COLOURS}


def sheet(seed, shape, spot=None, side=8):
    """Grey noise, with a spot of a colour at one end or the other."""
    random = np.random.default_rng(seed)
    pixels = random.integers(110, 140, (*shape, 3), np.uint8)
    if spot:
        pixels[8 : 8 + side, slice(0, side) if seed % 2 else slice(-side, None)] = spot
    return pixels


@pytest.fixture(scope="module")
def both(tiny_model):
    return Classifier.fit(
        shots(4), backbone=f"{tiny_model('siglip')},{tiny_model('dinov2')}", precision="float32"
    )


def test_several_backbones_are_saved_without_a_text_tower_and_learn_more(both, tmp_path):
    assert both.report["backbone"] == "siglip,dinov2" and "dinov2 layer 1 mean" in both.report["blocks"]
    both.save(tmp_path)
    loaded, new = Classifier.load(tmp_path), [blotches(colour, 9) for colour in COLOURS]
    np.testing.assert_allclose(loaded.predict_proba(new), both.predict_proba(new), atol=1e-5)
    assert not any("text" in weight.path for weight in loaded.encoder.episode_model().weights)
    loaded.add([blotches("yellow", n) for n in range(3)], "yellow")
    found = loaded.predict([*new, blotches("yellow", 9)], unknown="off")
    assert (
        [answer.label for answer in found]
        == [answer.nearest_label for answer in found]
        == [*COLOURS, "yellow"]
    )


def test_the_places_rows_average_to_the_pictures(both):
    encoder = both.encoder
    pixels = encoder.framing.apply(blotches("red", 0))
    rows = encoder.local_features(pixels)
    assert rows.shape == (4, 4, encoder.dim) and rows.std(axis=(0, 1)).max() > 1e-3
    np.testing.assert_allclose(rows.mean(axis=(0, 1)), encoder.embed(pixels[None])[0], atol=1e-4)


def test_the_ends_of_a_long_picture_are_seen_unless_a_crop_is_said_to_cut_them(tiny_model):
    def strips(seeds):
        return {str(spot): [sheet(n, (32, 128), spot) for n in seeds] for spot in ((255, 0, 0), (0, 0, 255))}

    classifier = Classifier.fit(strips(range(5)), backbone=tiny_model("dinov2"))
    assert classifier.report["tiles"] == [1, 4] and classifier.score(strips(range(10, 20))) == 1
    assert classifier.encoder.local_features(sheet(0, (32, 128))).shape[:2] == (4, 16)
    cropped = Classifier.fit(strips(range(5)), backbone=tiny_model("dinov2"), crop=1)
    assert "cuts off 75%" in cropped.report["warnings"][-1] and cropped.score(strips(range(10, 20))) == 0.5


def test_tiles_are_tried_on_large_pictures_and_kept_where_they_help(tiny_model):
    def lined(seed, axis):  # lines one pixel wide, which halving the picture blurs away
        pixels = np.random.default_rng(seed + 100 * axis).integers(60, 140, (16, 16, 3), np.uint8)
        return pixels.repeat(4, 0).repeat(4, 1) + np.uint8(40 * (np.indices((64, 64, 3))[axis] % 2))

    examples = {axis: [lined(n, axis) for n in range(10)] for axis in (0, 1)}
    report = Classifier.fit(examples, backbone=tiny_model("vit")).report
    assert report["tiles"] == [2, 2] and report["accuracy"] == 100


@pytest.mark.parametrize(
    ("shape", "options", "grid", "framing"),
    [
        ((60, 80), {}, (1, 1), (32, 32)),
        ((200, 50), {}, (4, 1), (128, 32)),
        ((60, 90), {"tiles": 2}, (2, 3), (64, 96)),
        ((8, 800), {"size": 40}, (1, 16), (40, 640)),
        ((60, 200), {"tiles": 2, "crop": 0.5}, (2, 2), (64, 64)),
    ],
)
def test_tiles_follow_the_examples_shape(shape, options, grid, framing, tiny_model):
    source = choose_source(init=tiny_model("vit"), pictures=[*picture_inputs([sheet(0, shape)])], **options)
    assert (source.name, source.grid, source.framing.shape) == ("vit", grid, framing)


def test_the_whole_framing_is_the_same_in_bands_and_in_the_graph(monkeypatch):
    picture, framing = blotches("red", 0).resize((150, 47)), tiled_framing(16, (2, 3), None)
    expected = np.asarray(picture.resize((48, 32), Image.Resampling.BICUBIC))
    np.testing.assert_array_equal(framing.apply(as_seen(picture)), expected)
    assert np.abs(picture_decoder(framing)([encoded(picture)], ["it"])[0] - expected).max() <= 1
    assert np.abs(resized(np.float32(picture)[None], 32, 48)[0].numpy().clip(0, 255) - expected).max() < 2
    for module in ("pictures", "framing"):
        monkeypatch.setattr(f"pipelines.{module}.BAND_PIXELS", 1000)
    np.testing.assert_array_equal(framed_as_seen(picture, framing), expected)


def test_names_alone_give_the_models_own_probabilities_until_every_class_has_an_example(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model("siglip"), tmp_path / "siglip")
    flags = ["--init", str(folder), "--precision", "float32", "--out", str(tmp_path / "model")]
    assert fit.main(["--names", "red, blue=sky,", *flags]) == 0
    checkpoint, pixels = folder_checkpoint(folder), Framing(32).apply(blotches("red", 0))[None]
    texts = embed_texts(checkpoint, [PROMPT.format(words) for words in ("sky", "red")])
    odds = np.exp(unit(pretrained_transformer(checkpoint).pooled_output(pixels).numpy()) @ texts.T)
    shutil.rmtree(folder)
    classifier = Classifier.load(tmp_path / "model")
    np.testing.assert_allclose(classifier.predict_proba(pixels), odds / odds.sum(), atol=1e-4)
    blotches("red", 0).save(tmp_path / "new.png")
    assert (
        predict.main([*map(str, (tmp_path / "model", tmp_path / "new.png", "--html", tmp_path / "g.html"))])
        == 0
    )
    assert (tmp_path / "g.html").read_text().count("<img") == 1
    with pytest.raises(UserError, match="cannot read green"):
        classifier.add(shots(1)["green"], "green")
    assert classifier.add(shots(1)["red"], "red").report["head"]["name"] == "names"
    assert classifier.relabel(0, None).classes == ["blue", "red"] and not classifier.examples
    classifier.add(shots(1)["red"], "red")
    assert classifier.rename("blue", "azure").add(shots(1)["blue"], "azure").report["head"]["name"] == "ridge"
    assert classifier.predict(blotches("blue", 5), unknown="off").label == "azure"


def test_labels_become_words():
    labels = ["Fruit/Apple/012.GrannySmith", "Juice/apple_juice", "OK", "117", "猫", "rolled-in scale"]
    assert [*map(words_in, labels)] == ["granny smith apple", "apple juice", "", "", "猫", "rolled in scale"]
    assert (
        given_words("NG=a scratch, OK")
        == given_words({"NG": "a scratch", "OK": ""})
        == {"NG": "a scratch", "OK": "OK"}
    )


def test_a_folder_of_good_parts_makes_a_small_defect_unknown(tiny_model, tmp_path):
    (tmp_path / "good").mkdir()
    for seed in range(40):
        Image.fromarray(sheet(seed, (32, 32))).save(tmp_path / f"good/{seed}.png")
    Classifier.fit(tmp_path / "good", backbone=tiny_model("dinov2")).save(tmp_path / "model")
    classifier = Classifier.load(tmp_path / "model")
    good, faulty = (
        classifier.predict([sheet(n, (32, 32), spot, 4) for n in range(100, 200)], unknown=0.1)
        for spot in (None, 20)
    )
    assert 0.75 < np.mean([answer.label == "good" for answer in good]) < 0.99 and not any(
        answer.known for answer in faulty
    )
    classifier.add([sheet(n, (32, 32), 20) for n in range(3)], "faulty")
    assert classifier.predict(sheet(9, (32, 32), 20), unknown="off").label == "faulty"


def test_mistakes(colours, tiny_model, tiny_run, tmp_path, refusal):
    def refused(backbone, *flags):
        return refusal(fit, *flags, "--backbone", backbone, "--out", tmp_path / "model")

    siglip, vit = tiny_model("siglip"), tiny_model("vit")
    assert "Give examples, --names, or both" in refused(siglip)
    assert "at least two classes" in refused(siglip, "--names", "cat")
    assert "more than once" in refused(siglip, "--names", "cat,dog,cat")
    assert "rewords their classes" in refused(siglip, colours, "--names", "cat=a cat")
    assert "reads no text" in refused(vit, "--names", "cat,dog")
    assert "from 1 to 4" in refused(vit, colours, "--tiles", 9)
    assert "Drop it" in refused(tiny_run, colours, "--finetune")
    assert "no such run folder" in refused(f"{vit},nothing", colours)
    assert not (tmp_path / "model").exists()

"""What a saved classifier holds, and what saving may replace."""

import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tifffile

from fewshot_tf import Classifier, UserError, fit
from fewshot_tf.classifier import example_pictures, storage
from tests.synthetic import blotches

JPEG_START = b"\xff\xd8\xff\xe0\x00\x10JFIF"


@pytest.fixture
def model(fitted, tmp_path):
    return shutil.copytree(fitted, tmp_path / "model")


def test_loading_and_deciding_import_neither_tensorflow_nor_scipy(fitted):
    program = (
        "import sys; from fewshot_tf import Classifier; classifier = Classifier.load(sys.argv[1]); "
        "print(classifier.decide(classifier.example_set.features).likeliest[::4], "
        "{'tensorflow', 'keras', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, fitted], text=True) == "[0 1 2] set()\n"


def test_it_holds_no_pixels_and_finds_thumbnails_in_the_files_or_the_cache(
    colours, tiny_run, tmp_path, monkeypatch
):
    photos = shutil.copytree(colours, tmp_path / "photos")
    classifier = Classifier.fit(photos, backbone=tiny_run)
    classifier.save(tmp_path / "model")
    stored = [pickle.dumps(classifier), *(file.read_bytes() for file in (tmp_path / "model").iterdir())]
    assert not any(JPEG_START in content for content in stored)

    first, second, *_ = example_pictures(Classifier.load(tmp_path / "model"))
    blotches("white", 0).save(first.name)
    assert first.thumbnail.startswith(JPEG_START)
    monkeypatch.setenv("FEWSHOT_TF_CACHE", str(tmp_path / "another machine"))
    assert first.thumbnail == b"" and second.thumbnail.startswith(JPEG_START)


def test_a_classifier_that_is_saved_during_loading_is_loaded(model, monkeypatch):
    edited = Classifier.load(model).remove("=best")
    read_content = storage._checked_content

    def overtaken(*arguments):
        monkeypatch.setattr(storage, "_checked_content", read_content)
        edited.save(model)
        return read_content(*arguments)

    monkeypatch.setattr(storage, "_checked_content", overtaken)
    assert Classifier.load(model).classes == edited.classes


def test_a_description_cannot_name_a_file_outside_its_folder(model):
    description = json.loads((model / "classifier.json").read_text())
    description["checksums"]["model./../../secret"] = 0
    (model / "classifier.json").write_text(json.dumps(description))
    with pytest.raises(UserError, match="no part of a classifier"):
        Classifier.load(model)


def test_a_few_corrections_do_not_replace_the_classifier(model, colours, tiny_run, tmp_path, refusal):
    rows = [f"{colours / name / '0.png'},{label}" for name, label in [("=best", "a"), ("unknown", "b")]]
    (tmp_path / "corrections.csv").write_text("\n".join(["path,label", *rows]))
    flags = [tmp_path / "corrections.csv", "--backbone", tiny_run, "--out", model]
    message = refusal(fit, *flags)
    assert "examples that the new one lacks (10," in message and "--overwrite" in message
    assert len(Classifier.load(model).examples) == 12
    assert fit.main([*map(str, flags), "--overwrite"]) == 0
    assert Classifier.load(model).classes == ["a", "b"]


def test_the_same_source_or_all_the_examples_replace_it_unless_more_were_added(
    model, colours, tiny_run, tmp_path
):
    moved = shutil.copytree(colours, tmp_path / "moved")
    Classifier.fit(moved, backbone=tiny_run).save(model)
    shutil.rmtree(moved / "unknown")
    refitted = Classifier.fit(moved, backbone=tiny_run)
    refitted.save(model)
    Classifier.load(model).add(blotches("white", 0), "white").save(model)
    with pytest.raises(UserError, match=r"lacks \(1, of white\)"):
        refitted.save(model)
    Classifier.load(model).remove("white").save(model)
    assert Classifier.load(model).classes == refitted.classes
    Classifier.load(model).add(moved / "=best/0.png", "<b>007").save(model)
    with pytest.raises(UserError, match=r"lacks \(1, of <b>007\)"):
        refitted.save(model)


@pytest.mark.parametrize(("dtype", "black", "white"), [(np.uint16, 29_300, 29_810), (np.float32, -27, -2)])
def test_deep_pictures_keep_the_range_of_the_examples(dtype, black, white, tiny_run, tmp_path):
    def grey(colour, seed):
        return np.asarray(blotches(colour, seed).convert("L"))

    def deep(greys):
        return (black + greys / 255 * (white - black)).astype(dtype)

    for colour in ("black", "grey", "white"):
        (tmp_path / "photos" / colour).mkdir(parents=True)
        for seed in range(4):
            tifffile.imwrite(tmp_path / f"photos/{colour}/{seed}.tif", deep(grey(colour, seed)))
    Classifier.fit(tmp_path / "photos", backbone=tiny_run).save(tmp_path / "model")
    classifier = Classifier.load(tmp_path / "model")
    assert len(classifier.examples) == 12
    for colour in ("black", "grey", "white"):
        tifffile.imwrite(tmp_path / "new.tif", deep(grey(colour, 9)))
        from_file, from_array = classifier.predict(
            [tmp_path / "new.tif", deep(grey(colour, 9))], unknown="off"
        )
        assert from_file.label == colour and from_array.familiarity == pytest.approx(from_file.familiarity)

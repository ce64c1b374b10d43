"""Pictures of one thing are held out together, and never test each other."""

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from fewshot_tf import Classifier, UserError, fit
from tests.classifier.test_learning import DIM, accuracy, drawn, fitted
from tests.synthetic import blotches, unit

PARTS, PHOTOS = 8, 5


def photographed_parts(seed):
    """Six classes of parts that differ more among themselves than a part's photos do, though not as twins."""
    parts, labels = drawn([PARTS] * 6, spread=3, seed=seed)
    noise = np.random.default_rng(seed + 50).normal(0, 0.07, (PHOTOS * len(parts), DIM))
    return np.float32(unit(parts.repeat(PHOTOS, axis=0) + noise)), labels.repeat(PHOTOS)


@pytest.mark.parametrize("head_name", ["ridge", "whitened"])
def test_groups_bring_the_estimate_the_confidence_and_unknown_to_those_of_new_parts(head_name):
    features, labels = photographed_parts(1)
    new_features, new_labels = map(np.concatenate, zip(*map(photographed_parts, range(2, 12)), strict=True))
    head, report = fitted(features, labels, head_name, groups=np.arange(len(labels)) // PHOTOS)
    truth = accuracy(head, new_features, new_labels)
    low, high = report["interval"]
    assert low < 100 * truth < high < 90 and high - low > 20
    assert (report["held_out"], report["groups"]) == (240, 48) and not report["optimistic"]
    decision = head.decide(new_features, 0.05)
    assert decision.confidences.mean() == pytest.approx(truth, abs=0.15) and decision.known.mean() > 0.85

    head, report = fitted(features, labels, head_name)
    assert report["accuracy"] > 95 and head.decide(new_features, 0.05).known.mean() < 0.5


def test_a_site_with_several_classes_is_held_out_whole_and_a_class_of_one_site_is_named():
    features, labels = drawn([12] * 3)
    sites = np.where(labels == 2, 0, np.arange(36) % 3)
    head, report = fitted(features, labels, groups=sites)
    assert (report["held_out"], report["groups"], report["accuracy"]) == (24, 3, 100)
    assert report["interval"][0] < 50 and "one picture or group: 02" in report["warnings"][0]
    assert np.isfinite(head.held_out_familiarities).all()


def test_a_tables_groups_are_used_stored_and_kept_from_the_test(tiny_run, tmp_path, capsys):
    rows = ["path,label,part,split"]
    for colour in ("red", "blue"):
        for number, part in enumerate("aabbccad"):
            blotches(colour, number).save(tmp_path / f"{colour}{number}.png")
            rows.append(f"{colour}{number}.png,{colour},{colour} {part},{'test' if number > 5 else 'train'}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    flags = [*map(str, [tmp_path / "labels.csv", "--backbone", tiny_run, "--out", tmp_path / "model"])]
    assert fit.main(flags) == 0
    assert "--group part" in capsys.readouterr().err
    assert fit.main([*flags, "--group", "part"]) == 0
    summary = capsys.readouterr().out
    assert "on 12 examples held out in turn, in 6 groups" in summary and "on 2 test pictures" in summary
    assert "leaves out 2 pictures that repeat an example" in summary and "red6.png" in summary
    classifier = Classifier.load(tmp_path / "model")
    classifier.add([blotches("red", 20), blotches("red", 21)], "red", group=["red a", "red e"])
    assert (classifier.report["held_out"], classifier.report["groups"]) == (14, 7)
    with pytest.raises(UserError, match="a group for each"):
        classifier.add(blotches("red", 22), "red", group="part")


def texture(seed):
    coarse = np.random.default_rng(seed).integers(40, 200, (24, 24), np.uint8)
    return Image.fromarray(coarse).resize((96, 96), Image.Resampling.BICUBIC).convert("RGB")


def test_copies_are_found_among_the_examples_the_added_and_the_tests(tiny_model, tmp_path):
    def save(picture, name):
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(tmp_path / "photos" / name)

    def brighter(seed):
        return ImageEnhance.Brightness(texture(seed)).enhance(1.25)

    for seed in range(12):
        save(texture(seed), f"train/{seed % 2}/{seed}.png")
    save(brighter(0), "train/0/copy.png")
    save(brighter(1), "test/1/repeat.png")
    save(texture(20), "test/1/new.png")
    classifier = Classifier.fit(tmp_path / "photos", backbone=tiny_model("vit"), size=96)
    report = classifier.report
    assert report["found_groups"].startswith("2 pictures form 1 group") and report["test"]["pictures"] == 1
    assert any("repeat.png" in warning for warning in report["warnings"])
    groups = classifier.add(brighter(2), "0").example_set.groups
    assert sorted(np.unique(groups, return_counts=True)[1]) == [2, 2, 10]

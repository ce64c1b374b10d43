import os
import random
from collections import Counter

import pytest
from PIL import Image, ImageDraw

from pipelines.errors import UserError
from pipelines.sources import DataSpec
from pipelines.sources.division import divided
from pipelines.sources.labelled import list_files, read_labels
from pipelines.sources.source import PictureFile
from pipelines.walk import picture_names
from tests.files import touch


def division_of(pairs, seed=0):
    source = divided([(label, split, PictureFile(f"{split}/{label}", "")) for label, split in pairs], seed)
    return {group.name: group.split for group in source.classes}, " ".join(source.notes)


def test_the_walk_is_sorted_and_passes_over_litter(tmp_path):
    litter = [
        ".DS_Store",
        "a/._x.jpg",
        "a/Thumbs.db",
        "__MACOSX/a/x.jpg",
        "a/.ipynb_checkpoints/x.png",
        "a/x.txt",
    ]
    touch(tmp_path, "b/1.png", "a/x.JPG", "a/deep/y.heic", *litter)
    os.mkfifo(tmp_path / "a/pipe.jpg")
    assert picture_names(tmp_path) == ["a/deep/y.heic", "a/x.JPG", "b/1.png"]


def test_links_are_followed_and_loops_end(tmp_path):
    touch(tmp_path, "data/a/1.png", "data/b/1.png", "elsewhere/1.png", "neighbour/1.png")
    links = {"a/self": ".", "a/up": "..", "a/out": "../..", "a/b": "../b", "b/a": "../a", "c": "../elsewhere"}
    for link, target in {**links, "knot": "knot", "a/gone.png": "nowhere"}.items():
        (tmp_path / "data" / link).symlink_to(target)
    assert picture_names(tmp_path / "data") == ["a/1.png", "a/gone.png", "b/1.png", "c/1.png"]


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (["fruit/orange", "juice/orange"], [("fruit/orange", None), ("juice/orange", None)]),
        (["Train/a", "VALID/b", "test/x/c"], [("a", "train"), ("b", "val"), ("x/c", "test")]),
        (["training/a", "validation/b"], [("a", "train"), ("b", "val")]),
        (["archive/train/a", "archive/test/a"], [("a", "test"), ("a", "train")]),
        (["seg_train/seg_train/a", "seg_test/seg_test/a"], [("a", "test"), ("a", "train")]),
        (["a/train", "a/test", "b/train"], [("a", "test"), ("a", "train"), ("b", "train")]),
        (["train/train", "test/train"], [("train", "test"), ("train", "train")]),
        (["bus", "test_tube", "train"], [("bus", None), ("test_tube", None), ("train", None)]),
        (["bus/red", "train/steam"], [("bus/red", None), ("train/steam", None)]),
        (["train/a", "test", "."], [("a", "train")]),
        (["Training/a", "Testing/a"], [("a", "test"), ("a", "train")]),
        (["TrainSet/a", "testset/a"], [("a", "test"), ("a", "train")]),
        (["Train Data/train/a", "Test Data/test/a"], [("a", "test"), ("a", "train")]),
        (["pets_train/a", "pets_val/b"], [("a", "train"), ("b", "val")]),
        (["x", "x/train/a", "x/test/a"], [("a", "test"), ("a", "train")]),
        (["train_val/train/a", "train_val/val/a"], [("a", "train"), ("a", "val")]),
        (["x/train/a", "x/test/a", "y/train/b"], [("x/a", "test"), ("x/a", "train"), ("y/b", "train")]),
        (["a", "a/test", "b"], [("a", None), ("a", "test"), ("b", None)]),
        (
            ["seg_train/seg_train/a", "seg_test/seg_test/a", "seg_pred/seg_pred"],
            [("a", "test"), ("a", "train")],
        ),
        (["train/a", "test/images"], [("a", "train")]),
        (["train/a", "test1/test1"], [("a", "train")]),
        (["train/a", "test/to do"], [("a", "train")]),
        (["train/a", "val/b", "test/unknown"], [("a", "train"), ("b", "val")]),
        (["train/unknown", "test/unknown"], [("unknown", "test"), ("unknown", "train")]),
        (["a", "Unlabeled"], [("a", None)]),
        (["covid test/pos", "pregnancy test/pos"], [("covid test/pos", None), ("pregnancy test/pos", None)]),
        (["covid test/pos", "control/pos"], [("control/pos", None), ("covid test/pos", None)]),
        (["covid test/pos", "covid test/neg"], [("neg", None), ("pos", None)]),
        (["blood test/pos", "steam train/red"], [("blood test/pos", None), ("steam train/red", None)]),
        (["valid", "invalid"], [("invalid", None), ("valid", None)]),
        (["a", "a ", "\u00a0a"], [("a", None)] * 3),
        (["cre\u0300me"], [("crème", None)]),
    ],
)
def test_layouts(tmp_path, folders, expected):
    touch(tmp_path, *(f"{folder}/1.jpg" for folder in folders))
    assert Counter((file.label, file.split) for file in list_files(tmp_path)) == Counter(expected)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["notes.txt"], "holds no pictures"),
        (["1.jpg", "2.jpg"], "not in class folders"),
        (["train/1.jpg", "test/1.jpg"], "not in class folders"),
        (["examples/a/1.jpg", "test/a/1.jpg"], "holds test/ beside examples/"),
    ],
)
def test_folders_without_clear_classes_are_refused(tmp_path, names, message):
    with pytest.raises(UserError, match=message):
        list_files(touch(tmp_path, *names))


def test_labels_that_differ_in_case_are_pointed_out(tmp_path, caplog):
    list_files(touch(tmp_path, "train/Cat/1.jpg", "test/cat/1.jpg"))
    assert "'Cat' and 'cat'" in caplog.text


@pytest.mark.parametrize(
    ("labels", "warning"),
    [
        (["1", "1.0"], "'1' and '1.0'"),
        (["007", "7"], "'007' and '7'"),
        (["cat", "cat."], "'cat' and 'cat.'"),
        (["cat", "ｃａｔ"], "'cat' and 'ｃａｔ'"),
        (["red apple", "red_apple"], "'red apple' and 'red_apple'"),
        (["crack", "rust", "crack;rust"], "a picture has one class"),
        (["crack", "rust", "rust, crack"], "a picture has one class"),
        (["crack", "rust", "['crack', 'rust']"], "a picture has one class"),
        (["1", "10", "-1", "1.5", "15", "0", "A+", "A-", "A", "apple", "apple juice"], None),
    ],
)
def test_labels_that_look_like_slips_are_pointed_out(tmp_path, caplog, labels, warning):
    files = list_files(touch(tmp_path, *(f"{label}/1.jpg" for label in labels)))
    assert {file.label for file in files} == set(labels)
    assert warning in caplog.text if warning else not caplog.text


@pytest.mark.parametrize(
    ("classes", "expected"),
    [(3, (1, 1, 1)), (10, (4, 3, 3)), (15, (5, 5, 5)), (20, (10, 5, 5)), (100, (64, 16, 20))],
)
def test_classes_are_divided_so_that_five_way_episodes_fit(classes, expected):
    split_of, note = division_of((f"c{number}", None) for number in range(classes))
    assert tuple(Counter(split_of.values()).values()) == expected
    assert "seed 0: {} train, {} val, {} test".format(*expected) in note


def test_the_division_follows_the_seed_and_not_the_listing_order():
    pairs = [(f"c{number}", None) for number in range(30)]
    shuffled = random.Random(0).sample(pairs, len(pairs))
    assert list(division_of(pairs)[0].items()) == list(division_of(shuffled)[0].items())
    assert division_of(pairs, seed=1)[0] != division_of(pairs)[0]


def test_given_splits_are_kept_and_a_missing_one_comes_from_train():
    given = {"a": "train", "b": "val", "c": "test"}
    assert division_of(given.items()) == (given, "")
    split_of, note = division_of([*((f"c{number}", "train") for number in range(20)), ("t", "test")])
    assert Counter(split_of.values()) == {"train": 15, "val": 5, "test": 1}
    assert split_of["t"] == "test"
    assert "no val split" in note


def test_classes_shared_by_splits_are_pooled_and_divided(tmp_path):
    touch(tmp_path, *(f"{split}/c{number}/1.jpg" for split in ("train", "test") for number in range(15)))
    source = DataSpec.parse(str(tmp_path)).read()
    assert [len(group.pictures) for group in source.classes] == [2] * 15
    assert "15 of the 15 classes appear in more than one split" in source.notes[0]


@pytest.mark.parametrize(
    ("text", "canonical", "benchmark"),
    [
        ("demo", "demo", "demo"),
        ("./demo", "{}/demo", "custom"),
        ("photos/", "{}/photos", "custom"),
        ("shoot:2024", "{}/shoot:2024", "custom"),
        ("miniImageNet:photos", "miniimagenet:{}/photos", "miniimagenet"),
        ("cifar-fs:tfds", "cifarfs:tfds", "cifarfs"),
        ("tfds:cars196:2.1.0", "tfds:cars196:2.1.0", "custom"),
        ("tfds:./built", "tfds:{}/built", "custom"),
    ],
)
def test_data_names(tmp_path, monkeypatch, text, canonical, benchmark):
    monkeypatch.chdir(touch(tmp_path, "shoot:2024/a/1.jpg"))
    spec = DataSpec.parse(text)
    assert (str(spec), spec.benchmark) == (canonical.format(tmp_path.resolve()), benchmark)
    assert DataSpec.parse(str(spec)) == spec


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("omniglott:x", "Did you mean 'omniglot'"),
        ("cub", "cub:PATH"),
        ("cub:nowhere", "no folder .*nowhere"),
        ("nowhere", "no folder or file .*nowhere"),
        ("labels.ods", "neither a folder nor a table"),
        ("labels.xlsx", "cannot be read as a workbook"),
    ],
)
def test_wrong_data_names(tmp_path, monkeypatch, text, message):
    monkeypatch.chdir(touch(tmp_path, "labels.ods", "labels.xlsx"))
    with pytest.raises(UserError, match=message):
        DataSpec.parse(text).read()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["cat_1", "dog_1"], ["cat", "dog"]),
        (["cat.0", "cat.1", "dog.0"], ["cat", "cat", "dog"]),
        (["red_apple1", "red_pepper1"], ["red_apple", "red_pepper"]),
        (["cat (2)", "cat", "dog-IMG_0012 copy"], ["cat", "cat", "dog"]),
        (["001_cat", "002_dog"], ["cat", "dog"]),
        (["images/cat1_jpg.rf.0a1b", "images/dog_9f3a2c7d"], ["cat", "dog"]),
        (["train/cat.0", "train/dog.0", "test/1", "test/2", "test/3"], ["cat train", "dog train"]),
        (["test_cat_1", "train_cat_1", "train_dog_1"], ["cat test", "cat train", "dog train"]),
        (["bus_1", "train_1"], ["bus", "train"]),
        (["class1_1", "class2_1"], ["class1", "class2"]),
        (["IMG_1", "DSC0002", "PXL_2024_1", "WhatsApp Image 2024"], ["parts"] * 4),
        (["cam1_001", "cam2_001"], ["parts"] * 2),
        (["front", "side"], ["parts"] * 2),
        (["train_1", "test_1"], ["parts"] * 2),
        (["good/left_1", "good/right_1"], ["good"] * 2),
        (["cooked/fish_1", "raw/steak_1"], ["cooked", "raw"]),
    ],
)
def test_classes_in_file_names(tmp_path, names, expected):
    files = read_labels(touch(tmp_path / "parts", *(f"{name}.jpg" for name in names)), flat_is_class=True)
    assert [f"{file.label} {file.split or ''}".strip() for file in files] == expected


def put_masks(root, names):
    mask = Image.new("L", (64, 64))
    ImageDraw.Draw(mask).ellipse((8, 8, 30, 30), fill=255)
    for name in names:
        mask.save(touch(root, name) / name)


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("{}/1.png", "{}/1_mask.png"),
        ("{}/1.jpg", "{}/mask_1.jpg"),
        ("{}/1.jpg", "{}/1_GT.bmp"),
        ("{}/Imgs/1.jpg", "{}/Imgs/1.png"),
        ("{}/1.png", "{}/mask/1.png"),
        ("{}/images/1.png", "{}/masks/1.png"),
        ("images/{}/1.png", "masks/{}/1.png"),
        ("{}/1.jpg", "ground_truth/{}/1_segmentation.png"),
    ],
)
def test_masks_are_no_photos_and_no_class(tmp_path, put_pictures, caplog, photo, mask):
    caplog.set_level("INFO", "fewshot_tf")
    classes = ["cat", "dog"]
    put_masks(put_pictures(tmp_path, map(photo.format, classes)), map(mask.format, classes))
    expected = [(label, photo.format(label), f"{tmp_path}/{mask.format(label)}") for label in classes]
    assert [(file.label, file.name, file.mask) for file in list_files(tmp_path)] == expected
    assert "Passed over the masks" in caplog.text


def test_photos_and_drawings_of_masks_are_a_class(tmp_path, put_pictures):
    names = ["mask/1.png", "no_mask/1.png", "other/1.png", "other/1_mask.png"]
    assert [file.name for file in list_files(put_pictures(tmp_path / "photos", names))] == names
    put_masks(tmp_path / "drawings", names)
    assert [file.name for file in list_files(tmp_path / "drawings")] == names[:3]


@pytest.mark.parametrize("kinds", [["crack"], ["crack", "dent"]])
def test_mvtecs_layout(tmp_path, put_pictures, kinds):
    put_pictures(tmp_path, ["train/good/0.png", *(f"test/{kind}/0.png" for kind in kinds)])
    put_masks(touch(tmp_path, "license.txt"), [f"ground_truth/{kind}/0_mask.png" for kind in kinds])
    defects = [(kind, "test", f"{tmp_path}/ground_truth/{kind}/0_mask.png") for kind in kinds]
    files = list_files(tmp_path)
    assert [(file.label, file.split, file.mask) for file in files] == [*defects, ("good", "train", None)]

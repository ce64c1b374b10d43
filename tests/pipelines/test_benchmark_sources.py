import io
import os
import pickle
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from fewshot_tf.runs.wording import smaller_pictures
from pipelines.errors import UserError
from pipelines.framing import Framing
from pipelines.preparation import open_records
from pipelines.sources import DataSpec
from pipelines.sources.class_splits import StandardSplit


def class_counts(records):
    return tuple(Counter(records.class_splits).values())


def png(picture):
    encoded = io.BytesIO()
    picture.save(encoded, "PNG")
    return encoded.getvalue()


def put(root, names, content=None):
    content = content or png(Image.new("RGB", (8, 8)))
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


@pytest.mark.parametrize(
    ("benchmark", "counts"),
    [
        ("miniimagenet", (64, 16, 20)),
        ("tieredimagenet", (351, 97, 160)),
        ("cub", (100, 50, 50)),
        ("cifarfs", (64, 16, 20)),
        ("omniglot", (1028, 172, 423)),
    ],
)
def test_the_standard_splits_have_the_published_sizes(benchmark, counts):
    assert tuple(Counter(StandardSplit(benchmark).split_of.values()).values()) == counts


@pytest.mark.parametrize(
    ("benchmark", "layout", "extra"),
    [
        ("miniimagenet", "{split}/{name}/1.jpg", None),
        ("miniimagenet", "images/{name}00000001.jpg", None),
        ("tieredimagenet", "{split}/{name}/{name}00000001.jpg", None),
        ("tieredimagenet", "train/{name}/{name}_1.JPEG", "val/{name}/ILSVRC2012_val_1.JPEG"),
        ("cub", "train_cropped/{name}/1.JPEG", None),
        ("cub", "images/{species}_0001_2.jpg", None),
        ("cifarfs", "cifar100/data/{name}/1.png", None),
        ("omniglot", "python/images_background/{name}/1.png", "python/images_background_small1/{name}/1.png"),
    ],
)
def test_folder_layouts(tmp_path, benchmark, layout, extra):
    split_of = StandardSplit(benchmark).split_of
    files = {
        name: layout.format(name=name, split=split, species=name[4:]) for name, split in split_of.items()
    }
    put(tmp_path, [*files.values(), *(extra.format(name=name) for name in split_of if extra)])
    source = DataSpec.parse(f"{benchmark}:{tmp_path}").read()
    found = {c.name.removesuffix("/rot000"): (c.split, *(p.name for p in c.pictures)) for c in source.classes}
    for name, split in split_of.items():
        assert found[name] in [(split, files[name]), (split, files[name].removeprefix("train/"))]
    assert "cannot be compared with published" in source.notes[0]


def test_missing_classes_are_named(tmp_path):
    put(tmp_path, [f"{name}/1.png" for name in StandardSplit("cifarfs").split_of if name != "whale"])
    with pytest.raises(UserError, match="lacks 1 of the 100 classes of cifarfs: whale"):
        open_records(f"cifarfs:{tmp_path}")


def test_miniimagenet_originals_get_the_papers_crop_and_other_tables_are_refused(tmp_path):
    split_of = StandardSplit("miniimagenet").split_of
    original = Image.new("RGB", (300, 184), "red")
    original.paste("blue", (62, 4, 238, 180))  # a little more than the central 84/92 of the short side
    put(tmp_path, [f"images/{name}.jpg" for name in [*split_of, "unlisted"]], png(original))
    for split in ("train", "val", "test"):
        rows = [f"{name}.jpg;{name}\r\n" for name in split_of if split_of[name] == split]
        (tmp_path / f"{split}.csv").write_text("".join(["Filename;Label\r\n", *rows]), "utf-8-sig")
    records = open_records(f"miniimagenet:{tmp_path}")
    assert (class_counts(records), len(records)) == ((64, 16, 20), 100)
    assert np.array_equal(records.read(np.array(0)), np.full((84, 84, 3), (0, 0, 255)))
    (tmp_path / "test.csv").write_bytes((tmp_path / "val.csv").read_bytes())
    with pytest.raises(UserError, match=r"test\.csv lists .* not a standard test class"):
        open_records(f"miniimagenet:{tmp_path}")


def test_cubs_official_download_is_cropped_to_its_boxes(tmp_path):
    root, names = tmp_path / "CUB_200_2011", [f"{name}/1.jpg" for name in StandardSplit("cub").split_of]
    scene = Image.new("RGB", (60, 40), "green")
    scene.paste("red", (40, 10, 60, 30))
    put(root, [f"{folder}/{name}" for name in names for folder in ("images", "segmentations")], png(scene))
    (root / "images.txt").write_text("".join(f"{n} {name}\n" for n, name in enumerate(names, 1)))
    (root / "bounding_boxes.txt").write_text("".join(f"{n} 40.0 10.0 35.0 20.0\n" for n in range(1, 201)))
    for place in (tmp_path, root / "images"):
        records = open_records(f"cub:{place}")
        assert (class_counts(records), len(records)) == ((100, 50, 50), 200)
        assert np.array_equal(records.read(np.array(7)), np.full((84, 84, 3), (255, 0, 0)))
    (root / "bounding_boxes.txt").write_text("1 40.0 10.0")
    with pytest.raises(UserError, match=r"bounding_boxes\.txt is missing, damaged"):
        open_records(f"cub:{root}")


def test_cifars_python_download_gives_the_same_records_as_its_folders(tmp_path):
    names = sorted(StandardSplit("cifarfs").split_of)
    download = tmp_path / "download/cifar-100-python"
    download.mkdir(parents=True)
    (download / "meta").write_bytes(pickle.dumps({"fine_label_names": names}, 2))
    for seed, part in enumerate(("train", "test")):
        planes = np.random.default_rng(seed).integers(256, size=(100, 3, 32, 32), dtype=np.uint8)
        batch = {
            "data": planes.reshape(100, -1),
            "fine_labels": list(range(100)),
            "filenames": ["1.png"] * 100,
        }
        (download / part).write_bytes(pickle.dumps(batch, 2))
        for name, plane in zip(names, planes, strict=True):
            put(
                tmp_path / "folders", [f"{part}/{name}/1.png"], png(Image.fromarray(plane.transpose(1, 2, 0)))
            )
    records = open_records(f"cifarfs:{download.parent}")
    assert records.digest == open_records(f"cifarfs:{tmp_path}/folders").digest
    assert not (records.folder / "spool").exists()


def test_a_pickle_that_holds_more_than_arrays_is_refused(tmp_path):
    (tmp_path / "meta").write_bytes(pickle.dumps({"fine_label_names": os.getcwd}))
    with pytest.raises(UserError, match=r"meta is missing, damaged or not as published .*getcwd"):
        open_records(f"cifarfs:{tmp_path}")


def test_tieredimagenets_pickles(tmp_path):
    for split, count in {"train": 351, "val": 97, "test": 160}.items():
        labels = np.arange(count)[::-1]
        images = [
            np.frombuffer(png(Image.new("RGB", (4, 4), (n % 256, 0, 9))), np.uint8)[:, None] for n in labels
        ]
        content = {"label_specific": labels, "label_specific_str": ["crane"] * count}
        (tmp_path / f"{split}_images_png.pkl").write_bytes(pickle.dumps(images, 2))
        (tmp_path / f"{split}_labels.pkl").write_bytes(pickle.dumps(content, 2))
    records = open_records(f"tieredimagenet:{tmp_path}")
    assert class_counts(records) == (351, 97, 160)
    assert len(set(records.class_names)) == 608
    assert records.read(records.pictures_in("val")[5])[0, 0].tolist() == [5, 0, 9]


def test_feats_tieredimagenet_arrays_are_turned_from_bgr(tmp_path):
    (folder := tmp_path / "tiered_imagenet").mkdir()
    for split, count in {"train": 351, "val": 97, "test": 160}.items():
        labels = list(range(count))[::-1]
        images = np.uint8([np.full((4, 4, 3), (9, 0, n % 256)) for n in labels])
        np.savez(folder / f"{split}_images.npz", images=images)
        (folder / f"{split}_labels.pkl").write_bytes(pickle.dumps({"labels": labels}, 2))
    records = open_records(f"tieredimagenet:{tmp_path}", Framing(4))
    assert class_counts(records) == (351, 97, 160)
    assert records.read(records.pictures_in("val")[5])[0, 0].tolist() == [5, 0, 9]
    np.savez(folder / "train_images.npz", images=np.array([os.getcwd], object))
    with pytest.raises(UserError, match=r"train_images\.npz .* not as published .*object"):
        open_records(f"tieredimagenet:{tmp_path}", Framing(4))


def test_miniimagenets_pickles_get_the_standard_split_whatever_their_names(tmp_path):
    split_of = StandardSplit("miniimagenet").split_of
    colours = {name: [number, 0, 9] for number, name in enumerate(split_of)}
    for file, split in {"train": "train", "validation": "test", "test": "val"}.items():
        names = [name for name in split_of if split_of[name] == split]
        content = {
            "image_data": np.uint8([np.full((4, 4, 3), colours[name]) for name in names * 2]),
            "class_dict": {name: [n, n + len(names)] for n, name in enumerate(names)},
        }
        (tmp_path / f"mini-imagenet-cache-{file}.pkl").write_bytes(pickle.dumps(content, 2))
    records = open_records(f"miniimagenet:{tmp_path}", Framing(4))
    assert dict(zip(records.class_names, records.class_splits, strict=True)) == split_of
    assert records.read(np.arange(200))[:, 0, 0].tolist() == [colours[n] for n in split_of for _ in "ab"]
    (tmp_path / "mini-imagenet-cache-test.pkl").write_bytes(pickle.dumps({"image_data": os.getcwd}))
    with pytest.raises(UserError, match=r"cache-test\.pkl is missing, damaged or not as published .*getcwd"):
        open_records(f"miniimagenet:{tmp_path}", Framing(4))


def test_omniglot_has_vinyals_classes_and_turns(unpacked):
    root = unpacked("omniglot")
    spec = DataSpec.parse(f"omniglot:{root}")
    source = spec.read()
    assert not source.notes
    for split in ("train", "val", "test"):
        published = sorted((root / f"splits/vinyals/{split}.txt").read_text().split())
        assert [group.name for group in source.classes if group.split == split] == published
    upright, turned = (group.pictures[3].read(spec.framing) for group in source.classes[:2])
    assert np.array_equal(np.rot90(upright), turned)
    assert np.median(upright) == 255


@pytest.mark.parametrize(
    ("shape", "size", "expected"),
    [((84, 84), 84, "short side of only 84 px"), ((120, 92), 84, None), ((120, 92), 32, "read at 32 px")],
)
def test_pictures_smaller_than_the_papers_are_noticed(tmp_path, shape, size, expected):
    names = [f"images/{name}00000001.png" for name in StandardSplit("miniimagenet").split_of]
    put(tmp_path, names, png(Image.new("RGB", shape)))
    warning = smaller_pictures(open_records(f"miniimagenet:{tmp_path}", Framing(size, 84 / 92)))
    assert expected in warning if expected else warning is None

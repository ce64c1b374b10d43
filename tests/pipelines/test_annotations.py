"""Pictures with marked objects, laid out as Roboflow, CVAT, Ultralytics and others export them."""

import json

import pytest

from pipelines.errors import UserError
from pipelines.sources.labelled import list_files, read_labels
from pipelines.sources.listing import SeveralLabels
from tests.files import found, pictures, write, zipped

BOX = " 0.5 0.5 0.2 1e-1\n"


def coco(classes_by_file):
    numbers = {"pets": 0, "cat": 3, "dog": 7}
    images = [{"id": number, "file_name": file} for number, file in enumerate(classes_by_file)]
    annotations = [
        {"image_id": number, "category_id": numbers[name]}
        for number, classes in enumerate(classes_by_file.values())
        for name in classes.split()
    ]
    categories = [{"id": number, "name": name} for name, number in numbers.items()]
    return json.dumps({"images": images, "annotations": annotations, "categories": categories})


def voc(*classes):
    objects = "".join(
        f"<object><name>{name}</name><part><name>paw</name></part></object>" for name in classes
    )
    return f"<annotation><filename>stale.jpg</filename>{objects}</annotation>"


# Each layout has a cat and then a dog: to train and to test on, or with no split.
WITH_SPLITS = {
    "roboflow coco": (
        ["train/1.jpg", "test/1.jpg"],
        {
            "train/_annotations.coco.json": coco({"1.jpg": "cat cat"}),
            "test/_annotations.coco.json": coco({"1.jpg": "dog"}),
            "README.roboflow.txt": "Exported",
        },
    ),
    "cvat coco": (
        ["images/Train/1.jpg", "images/Test/1.jpg"],
        {
            "annotations/instances_Train.json": coco({"1.jpg": "cat"}),
            "annotations/instances_Test.json": coco({"1.jpg": "dog"}),
        },
    ),
    "original coco": (
        ["train2017/1.jpg", "test2017/1.jpg"],
        {
            "annotations/instances_train2017.json": coco({"1.jpg": "cat"}),
            "annotations/captions_train2017.json": '{"images": [], "annotations": []}',
            "annotations/instances_test2017.json": coco({"1.jpg": "dog"}),
        },
    ),
    "roboflow yolo": (
        ["train/images/1_jpg.rf.a.jpg", "test/images/1_jpg.rf.b.jpg"],
        {
            "data.yaml": "train: ../train/images\ntest: ../test/images\nnc: 2\nnames: ['cat', 'dog']",
            "train/labels/1_jpg.rf.a.txt": f"0{BOX}0{BOX}",
            "test/labels/1_jpg.rf.b.txt": "1 0.1 0.1 0.9 0.1 0.5 0.9",
        },
    ),
    "ultralytics": (
        ["images/train/1.jpg", "images/holdout/1.png"],
        {
            "pets.yaml": "train: images/train\ntest: images/holdout\nnames:\n  0: cat\n  5: dog",
            "labels/train/1.txt": f"0{BOX}",
            "labels/holdout/1.txt": f"\ufeff5{BOX}\r\n",
        },
    ),
    "yolo with lists": (
        ["images/1.jpg", "images/2.jpg"],
        {
            "classes.txt": "cat\ndog\n",
            "labels/1.txt": f"0{BOX}",
            "labels/2.txt": f"1{BOX}",
            "autosplit_train.txt": "./images/1.jpg",
            "autosplit_test.txt": "./images/2.jpg",
        },
    ),
    "cvat yolo": (
        ["obj_Train_data/1.jpg", "obj_Test_data/1.jpg"],
        {
            "obj.names": "cat\ndog",
            "Train.txt": "data/obj_Train_data/1.jpg",
            "obj_Train_data/1.txt": f"0{BOX}",
            "obj_Test_data/1.txt": f"1{BOX}",
        },
    ),
    "darknet": (
        ["train/1.jpg", "test/1.jpg"],
        {
            "train/_darknet.labels": "cat\ndog",
            "test/_darknet.labels": "dog\ncat",
            "train/1.txt": f"0{BOX}",
            "test/1.txt": f"0{BOX}",
        },
    ),
    "roboflow voc": (["train/1.jpg", "test/1.jpg"], {"train/1.xml": voc("cat"), "test/1.xml": voc("dog")}),
    "original voc": (
        ["VOC2007/JPEGImages/1.a.jpg", "VOC2007/JPEGImages/2.jpg"],
        {
            "VOC2007/Annotations/1.a.xml": voc("cat", "cat"),
            "VOC2007/Annotations/2.xml": voc("dog"),
            "VOC2007/ImageSets/Main/trainval.txt": "1.a",
            "VOC2007/ImageSets/Main/test.txt": "2",
            "VOC2007/ImageSets/Main/cat_test.txt": "2 -1",
        },
    ),
    "cvat xml": (
        ["images/Train/1.jpg", "images/Test/1.jpg"],
        {
            "annotations.xml": '<annotations><image name="1.jpg" subset="Train"><tag label="cat"/>'
            '<box label="paw"/></image><image name="1.jpg" subset="Test"><box label="dog"/></image>'
            "</annotations>"
        },
    ),
    "create ml": (
        ["train/1.jpg", "test/1.jpg"],
        {
            f"{split}/_annotations.createml.json": json.dumps([{"image": "1.jpg", "annotations": [box]}])
            for split, box in {"train": {"label": "cat"}, "test": {"label": "dog"}}.items()
        },
    ),
}
WITHOUT_SPLITS = {
    "fiftyone coco": (["data/1.jpg", "data/2.jpg"], {"labels.json": coco({"1.jpg": "cat", "2.jpg": "dog"})}),
    "label studio coco": (
        ["images/1.jpg", "images/2.jpg"],
        {"result.json": coco({"..\\media\\upload\\1.jpg": "cat", "..\\media\\upload\\2.jpg": "dog"})},
    ),
    "labelimg": (["1.jpg", "2.jpg"], {"classes.txt": "cat\ndog", "1.txt": f"0{BOX}", "2.txt": f"1{BOX}"}),
    "labelme": (
        ["pets/1.jpg", "pets/2.jpg"],
        {
            "pets/1.json": '{"shapes": [{"label": "cat"}]}',
            "pets/2.json": '{"shapes": [], "flags": {"dog": true}}',
        },
    ),
    "hugging face": (
        ["1.jpg", "2.jpg"],
        {"metadata.jsonl": '{"file_name":"1.jpg","label":"cat"}\n{"file_name":"2.jpg","label":"dog"}\n'},
    ),
    "class folders with boxes": (
        ["cat/1.jpg", "dog/1.jpg"],
        {"cat/1.xml": voc("paw"), "dog/1.xml": voc("paw")},
    ),
    "class folders with captions": (["cat/1.jpg", "dog/1.jpg"], {"cat/1.txt": "a cat", "dog/1.txt": "2"}),
}
LAYOUTS = WITH_SPLITS | WITHOUT_SPLITS


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_export_and_its_zip_give_each_picture_its_class(tmp_path, layout):
    names, label_files = LAYOUTS[layout]
    splits = ("train", "test") if layout in WITH_SPLITS else (None, None)
    expected = {names[0]: ("cat", splits[0]), names[1]: ("dog", splits[1])}
    contents = pictures(*names) | label_files
    assert found(write(tmp_path / "folder", contents)) == expected
    wrapped = {f"mine/{name}": text for name, text in contents.items()}
    assert found(zipped(tmp_path / "wrapped.zip", wrapped)) == expected


@pytest.mark.parametrize(
    ("layout", "file", "classes"),
    [
        ("cvat coco", "annotations/instances_Test.json", ["dog"]),
        ("roboflow yolo", "data.yaml", ["dog", "cat"]),
    ],
)
def test_the_label_file_can_be_named(tmp_path, layout, file, classes):
    names, label_files = LAYOUTS[layout]
    write(tmp_path, pictures(*names) | label_files)
    assert [label for label, _ in found(tmp_path / file).values()] == classes


@pytest.mark.parametrize(
    "label_files",
    [
        {"a.json": coco({"day0/1.jpg": "cat dog", "day0/2.jpg": "dog", "day1/3.jpg": ""})},
        {"day0/1.xml": voc("dog", "cat"), "day0/2.xml": voc("dog"), "day1/3.xml": voc()},
        {"day0/1.txt": f"0{BOX}1{BOX}", "day0/2.txt": f"1{BOX}", "day1/3.txt": "", "obj.names": "cat\ndog"},
    ],
    ids=["coco", "voc", "yolo"],
)
def test_several_classes_in_a_picture_or_none(tmp_path, label_files):
    write(tmp_path, pictures("day0/1.jpg", "day0/2.jpg", "day1/3.jpg") | label_files)
    assert [file.labels for file in read_labels(tmp_path, multi_label=True)] == [("cat", "dog"), ("dog",), ()]
    with pytest.raises(SeveralLabels, match=r"day0/1\.jpg has several classes"):
        read_labels(tmp_path)


def test_pictures_without_objects_are_named_and_yamls_names_stay_text(tmp_path, caplog):
    label_files = {"data.yaml": "names: [no, 007]", "1.txt": f"0{BOX}", "2.txt": f"1{BOX}", "3.txt": ""}
    write(tmp_path, pictures("1.jpg", "2.jpg", "3.jpg", "4.jpg") | label_files)
    assert [file.label for file in list_files(tmp_path)] == ["no", "007"]
    assert "no label (2): 3.jpg, 4.jpg" in caplog.text


@pytest.mark.parametrize(
    ("label_files", "message"),
    [
        ({"labels/1.txt": f"2{BOX}", "classes.txt": "cat\ndog"}, r"1\.txt has the class 2"),
        ({"labels/1.txt": f"0{BOX}", "labels/2.txt": "dog"}, r"2\.txt, line 1 is not"),
        ({"labels/1.txt": f"0{BOX}", "a.names": "cat", "b.names": "dog"}, "name YOLO's classes differently"),
        ({"labels/1.txt": f"0{BOX}", "data.yaml": "names: [cat"}, "not valid YAML"),
        ({"xml/1.xml": voc("cat"), "xml/2.xml": "<annotation>"}, r"2\.xml is not valid XML"),
        ({"a.json": coco({"1.jpg": "cat"}).replace('"image_id"', '"id"')}, "not laid out as COCO"),
        ({"a.json": coco({"1.jpg": "cat"})[:-5]}, r"no labels could be read from a\.json"),
        ({"a.json": coco({"9.jpg": "cat"})}, r"no labels could be read from a\.json"),
        ({"labels.json": '{"cat": [1], "dog": [2]}'}, r"no labels could be read from labels\.json"),
        (
            pictures("images/a_1.jpg", "images/a_2.jpg", "images/b_1.jpg") | {"a.json": ""},
            "no labels could be",
        ),
        ({"labels.xls": ""}, r"no labels could be read from labels\.xls"),
        ({"images/1.txt": "cat", "images/2.txt": "dog"}, r"no labels could be read from images/1\.txt"),
    ],
)
def test_labels_that_cannot_be_read_never_give_one_class(tmp_path, label_files, message):
    contents = pictures("images/1.jpg", "images/2.jpg") | label_files
    for source in (write(tmp_path / "folder", contents), zipped(tmp_path / "p.zip", contents)):
        with pytest.raises(UserError, match=message):
            read_labels(source, flat_is_class=True)

"""Labels as Roboflow, Kaggle, Label Studio, Excel and `predict` give them, and zips of them."""

import json
import os
from pathlib import Path

import openpyxl
import pytest

from pipelines.errors import UserError
from pipelines.preparation import open_records
from pipelines.sources import archive, locating
from pipelines.sources.labelled import list_files
from tests.files import found, pictures, touch, write, zipped

FOLDERS = {
    "class folders": (
        pictures("cat/1.jpg", "dog/1.jpg"),
        {"cat/1.jpg": ("cat", None), "dog/1.jpg": ("dog", None)},
    ),
    "roboflow": (
        pictures("train/a.jpg", "valid/b.jpg", "test/c.jpg")
        | {
            "README.roboflow.txt": "Exported",
            "train/_classes.csv": "filename, bird, target\na.jpg, 1, 0",
            "valid/_classes.csv": "filename, bird, target\nb.jpg, 0, 1",
            "test/_classes.csv": "filename, bird, target\nc.jpg, 0, 1",
        },
        {
            "train/a.jpg": ("bird", "train"),
            "valid/b.jpg": ("target", "val"),
            "test/c.jpg": ("target", "test"),
        },
    ),
    "kaggle": (
        pictures("train/train/0.jpg", "train/train/1.png", "test/test/0.jpg", "test/test/1.png")
        | {
            "train.csv": "id,label\n0,cat\n1,dog",
            "test.csv": "id\n0\n1",
            "sample_submission.csv": "id,label\n0,cat\n1,cat",
            "label_map.json": '{"0": "cat"}',
        },
        {"train/train/0.jpg": ("cat", "train"), "train/train/1.png": ("dog", "train")},
    ),
    "a table for each split": (
        pictures("train_images/1.jpg", "test_images/1.jpg")
        | {"Training_set.csv": "filename,label\n1.jpg,cat", "Testing_set.csv": "filename,label\n1.jpg,dog"},
        {"train_images/1.jpg": ("cat", "train"), "test_images/1.jpg": ("dog", "test")},
    ),
    "one table for every split": (
        pictures("train/1.jpg", "test/2.jpg") | {"labels.csv": "id,label\n1,cat\n2,dog"},
        {"train/1.jpg": ("cat", "train"), "test/2.jpg": ("dog", "test")},
    ),
    "tables beside the pictures' folder": (
        pictures("scans/a.1.jpg", "scans/b.jpg") | {"labels/covid test.csv": "image,pos,neg\na.1,1,0\nb,0,1"},
        {"scans/a.1.jpg": ("pos", None), "scans/b.jpg": ("neg", None)},
    ),
}


@pytest.mark.parametrize(("contents", "expected"), FOLDERS.values(), ids=FOLDERS)
def test_a_folder_and_its_zip_give_the_same_labels(tmp_path, contents, expected):
    assert found(write(tmp_path / "folder", contents)) == expected
    assert found(zipped(tmp_path / "plain.zip", contents)) == expected
    wrapped = {f"{top}/{name}": text for name, text in contents.items() for top in ("mine", "__MACOSX/mine")}
    assert found(zipped(tmp_path / "wrapped.ZIP", wrapped)) == expected


def test_class_folders_come_before_a_table_among_them(tmp_path, caplog):
    write(tmp_path, pictures("cat/1.jpg", "dog/1.jpg") | {"old.csv": "path,label\ncat/1.jpg,x\ndog/1.jpg,y"})
    assert [file.label for file in list_files(tmp_path)] == ["cat", "dog"]
    assert "not from old.csv" in caplog.text


def test_rival_tables_in_a_folder_are_refused(tmp_path):
    write(tmp_path, pictures("1.jpg", "2.jpg") | {"a.csv": "1.jpg,cat", "b.csv": "2.jpg,dog"})
    with pytest.raises(UserError, match=r"both a\.csv and b\.csv"):
        list_files(tmp_path)


@pytest.mark.parametrize(
    ("files", "table", "message"),
    [
        (
            ["a/1.jpg", "a/2.jpg", "a/3.jpg", "b/1.jpg", "b/2.jpg", "b/3.jpg"],
            "labels",
            "any of a/1.jpg, b/1.jpg",
        ),
        (["train/1.jpg", "train/2.jpg", "test/1.jpg", "test/3.jpg"], "labels", "line 4 has '3' for a path"),
        (["test/1.jpg", "test/2.jpg", "test/3.jpg"], "train", "None of the 3 files"),
    ],
)
def test_an_id_never_gets_a_picture_that_may_be_another(tmp_path, files, table, message):
    write(touch(tmp_path, *files), {f"{table}.csv": "id,label\n1,cat\n2,dog\n3,dog"})
    with pytest.raises(UserError, match=message):
        list_files(tmp_path / f"{table}.csv")


def test_names_that_repeat_are_found_in_their_labels_folders(tmp_path):
    write(tmp_path, pictures("cat/1.jpg", "dog/1.jpg") | {"t.csv": "file,label\n1.jpg,cat\n1.jpg,dog"})
    assert found(tmp_path / "t.csv") == {"cat/1.jpg": ("cat", None), "dog/1.jpg": ("dog", None)}


@pytest.mark.parametrize("path", ["1.jpg", "{}/disk/shop/1.jpg", "../shop/1.jpg", "../view/1.jpg"])
def test_a_table_in_a_linked_folder(tmp_path, path):
    write(tmp_path / "disk/shop", pictures("1.jpg") | {"t.csv": f"{path.format(tmp_path)},cat"})
    (tmp_path / "view").symlink_to("disk/shop")
    assert found(tmp_path / "view/t.csv") == {"1.jpg": ("cat", None)}


ADDRESSES = {
    "/data/upload/3/0a1b2c3d-a.jpg": "cat",
    "http://localhost:8080/data/upload/3/9f8e7d6c-my_b.jpg": "dog",
    "/data/local-files/?d=shoot/c%20d.jpg": "dog",
    "/data/upload/3/11111111-skipped.jpg": "",
}


def label_studio_task(image, choices):
    def answer(names):
        return [{"from_name": "pet", "to_name": "image", "type": "choices", "value": {"choices": names}}]

    return {
        "id": 1,
        "data": {"image": image},
        "annotations": [{"id": 5, "was_cancelled": not choices, "result": answer(choices or ["wrong"])}],
        "predictions": [{"result": answer(["wrong"])}],
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "export.csv",
            "annotation_id,annotator,created_at,id,image,lead_time,pet\n"
            + "".join(f"7,1,2025-01-01,7,{image},2.5,{label}\n" for image, label in ADDRESSES.items()),
        ),
        ("min.json", json.dumps([{"image": i, "pet": c, "lead_time": 2.5} for i, c in ADDRESSES.items()])),
        ("full.json", json.dumps([label_studio_task(i, c.split()) for i, c in ADDRESSES.items()])),
    ],
    ids=["csv", "json-min", "json"],
)
def test_label_studio(tmp_path, name, text):
    write(tmp_path, pictures("0a1b2c3d-a.jpg", "mine/my b.jpg", "shoot/c d.jpg") | {name: text})
    expected = {"0a1b2c3d-a.jpg": "cat", "mine/my b.jpg": "dog", "shoot/c d.jpg": "dog"}
    assert found(tmp_path / name) == {file: (label, None) for file, label in expected.items()}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([label_studio_task("a.jpg", ["cat", "dog"])], "a.jpg has several classes .*task 1"),
        ([{"data": {"image": "a.jpg", "label": "old"}, "annotations": []}], "No task .* has an annotation"),
        (
            [
                {
                    "data": {"image": "a.jpg"},
                    "annotations": [{"result": [{"from_name": None, "value": {"x": 1}}]}],
                }
            ],
            "regions",
        ),
        ({"images": []}, "not a JSON list of tasks"),
    ],
)
def test_other_json_is_refused(tmp_path, content, message):
    write(tmp_path, pictures("a.jpg") | {"export.json": json.dumps(content)})
    with pytest.raises(UserError, match=message):
        list_files(tmp_path / "export.json")


def workbook(file, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        sheet["B4"].number_format = "000"
    book.save(file)
    return file


def test_a_workbooks_cells_are_read_as_it_shows_them(tmp_path):
    write(tmp_path, pictures("images/1.jpg", "images/2.jpg", "images/3.jpg"))
    rows = [["My labels"], ["id", "label"], [1, 7.0], [2, 7], [], [3.0, " cat ", "a note"]]
    assert found(workbook(tmp_path / "t.xlsx", Notes=[["Shot in", "May"]], Labels=rows)) == {
        "images/1.jpg": ("7", None),
        "images/2.jpg": ("007", None),
        "images/3.jpg": ("cat", None),
    }


def test_several_sheets_are_splits_or_refused(tmp_path):
    write(tmp_path, pictures("1.jpg", "2.jpg"))
    one, two = [["1.jpg", "cat"]], [["2.jpg", "dog"]]
    expected = {"1.jpg": ("cat", "train"), "2.jpg": ("dog", "test")}
    assert found(workbook(tmp_path / "t.xlsx", Train=one, Test=two)) == expected
    with pytest.raises(UserError, match=r"several sheets .*Old, New"):
        list_files(workbook(tmp_path / "t.xlsx", Old=one, New=two))


PREDICTED = """path,label,confidence,known,nearest_example
new/1.jpg,'+ve,0.9,true,photos/a.jpg
new/2.jpg,unknown,0.5,false,photos/a.jpg
new/3.jpg,corrected,0.5,false,photos/a.jpg
new/4.jpg,,,false,
'-5.jpg,unknown (class),0.9,true,photos/a.jpg"""


@pytest.mark.parametrize(
    ("table", "working"),
    [
        ("home/shop/p.csv", "."),
        ("home/shop/out/p.csv", "far"),
        ("far/p.csv", "home/shop"),
        ("far/p.csv", "home/shop/new"),
        ("home/results/p.csv", "far"),
    ],
)
def test_predicts_table_goes_back_in_from_any_folder(tmp_path, monkeypatch, table, working):
    write(tmp_path / "home/shop", pictures(*(f"new/{n}.jpg" for n in "1234"), "-5.jpg"))
    monkeypatch.chdir(write(tmp_path, {table: PREDICTED, "far/note.txt": ""}) / working)
    assert found(Path(os.path.relpath(tmp_path / table))) == {
        "new/1.jpg": ("+ve", None),
        "new/3.jpg": ("corrected", None),
        "-5.jpg": ("unknown (class)", None),
    }


def test_predicts_table_is_refused_where_two_folders_could_be_meant(tmp_path, monkeypatch):
    files = {f"{shop}/new/{n}.jpg": shop for shop in "ab" for n in "13"}
    monkeypatch.chdir(write(tmp_path, files | {"out/p.csv": PREDICTED}))
    with pytest.raises(UserError, match=r"could start from .*/a or from .*/b"):
        list_files(Path("out/p.csv"))


def test_a_zip_is_unpacked_again_when_it_changes_and_stays_inside_the_cache(tmp_path):
    assert found(zipped(tmp_path / "p.zip", pictures("a\\1.jpg"))) == {"a\\1.jpg": ("a", None)}
    (file,) = list_files(zipped(tmp_path / "p.zip", pictures("crème/22.jpg", "../../b/1.jpg")))
    assert file.label == "crème"
    home = archive.unpacked(tmp_path / "p.zip").parent
    assert [path.name for path in home.rglob("*.jpg")] == ["22.jpg"]


def test_bad_zips_are_refused_by_their_own_name(tmp_path, monkeypatch):
    with pytest.raises(UserError, match=r"cut\.zip is damaged"):
        list_files(write(tmp_path, {"cut.zip": "PK"}) / "cut.zip")
    with pytest.raises(UserError, match=r"loose\.zip are not in class folders"):
        list_files(zipped(tmp_path / "loose.zip", pictures("1.jpg")))
    with pytest.raises(UserError, match=r"films\.zip holds no pictures.*it is a video"):
        list_files(zipped(tmp_path / "films.zip", pictures("cat/1.mp4", "dog/1.mp4")))
    monkeypatch.setattr(archive, "MOST_BYTES", 10)
    with pytest.raises(UserError, match=r"large\.zip unpacks to .* the limits are"):
        list_files(zipped(tmp_path / "large.zip", {"a/1.jpg": "x" * 11}))


def test_a_zip_gives_the_same_records_as_its_folder(photos, tmp_path):
    contents = {str(file.relative_to(tmp_path)): file.read_bytes() for file in photos.glob("*/*")}
    assert open_records(str(zipped(tmp_path / "p.zip", contents))).digest == open_records(str(photos)).digest


@pytest.mark.parametrize("classes", [2, 10])
def test_one_odd_cell_does_not_cost_a_one_hot_class(classes, tmp_path):
    rows = [["file", *(f"kind{n}" for n in range(classes - 1)), "target"]]
    rows += [[f"{n}.jpg", *(str(int(n % classes == c)) for c in range(classes))] for n in range(3 * classes)]
    rows[1][1] = "n/a"
    (tmp_path / "labels.csv").write_text("\n".join(map(",".join, rows)))
    with pytest.raises(UserError, match="line 2 has 'n/a' under the class 'kind0'"):
        list_files(tmp_path / "labels.csv")


@pytest.mark.parametrize("field", ["label", "category", "pet"])
def test_label_studios_annotation_beats_the_tasks_own_field(tmp_path, field):
    answers = {"a.jpg": ["cat"], "b.jpg": ["dog"], "c.jpg": []}
    tasks = [label_studio_task(image, choices) for image, choices in answers.items()]
    for task in tasks:
        task["data"][field] = "old"
    minimal = [
        {"image": image, field: "old", "id": 1, "kind": "".join(choices), "annotator": 1, "lead_time": 2}
        for image, choices in answers.items()
    ]
    rows = "".join(f"7,old,{image},{''.join(choices)}\n" for image, choices in answers.items())
    exports = {
        "full.json": json.dumps(tasks),
        "min.json": json.dumps(minimal),
        "usual.csv": f"annotation_id,{field},image,choice\n{rows}",
        "untouched.csv": f"annotation_id,{field},image,kind\n{rows},old,c.jpg,",
        "unclear.csv": f"annotation_id,{field},image,kind\n{rows}",
    }
    write(tmp_path, pictures(*answers) | exports)
    for name in ("full.json", "min.json", "usual.csv", "untouched.csv"):
        assert found(tmp_path / name) == {"a.jpg": ("cat", None), "b.jpg": ("dog", None)}
    with pytest.raises(UserError, match=rf"which of its columns '{field}', 'kind' is Label Studio's"):
        list_files(tmp_path / "unclear.csv")


def test_annotators_who_disagree_are_refused_unless_one_is_ground_truth(tmp_path):
    task = label_studio_task("a.jpg", ["cat"])
    task["annotations"] += label_studio_task("a.jpg", ["dog"])["annotations"]
    write(tmp_path, pictures("a.jpg") | {"export.json": json.dumps([task])})
    with pytest.raises(UserError, match="task 1 has annotations that disagree"):
        list_files(tmp_path / "export.json")
    task["annotations"][1]["ground_truth"] = True
    write(tmp_path, {"export.json": json.dumps([task])})
    assert found(tmp_path / "export.json") == {"a.jpg": ("dog", None)}


def test_label_studios_boxes_give_their_class(tmp_path):
    boxes = [{"x": x, "rectanglelabels": ["cat"]} for x in (1, 2)]
    export = json.dumps([{"image": "a.jpg", "label": boxes, "lead_time": 1}])
    assert found(write(tmp_path, pictures("a.jpg") | {"export.json": export})) == {"a.jpg": ("cat", None)}


@pytest.mark.parametrize("folders", [("day0", "day1"), ("images", "images")])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_table_that_is_not_utf8_is_refused_in_a_folder_and_a_zip(tmp_path, folders, encoding):
    files = pictures(*(f"{folder}/{number}.jpg" for number, folder in enumerate(folders)))
    table = "\n".join(f"{name},mêlé" for name in files).encode(encoding)
    (write(tmp_path / "folder", files) / "labels.csv").write_bytes(table)
    for source in (tmp_path / "folder", zipped(tmp_path / "p.zip", files | {"labels.csv": table})):
        with pytest.raises(UserError, match=rf"{source.name}/labels\.csv is not UTF-8"):
            list_files(source)


def test_folders_are_no_classes_where_a_table_among_them_says_otherwise(tmp_path):
    labels = {"day0/1.jpg": "cat", "day0/2.jpg": "dog", "day1/3.jpg": "cat"}
    table = "path,label\n" + "\n".join(map(",".join, labels.items()))
    with pytest.raises(UserError, match=r"\(day0, day1\), but labels\.csv labels their pictures otherwise"):
        list_files(write(tmp_path, pictures(*labels) | {"labels.csv": table}))


@pytest.mark.parametrize(
    ("number", "number_format", "shown"),
    [
        (1.1, "0.00", "1.10"),
        (1.1, "General", "1.1"),
        (1.14, "0.0", "1.14"),
        (2, "#,##0.0", "2.0"),
        (0.07, "0%", "7%"),
    ],
)
def test_a_workbooks_numbers_keep_their_zeros(tmp_path, number, number_format, shown):
    book = openpyxl.Workbook()
    book.active.append(["1.jpg", number])
    book.active["B1"].number_format = number_format
    book.save(write(tmp_path, pictures("1.jpg")) / "t.xlsx")
    assert found(tmp_path / "t.xlsx") == {"1.jpg": (shown, None)}


@pytest.mark.parametrize("row", ["C:/mine/c{0}/1.jpg,x", "1.jpg,c{0}"])
def test_files_of_one_name_are_found_in_linear_time(tmp_path, monkeypatch, row):
    looks = []
    monkeypatch.setattr(locating, "portable", lambda name: looks.append(name) or name)
    names = [f"c{number}/1.jpg" for number in range(100)]
    write(tmp_path, pictures(*names) | {"t.csv": "\n".join(map(row.format, range(100)))})
    assert found(tmp_path / "t.csv").keys() == set(names)
    assert len(looks) < 20 * len(names)

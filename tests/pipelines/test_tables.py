import csv
import itertools
import random

import pytest

from pipelines.errors import UserError
from pipelines.sources.labelled import list_files, read_labels
from pipelines.sources.listing import group_like_columns

EXPECTED = [("pics/a.jpg", "007"), ("pics/b.jpg", "7"), ("pics/c.jpg", "007")]


@pytest.fixture
def table(tmp_path):
    (tmp_path / "pics").mkdir()
    for name in ("a.jpg", "b.jpg", "c.jpg", "d, e;f.jpg", "e\u0301.jpg"):
        (tmp_path / "pics" / name).touch()
    return tmp_path / "labels.csv"


def read(table, text, encoding="utf-8"):
    table.write_bytes(text.encode(encoding))
    return list_files(table)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("path,label\n", "pics/{name},{label}\n"),
        ("\ufeffPath;Label\r\n", "pics\\{name};{label}\r\n"),
        ("File Name\tClass\r", "./pics/{name}\t{label}\r"),
        (",image_path,category\n", "{number},pics/{name},{label}\n"),
        ("Unnamed: 0,Bild,Sorte\n", "{number},pics/{name},{label}\n"),
        ("Shoot of May,,\nby,Ada,\n,,\nlabel,notes,photo\n", '{label},"fine, sharp",pics/{name}\n,,\n'),
        ("sep=;\npath;label;\n", "pics/{name};{label};\n\n"),
        ("# exported\n path , label \n", " pics/{name} , {label} \n"),
        ("class id,filepaths,labels\n", "{number},pics/{name},{label}\n"),
        ("filename,path,label\n", "{name},{folder}/pics/{name},{label}\n"),
        ("filename, label, concept_label\n", "pics/{name},{label},1,2,3\n"),
        ("", "path,label\npics/{name},{label}\npics/{name},{label}\n"),
        ("", "pics/{name},{label}\n"),
        ("image_id,diagnosis,age\n", "{stem},{label},{number}\n"),
        ("code;kind\n", "{stem};{label}\n"),
        ("", "{stem},{label}\n"),
        ("path,label\n", "C:\\Users\\me\\pics\\{name},{label}\n"),
        ("path,label\n", "../input/set/pics/{name},{label}\n"),
        ("url,label\n", "s3://bucket/pics/{name}?v=1,{label}\n"),
        ("path,label,blurry,checked\n", "pics/{name},{label},0,1\n"),
        ("Table 1\n", "{number},{label},pics/{name}\n"),
    ],
)
def test_saved_forms_give_the_same_files(table, header, row):
    rows = [
        row.format(number=number, name=name[5:], stem=name[5], label=label, folder=table.parent)
        for number, (name, label) in enumerate(reversed(EXPECTED))
    ]
    files = read(table, header + "".join(rows))
    expected = [(label, name, f"{table.parent}/{name}", None) for name, label in EXPECTED]
    assert [(file.label, file.name, file.path, file.split) for file in files] == expected


@pytest.mark.parametrize("heading", ["split", "Data Set"])
def test_the_split_column(table, heading):
    files = read(
        table, f"path,{heading},label\npics/a.jpg,Train,train\npics/b.jpg,valid,test\npics/c.jpg,TEST,c"
    )
    assert [(file.label, file.split) for file in files] == [
        ("train", "train"),
        ("test", "val"),
        ("c", "test"),
    ]


@pytest.mark.parametrize(
    ("header", "rows", "expected"),
    [
        ("filename, x, y", [" 1, 0", " 0, 1", " 1, 0"], ["x", "y", "x"]),
        ("filename,x,y,Unlabeled", ["1.0,0.0,0.0", "0.0,0.0,1.0", "0.0,0.0,0.0"], ["x"]),
        ("filename,bird,target", ["1,0", "0,1", "0,1"], ["bird", "target", "target"]),
        ("path,width,label_x,label_y", ["64,True,False", "48,False,True", "64,True,False"], ["x", "y", "x"]),
        ("path,0,1", ["x,", ",X", "x,"], ["0", "1", "0"]),
        ("path,target,blurry", ["1,1", "0,0", "1,0"], ["1", "0", "1"]),
        ("path,status", ["valid", "valid", "invalid"], ["valid", "valid", "invalid"]),
        ("path,label", ["'+ve", "'-ve", "'tis"], ["+ve", "-ve", "'tis"]),
        ("path,label", ["x", "unknown", "x"], ["x", "unknown", "x"]),
        ("path,label,split", ["x,Training", "y,Testing", ",Testing"], ["x train", "y test"]),
        ("path,label,Usage", ["x,Training", "y,PublicTest", "y,dev"], ["x train", "y test", "y val"]),
        ("path,label,is_test", ["x,0", "y,1", "y,0"], ["x train", "y test", "y train"]),
    ],
)
def test_what_the_other_columns_say(table, header, rows, expected):
    lines = [f"pics/{name}.jpg,{row}" for name, row in zip("abc", rows, strict=True)]
    files = read(table, "\n".join([header, *lines]))
    assert [f"{file.label} {file.split or ''}".strip() for file in files] == expected


def test_a_picture_that_is_listed_for_testing_too_is_a_test_picture(table):
    assert read(table, "path,label,split\npics/a.jpg,x,train\npics/a.jpg,x,test")[0].split == "test"


def test_whatever_a_csv_writer_saves_is_read_back(table):
    chance = random.Random(0)
    names = ["pics/a.jpg", "pics/d, e;f.jpg", "pics/é.jpg"]
    labels = [
        "007",
        "1.50",
        "NA",
        "a,b",
        "a;b",
        "a|b",
        'the "big" one',
        "Größe",
        "#1",
        "label",
        "=1+1",
        "train",
    ]
    for delimiter, quoting, _ in itertools.product(",;\t", (csv.QUOTE_MINIMAL, csv.QUOTE_ALL), range(30)):
        pairs, order = [(name, chance.choice(labels)) for name in names], chance.choice([1, -1])
        with table.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file, delimiter=delimiter, quoting=quoting)
            writer.writerows(row[::order] for row in [("path", "label"), *pairs])
        files = list_files(table)
        assert [(file.name, file.label) for file in files] == pairs
    assert files[-1].path.endswith("e\u0301.jpg")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lists no pictures"),
        ("path,label\n", "lists no pictures"),
        ("path\npics/a.jpg\n", "no column for the label"),
        (",path\n0,pics/a.jpg\n", "no column for the label"),
        ("path,kind,colour\npics/a.jpg,x,y\n", "several columns that could hold the label"),
        ("id,breed\n0a1,pug\n", "no column for the path"),
        ("path,label\npics/a.jpg,x\npics/b.jpg,\n", "line 3 has no label"),
        ("path,label\npics/a.jpg,x\n\n,y\n", "line 4 has no path"),
        ("path,label\npics/a.jpg,x\nTotal,1\n", "line 3 has 'Total' for a path"),
        ("path,label\npics/a.jpg,x\npics/b.jpg,big, red\n", "line 3 has more cells"),
        ("path,label,\npics/a.jpg,x,\npics/b.jpg,big, red\n", "line 3 has more cells"),
        ('path,label\npics/a.jpg,"x\npics/b.jpg,y\n', "line 2.*quotation marks"),
        ("path,label\npics/a.jpg,x\npics\\a.jpg,y\n", "'x' in .*line 2; 'y' in .*line 3"),
        ("pics/a.jgp,x\npics/b.jpg,y\n", "line 1 has 'pics/a.jgp' for a path"),
        ("Bild,Sorte\npics/a.jgp,x\npics/b.jpg,y\npics/c.jpg,y\n", "line 2 has 'pics/a.jgp' for a path"),
        ("id,label\na,x\nb,y\nz,y\n", "line 4 has 'z' for a path"),
        ("path,label\npics/a.jpg,#NAME?\n", "line 2 has a formula's error"),
        *(
            (f"path,label\npics/a.jpg,{error}\n", "line 2 has a formula's error")
            for error in ("#NUM!", "#NULL!", "#SPILL!", "#N/A", "#DIV/0!", "#WERT!", "#¡VALOR!", "Err:502")
        ),
        ("path,label\npics/a.jpg,x\npics/b.jpg,x;y\n", "b.jpg has several classes .*line 3"),
        ("path,x,y\npics/a.jpg,1,0\npics/b.jpg,1,1\n", "b.jpg has several classes .*line 3.* one class"),
        ("path,cap,label\npics/a.jpg,1,0\npics/b.jpg,0,1\n", "could each be a class"),
        ("path,label,split\npics/a.jpg,x,holdout\n", "line 2 has the split 'holdout'"),
        ("path,label\nC:\\pics\\z.jpg,x\n", "None of the 1 files"),
    ],
)
def test_ambiguous_tables_get_a_message_with_the_cause(table, text, message):
    with pytest.raises(UserError, match=rf"(?=.*labels\.csv).*{message}"):
        read(table, text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_refused(table, encoding):
    with pytest.raises(UserError, match="Save it as 'CSV UTF-8'"):
        read(table, "path,label\npics/a.jpg,crème\n", encoding)


def read_rows(table, header, rows, **options):
    lines = [f"pics/{name}.jpg,{row}" for name, row in zip("abc", rows, strict=True)]
    table.write_text("\n".join([header, *lines]))
    return read_labels(table, **options)


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("path,crack,rust", ["1,1", "0,1", "0,0"]),
        ("path,crack,rust", ["1.0e+00,TRUE", "0.0e+00,true", "0.0e+00,FALSE"]),
        ("path,crack,notes,rust", ["x,old,x", ",new,x", ",new,"]),
        ("path,label", ["rust;crack", "rust", ""]),
        ("path,labels", ["crack | rust", "rust", "None"]),
        ("path,label", ['"crack, rust"', "rust", ""]),
        ("path,tags", ["\"['crack', 'rust']\"", "['rust']", "[]"]),
        ("path,label 1,label 2", ["rust,crack", "rust,", ","]),
        ("path,label", ["crack\npics/a.jpg,rust", "rust", ""]),
    ],
)
def test_several_labels_or_none(table, header, rows):
    files = read_rows(table, header, rows, multi_label=True)
    assert [file.labels for file in files] == [("crack", "rust"), ("rust",), ()]
    if '"crack, rust"' not in rows:  # that may be one class's name
        with pytest.raises(UserError, match="several classes"):
            read_labels(table)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["haze road", "haze", "road"], [("haze", "road"), ("haze",), ("road",)]),
        (["leaf rust", "leaf miner", "rust"], [("leaf rust",), ("leaf miner",), ("rust",)]),
    ],
)
def test_a_space_separates_only_what_also_stands_alone(table, rows, expected):
    assert [file.labels for file in read_rows(table, "path,tags", rows, multi_label=True)] == expected


def test_withheld_test_labels_do_not_mean_none(table):
    files = read_rows(table, "path,label,split", ["x,train", ",train", ",test"], multi_label=True)
    assert [file.labels for file in files] == [("x",), ()]


@pytest.mark.parametrize(
    ("header", "group"), [("path,kind,Group", None), ("path,kind,Part No.", "part no"), ("path,label,p", "p")]
)
def test_the_group_column(table, header, group):
    files = read_rows(table, header, ["x,7", "x,7", "y,"], group=group)
    assert [(file.label, file.group) for file in files] == [("x", "7"), ("x", "7"), ("y", None)]


def test_a_lone_column_headed_group_is_the_label(table):
    files = read_rows(table, "path,group", ["x", "x", "y"])
    assert [(file.label, file.group) for file in files] == [("x", None), ("x", None), ("y", None)]


def test_unused_columns_are_named_and_those_like_groups_are_found(table, caplog):
    caplog.set_level("INFO", "fewshot_tf")
    files = read_rows(table, "path,label,patient_id,width", ["x,7,64", "x,7,48", "y,8,64"])
    assert "Passed over these columns" in caplog.text and "'patient_id', 'width'" in caplog.text
    assert group_like_columns(files) == ["patient_id"]
    with pytest.raises(UserError, match=r"no filled column 'site'.*'patient_id', 'width'"):
        read_labels(table, group="site")


def test_a_column_of_masks_is_not_the_path(table):
    files = read_rows(table, "image,mask_path,label", ["m/1.png,x", "m/2.png,x", "m/3.png,y"])
    assert [file.name for file in files] == [name for name, _ in EXPECTED]


@pytest.mark.parametrize(
    ("header", "rows", "expected"),
    [
        ("path,label,origin,confidence,error", ["x,given,,", "y,guessed,0.9,", "unknown,given,,"], ["x"]),
        ("path,label,origin", ["x,given", "y,guessed", "y,given"], ["x", "y"]),
        ("path,label,origin,confidence,guess", ["x,given,,", "y,guessed,1,y", "z,guessed,1,y"], ["x", "z"]),
    ],
)
def test_guessed_rows_count_only_once_corrected(table, caplog, header, rows, expected):
    assert [file.label for file in read_rows(table, header, rows)] == expected
    assert "Left out the 1 guessed rows" in caplog.text


def test_a_picture_on_another_drive_keeps_its_whole_path(table, monkeypatch):
    def across_drives(path, start):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    with monkeypatch.context() as patch:
        patch.setattr("os.path.relpath", across_drives)
        (file,) = read(table, f"path,label\n{table.parent}/pics/a.jpg,x")
    assert file.name == file.path == f"{table.parent}/pics/a.jpg"

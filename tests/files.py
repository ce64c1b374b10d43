"""Folders of small files, for tests that list pictures without reading them."""

import zipfile
from pathlib import Path

from pipelines.sources.labelled import list_files


def touch(root, *names):
    return write(root, dict.fromkeys(names, ""))


def write(root, contents):
    for name, text in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    return root


def found(place):
    """Each file's label and split, by its text, which these tests set to its name."""
    return {Path(file.path).read_text(): (file.label, file.split) for file in list_files(place)}


def pictures(*names):
    return {name: name for name in names}


def zipped(file, contents):
    with zipfile.ZipFile(file, "w") as packed:
        for name, text in contents.items():
            packed.writestr(name, text)
    return file

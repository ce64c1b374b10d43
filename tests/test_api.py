"""Every public name says what it takes and returns, and its example runs."""

import doctest
import inspect
import re
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import fewshot_tf as fs
from docs.hooks import public_objects
from tests.synthetic import blotches

PUBLIC = public_objects()


@pytest.fixture
def example_files(tiny_run, tmp_path, monkeypatch):
    """What docs/api.md says that the examples find."""
    monkeypatch.chdir(tmp_path)
    for name, colour in {"cats": "navy", "dogs": "yellow"}.items():
        Path("photos", name).mkdir(parents=True)
        for number in range(3):
            blotches(colour, number).save(f"photos/{name}/{number}.jpg")
    blotches("navy", 9).save("new.jpg")
    Path("runs").mkdir()
    Path("runs/melr").symlink_to(tiny_run)


@pytest.mark.parametrize("name", PUBLIC)
def test_its_examples_run(name, example_files, economy):
    names = {"fs": fs, "keras": keras, "np": np, "tf": tf, "__name__": "examples"}
    tests = doctest.DocTestFinder().find(PUBLIC[name], name, globs=names)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    results = [runner.run(test) for test in tests]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


# A Config's arguments are listed from its fields, and a Classifier is made by `fit` or `load`.
@pytest.mark.parametrize("name", [name for name in PUBLIC if name not in ("fs.Config", "fs.Classifier")])
def test_it_describes_its_arguments_and_its_result(name):
    found = PUBLIC[name]
    function = vars(found).get("__init__") if inspect.isclass(found) else found
    if not inspect.isfunction(function):
        return
    signature = inspect.signature(function)
    named = [p.name for p in signature.parameters.values() if p.name != "self" and p.kind != p.VAR_KEYWORD]
    assert [own for own in named if not re.search(rf"^\s+\*?{own}:", found.__doc__, re.MULTILINE)] == []
    assert signature.return_annotation in (None, "None") or "Returns:" in found.__doc__


@pytest.mark.parametrize("name", [name for name in PUBLIC if name.startswith("fs.heads.")])
def test_a_head_names_its_paper(name):
    assert re.search(r"\b(19|20)\d\d\b|^Our |Subclasses write", PUBLIC[name].__doc__)

import re
import shlex
import sys
from pathlib import Path
from types import ModuleType

import pytest

from benchmarks import tables_page
from fewshot_tf import __main__ as dispatcher
from fewshot_tf import load_model, make_config
from fewshot_tf.cli.command import Parser
from fewshot_tf.config.recipes import read_recipe, shipped
from fewshot_tf.methods.registry import method_names
from fewshot_tf.reproduction.budgets import read_budget
from fewshot_tf.reproduction.jobs import jobs_of
from fewshot_tf.reproduction.tables import read_table
from fewshot_tf.testing import check_method
from pipelines.storage import write_json
from tests.synthetic import blotches

ROOT = Path(__file__).parent.parent
PAGES = {
    path.name: path for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text(), re.DOTALL)


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("methods.md", re.escape(blocks("methods.md", "text")[0])),
        ("training.md", r"^\d+\.\d+$"),
        ("evaluation.md", "No leak found"),
    ],
)
def test_python_examples_run(page, expected, tmp_path, monkeypatch, capsys, economy):
    monkeypatch.chdir(tmp_path)
    exec(*blocks(page, "python"), {})
    assert re.search(expected, capsys.readouterr().out)


def test_the_tutorials_method_is_short_and_keeps_the_contract(tmp_path, monkeypatch):
    source = blocks("tutorial.md", "python")[0]
    assert len(source.splitlines()) < 40
    (tmp_path / "mine.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    check_method("mine:method")


def test_the_tutorials_keras_model_trains_and_reloads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks("tutorial.md", "python")[1], names := {})
    assert names["model"].optimizer.iterations.numpy() == 3
    assert load_model("mine.keras").dim == 1280


@pytest.fixture
def photos(hub_file, tmp_path, monkeypatch):
    hub_file("dinov2-small")
    monkeypatch.setattr(
        "fewshot_tf.classifier.features.source.DEFAULT_TOWERS", ("dinov2-small",)
    )  # spares 1.5 GB
    monkeypatch.chdir(tmp_path)
    for colour, names in {
        "red": ["photos/tomato/1.jpg", "a1.jpg", "a2.jpg"],
        "lime": ["photos/lime/1.jpg", "new.jpg", "limes/1.jpg", "new-photos/1.jpg"],
        "yellow": ["p1.jpg"],
    }.items():
        for seed, name in enumerate(names):
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            blotches(colour, seed).save(name)


def test_the_readmes_five_lines_run(photos, capsys):
    exec(*blocks("README.md", "python"), {})
    assert capsys.readouterr().out.startswith("lime (")


def test_the_classifiers_example_runs(photos, capsys):
    exec(*blocks("classifier.md", "python"), {})
    assert "1.jpg lime " in capsys.readouterr().out


def test_the_example_budget_loads(tmp_path):
    (tmp_path / "b.toml").write_text(*blocks("reproducing.md", "toml"))
    plan = read_budget(str(tmp_path / "b.toml")).plan(read_table("melr-2").cells[-1])
    assert [(config.pretrain_steps, config.freeze_backbone) for config in plan.configs] == [
        (50_000, True)
    ] * 3


def test_the_tables_are_those_of_the_result_files():
    assert tables_page.PAGE.read_text() == tables_page.page_text(), "Run python -m benchmarks.tables_page"


def test_newer_results_replace_only_their_own_cells(tmp_path, monkeypatch):
    monkeypatch.setattr(tables_page, "RESULTS", tmp_path / "docs")
    for cells in ({"a": 1, "b": 1}, {"b": 2}):
        write_json(tmp_path / "melr-1.json", {"format": 1, "cells": cells})
        tables_page.merge_results(tmp_path)
    assert tables_page.stored_results("melr-1")["cells"] == {"a": 1, "b": 2}


@pytest.mark.parametrize("table", shipped("tables"))
def test_the_result_files_hold_every_planned_run_of_todays_recipes(table):
    budget = read_budget("cpu")
    planned = {}
    for cell in read_table(table).cells:
        names = [job.name for job in jobs_of(budget.plan(cell))]
        if names:
            planned[cell.name] = names
    stored = tables_page.stored_results(table)["cells"]
    assert {name: list(cell["runs"]) for name, cell in stored.items()} == planned
    assert planned or all(cell.benchmark == "tieredimagenet" for cell in read_table(table).cells)


def test_the_example_recipe_loads(tmp_path):
    (tmp_path / "r.toml").write_text(*blocks("training.md", "toml"))
    assert make_config(**read_recipe(tmp_path / "r.toml")).gate == "order-free"


def test_every_command_shown_parses(monkeypatch):
    class Parsed(Exception):
        pass

    def parse_only(parser, words, namespace=None, parse=Parser.parse_args):
        parse(parser, words)
        raise Parsed

    monkeypatch.setattr(Parser, "parse_args", parse_only)
    monkeypatch.setitem(sys.modules, "mine", ModuleType("mine"))
    text = "".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", " ")
    commands = re.findall(r"fewshot-tf ([^&\n]*)", text)
    assert len(commands) > 15
    for command in commands:
        with pytest.raises(Parsed):
            dispatcher.main(shlex.split(command, comments=True))


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_the_map_of_the_papers_names_every_method_and_only_real_files():
    text = PAGES["methods.md"].read_text()
    assert all(f"`{name}`" in text for name in method_names())
    for file in re.findall(r"`([\w/]+\.py)`", text):
        assert (ROOT / file).exists() or (ROOT / "fewshot_tf" / file).exists(), file

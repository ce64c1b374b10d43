import re
import shutil

import numpy as np
import pytest
from PIL import Image

from fewshot_tf import report
from fewshot_tf.reports.research.report_files import files_of

NAME = "<b>x $\\frac{$"


@pytest.fixture(scope="module")
def page(tiny_run, frozen_run, demo_records, tmp_path_factory):
    """A report in which a run, and every class, has a name made of markup."""
    folder = tmp_path_factory.mktemp("report")
    for label, start in enumerate(demo_records.class_starts[:15]):
        pictures = folder / "data" / f"{NAME}{label}"
        pictures.mkdir(parents=True)
        for number, picture in enumerate(demo_records.read(start + np.arange(10))):
            Image.fromarray(picture).save(pictures / f"{number}.png")
    runs = [shutil.copytree(tiny_run, folder / NAME), frozen_run("plain", method="protonet")]
    flags = ["--data", folder / "data", "--protocol", "poor-shots", "--poor-kinds", "occluded", "--show", "7"]
    assert report.main([*map(str, [*runs, *flags, "--out", folder / "page.html"])]) == 0
    return folder / "page.html"


def test_the_page_holds_its_figures_and_the_folder_their_files(page):
    figures = ("accuracy", "poor-shots", "training", "tsne", "attention", "hardest")
    tables = {"tables.md", "tables.tex", "results.json", "episodes.csv", "pictures.csv"}
    files = {path.name for path in page.with_name("page_files").glob("[!.]*")}
    assert files == tables | {f"{name}.{kind}" for name in figures for kind in ("png", "pdf")}
    sources = re.findall(r'(?:src|href)="([^"]*)', page.read_text())
    assert len(sources) > len(figures) and all(source.startswith("data:") for source in sources)


def test_names_stay_text_in_chromium(page, in_chromium):
    shown = in_chromium(page)
    assert "<b>" not in shown and shown.count("<img") == 6
    assert "<td>&lt;b&gt;x" in shown and re.search(r"Episode \d+: &lt;b&gt;x", shown)


def test_mistakes(tiny_run, tmp_path, refusal):
    assert "ends in .html" in refusal(report, tiny_run, "--out", tmp_path / "thesis.tex")
    assert "from 0 to 39" in refusal(report, tiny_run, "--show", "40", "--out", tmp_path / "r.html")


def test_the_tables_name_each_method(page):
    assert "<td>melr on conv4-64</td>" in page.read_text() and "<td>protonet on conv4-64<" in page.read_text()


def test_an_earlier_report_may_be_replaced(page, tiny_run, refusal):
    assert all(path.exists() for path in files_of(page))
    assert "from 0 to 39" in refusal(report, tiny_run, "--show", "40", "--out", page)  # the next check

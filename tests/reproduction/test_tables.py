import dataclasses
import json
import re
from pathlib import Path

import pytest
import tensorflow as tf

from fewshot_tf import FewShotModel, UserError, make_config, train
from fewshot_tf.backbones import make_backbone
from fewshot_tf.config.recipes import shipped
from fewshot_tf.evaluation import features
from fewshot_tf.reproduction.budgets import full_recipe, read_budget
from fewshot_tf.reproduction.cost import estimated_hours, training_flop
from fewshot_tf.reproduction.jobs import Job, jobs_of
from fewshot_tf.reproduction.runner import run_jobs
from fewshot_tf.reproduction.tables import config_without_data, read_table
from fewshot_tf.runs.folder import Run
from pipelines.sources import demo
from pipelines.storage import write_json

CELLS = {cell.name: cell for table in shipped("tables") for cell in read_table(table).cells}
STRUCTURE = (
    *("features", "attention", "attention_keys", "attention_targets", "attention_merge"),
    *("gate", "gate_input", "head", "views", "consistency", "mirror", "pooling"),
)


def kind(config):
    """What makes another graph. Larger backbones change nothing that follows them, so each counts once."""
    if config.backbone != "conv4-64":
        return config.backbone
    return (*(getattr(config, name) for name in STRUCTURE), bool(config.test_shape.unlabelled))


def one_of_each_kind():
    smoke = read_budget("smoke")
    plans = [smoke.plan(cell) for cell in CELLS.values()]
    return {plan.cell.name: plan for plan in {kind(plan.configs[0]): plan for plan in plans[::-1]}.values()}


KINDS = one_of_each_kind()


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("smoke")


@pytest.fixture
def eagerly():
    """Two steps take less time to run than to trace. The methods' contract covers their graphs."""
    tf.config.run_functions_eagerly(True)
    yield
    tf.config.run_functions_eagerly(False)


@pytest.mark.filterwarnings("ignore:Even though")
@pytest.mark.parametrize("name", KINDS)
def test_each_kind_of_recipe_trains_and_is_as_its_table_says(name, out, monkeypatch, eagerly):
    # Most of the time would go to embedding.
    monkeypatch.setattr(features, "CENTRE_SAMPLE", 16)
    monkeypatch.setattr(demo, "PICTURES_PER_CLASS", 16)
    (job,) = jobs_of(KINDS[name])
    assert run_jobs([job], {"demo": "demo"}, out) == {}
    results = Run(job.folder(out).path).results
    assert results["history"]["meta_training"][-1]["step"] == job.config.steps
    assert results["transductive"] == CELLS[name].transductive
    assert results["leaking"] == name.endswith("class-order")


@pytest.mark.parametrize("budget", shipped("budgets"))
def test_every_recipe_loads_under_every_budget_and_keeps_its_task(budget):
    rules = read_budget(budget)
    for cell in CELLS.values():
        config, in_table = rules.plan(cell).configs[0], config_without_data(cell.benchmark, cell.settings)
        for name in ("backbone", "way", "shot", "labelled", "query_order", "gate", "head"):
            assert getattr(config, name) == getattr(in_table, name), cell.name
        assert config.steps or config.pretrain_steps or config.init, f"{cell.name} would test random weights"


@pytest.mark.parametrize("shot", [1, 5])
def test_the_measured_melr_is_the_default_command(shot):
    measured = read_budget("cpu").plan(CELLS[f"best/melr/{shot}shot"]).configs[0]
    default = make_config(data=measured.data, method="melr", shot=shot)
    assert measured.as_settings() == default.as_settings()


def test_rows_are_marked_transductive_as_their_models_are():
    seen = {}
    for cell in CELLS.values():
        config = config_without_data(cell.benchmark, cell.settings)
        key = tuple(getattr(config, name) for name in ("gate", "gate_input", "attention_keys", "head"))
        if key not in seen:
            small = dataclasses.replace(config, size=16, pretrain_size=0, backbone="conv4-64")
            seen[key] = FewShotModel(small).transductive
        assert cell.transductive == seen[key], cell.name
        assert not cell.minus or f"{cell.table}/{cell.minus}/{cell.column}" in CELLS


@pytest.mark.parametrize("paper", ["melr", "eaen"])
def test_published_figures_stand_side_by_side_in_the_paper(paper, shared):
    text = shared(f"papers/{paper}.txt").read_text().replace(r"\pm", "±")
    lines = [" ".join(re.findall(r"\d+\.\d+|±", line)) for line in text.splitlines()]
    rows = {}
    for cell in CELLS.values():
        if cell.table.startswith(paper) and cell.published:
            rows.setdefault((cell.table, cell.row), {})[cell.column] = cell.published
    assert len(rows) > 15
    for row, figures in rows.items():
        assert any(" ".join(figures.values()) in line for line in lines), row


def test_a_cell_is_a_recipe_with_its_papers_whole_schedule():
    benchmark, settings = full_recipe("melr-1/melr-resnet12/mini-5shot")
    config = config_without_data(benchmark, settings)
    assert (config.pretrain_steps * config.pretrain_batch / 38_400, config.steps) == (800, 200 * 100)
    assert (config.optimizer, config.learning_rate, config.augment) == ("sgd", 1e-4, "strong")
    assert (config.temperature, config.consistency_weight, config.consistency_temperature) == (32, 0.05, 64)
    assert "query_order" not in full_recipe("eaen-1/ea-proto/5way-1shot")[1]


def test_train_takes_a_cell_by_name_but_not_without_data(refusal, monkeypatch):
    assert "Add --data cub:PATH" in refusal(train, "--config", "melr-3/melr/1shot")
    assert "Did you mean 'melr-3/melr/1shot'" in refusal(train, "--config", "melr-3/mler/1shot")
    trained = []
    monkeypatch.setattr(train, "train_run", lambda config, out: trained.append(config))
    assert train.main(["--config", "melr-3/ceam/5shot", "--data", "cub:x", "--steps", "7"]) == 0
    assert [(c.method, c.shot, c.steps, c.pretrain_steps) for c in trained] == [("ceam", 5, 7, 37_000)]


def test_a_run_that_was_stored_under_an_earlier_name_is_found(tmp_path):
    job = Job("cub", config_without_data("cub", full_recipe("melr-3/melr/1shot")[1]))
    stored = json.loads(Path(__file__).with_name("format-1-runs.json").read_text())
    for folder, content in stored.items():
        content["config"]["init"] = content["config"]["init"].replace("OUT", str(tmp_path))
        write_json(tmp_path / folder / "config.json", content)
    assert job.folder(tmp_path).path == tmp_path / "runs/cub-melr-5way-1shot-fa3118ba3f"
    assert job.pretraining.folder(tmp_path).path == tmp_path / "pretrained/cub-protonet-5way-1shot-6d6c546f24"
    other = Job("cub", job.config.changed(seed=1))
    assert other.folder(tmp_path).path.name == other.name


@pytest.mark.parametrize("name", ["conv4-64", "conv4-512", "resnet12", "resnet12-narrow"])
def test_the_cost_counts_the_backbones_own_convolutions(name):
    backbone = make_backbone(name)
    backbone.build((1, 84, 84, 3))
    graph = tf.function(backbone).get_concrete_function(tf.zeros([2, 84, 84, 3])).graph
    convolutions = [
        (op.outputs[0].shape, op.inputs[1].shape) for op in graph.get_operations() if op.type == "Conv2D"
    ]
    flop = sum(
        2 * o[1] * o[2] * kernel.num_elements() * (2 if kernel[2] == 3 else 3) for o, kernel in convolutions
    )
    assert training_flop(name, 84) == flop


def test_small_pictures_make_pretraining_cheaper():
    hours = [estimated_hours(make_config(data="cub:x", steps=0, pretrain_size=size)) for size in (32, 64, 84)]
    assert hours == sorted(set(hours))


def test_later_rules_win_and_a_budget_may_be_plain_settings(tmp_path):
    text = (
        "\ufeffSteps = 9\r\n[[rule]]\r\nWhen = { Shot = 5, row = ['MELR', 'ceam'] }\r\nsteps = 3\r\nseeds = 2"
    )
    (tmp_path / "mine.toml").write_text(text, newline="")
    budget = read_budget(str(tmp_path / "mine.toml"))
    found = {
        name: [(config.steps, config.seed) for config in budget.plan(CELLS[f"melr-2/{name}"]).configs]
        for name in ("melr/1shot", "melr/5shot", "ieam/5shot", "centred/5shot")
    }
    assert list(found.values()) == [[(9, 0)], [(3, 0), (3, 1)], [(9, 0)], [(0, 0)]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stepz = 3", "Did you mean 'steps'"),
        ("[rule]\nsteps = 3", r"\[\[rule\]\]"),
        ("[[rules]]\nsteps = 3", "rules"),
        ("[[rule]]\nwhen = 'melr'", "in braces"),
        ("[[rule]]\nwhen = { table = 'melr-22' }", "Did you mean 'melr-2'"),
        ("[[rule]]\nwhen = { shot = 'five' }", "whole number"),
        ("seeds = 0", "from 1 to 100"),
        ("skip = 'yes'", "true or false"),
        ("data = 'cub:x'", "with `data`"),
        ("format = 2", "Upgrade"),
        ("views = 1", "spoils melr-2/melr/1shot: The attention and the consistency"),
    ],
)
def test_bad_budgets_are_named(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(UserError, match=f"mine.*{message}"):
        read_budget(str(tmp_path / "mine.toml")).plan(CELLS["melr-2/melr/1shot"])

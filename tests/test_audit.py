import json

from fewshot_tf import audit, evaluate, export


def test_melr_passes(tiny_run, capsys):
    assert audit.main([str(tiny_run), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["accuracy"] == json.loads((tiny_run / "results.json").read_text())["accuracy"]
    assert found["leaks"] == [] and all(check["figure"] and check["verdict"] for check in found["checks"])


def test_the_printed_gate_learns_the_order_and_is_marked_everywhere(frozen_run, capsys, refusal, tmp_path):
    # A larger map gives the gate more to choose from. ReLU and a low τ suit a barely trained backbone.
    quick = {"size": 48, "gate_activation": "relu", "steps": 800, "learning_rate": 5e-3, "episodes": 100}
    run = frozen_run("ordered", method="ea-proto", query_order="class", temperature=0.1, **quick)
    assert json.loads((run / "results.json").read_text())["leaking"] and not (run / "saved_model").exists()
    capsys.readouterr()
    assert audit.main([str(run)]) == 1
    assert "LEAK in: queries shuffled" in capsys.readouterr().out
    assert evaluate.main([str(run), "--query-order", "shuffled"]) == 0
    assert "[LEAKING]" in capsys.readouterr().out
    assert "class order" in refusal(export, run, "--out", tmp_path / "served")
    assert "takes 5 support pictures and 20 queries" in refusal(evaluate, run, "--shot", 2)


def test_the_order_free_gate_passes(frozen_run):
    assert audit.main([str(frozen_run("order-free", method="ea-proto-order-free", steps=50))]) == 0

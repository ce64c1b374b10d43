import json

import numpy as np
import pytest

from fewshot_tf import evaluate
from pipelines.arrays import read_features

LABELS = np.random.default_rng(0).permutation(np.arange(6).repeat(20))
FEATURES = np.eye(6)[LABELS] + np.random.default_rng(1).normal(0, 0.4, (120, 6))


def test_the_accuracy_is_that_of_the_saved_episodes(tmp_path, capsys):
    np.savez(tmp_path / "f.npz", features=FEATURES, labels=np.char.add("class ", LABELS.astype(str)))
    flags = ["--features", tmp_path / "f.npz", "--head", "prototypes,ridge", "--episodes", 30]
    assert evaluate.main([*map(str, flags), "--json", "--save-episodes", str(tmp_path / "e.jsonl")]) == 0
    summary, hits = json.loads(capsys.readouterr().out), []
    for episode in map(json.loads, (tmp_path / "e.jsonl").read_text().splitlines()[1:]):
        support, query = ([int(row) for row, _ in episode[part]] for part in ("support", "query"))
        distances = ((FEATURES[query][:, None] - FEATURES[support]) ** 2).sum(-1)
        hits.append(LABELS[support][distances.argmin(1)] == LABELS[query])
    assert 40 < summary["accuracy"] == pytest.approx(100 * np.mean(hits), abs=0.01)
    assert "'centre'" in summary["warnings"][0] and len(summary["differences"]) == 1
    assert evaluate.main([*map(str, flags)]) == 0 and "ridge on f.npz" in capsys.readouterr().out


def test_rows_without_a_label_are_no_class(tmp_path, caplog):
    np.savez(tmp_path / "f.npz", features=FEATURES, labels=np.where(LABELS == 0, "", LABELS.astype(str)))
    arrays, _ = read_features(tmp_path / "f.npz")
    assert arrays.class_names == list("12345") and "Left out 20 rows" in caplog.text
    rows = np.array(arrays.names, int)
    np.testing.assert_allclose(arrays.read(np.arange(100)), FEATURES[rows], atol=1e-6)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"features": FEATURES}, "needs the arrays"),
        ({"features": FEATURES, "labels": LABELS[1:]}, "one number or one name"),
        ({"features": FEATURES * np.nan, "labels": LABELS}, "NaN"),
        ({"features": FEATURES, "labels": LABELS.astype(object)}, "plain arrays"),
        ({"features": FEATURES, "labels": LABELS % 3}, "need 5 classes"),
    ],
)
def test_bad_files_are_refused(arrays, message, tmp_path, refusal):
    np.savez(tmp_path / "f.npz", **arrays)
    assert message in refusal(evaluate, "--features", tmp_path / "f.npz")

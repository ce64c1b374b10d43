import errno
import re
from pathlib import Path

import pytest

from fewshot_tf import UserError, export
from fewshot_tf.serving.publishing import publish

ROOT = Path(__file__).parent.parent


def test_a_run_becomes_the_next_version(tiny_run, tmp_path, capsys):
    (tmp_path / "9").mkdir()
    assert export.main([str(tiny_run), "--out", str(tmp_path)]) == 0
    assert capsys.readouterr().out.endswith(f"{tmp_path / '10'}\n")
    assert (tmp_path / "10/saved_model.pb").is_file() and len(list(tmp_path.iterdir())) == 2
    assert (tmp_path / "10").stat().st_mode == (tmp_path / "9").stat().st_mode


def test_a_version_appears_whole_or_not_at_all(tmp_path):
    def write(folder, fault=None):
        folder.mkdir()
        assert not list(tmp_path.glob("[!.]*"))
        if fault:
            raise fault

    with pytest.raises(UserError, match="No space left"):
        publish(tmp_path, lambda folder: write(folder, OSError(errno.ENOSPC, "No space left")))
    assert not list(tmp_path.iterdir()) and publish(tmp_path, write).name == "1"


def test_mistakes(tiny_run, tmp_path, refusal):
    assert "neither a classifier nor a run" in refusal(export, tmp_path, "--out", tmp_path / "m")
    assert "is one version" in refusal(export, tiny_run, "--out", tiny_run / "saved_model")
    assert "holds other files" in refusal(export, tiny_run, "--out", tiny_run)
    assert "Drop --unknown" in refusal(export, tiny_run, "--out", tmp_path, "--unknown", "off")


def test_the_configs_paths_are_the_documented_mounts():
    manual = (ROOT / "docs/serving.md").read_text()
    host, mount = re.search(r'-v "\$PWD/(\w+):([/\w]+):ro"', manual).groups()
    configs = re.findall(rf"_file={mount}/([\w.]+)", manual)
    assert len(configs) == 2 and all((ROOT / host / name).is_file() for name in configs)
    model = re.search(r'name: "(.*)"\s+base_path: "(.*)"', (ROOT / host / "models.config").read_text())
    assert model[2] == f"{mount}/{model[1]}"
    assert f"--out {host}/{model[1]}\n" in manual and f"/v1/models/{model[1]}:predict" in manual

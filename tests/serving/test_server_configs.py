import re
import shutil
from pathlib import Path

import pytest

from fewshot_tf.exporting.server_configs import BATCHING, NO_MODELS, update_server_configs
from tests.files import touch

ROOT = Path(__file__).parents[2]
RELEASED = """\
model_config_list {
  config {
    name: "my-classifier"
    base_path: "/models/my-classifier"
    model_platform: "tensorflow"
  }
}
"""
EDITED = """\
# Ask ops { before } changing this.
model_config_list: {
  config: { name: 'animals', base_path: '/srv/pets/'  # keep two
    model_version_policy { latest { num_versions: 2 } } },
  config { name: "far" base_path: "gs://bucket/far" }
  # config { name: "off" base_path: "/srv/off" }
}
"""


def updated(root, *models, text=None):
    touch(root, *(f"{name}/1/saved_model.pb" for name in models))
    if text is not None:
        (root / "models.config").write_bytes(text.encode())
    update_server_configs(root)
    return (root / "models.config").read_text("utf-8")


def served(text):
    return re.findall(r"""(?m)^[^#\n]*base_path: ["'](.*?)["']""", text)


def test_both_files_appear_beside_the_models(tmp_path):
    touch(tmp_path, "photos/1/a.png")
    assert served(updated(tmp_path, "b", "größe 1")) == ["/models/b", "/models/größe 1"]
    assert (tmp_path / "batching.config").read_text() == BATCHING


@pytest.mark.parametrize("text", [RELEASED, "\ufeff" + RELEASED.replace("\n", "\r\n"), "", "# later\n"])
def test_no_block_is_left_for_a_missing_model(tmp_path, text):
    assert served(updated(tmp_path, "pets", text=text)) == ["/models/pets"]


def test_a_users_edits_stay(tmp_path):
    (tmp_path / "batching.config").write_text("max_batch_size { value: 8 }")
    text = updated(tmp_path, "pets", "off", "new", text=EDITED)
    assert served(text) == ["/srv/pets/", "gs://bucket/far", "/srv/new"] and text.startswith(EDITED[:-2])
    assert (tmp_path / "batching.config").read_text() == "max_batch_size { value: 8 }"
    shutil.rmtree(tmp_path / "pets")
    assert served(updated(tmp_path)) == ["gs://bucket/far", "/srv/new"]
    assert updated(tmp_path, "pets").replace(",", "") == text.replace(",", "")


def test_braces_in_comments_and_names_mislead_no_edit(tmp_path):
    text = 'model_config_list { config < name: "}" base_path: "/models/gone" > } # config { }\n'
    text = updated(tmp_path, "a#b", text=text)
    assert served(text) == ["/models/a#b"] and text.endswith("} # config { }\n")
    assert served(updated(tmp_path, "gone")) == ["/models/gone", "/models/a#b"]


def test_a_file_that_is_not_understood_is_left_with_a_warning(tmp_path, caplog):
    assert updated(tmp_path, "pets", text=RELEASED[:-2]) == RELEASED[:-2]
    assert "check them by hand" in caplog.text


def test_the_shipped_files_are_those_of_the_manuals_command():
    manual = (ROOT / "docs/serving.md").read_text()
    host, mount = re.search(r'-v "\$PWD/(\w+):([/\w]+):ro"', manual).groups()
    models, batching = (
        (ROOT / host / name).read_text() for name in re.findall(rf"_file={mount}/(\S+)", manual)
    )
    assert mount == "/models" and models.startswith(NO_MODELS[:-2]) and batching == BATCHING

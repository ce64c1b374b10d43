"""A method with a new argument takes one file."""

import subprocess
import sys
from pathlib import Path
from shutil import copytree, ignore_patterns

ROOT = Path(__file__).parents[2]
METHOD = """
from fewshot_tf import heads
from fewshot_tf.methods.registry import register


class Sharpened(heads.Prototypes):
    def __init__(self, power=1.0, **kwargs):
        super().__init__(**kwargs)
        self.power = power


@register("sharpened")
def sharpened():
    return {"head": Sharpened()}
"""
USE = """
import contextlib, pathlib, sys
from fewshot_tf import train

with contextlib.suppress(SystemExit):
    train.main(["--help"])
assert "tensorflow" not in sys.modules

import fewshot_tf as fs
from tuning.search import Search
from tuning.space import read_space

configs = []
train.train_run = lambda config, out: configs.append(config)
pathlib.Path("recipe.toml").write_text("method = 'sharpened'\\nhead.power = 3")
assert train.main(["--method", "sharpened", "--head.power", "2"]) == 0
assert train.main(["--config", "recipe.toml"]) == 0
space = read_space(["head.power=0.5:4.0:log"])
search = Search.planned({"method": "sharpened"}, space, pathlib.Path("search"), strategy="random")
configs.append(search.config({"head.power": 4.0}))
fs.FewShotModel(configs[0]).save("model.keras")
print([config.assembly().head.power for config in configs], fs.load_model("model.keras").head.power)
"""


def test_its_name_flag_recipe_key_and_search_range_work(tmp_path):
    copytree(ROOT / "fewshot_tf", tmp_path / "fewshot_tf", ignore=ignore_patterns("weights"))
    (tmp_path / "fewshot_tf/methods/published/sharpened.py").write_text(METHOD)
    shown = subprocess.check_output([sys.executable, "-c", USE], cwd=tmp_path, text=True)
    assert "sharpened" in shown and shown.endswith("[2, 3, 4.0] 2\n")

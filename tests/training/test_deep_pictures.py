import json

import numpy as np
import pytest
import tifffile

from fewshot_tf import evaluate, load_model, make_config, train_run
from fewshot_tf.config.migrations import config_from_json, config_to_json
from fewshot_tf.runs.folder import Run, records_for
from pipelines.framing import Tones
from tests.tiny import BACKBONE

pytestmark = pytest.mark.usefixtures("economy")


def thermal_pictures(folder, hottest):
    """Fifteen classes, each at its own temperature. On the full scale they are three shades of grey."""
    for number, level in enumerate(np.linspace(29_300, hottest, 15)):
        (folder / f"c{number}").mkdir(parents=True)
        for name in range(2):
            values = np.full((16, 16), level, np.uint16)
            values[name] = 29_250
            tifffile.imwrite(folder / f"c{number}/{name}.tif", values)
    return str(folder)


def test_the_range_travels_with_the_run_and_its_model_and_reads_other_data(tmp_path):
    data = thermal_pictures(tmp_path / "heat", 29_800)
    settings = {"method": "protonet", "backbone": BACKBONE, "size": 16, "way": 2, "query": 1, "episodes": 4}
    config = make_config(data=data, pretrain_steps=0, steps=0, validation_episodes=2, **settings)
    train_run(config, tmp_path / "run")
    run = Run(tmp_path / "run")
    black, white = run.config.tones.value_range
    assert black == 29_250 and 29_600 < white <= 29_800
    assert load_model(run.path).framing.tones == run.config.tones == run.records().framing.tones

    cooler = thermal_pictures(tmp_path / "cooler", 29_500)
    assert records_for(run.config, cooler).framing.tones == run.config.tones
    assert evaluate.main([str(run.path), "--data", cooler, "--episodes", "4", "--import", "tests.tiny"]) == 0


def test_a_run_that_was_stored_without_tones_keeps_the_full_scale(tmp_path):
    config = make_config(data=thermal_pictures(tmp_path, 29_800), method="protonet", size=16)
    stored = json.loads(json.dumps({"format": 2, **config_to_json(config)}))
    del stored["tones"]
    records = records_for(config_from_json(stored))
    assert records.framing.tones == Tones(plain=True)
    assert np.unique(records.read(np.arange(len(records)))).tolist() == [114, 115, 116]

import json

import keras
import numpy as np
import pytest

import fewshot_tf as fs
from fewshot_tf.training.checkpoints import Checkpoints, Progress


def frozen_model(backbone_seed=0):
    first_weights = keras.initializers.RandomNormal(seed=backbone_seed)
    backbone = keras.layers.Dense(4, kernel_initializer=first_weights, trainable=False)
    model = fs.FewShotModel(backbone=backbone, head=fs.heads.CosinePrototypes(), size=4)
    model.compile("adam")
    return model


@pytest.fixture
def saved(tmp_path):
    """A checkpoint of step 3, and the last and the best weights that it stands for."""
    model = frozen_model()
    best = model.snapshot()
    model.head.scale.assign(7.0)
    model.optimizer.iterations.assign(3)
    Checkpoints(tmp_path, "meta").save(model, best, Progress(3))
    return tmp_path / "meta-0000000003.npz", model.snapshot(), best


def assert_resumes(path, last, best):
    model = frozen_model()
    found_best, progress = Checkpoints(path.parent, "meta").resume(model)
    np.testing.assert_equal((model.snapshot(), found_best), (last, best))
    assert progress.step == int(model.optimizer.iterations) == 3


def test_a_frozen_backbone_is_left_out(saved):
    with np.load(saved[0]) as arrays:
        assert not [name for name in arrays if "backbone" in name]
    assert_resumes(*saved)


def test_another_frozen_backbone_is_refused(saved):
    with pytest.raises(fs.UserError, match="frozen backbone with other weights"):
        Checkpoints(saved[0].parent, "meta").resume(frozen_model(backbone_seed=1))


def test_the_first_format_holds_a_frozen_backbone_and_still_resumes(saved):
    path, last, best = saved
    arrays = dict(np.load(path))
    arrays["record"] = json.dumps({"format": 1, "step": 3, "seconds": 0.0, "history": []})
    arrays |= {f"weights/{name}": value for name, value in last.items()}
    arrays |= {f"best/{name}": value for name, value in best.items()}
    np.savez(path, **arrays)
    assert_resumes(path, last, best)

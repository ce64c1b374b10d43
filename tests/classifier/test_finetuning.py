"""Fine-tuning a tiny transformer. Its verdict comes from the pictures that it holds out."""

import numpy as np
import pytest

from fewshot_tf import Classifier
from fewshot_tf.backbones.pretrained.hub import folder_checkpoint
from fewshot_tf.backbones.pretrained.vit import pretrained_transformer
from fewshot_tf.classifier.features import low_rank


def faint_tints(seeds):
    """Two classes that differ by a tint so faint that the frozen backbone gets about a fifth wrong."""

    def picture(seed, tint):
        greys = np.random.default_rng([seed, tint + 99]).normal(128, 40, (4, 4, 1))
        noise = np.random.default_rng([seed, tint + 199]).normal(0, 3, (4, 4, 3))
        coarse = greys + noise + [tint, -tint, 0]
        return np.uint8(coarse.clip(0, 255)).repeat(8, axis=0).repeat(8, axis=1)

    return {"warm": [picture(seed, 1) for seed in seeds], "cool": [picture(seed, -1) for seed in seeds]}


@pytest.fixture
def fine_tune(tiny_model, monkeypatch, tmp_path):
    monkeypatch.setenv("FEWSHOT_TF_CACHE", str(tmp_path))
    options = {"backbone": tiny_model("dinov2"), "finetune": True, "precision": "float32"}
    return lambda: Classifier.fit(faint_tints(range(60)), **options)


def changed_weights(classifier, folder):
    (tower,) = classifier.encoder.episode_model().backbone.towers
    original = pretrained_transformer(folder_checkpoint(folder))
    pairs = zip(tower.get_weights(), original.get_weights(), strict=True)
    return sum(not np.array_equal(*pair) for pair in pairs)


def test_tuning_that_helps_is_kept_and_an_interrupted_one_resumes(fine_tune, tiny_model, monkeypatch):
    steps, real_batch = [], low_rank._batch

    def interrupted_once(step, *rest):
        steps.append(step)
        if len(steps) == 8:
            raise KeyboardInterrupt
        return real_batch(step, *rest)

    monkeypatch.setattr(low_rank, "_batch", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        fine_tune()
    classifier = fine_tune()
    assert steps == [*range(8), *range(5, low_rank.STEPS)]
    verdict = classifier.report["finetune"]
    assert verdict["kept"] and verdict["after"] > verdict["before"]
    assert classifier.report["held_out"] == verdict["held_out"] < 120
    assert changed_weights(classifier, tiny_model("dinov2")) == 4  # two parts of the two later blocks


def test_tuning_that_harms_is_undone(fine_tune, tiny_model, monkeypatch):
    monkeypatch.setattr(low_rank, "RATE", 30.0)  # far too high
    monkeypatch.setattr(low_rank, "STEPS", 5)
    classifier = fine_tune()
    verdict = classifier.report["finetune"]
    assert not verdict["kept"] and verdict["after"] < verdict["before"]
    assert classifier.report["held_out"] == 120
    assert changed_weights(classifier, tiny_model("dinov2")) == 0

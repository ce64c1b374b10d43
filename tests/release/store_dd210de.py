"""Writes `stored-dd210de.tar.xz`: what that release stores in its new formats, and what it answers from it.

Run it with that commit on PYTHONPATH, in an empty folder. The tests ask the same of today's code.
"""

import pickle
import shutil
import subprocess
from pathlib import Path

import keras
import numpy as np
from PIL import Image

import fewshot_tf as fs
from fewshot_tf import embed, predict
from tests.release.store import SHORT, picture
from tests.tiny_models import save_tiny_model

CLASSIFIERS = ("melr", "feat", "tiled", "one-class", "names", "deep")
KINDS = ("apple", "pear", "plum")


def deep_picture(kind, number):
    """A 16-bit grey picture that uses half of its type's range."""
    return Image.fromarray(picture(kind, number)[..., 0].astype(np.uint16) * 128)


def classifier_answers(classifier, name):
    asked = [(deep_picture if name == "deep" else picture)(kind, 9) for kind in range(4)]
    predictions = classifier.predict(asked)
    names = [example_name for example_name, _ in classifier.examples]
    return {
        "probabilities": classifier.predict_proba(asked),
        "familiarities": [prediction.familiarity for prediction in predictions],
        "known": [int(prediction.known) for prediction in predictions],
        "nearest": [names.index(found.nearest_example) if names else -1 for found in predictions],
    }


def model_answers(model):
    support, query = ([picture(kind, number) for kind in range(3)] for number in (0, 1))
    return {"logits": np.asarray(model(fs.Episode.from_arrays(support, range(3), query)).logits)}


def make_classifiers():
    dinov2, siglip = (save_tiny_model(name, Path(name)) for name in ("dinov2", "siglip"))
    fs.train_run(fs.make_config(method="melr", steps=2, **SHORT), "melr-run")
    fs.train_run(
        fs.make_config(method="feat", steps=2, init="melr-run", freeze_backbone=True, **SHORT), "feat-run"
    )
    deep = {label: [deep_picture(kind, number) for number in range(4)] for kind, label in enumerate(KINDS)}
    return {
        "melr": fs.Classifier.fit("photos", backbone="melr-run"),
        "feat": fs.Classifier.fit("photos", backbone="feat-run"),
        "tiled": fs.Classifier.fit("photos", backbone=f"{siglip},{dinov2}", tiles=2, precision="float32"),
        "one-class": fs.Classifier.fit("photos/apple", backbone=dinov2, precision="float32"),
        "names": fs.Classifier.fit(names=list(KINDS), backbone=siglip, precision="float32"),
        "deep": fs.Classifier.fit(deep, backbone=dinov2, precision="float32"),
    }


def main():
    for kind, label in enumerate(KINDS):
        Path("photos", label).mkdir(parents=True)
        for number in range(5):
            Image.fromarray(picture(kind, number)).save(f"photos/{label}/{number}.png")
    for name, classifier in make_classifiers().items():
        classifier.save(name)
        np.savez(f"{name}-answers.npz", **classifier_answers(classifier, name))
    Path("deep.pickle").write_bytes(pickle.dumps(fs.Classifier.load("deep")))

    layers = [keras.layers.Rescaling(1 / 255), keras.layers.Conv2D(8, 3, strides=4)]
    parts = fs.FewShotModel(
        backbone=keras.Sequential(layers), adapters=[fs.layers.EpisodeAttention()], size=16
    )
    np.savez("parts-answers.npz", **model_answers(parts))
    parts.save("parts.keras")
    shutil.copy("melr-run/model.keras", "melr.keras")
    np.savez("melr-model-answers.npz", **model_answers(fs.load_model("melr.keras")))

    embed.main(["melr", "photos", "--out", "features.npz"])
    predict.main(["melr", "photos", "--sort-into", "sorted", "--unknown", "off"])
    for folder in ("melr-run", "feat-run", "dinov2", "siglip"):
        shutil.rmtree(folder)
    subprocess.run(["tar", "cJf", "../stored-dd210de.tar.xz", "--owner=0", "--group=0", "."], check=True)


if __name__ == "__main__":
    main()

"""Writes `stored-0.1.0.tar.xz`: what release 0.1.0 (commit 7bfb15e) stores, and what it answers from it.

Run it with that commit on PYTHONPATH, in an empty folder. The tests ask the same of today's code.
"""

import shutil
import subprocess
from pathlib import Path

import keras
import numpy as np
from PIL import Image

from fewshot_tf import Classifier, Episode, FewShotModel, load_model, make_config, prepare, train_run
from tuning.__main__ import main as tune

METHODS = ("melr", "feat", "ea-proto", "ea-tpn")
SHORT = {
    "size": 16,
    "pretrain_steps": 0,
    "optimizer": "sgd",
    "precision": "float32",
    "way": 3,
    "train_way": 3,
}
SHORT |= {"query": 2, "train_query": 2, "episodes": 20, "validation_episodes": 4}
SEARCH = [f"--{name.replace('_', '-')}={value}" for name, value in SHORT.items()]
SEARCH += ["--steps=1", "--strategy=random", "--out=search"]


def picture(kind, number):
    pattern = np.random.default_rng(kind).uniform(0, 255, (4, 4, 3))
    noisy = pattern + np.random.default_rng([kind, number]).normal(0, 30, pattern.shape)
    return np.uint8(noisy.clip(0, 255)).repeat(4, 0).repeat(4, 1)


def model_answers(model):
    """The logits, and one training step's gradients, with its dropout. The largest kernels are sampled."""
    views = model.episode_shape.views
    support, query = (
        np.float32([[[picture(n % 3, first + n + 10 * view) for n in range(count)] for view in range(views)]])
        for first, count in ((0, 3), (3, 6))
    )
    masks = [np.ones(part.shape[:3], "float32") for part in (support, query)]
    episode = Episode(
        support, np.tile(np.eye(3, dtype="float32"), (1, views, 1, 1)), masks[0], query, masks[1]
    )
    logits, before = np.asarray(model(episode).logits), model.snapshot()
    model.compile(keras.optimizers.SGD(1.0))
    model.train_on_batch(episode, np.tile(np.int32([0, 1, 2]), (1, views, 2)))
    return {"logits": logits} | {
        n: (before[n] - v).ravel()[:: v.size // 100 + 1] for n, v in model.snapshot().items()
    }


def resumed_answers():
    results = train_run(make_config(steps=4, **SHORT), "run")
    with np.load("run/checkpoints/meta-0000000004.npz") as arrays:
        return {"accuracy": results["accuracy"], "kernel": arrays["weights/backbone/block1/kernel"]}


def classifier_answers():
    classifier, asked = Classifier.load("classifier"), [picture(kind, 9) for kind in range(4)]
    answers = {"confidences": [answer.confidence for answer in classifier.predict(asked)]}
    classifier.add([picture(3, number) for number in range(4)], "3")
    return answers | {"added": [int(answer.label) for answer in classifier.predict(asked, unknown="off")]}


def main():
    for kind in range(9):
        Path(f"photos/{kind}").mkdir(parents=True)
        for number in range(3):
            Image.fromarray(picture(kind, number)).save(f"photos/{kind}/{number}.png")
    prepare.main(["photos", "--size", "16", "--out", "records"])
    for method in METHODS:
        keras.utils.set_random_seed(0)
        config = make_config(method=method, **SHORT)
        model = FewShotModel(config, config.train_shape)
        for weight in model.trainable_weights[12:]:  # or the gradients would stop at the matrices of zeros
            weight.assign(np.random.default_rng(0).integers(-2, 3, weight.shape) / 16)
        model.save(f"{method}.keras")
    train_run(make_config(steps=2, **SHORT), "run")
    Classifier.fit({str(k): [picture(k, n) for n in range(4)] for k in range(3)}, backbone="run").save(
        "classifier"
    )
    tune([*SEARCH, "--trials=2"])
    for bulky in (
        "photos",
        "*/saved_model",
        "*/tensorboard",
        "search/trials/*/[cts]*[sdl]",
        "search/hparams",
    ):
        for folder in Path().glob(bulky):
            shutil.rmtree(folder) if folder.is_dir() else None
    for file in (*Path("search").glob("sensitivity.*"), *Path("search").rglob("model.keras")):
        file.unlink()
    shutil.copytree(".", "../stored")
    answers = {method: model_answers(load_model(f"{method}.keras")) for method in METHODS}
    answers |= {"classifier": classifier_answers(), "resumed": resumed_answers()}
    for name, arrays in answers.items():
        np.savez(f"../stored/{name}-answers.npz", **arrays)
    subprocess.run(
        ["tar", "cJf", "stored-0.1.0.tar.xz", "--owner=0", "--group=0", "-C", "../stored", "."], check=True
    )


if __name__ == "__main__":
    main()

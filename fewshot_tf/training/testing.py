"""The end of a run: the test, beside its baselines on the same episodes, and the files it leaves."""

from typing import Any

import numpy as np

from fewshot_tf.evaluation import scoring
from fewshot_tf.evaluation.features import Embedder
from fewshot_tf.evaluation.statistics import estimate
from fewshot_tf.methods.model import FewShotModel
from fewshot_tf.methods.model_file import MODEL_FILE, plain_copy, save_model
from fewshot_tf.runs.folder import RESULTS_FORMAT
from fewshot_tf.runs.wording import result_warnings
from fewshot_tf.serving.saved_model import write_saved_model
from fewshot_tf.training.trainer import Trainer
from pipelines.storage import replacing, write_json


def train_and_test(trainer: Trainer, export: bool) -> dict[str, Any]:
    """Run both phases, test the chosen weights once, and store the model and the results."""
    config, folder = trainer.config, trainer.folder
    untrained = plain_copy(trainer.model) if config.pretrain_steps else None
    pretraining = trainer.pretrain()
    start = plain_copy(trainer.model)
    meta_training = trainer.meta_train()
    if not trainer.team.is_chief:
        return {}
    model = plain_copy(start)  # as it was made: a frozen backbone is saved as trainable as it came
    model.restore(trainer.model.snapshot())

    scores = _test(trainer, model)["method"]
    at_start = _test(trainer, start, "prototypes", "simpleshot")
    baselines = {"starting_weights": at_start.pop("method"), **at_start}
    if untrained is not None:
        baselines["untrained"] = _test(trainer, untrained)["method"]
    results = {
        "format": RESULTS_FORMAT,
        **estimate(scores).as_json(),
        **{
            name: getattr(config, name) for name in ("episodes", "way", "shot", "query", "method", "backbone")
        },
        "data": trainer.records.benchmark,
        "transductive": model.transductive,
        "leaking": config.leaking,
        "warnings": result_warnings(
            config.backbone, trainer.records.benchmark, config.leaking, trainer.records.class_names
        ),
        "budget": {
            **{
                name: getattr(config, name)
                for name in ("pretrain_steps", "steps", "tasks", "freeze_backbone")
            },
            "given_weights": bool(config.init),
            "precision": trainer.devices.precision,
            "devices": trainer.devices.replicas,
            "seconds": round(pretraining.seconds + meta_training.seconds),
        },
        "gain": estimate(scores - baselines["starting_weights"]).as_json("points"),
        "baselines": {name: estimate(values).as_json() for name, values in baselines.items()},
        "validation": {**meta_training.best, "episodes": config.validation_episodes},
        "history": {"pretraining": pretraining.history, "meta_training": meta_training.history},
    }
    save_model(model, folder.path / MODEL_FILE)
    write_json(folder.episodes_file, {"format": RESULTS_FORMAT, "accuracies": scores.round(4).tolist()})
    if export and not config.leaking:
        with replacing(folder.saved_model) as partial:
            write_saved_model(model, partial)
    write_json(folder.results_file, results)  # last, since it marks the run as finished
    return results


def _test(trainer: Trainer, model: FewShotModel, *heads: str) -> dict[str, np.ndarray]:
    """Set the model's centre; then each test episode's accuracy for its method, and for the heads."""
    embedder = Embedder(model, trainer.records)
    model.head.centre.assign(embedder.training_mean())
    entries = {"method": (scoring.model_predictor(model), Embedder(model, trainer.records, for_method=True))}
    entries |= {name: (scoring.head_predictor(name, model, trainer.config.shot), embedder) for name in heads}
    sampler, episodes = trainer.samplers.test, trainer.config.episodes
    return {
        name: scoring.sampled_accuracies(predict, own.split("test"), sampler, episodes)
        for name, (predict, own) in entries.items()
    }

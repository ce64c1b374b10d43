"""The end of a run: the test, beside its baselines on the same episodes, and the files it leaves."""

from typing import Any

import numpy as np

from fewshot_tf.evaluation import scoring
from fewshot_tf.evaluation.sources import source_names
from fewshot_tf.evaluation.statistics import estimate
from fewshot_tf.exporting.saved_model import write_saved_model
from fewshot_tf.methods.model_file import MODEL_FILE, plain_copy, save_model
from fewshot_tf.runs.folder import RESULTS_FORMAT
from fewshot_tf.runs.trained_classes import classes_seen_by
from fewshot_tf.runs.wording import (
    episode_counts,
    init_overlap,
    result_warnings,
    smaller_pictures,
    sources_overlap,
)
from fewshot_tf.training.checkpoints import Weights
from fewshot_tf.training.trainer import Trainer
from pipelines.storage import replacing, write_json


def train_and_test(trainer: Trainer, export: bool) -> dict[str, Any]:
    """Run both phases, test the chosen weights once, and store the model and the results."""
    config = trainer.config
    folder = trainer.folder
    # Copied now, so that a frozen backbone is saved as trainable as it came.
    model = plain_copy(trainer.model)
    untrained = trainer.model.snapshot() if config.pretrain_steps and not config.init else None
    pretraining = trainer.pretrain()
    start = trainer.model.snapshot()
    meta_training = trainer.meta_train()
    if not trainer.workers.is_chief:
        return {}

    scores = _test(trainer, trainer.model.snapshot())["method"]
    model.restore(trainer.model.snapshot())  # with what the head has noted of the training classes
    model.trained_classes = classes_seen_by(folder.path)
    at_start = _test(trainer, start, with_heads=True)
    baselines = {"starting_weights": at_start.pop("method"), **at_start}
    if untrained is not None:
        baselines["untrained"] = _test(trainer, untrained)["method"]
    results = {
        "format": RESULTS_FORMAT,
        **estimate(scores).as_json(),
        "episodes": len(scores),
        "method": config.method,
        "backbone": config.backbone,
        "protocol": config.protocol,
        **episode_counts(config, config.protocol),
        **_about_the_data(trainer, scores),
        "transductive": model.transductive,
        "leaking": config.leaking,
        "budget": {
            "pretrain_steps": config.pretrain_steps,
            "steps": config.steps,
            "tasks": config.tasks,
            "freeze_backbone": config.freeze_backbone,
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


def _test(trainer: Trainer, weights: Weights, with_heads: bool = False) -> dict[str, np.ndarray]:
    """Each test episode's accuracy, by method and head. The model is left with these weights."""
    model = trainer.model
    validator = trainer.validator  # its graphs are traced already
    model.restore(weights)
    model.head.calibrate(*validator.embedder.training_sample())
    entries = {"method": (validator.by_method, validator.encoder)}
    if with_heads:
        by_centred_prototypes = scoring.head_predictor("simpleshot", model, trainer.config.shot)
        entries["prototypes"] = (validator.by_prototypes, validator.embedder)
        entries["simpleshot"] = (by_centred_prototypes, validator.embedder)
    episodes = trainer.config.episodes * len(trainer.config.sources)
    return {
        name: scoring.sampled_accuracies(predict, embedder.split("test"), trainer.samplers.test, episodes)
        for name, (predict, embedder) in entries.items()
    }


def _about_the_data(trainer: Trainer, scores: np.ndarray) -> dict[str, Any]:
    """The data's name, the accuracy on each source, and what must be said beside the figures."""
    config = trainer.config
    parts = trainer.records.parts
    names = source_names(config.sources)
    warnings = []
    for part in parts:
        warnings += result_warnings(config.backbone, part.benchmark, config.leaking, part.class_names)
    warnings += init_overlap(config.init, trainer.records)
    if len(parts) > 1:
        warnings += sources_overlap(trainer.records)
    return {
        "data": parts[0].benchmark if len(parts) == 1 else " + ".join(names),
        # The sources take turns.
        "sources": {name: estimate(scores[turn :: len(names)]).as_json() for turn, name in enumerate(names)},
        "warnings": list(dict.fromkeys(warnings)),
        "smaller_pictures": next(filter(None, map(smaller_pictures, parts)), None),
    }

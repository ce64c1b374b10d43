"""The end of a run: the test, beside its baselines on the same episodes, and the files it leaves."""

from typing import Any

import numpy as np

from fewshot_tf.evaluation import scoring
from fewshot_tf.evaluation.statistics import estimate
from fewshot_tf.exporting.saved_model import write_saved_model
from fewshot_tf.methods.model_file import MODEL_FILE, plain_copy, save_model
from fewshot_tf.runs.folder import RESULTS_FORMAT
from fewshot_tf.runs.wording import episode_counts, result_warnings, shipped_overlap, smaller_pictures
from fewshot_tf.training.trainer import Trainer
from pipelines.storage import replacing, write_json


def train_and_test(trainer: Trainer, export: bool) -> dict[str, Any]:
    """Run both phases, test the chosen weights once, and store the model and the results."""
    config, folder = trainer.config, trainer.folder
    # Now, so that a frozen backbone is saved as trainable as it came. It draws seeds, and pre-training's
    # classifier gets the next one, so moving this line would change every seeded run.
    model = plain_copy(trainer.model)
    untrained = trainer.model.snapshot() if config.pretrain_steps and not config.init else None
    pretraining = trainer.pretrain()
    start = trainer.model.snapshot()
    meta_training = trainer.meta_train()
    if not trainer.workers.is_chief:
        return {}

    scores = _test(trainer, trainer.model.snapshot())["method"]
    model.restore(trainer.model.snapshot())
    at_start = _test(trainer, start, with_heads=True)
    baselines = {"starting_weights": at_start.pop("method"), **at_start}
    if untrained is not None:
        baselines["untrained"] = _test(trainer, untrained)["method"]
    results = {
        "format": RESULTS_FORMAT,
        **estimate(scores).as_json(),
        **{name: getattr(config, name) for name in ("episodes", "method", "backbone", "protocol")},
        **episode_counts(config, config.protocol),
        "data": trainer.records.benchmark,
        "transductive": model.transductive,
        "leaking": config.leaking,
        "warnings": result_warnings(
            config.backbone, trainer.records.benchmark, config.leaking, trainer.records.class_names
        )
        + shipped_overlap(config.init, trainer.records),
        "smaller_pictures": smaller_pictures(trainer.records),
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


def _test(
    trainer: Trainer, weights: dict[str, np.ndarray], with_heads: bool = False
) -> dict[str, np.ndarray]:
    """Each test episode's accuracy, by method and head. The model is left with these weights."""
    model, graphs = trainer.model, trainer.validator  # its graphs are traced already
    model.restore(weights)
    model.head.calibrate(*graphs.embedder.training_sample())
    entries = {"method": (graphs.by_method, graphs.encoder)}
    if with_heads:
        centred = scoring.head_predictor("simpleshot", model, trainer.config.shot)
        entries |= {
            "prototypes": (graphs.by_prototypes, graphs.embedder),
            "simpleshot": (centred, graphs.embedder),
        }
    sampler, episodes = trainer.samplers.test, trainer.config.episodes
    return {
        name: scoring.sampled_accuracies(predict, embedder.split("test"), sampler, episodes)
        for name, (predict, embedder) in entries.items()
    }

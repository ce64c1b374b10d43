"""A run's settings, applied to the learner of each phase."""

import keras

from fewshot_tf.config.config import Config
from fewshot_tf.methods.learner import Learner
from fewshot_tf.training.devices import Devices
from fewshot_tf.training.optimizers import meta_optimizer, pretraining_optimizer
from pipelines.errors import UserError
from pipelines.progress import log


def compile_for_pretraining(classifier: Learner, config: Config, devices: Devices) -> None:
    classifier.backbone.training_dtype = devices.precision
    optimizer = pretraining_optimizer(
        config.pretrain_optimizer, config.pretrain_learning_rate, config.pretrain_steps
    )
    classifier.compile(optimizer, seed=config.seed, jit_compile=devices.xla)


def compile_for_meta_training(model: Learner, config: Config, devices: Devices) -> None:
    def optimizer(rate: float) -> keras.Optimizer:
        return meta_optimizer(config.optimizer, rate, config.schedule, config.steps, config.halve_every)

    if config.freeze_backbone:
        model.backbone.trainable = False
    if config.steps and not model.trainable_weights:
        raise UserError(
            f"{config.method} has nothing to train on a frozen backbone. Pass `steps=0` to test it."
        )
    model.backbone.training_dtype = devices.precision
    # XLA compiles anew for each size, and nearly every one of these episodes has its own.
    sizes_vary = config.protocol == "meta-dataset"
    if sizes_vary and config.xla == "on" and config.steps:
        log.warning("Meta-training runs without XLA, because its episodes vary in size.")
    model.compile(
        optimizer(config.learning_rate * config.adapter_rate_factor),
        backbone_optimizer=optimizer(config.learning_rate),
        weight_decay=config.weight_decay,
        seed=config.seed,
        jit_compile=devices.xla and not sizes_vary,
    )

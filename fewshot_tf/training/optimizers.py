"""Optimisers and schedules for the two phases."""

import keras

from fewshot_tf.methods.learner import Learner
from fewshot_tf.runs.config import Config
from fewshot_tf.training.devices import Devices
from fewshot_tf.training.muon import ConvolutionMuon

PRETRAIN_WEIGHT_DECAY, PRETRAIN_WARMUP_SHARE = 0.05, 0.05
TORCH_EPSILON = 1e-8
schedules = keras.optimizers.schedules


def compile_for_pretraining(classifier: Learner, config: Config, devices: Devices) -> None:
    classifier.backbone.training_dtype = devices.precision
    classifier.compile(_pretraining_optimizer(config), seed=config.seed, jit_compile=devices.xla)


def compile_for_meta_training(model: Learner, config: Config, devices: Devices) -> None:
    model.backbone.trainable = not config.freeze_backbone
    model.backbone.training_dtype = devices.precision
    model.compile(
        _optimizer(config, config.learning_rate * config.adapter_rate_factor),
        backbone_optimizer=_optimizer(config, config.learning_rate),
        weight_decay=config.weight_decay,
        seed=config.seed,
        jit_compile=devices.xla,
    )


def _pretraining_optimizer(config: Config) -> keras.Optimizer:
    steps, peak = config.pretrain_steps, config.pretrain_learning_rate
    shared = {"weight_decay": PRETRAIN_WEIGHT_DECAY, "epsilon": TORCH_EPSILON}
    if config.pretrain_optimizer == "muon":
        # Its steps have a fixed length, so it needs no warm-up; a straight fall leaves the last sizes a rate.
        rate = schedules.PolynomialDecay(peak, steps, end_learning_rate=0.0)
        return ConvolutionMuon(rate, momentum=0.9, adam_weight_decay=PRETRAIN_WEIGHT_DECAY, **shared)
    warmup = round(PRETRAIN_WARMUP_SHARE * steps)
    rate = schedules.CosineDecay(peak / 10, steps - warmup, warmup_target=peak, warmup_steps=warmup)
    return keras.optimizers.AdamW(rate, **shared)


def _optimizer(config: Config, start: float) -> keras.Optimizer:
    if config.schedule == "cosine":
        rate = schedules.CosineDecay(start, max(config.steps, 1))
    else:
        factor = 0.5 if config.schedule == "halve" else 1.0
        rate = schedules.ExponentialDecay(start, config.halve_every, factor, staircase=True)
    if config.optimizer == "sgd":
        return keras.optimizers.SGD(rate, momentum=0.9, nesterov=True)
    return keras.optimizers.Adam(rate, epsilon=TORCH_EPSILON)

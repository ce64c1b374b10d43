"""Optimisers and schedules for the two phases."""

import keras
from keras.optimizers import schedules

from fewshot_tf.training.muon import ConvolutionMuon

DECOUPLED_WEIGHT_DECAY = 0.05
PRETRAIN_WARMUP_SHARE = 0.05
TORCH_EPSILON = 1e-8


def pretraining_optimizer(kind: str, peak: float, steps: int) -> keras.Optimizer:
    if kind == "muon":
        # Its steps have a fixed length, so it needs no warm-up; a straight fall leaves the last sizes a rate.
        return _muon(schedules.PolynomialDecay(peak, steps, end_learning_rate=0.0))
    warmup = round(PRETRAIN_WARMUP_SHARE * steps)
    rate = schedules.CosineDecay(peak / 10, steps - warmup, warmup_target=peak, warmup_steps=warmup)
    return keras.optimizers.AdamW(rate, weight_decay=DECOUPLED_WEIGHT_DECAY, epsilon=TORCH_EPSILON)


def meta_optimizer(kind: str, start: float, schedule: str, steps: int, halve_every: int) -> keras.Optimizer:
    if schedule == "cosine":
        rate = schedules.CosineDecay(start, max(steps, 1))
    else:
        rate = schedules.ExponentialDecay(
            start, halve_every, 0.5 if schedule == "halve" else 1.0, staircase=True
        )
    if kind == "sgd":
        return keras.optimizers.SGD(rate, momentum=0.9, nesterov=True)
    if kind == "muon":
        return _muon(rate)
    return keras.optimizers.Adam(rate, epsilon=TORCH_EPSILON)


def _muon(rate: schedules.LearningRateSchedule) -> keras.Optimizer:
    return ConvolutionMuon(
        rate,
        momentum=0.9,
        weight_decay=DECOUPLED_WEIGHT_DECAY,
        adam_weight_decay=DECOUPLED_WEIGHT_DECAY,
        epsilon=TORCH_EPSILON,
    )

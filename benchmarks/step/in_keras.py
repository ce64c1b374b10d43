"""The Keras contestants: `python -m benchmarks.step.in_keras WORKLOAD DATA KIND PRECISION`."""

import sys
from typing import Any
from unittest import mock

import keras
import tensorflow as tf

from benchmarks.step.workloads import ENDLESS, MATMUL_SIDE, Turns, workload_config
from fewshot_tf.backbones.backbone import Backbone, Shape
from fewshot_tf.methods.learner import Learner
from fewshot_tf.runs.folder import records_for
from fewshot_tf.training import compiling
from fewshot_tf.training.devices import choose_devices
from fewshot_tf.training.pretraining import PretrainingClassifier
from fewshot_tf.training.samplers import make_samplers
from fewshot_tf.training.starting_weights import new_model
from pipelines.datasets import classification_stream, episode_stream


class PlainConv4(Backbone):
    """As one would write it."""

    def build(self, input_shape: Shape) -> None:
        self.stack = keras.Sequential([keras.Input(input_shape[1:])])
        for _ in range(4):
            self.stack.add(keras.layers.Conv2D(64, 3, padding="same"))
            self.stack.add(keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5))
            self.stack.add(keras.layers.ReLU())
            self.stack.add(keras.layers.MaxPool2D())

    def maps(self, inputs: tf.Tensor, training: bool, seed: tf.Tensor | None) -> tf.Tensor:
        return self.stack(inputs, training=training)

    def pool(self, maps: tf.Tensor) -> tf.Tensor:
        return tf.reduce_max(maps, axis=[1, 2])


def train(workload: str, data: str, kind: str, precision: str) -> None:
    config = workload_config(workload, data, precision=precision)
    devices, records = choose_devices(precision), records_for(config)
    if kind == "plain":
        mock.patch(
            "fewshot_tf.methods.assembly.make_backbone", lambda *_: PlainConv4(name="backbone")
        ).start()
    model = new_model(config)
    learner: Learner = model
    if workload == "pretraining":
        learner = PretrainingClassifier(model.embedding, config.size, len(records.classes_in("train")))
        compiling.compile_for_pretraining(learner, config, devices)
        steps = classification_stream(records, 0, ENDLESS, config.pretrain_batch, config.pretrain_augment)
    else:
        compiling.compile_for_meta_training(learner, config, devices)
        sampler: Any = make_samplers(config, records).train
        steps = episode_stream(records, sampler, ENDLESS, 1, config.augment)
    if kind == "preloaded":
        steps = tf.data.Dataset.from_tensors(next(iter(steps))).repeat(len(ENDLESS))
    turns = keras.callbacks.LambdaCallback(on_train_batch_end=Turns())
    learner.fit(steps, callbacks=[turns], shuffle=False, verbose=0)


def multiply(precision: str) -> None:
    matrix, turns = tf.cast(tf.random.normal([MATMUL_SIDE] * 2), precision), Turns()
    product = tf.function(lambda first, second: first @ second)
    while True:
        product(matrix, matrix)
        turns()


if __name__ == "__main__":
    multiply(sys.argv[4]) if sys.argv[3] == "matmul" else train(*sys.argv[1:])

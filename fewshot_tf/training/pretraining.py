"""The plain classifier that pre-trains a backbone on the training classes."""

import keras
import tensorflow as tf

from fewshot_tf.backbones.backbone import Backbone
from fewshot_tf.methods.learner import Learner


class PretrainingClassifier(Learner):
    def __init__(self, backbone: Backbone, size: int, classes: int) -> None:
        super().__init__(name="fewshot")
        self.backbone = backbone
        self.classifier = keras.layers.Dense(classes, name="classifier")
        self.build(backbone.pool(backbone(tf.zeros([1, size, size, 3]))).shape)

    def build(self, feature_shape: tf.TensorShape) -> None:
        self.classifier.build(feature_shape)

    @property
    def logged(self) -> list[str]:
        return ["loss", "accuracy"]

    def call(self, pictures: tf.Tensor, training: bool = False, seed: tf.Tensor | None = None) -> tf.Tensor:
        return self.classifier(self.backbone.pool(self.backbone(pictures, training=training, seed=seed)))

    def measure(self, inputs: tf.Tensor, labels: tf.Tensor, seed: tf.Tensor | None) -> dict[str, tf.Tensor]:
        logits = self(inputs, training=seed is not None, seed=seed)
        return {
            "loss": tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits),
            "accuracy": tf.cast(tf.argmax(logits, -1, labels.dtype) == labels, tf.float32),
        }

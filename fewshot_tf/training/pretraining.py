"""The plain classifier that pre-trains a backbone on the training classes."""

from typing import Any

import keras
import tensorflow as tf

from fewshot_tf.layers import geometry
from fewshot_tf.methods.embedding import Embedding
from fewshot_tf.methods.learner import Learner

COSINE_SCALE = 10.0


class PretrainingClassifier(Learner):
    """`cosine` gives Baseline++'s classifier (Chen et al., 2019): scaled cosines to its weights."""

    def __init__(self, embedding: Embedding, size: int, classes: int, cosine: bool = False) -> None:
        super().__init__(name="fewshot", dtype="float32")
        self.backbone, self.embedding, self.cosine = embedding.backbone, embedding, cosine
        self.classifier = keras.layers.Dense(classes, use_bias=not cosine, dtype="float32", name="classifier")
        self.build(embedding.pool(embedding.maps(tf.zeros([1, size, size, 3]))).shape)

    def build(self, feature_shape: tf.TensorShape) -> None:
        self.classifier.build(feature_shape)

    def parts(self) -> dict[str, keras.Layer]:
        return {"backbone": self.backbone}

    def named_weights(self) -> dict[str, keras.Variable]:
        return super().named_weights() | {f"classifier/{w.name}": w for w in self.classifier.weights}

    def call(self, pictures: tf.Tensor, training: bool = False, seed: tf.Tensor | None = None) -> tf.Tensor:
        vectors = self.embedding.pool(self.embedding.maps(pictures, training, seed))
        if self.cosine:
            return COSINE_SCALE * geometry.cosines(vectors, tf.transpose(self.classifier.kernel))
        return self.classifier(vectors)

    def forward(self, inputs: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        return self(inputs, training=seed is not None, seed=seed)

    def compute_loss(
        self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None, training: bool = True
    ) -> tf.Tensor:
        self.log("accuracy", tf.cast(tf.argmax(y_pred, -1, y.dtype) == y, tf.float32))
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(y, y_pred)
        return tf.nn.compute_average_loss(losses) + self.regularisation()

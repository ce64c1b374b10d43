"""A user's package: a backbone, an adapter, a head and a loss, written against the public names alone."""

import keras
import tensorflow as tf

import fewshot_tf as fs


class Shade(keras.layers.Layer):
    def call(self, pixels):
        return 1 - pixels / 255


class Projection(fs.layers.Adapter):
    def __init__(self, units=12, **kwargs):
        super().__init__(**kwargs)
        self.dense, self.dropout = keras.layers.Dense(units), keras.layers.Dropout(0.1)

    def call(self, episode, training=False):
        support, query = (
            self.dropout(self.dense(x), training=training) for x in (episode.support, episode.query)
        )
        return episode._replace(support=support, query=query)


class ScaledCosine(fs.heads.Head):
    def build(self, episode_shape):
        self.scale = self.add_weight((), "ones")

    def scores(self, episode):
        return self.scale * fs.layers.geometry.cosines(episode.query, fs.layers.geometry.prototypes(episode))


class ShortFeatures(fs.losses.EpisodeLoss):
    def call(self, episode, labels):
        return tf.reduce_mean(tf.square(episode.query), axis=[1, 2, 3])


def backbone():
    layers = [
        Shade(),
        keras.layers.Conv2D(8, 3, 2),
        keras.layers.BatchNormalization(momentum=0.5),
        keras.layers.ReLU(),
    ]
    return keras.Sequential(
        [keras.Input((16, 16, 3)), *layers, keras.layers.Dropout(0.1), keras.layers.Flatten()]
    )


def method():
    return {"adapters": [Projection()], "head": ScaledCosine(0.1), "extra_losses": [ShortFeatures(0.01)]}


def melr_of_my_own():
    adapters, head = [fs.layers.EpisodeAttention(output_dropout=0.2)], fs.heads.Prototypes(3.0)
    return {"adapters": adapters, "head": head, "extra_losses": [fs.losses.Consistency(0.7, 5.0)]}

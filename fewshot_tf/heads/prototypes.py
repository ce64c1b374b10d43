"""Heads that give a query the class of the nearest prototype."""

import tensorflow as tf

from fewshot_tf.heads.head import Head
from fewshot_tf.layers import geometry
from pipelines.episode import Episode


class Prototypes(Head):
    """Prototypical networks (Snell et al., 2017): minus the squared distance to each class mean."""

    def scores(self, episode: Episode) -> tf.Tensor:
        return -geometry.squared_distances(episode.query, geometry.prototypes(episode))


class UnsquaredPrototypes(Prototypes):
    """EAEN Eq. 5–6: minus the plain distance, kept off zero, where the root has no gradient."""

    def scores(self, episode: Episode) -> tf.Tensor:
        return -tf.sqrt(1e-8 - super().scores(episode))


class SimpleShot(Prototypes):
    """SimpleShot's CL2N (Wang et al., 2019): prototypes of centred features at unit length."""

    def scores(self, episode: Episode) -> tf.Tensor:
        return super().scores(self.centred(episode))

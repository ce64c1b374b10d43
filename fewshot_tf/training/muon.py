"""Muon (Jordan et al., 2024) for convolution kernels, which Keras's own leaves to AdamW."""

import keras
import tensorflow as tf


class ConvolutionMuon(keras.optimizers.Muon):
    """Steps along each kernel's momentum with its singular values made equal; AdamW for the rest."""

    def _should_use_adamw(self, variable: keras.Variable) -> bool:
        return len(variable.shape) != 4

    def _muon_update_step(
        self, gradient: tf.Tensor, kernel: tf.Variable, rate: tf.Tensor, momentum: keras.Variable
    ) -> None:
        moving = self.momentum * momentum + gradient
        self.assign(momentum, moving)
        direction = tf.reshape(gradient + self.momentum * moving, [-1, kernel.shape[-1]])
        step = self.lr_adjust(self.zeropower_via_newtonschulz5(direction, self.ns_steps))
        self.assign_sub(kernel, rate * tf.reshape(step, kernel.shape))

"""`train`, in a worker that is killed between two checkpoints. A kill from outside could come too late."""

import os
import signal

import keras

from fewshot_tf import train
from fewshot_tf.training.phase import Phase

LAST_STEP = 12


def die_after_last_step(batch, logs):
    if batch + 1 == LAST_STEP:
        os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    fit = Phase._fit
    dying = keras.callbacks.LambdaCallback(on_train_batch_end=die_after_last_step)
    Phase._fit = lambda phase, steps: fit(phase, steps, dying)
    train.main()

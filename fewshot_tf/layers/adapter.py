"""What all adapters share."""

from fewshot_tf.layers.part import Part


class Adapter(Part):
    """From an `Episode` of features to an `Episode` of adapted ones. Subclasses write `call(episode)`.

    `call` also receives `training`, and the step's stateless `seed`, if it names them.
    """

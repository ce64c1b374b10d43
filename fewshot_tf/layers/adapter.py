"""What all adapters share."""

from fewshot_tf.layers.part import Part


class Adapter(Part):
    """From an `Episode` of features to an `Episode` of adapted ones. Subclasses write `call(episode)`.

    `call` also receives `training`, and the step's stateless `seed`, if it names them.

    Examples:
        >>> class UnitLength(fs.layers.Adapter):
        ...     def call(self, episode):
        ...         return fs.layers.geometry.with_items(episode, keras.ops.normalize)
        >>> episode = fs.Episode.from_arrays([[4, 1], [1, 4]], ["a", "b"], [[0, 3]])
        >>> UnitLength()(episode).query.numpy().round(3).tolist()
        [[[[0.0, 1.0]]]]
    """

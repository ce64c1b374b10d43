"""What every method must do, as checks that you can run on your own."""

import functools
import tempfile
from pathlib import Path
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf
from scipy.special import softmax

from fewshot_tf.config.config import make_config
from fewshot_tf.exporting.episode_signature import EPISODE_INPUTS, classify_episodes
from fewshot_tf.methods.model import FewShotModel
from fewshot_tf.methods.model_file import load_model, plain_copy, save_model
from pipelines.episode import Episode

__all__ = ["MethodContract", "check_method"]

WAY = 3
SHOT = 2
QUERY = 8


class MethodContract:
    """A base for pytest's test classes. It trains the method once, on a small task, and then checks it.

    Attributes:
        method: a listed name, or `pkg.module:function`.
        settings: any others of `train`, such as `backbone` or a larger `size` for a head that reads maps.
        steps: how long it may take to learn the task.

    Examples:
        >>> class TestProtoNet(fs.testing.MethodContract):
        ...     method = "protonet"
        >>> TestProtoNet().test_renaming_the_classes_renames_the_answer()
    """

    method: ClassVar[str]
    settings: ClassVar[dict[str, Any]] = {}
    steps: ClassVar[int] = 60

    def test_it_learns_a_learnable_task(self) -> None:
        accuracy = self._accuracy(*self._task(1, 20))
        assert accuracy > 0.85, f"It gets {accuracy:.0%} of a task that one colour decides."
        if self.steps:
            _, before = self._trained()
            assert before < 0.7, f"It got {before:.0%} untrained, so this shows nothing."

    def test_it_scores_chance_on_noise(self) -> None:
        accuracy = self._accuracy(*self._task(3, 60, informative=False))
        assert abs(accuracy - 1 / WAY) < 0.05, f"It gets {accuracy:.0%} from pictures that say nothing."

    def test_renaming_the_classes_renames_the_answer(self) -> None:
        episode = self._features()
        renamed = episode._replace(support_labels=episode.support_labels[..., ::-1])
        np.testing.assert_allclose(self._chances(renamed)[..., ::-1], self._chances(episode), atol=1e-3)

    def test_order_matters_exactly_if_it_says_so(self) -> None:
        episode = self._features()
        reversed_episode = Episode(*(part[:, :, ::-1] for part in episode))
        turned_back = self._chances(reversed_episode)[:, :, ::-1]
        matters = not np.allclose(turned_back, self._chances(episode), atol=1e-3)
        assert matters == self._model.order_sensitive, f"Declare `order_sensitive = {matters}`."

    def test_other_queries_matter_exactly_if_it_says_so(self) -> None:
        episode = self._features()
        others = np.concatenate([episode.query[:, :, :2], episode.query[::-1, :, 2:] * 2], axis=2)
        as_drawn = self._logits(episode)[:, :, :2]
        among_others = self._logits(episode._replace(query=others))[:, :, :2]
        matters = not np.allclose(as_drawn, among_others, atol=1e-5)
        assert matters == self._model.transductive, f"Declare `transductive = {matters}`."

    def test_other_sizes_work_exactly_if_it_says_so(self) -> None:
        episode = self._features()
        try:
            found = self._chances(padded(episode))[:, :, : WAY * QUERY, :WAY]
        except (ValueError, tf.errors.InvalidArgumentError):
            if self._model.fixed_size:
                return
            raise
        assert not self._model.fixed_size, "It takes other sizes. Declare `fixed_size = False`."
        np.testing.assert_allclose(found, self._chances(episode), atol=1e-3, err_msg="It ignores a mask.")
        one_query = episode._replace(query=episode.query[:, :, :1], query_mask=episode.query_mask[:, :, :1])
        assert np.isfinite(self._chances(one_query)).all(), "A lone query gives NaN."

    def test_it_survives_save_and_load(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            save_model(self._model, Path(folder, "model.keras"))
            loaded = load_model(folder)
        episode, _ = self._task(4, 2)
        np.testing.assert_array_equal(loaded(episode).logits, self._model(episode).logits)

    def test_its_serving_graph_agrees(self) -> None:
        model = self._model
        episode, _ = self._task(5, 2, informative=False)

        def encode(files: tf.Tensor, _names: tf.Tensor) -> tf.Tensor:
            return model.encode(tf.reshape(tf.io.decode_raw(files, tf.uint8), [-1, *episode.query.shape[3:]]))

        def as_files(pictures: np.ndarray) -> list[list[bytes]]:
            return [[picture.astype(np.uint8).tobytes() for picture in task[0]] for task in pictures]

        serve = tf.function(
            functools.partial(classify_episodes, model, embed=encode), EPISODE_INPUTS, autograph=False
        )
        labels = episode.support_labels[:, 0].argmax(-1).astype(str)
        served = serve(as_files(episode.support), labels, as_files(episode.query))
        np.testing.assert_allclose(
            served["probabilities"][..., :WAY], self._chances(episode)[:, 0], atol=1e-3
        )

    @classmethod
    @functools.cache
    def _trained(cls) -> tuple[FewShotModel, float]:
        """The model, and its accuracy before training."""
        shape = {"way": WAY, "train_way": WAY, "shot": SHOT, "query": QUERY, "train_query": QUERY}
        config = make_config(**{"size": 16, "ink": False, **cls.settings, **shape}, method=cls.method)
        keras.utils.set_random_seed(0)
        model = FewShotModel(config, config.train_shape)
        episode, labels = _colour_task(1, 20, config.size)
        before = float(np.mean(np.argmax(model(episode).logits, -1) == labels))
        if cls.steps:
            # No gradient passes through a frozen head, so prototypes train its backbone.
            is_frozen = config.assembly().has_untrainable_head
            learner = FewShotModel(backbone=model.backbone, pooling=config.pooling) if is_frozen else model
            learner.compile(keras.optimizers.Adam(3e-3))
            tasks = _colour_task(0, cls.steps, config.size, config.views)
            episodes = tf.data.Dataset.from_tensor_slices(tasks)
            learner.fit(episodes.batch(1, drop_remainder=True), shuffle=False, verbose=0)
            model.head.centre.assign(learner.head.centre)
        return plain_copy(model), before

    @property
    def _model(self) -> FewShotModel:
        return self._trained()[0]

    def _task(self, seed: int, tasks: int, informative: bool = True) -> tuple[Episode, np.ndarray]:
        return _colour_task(seed, tasks, self._model.framing.size, informative=informative)

    def _features(self) -> Episode:
        episode, _ = self._task(2, 4, informative=False)

        def encoded(pictures: np.ndarray) -> np.ndarray:
            rows = self._model.encode(pictures.reshape(-1, *pictures.shape[3:]))
            return np.reshape(rows, (*pictures.shape[:3], -1))

        return episode._replace(support=encoded(episode.support), query=encoded(episode.query))

    def _logits(self, episode: Episode) -> np.ndarray:
        return np.asarray(self._model(episode).logits)

    def _chances(self, episode: Episode) -> np.ndarray:
        return softmax(self._logits(episode), axis=-1)

    def _accuracy(self, episode: Episode, labels: np.ndarray) -> float:
        return float(np.mean(self._logits(episode).argmax(-1) == labels))


def check_method(method: str, *, steps: int = MethodContract.steps, **settings: Any) -> None:
    """Run all of `MethodContract` without pytest.

    Args:
        method: a listed name, or `pkg.module:function`.
        steps: how long it may take to learn the task.
        **settings: any others of `train`.

    Raises:
        AssertionError: at the first check that fails.

    Examples:
        >>> fs.testing.check_method("protonet")
    """
    attributes = {"method": method, "settings": settings, "steps": steps}
    contract = type("Contract", (MethodContract,), attributes)()
    for name in vars(MethodContract):
        if name.startswith("test_"):
            getattr(contract, name)()


def padded(episode: Episode, supports: int = 2, queries: int = 3, classes: int = 1) -> Episode:
    """The same episode of features with masked-out junk after its support, queries and classes."""

    def pad(part: np.ndarray, count: int, value: int, last: int = 0) -> np.ndarray:
        return np.pad(part, [(0, 0), (0, 0), (0, count), (0, last)][: part.ndim], constant_values=value)

    return Episode(
        pad(episode.support, supports, 7),
        pad(episode.support_labels, supports, 0, classes),
        pad(episode.support_mask, supports, 0),
        pad(episode.query, queries, 9),
        pad(episode.query_mask, queries, 0),
    )


def _colour_task(
    seed: int, tasks: int, size: int, views: int = 1, informative: bool = True
) -> tuple[Episode, np.ndarray]:
    """Flat pictures whose red tells the class, drowned in random green and blue; and the queries' labels."""
    random = np.random.default_rng(seed)
    reds = random.permuted(np.tile([88, 128, 168], (tasks, 1, 1)), axis=-1)
    support_labels = np.tile(np.arange(WAY).repeat(SHOT), (tasks, views, 1))
    labels = random.permuted(np.tile(np.arange(WAY).repeat(QUERY), (tasks, views, 1)), axis=-1)

    def pictures(classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        colours = random.integers(256, size=(*classes.shape, 3)).astype(np.float32)
        if informative:
            colours[..., 0] = np.take_along_axis(reds, classes, -1)
        return np.tile(colours[..., None, None, :], (size, size, 1)), np.ones(classes.shape, np.float32)

    support, support_mask = pictures(support_labels)
    query, query_mask = pictures(labels)
    one_hot = np.eye(WAY, dtype=np.float32)[support_labels]
    return Episode(support, one_hot, support_mask, query, query_mask), labels.astype(np.int32)

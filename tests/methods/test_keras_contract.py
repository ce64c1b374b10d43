"""`FewShotModel` and its parts, used as any other Keras objects would be."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import log_softmax

import fewshot_tf as fs
from tests.synthetic import feature_episode, randomised


def small_backbone(**dense):
    return keras.Sequential(
        [
            keras.layers.Rescaling(1 / 255),
            keras.layers.GlobalAveragePooling2D(),
            keras.layers.Dense(8, **dense),
        ]
    )


def compiled(regulariser=None, **options):
    keras.utils.set_random_seed(0)
    model = fs.FewShotModel(
        backbone=small_backbone(kernel_regularizer=regulariser), head=fs.heads.Prototypes(0.01), size=4
    )
    model.compile(keras.optimizers.SGD(0.1), **options)
    return model


@pytest.fixture(scope="module")
def arrays():
    labels = np.arange(6).repeat(12)
    random = np.random.default_rng(0)
    pictures = random.uniform(60, 200, (6, 1, 1, 3))[labels] + random.normal(0, 60, (72, 4, 4, 3))
    return np.uint8(pictures.clip(0, 255)), labels


@pytest.fixture(scope="module")
def batch(arrays):
    return next(fs.episode_dataset(*arrays, way=3, query=4, tasks=2).as_numpy_iterator())


def query_losses(model, episode, labels):
    return -np.take_along_axis(log_softmax(model(episode).logits, -1), labels[..., None], -1)[..., 0]


def test_fit_calibrates_a_head_with_each_tasks_classes_apart(batch, monkeypatch):
    monkeypatch.setattr(fs.heads.Head, "calibrate", lambda self, *sample: found.extend(sample))
    found, (episode, labels) = [], batch
    (model := compiled()).fit(episode, labels, verbose=0)
    np.testing.assert_allclose(found[0], model.embed(episode.query.reshape(-1, 4, 4, 3)), atol=1e-6)
    np.testing.assert_array_equal(found[1], (labels + 3 * np.arange(2)[:, None, None]).ravel())


def test_any_keras_backbone_fits_saves_and_goes_on_training(arrays, tmp_path):
    backbone = keras.Sequential([keras.layers.Rescaling(1 / 255), keras.layers.Conv2D(8, 3)])
    model = fs.FewShotModel(
        backbone=backbone,
        adapters=[fs.layers.EpisodeAttention()],
        head=fs.heads.Prototypes(),
        extra_losses=[fs.losses.Consistency(weight=0.3)],
    )
    model.compile(optimizer="adam", backbone_optimizer="sgd", seed=3)
    episodes = fs.episode_dataset(*arrays, way=3, query=4, views=2)
    logs = model.fit(episodes, steps_per_epoch=5, verbose=0).history
    assert list(logs) == sorted(["loss", "accuracy", "classification", "consistency"])
    assert logs["loss"][0] == pytest.approx(logs["classification"][0] + 0.3 * logs["consistency"][0])
    queries = np.concatenate([episode.query for episode, _ in episodes.take(43)]).reshape(-1, 4, 4, 3)
    np.testing.assert_allclose(model.head.centre, np.mean(model.embed(queries), 0), atol=1e-5)
    assert np.abs(model.head.centre).max() > 0.1
    model.save(tmp_path / "mine.keras")
    episode, labels = next(iter(episodes))
    loaded = keras.models.load_model(tmp_path / "mine.keras")
    for other in (loaded, fs.load_model(tmp_path / "mine.keras")):
        np.testing.assert_array_equal(other(episode).logits, model(episode).logits)
    assert int(loaded.optimizer.iterations) == 5 and loaded.extra_losses[0].weight == 0.3
    assert np.isfinite(loaded.train_on_batch(episode, labels)).all()
    np.testing.assert_allclose(
        model.predict(episodes, steps=2, verbose=0).logits[:1], model(episode).logits, atol=1e-5
    )


@pytest.mark.parametrize(
    ("loss", "factor"),
    [
        (None, 1),
        ("sparse_categorical_crossentropy", 1),
        (keras.losses.CategoricalCrossentropy(from_logits=True), 1),
        (lambda y, logits: 3 * keras.losses.sparse_categorical_crossentropy(y, logits, True), 3),
    ],
)
def test_the_compiled_loss_and_sample_weights_count(batch, loss, factor):
    model, weights = compiled(loss=loss), np.float32([0.5, 2])
    expected = factor * np.mean(weights[:, None, None] * query_losses(model, *batch))
    assert model.train_on_batch(*batch, weights, return_dict=True)["loss"] == pytest.approx(expected, 1e-4)


def test_queries_of_no_weight_teach_nothing(batch):
    model = compiled()
    before = model.snapshot()
    model.train_on_batch(*batch, np.zeros(batch[1].shape))
    np.testing.assert_equal(model.snapshot(), before)


def test_compiled_metrics_see_the_real_queries_alone(batch):
    episode, labels = batch
    episode = episode._replace(query_mask=np.arange(12) < np.full((2, 1, 1), 7))
    model = compiled(metrics=[keras.metrics.SparseCategoricalCrossentropy(from_logits=True, name="nll")])
    logs = model.test_on_batch(episode, labels, return_dict=True)
    assert logs["nll"] == pytest.approx(query_losses(model, episode, labels)[..., :7].mean(), 1e-4)
    assert logs["nll"] == pytest.approx(logs["loss"], 1e-4)


def test_regularisers_count(batch):
    plain, penalised = (
        compiled(),
        compiled(keras.regularizers.L2(0.5)),
    )
    kernel = plain.backbone.weights[0].numpy()
    gap = penalised.train_on_batch(*batch)[0] - plain.train_on_batch(*batch)[0]
    assert gap == pytest.approx(0.5 * np.sum(kernel**2), 1e-4)
    np.testing.assert_allclose(
        penalised.backbone.weights[0] - plain.backbone.weights[0], -0.1 * kernel, atol=1e-5
    )


def test_a_frozen_conv_norm_keeps_its_statistics():
    layer, pictures = fs.layers.ConvNorm(4), tf.random.normal([2, 6, 6, 3]) + 3
    expected = layer(pictures)
    layer.trainable = False
    np.testing.assert_array_equal(layer(pictures, training=True), expected)
    assert not layer.moving_mean.numpy().any()


def test_parts_load_inside_a_functional_model(tmp_path):
    episode, _ = feature_episode()
    inputs = fs.Episode(*(keras.Input(part.shape[1:]) for part in episode))
    adapted = fs.layers.EpisodeGate(order_free=True)(fs.layers.EpisodeAttention(keys="all")(inputs))
    model = randomised(keras.Model(list(inputs), fs.heads.Ridge(0.3, penalty=2)(adapted)))
    model.save(tmp_path / "m.keras")
    np.testing.assert_array_equal(
        keras.models.load_model(tmp_path / "m.keras")(list(episode)), model(list(episode))
    )


@pytest.mark.parametrize("name", ["EpisodeAttention", "EpisodeGate", "SemiPrototypes", "LabelPropagation"])
def test_masks_may_be_boolean(name):
    episode, _ = feature_episode()
    episode.query_mask[..., -2:] = 0
    part = getattr(fs.layers if name.startswith("Episode") else fs.heads, name)()
    flags = episode._replace(support_mask=episode.support_mask > 0, query_mask=episode.query_mask > 0)
    np.testing.assert_equal(*(tf.nest.map_structure(np.asarray, part(each)) for each in (flags, episode)))


def test_a_method_that_is_passed_to_config_counts():
    model = fs.FewShotModel(fs.Config(method="ea-tpn", size=16))
    assert model.transductive and model.gate and isinstance(model.head, fs.heads.LabelPropagation)
    assert model.head.temperature == 1
    assert fs.Config(method="melr", consistency="none").consistency == "none"


def test_a_config_builds_the_method_that_it_names():
    config = fs.Config(shot=5, size=16)
    model = fs.FewShotModel(config)
    assert config.method == "melr" and config.views == 2
    assert [type(part) for part in model.adapters] == [fs.layers.EpisodeAttention]
    assert [type(part) for part in model.extra_losses] == [fs.losses.Consistency]


def test_parts_are_given_by_keyword():
    with pytest.raises(fs.UserError, match="by keyword"):
        fs.FewShotModel(small_backbone())


class Subclassed(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.stack = keras.Sequential([keras.Input((4, 4, 3)), keras.layers.Conv2D(8, 3)])

    def call(self, pixels):
        return self.stack(pixels / 255)


def functional(shape):
    pixels = keras.Input(shape)
    return keras.Model(pixels, keras.layers.Conv2D(8, 3)(keras.layers.Rescaling(1 / 255)(pixels)))


def sequential(*first):
    return keras.Sequential([*first, keras.layers.Rescaling(1 / 255), keras.layers.Conv2D(8, 3)])


BACKBONE_KINDS = {
    "sequential": sequential,
    "sequential with an input": lambda: sequential(keras.Input((4, 4, 3))),
    "sequential with an input of any size": lambda: sequential(keras.Input((None, None, 3))),
    "nested sequential with an input": lambda: keras.Sequential([sequential(keras.Input((4, 4, 3)))]),
    "functional": lambda: functional((4, 4, 3)),
    "functional of any size": lambda: functional((None, None, 3)),
    "subclassed": Subclassed,
}


@pytest.mark.parametrize("kind", BACKBONE_KINDS)
def test_every_kind_of_keras_backbone_trains_saves_and_loads(kind, batch, tmp_path):
    model = fs.FewShotModel(backbone=BACKBONE_KINDS[kind]())
    model.compile("sgd")
    model.fit(*batch, verbose=0)
    model.save(tmp_path / "mine.keras")
    for load in (fs.load_model, keras.models.load_model):
        np.testing.assert_array_equal(load(tmp_path / "mine.keras")(batch[0]).logits, model(batch[0]).logits)


def test_an_episode_from_arrays_sorts_its_labels():
    episode = fs.Episode.from_arrays([[0, 1], [1, 0], [1, 0.2]], ["pear", "fig", "fig"], [[0.1, 0.9], [1, 0]])
    assert np.argmax(fs.heads.Prototypes()(episode), -1).tolist() == [[[1, 0]]]
    with pytest.raises(fs.UserError, match="one label for each"):
        fs.Episode.from_arrays([[0, 1]], [0, 1], [[0, 1]])


def test_episodes_come_from_the_split_that_is_named(demo_records):
    def hashes(split):
        ((episode, _),) = fs.episode_dataset("demo", split=split, query=2, steps=1).as_numpy_iterator()
        return {picture.tobytes() for picture in episode.query[0, 0]}

    tested = {picture.tobytes() for picture in demo_records.read(demo_records.pictures_in("test"))}
    assert hashes("test") <= tested and hashes("train").isdisjoint(tested)


def test_a_file_with_a_lambda_is_refused(tmp_path):
    backbone = keras.Sequential([keras.layers.Lambda(lambda pixels: pixels / 255)])
    fs.FewShotModel(backbone=backbone, size=4).save(tmp_path / "model.keras")
    with pytest.raises(fs.UserError, match="Lambda layer"):
        fs.load_model(tmp_path)

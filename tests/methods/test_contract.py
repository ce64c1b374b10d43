"""What every registered method must do. A new line in the registry is covered without more."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from fewshot_tf import FewShotModel, load_model, make_config
from fewshot_tf.methods.model_file import plain_copy, save_model
from fewshot_tf.methods.registry import METHODS
from fewshot_tf.serving.episode_signature import EPISODE_INPUTS, classify_episodes
from pipelines.episode import Episode
from tests.synthetic import encoded, episode_of, padded, softmax

WAY, SHOT, QUERY, SIZE = 3, 2, 8, 16
SETTINGS = {name: {"method": name} for name in METHODS} | {
    "ceam with the gate": {"method": "ceam", "gate": "order-free"},
    "cecr with tpn": {"method": "tpn", "views": 2, "consistency": "kd"},
}


def colour_task(seed, tasks, views=1, informative=True):
    """Flat pictures whose red tells the class, drowned in random green and blue."""
    rng = np.random.default_rng(seed)
    reds = rng.permuted(np.tile([88, 128, 168], (tasks, 1, 1)), axis=-1)
    support_labels = np.tile(np.arange(WAY).repeat(SHOT), (tasks, views, 1))
    labels = rng.permuted(np.tile(np.arange(WAY).repeat(QUERY), (tasks, views, 1)), axis=-1)

    def pictures(classes):
        colours = rng.integers(256, size=(*classes.shape, 3))
        if informative:
            colours[..., 0] = np.take_along_axis(reds, classes, -1)
        return np.broadcast_to(colours[..., None, None, :], (*classes.shape, SIZE, SIZE, 3))

    return episode_of(pictures(support_labels), support_labels, pictures(labels), WAY), np.int32(labels)


def embedded(model, episode):
    def features(pictures):
        return np.asarray(model.embed(pictures.reshape(-1, SIZE, SIZE, 3))).reshape(*pictures.shape[:3], -1)

    return episode._replace(support=features(episode.support), query=features(episode.query))


def chances(model, episode):
    return softmax(np.asarray(model(episode).logits))


def accuracy(model, episode, labels):
    return np.mean(chances(model, episode).argmax(-1) == labels)


@pytest.fixture(scope="module", params=SETTINGS)
def trained(request):
    shape = {"way": WAY, "train_way": WAY, "shot": SHOT, "query": QUERY, "train_query": QUERY}
    config = make_config(**SETTINGS[request.param], **shape, size=SIZE, ink=False)
    keras.utils.set_random_seed(0)
    model = FewShotModel(config, config.train_shape)
    before = accuracy(model, *colour_task(1, 20))
    model.compile(keras.optimizers.Adam(3e-3))
    episodes = tf.data.Dataset.from_tensor_slices(colour_task(0, 60, config.views))
    model.fit(episodes.batch(1, drop_remainder=True), shuffle=False, verbose=0)
    return plain_copy(model), before


@pytest.fixture
def model(trained):
    return trained[0]


@pytest.fixture
def episode(model):
    return embedded(model, colour_task(2, 4, informative=False)[0])


def test_it_learns_a_learnable_task(trained):
    model, before = trained
    assert before < 0.7 and accuracy(model, *colour_task(1, 20)) > 0.85


def test_it_scores_chance_on_noise(model):
    assert accuracy(model, *colour_task(3, 60, informative=False)) == pytest.approx(1 / WAY, abs=0.05)


def test_renaming_the_classes_renames_the_answer(model, episode):
    renamed = episode._replace(support_labels=episode.support_labels[..., ::-1])
    np.testing.assert_allclose(chances(model, renamed)[..., ::-1], chances(model, episode), atol=1e-3)


def test_order_matters_exactly_if_it_says_so(model, episode):
    turned = chances(model, Episode(*(part[:, :, ::-1] for part in episode)))[:, :, ::-1]
    assert np.allclose(turned, chances(model, episode), atol=1e-3) != model.order_sensitive


def test_other_queries_matter_exactly_if_it_says_so(model, episode):
    others = np.concatenate([episode.query[:, :, :2], episode.query[::-1, :, 2:] * 2], axis=2)
    logits = [np.asarray(model(each).logits)[:, :, :2] for each in (episode, episode._replace(query=others))]
    assert np.allclose(*logits, atol=1e-5) != model.transductive


def test_other_sizes_work_exactly_if_it_says_so(model, episode):
    if model.fixed_size:
        with pytest.raises((ValueError, tf.errors.InvalidArgumentError)):
            model(padded(episode))
        return
    found = chances(model, padded(episode))[:, :, : WAY * QUERY, :WAY]
    np.testing.assert_allclose(found, chances(model, episode), atol=1e-3)
    one_query = episode._replace(query=episode.query[:, :, :1], query_mask=episode.query_mask[:, :, :1])
    assert np.isfinite(chances(model, one_query)).all()


def test_it_survives_save_and_load(model, tmp_path):
    save_model(model, tmp_path / "model.keras")
    episode, _ = colour_task(4, 2)
    np.testing.assert_array_equal(load_model(tmp_path)(episode).logits, model(episode).logits)


def test_its_serving_graph_agrees(model):
    def embed(files):
        pictures = tf.map_fn(tf.io.decode_png, files, fn_output_signature=tf.uint8)
        return model.embed(tf.reshape(pictures, [-1, SIZE, SIZE, 3]))

    episode, _ = colour_task(5, 2, informative=False)
    support, queries = (
        [[encoded(Image.fromarray(np.uint8(picture))) for picture in task[0]] for task in part]
        for part in (episode.support, episode.query)
    )
    names = episode.support_labels[:, 0].argmax(-1).astype(str)
    serve = tf.function(
        lambda *parts: classify_episodes(model, *parts, embed), EPISODE_INPUTS, autograph=False
    )
    served = serve(support, names, queries)["probabilities"]
    np.testing.assert_allclose(served, chances(model, episode)[:, 0], atol=1e-3)

"""The parts that read maps, against their papers' equations in plain loops."""

import itertools

import numpy as np
import pytest
from scipy.signal import correlate
from scipy.spatial.distance import cdist
from scipy.special import expit

import fewshot_tf as fs
from tests.synthetic import softmax, unit

SIDE, DIM, LABELS = 3, 6, np.array([0, 0, 1, 2, 2, 2])


@pytest.fixture
def task():
    random = np.random.default_rng(0)
    support, query = random.uniform(0, 2, (6, SIDE, SIDE, DIM)), random.uniform(0, 2, (4, SIDE, SIDE, DIM))
    return fs.Episode.from_arrays(support, LABELS, query), [support[c == LABELS] for c in range(3)], query


def answer(layer, episode):
    """Its output for the first task, once every weight has been given a random value."""
    layer(episode)
    random = np.random.default_rng(1)
    for weight in layer.weights:
        is_positive = weight.name in ("gamma", "moving_variance")
        weight.assign(random.uniform(*((0.5, 1.5) if is_positive else (-0.4, 0.4)), weight.shape))
    found = layer(episode)
    return np.asarray(found.query if isinstance(found, fs.Episode) else found)[0, 0]


def close(found, expected):
    assert np.ptp(expected, axis=-1).min() > 1e-3
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def places(maps):
    return maps.reshape(-1, maps.shape[-1])


def relu(values):
    return np.maximum(values, 0)


def conv_norm(layer, values, axes=(0, 1), mode="same"):
    """A convolution over two of the axes, then batch normalisation."""
    kernel, gamma, beta, mean, variance = (weight.numpy() for weight in layer.weights)
    shape = [kernel.shape[0] if axis in axes else 1 for axis in range(values.ndim - 1)]
    outputs = [
        sum(correlate(values[..., i], kernel[..., i, o].reshape(shape), mode) for i in range(kernel.shape[2]))
        for o in range(kernel.shape[3])
    ]
    return (np.stack(outputs, -1) - mean) / np.sqrt(variance + 1e-5) * gamma + beta


def test_relation_network(task):
    episode, classes, queries = task
    head = fs.heads.Relation(filters=4)
    found = answer(head, episode)

    def relation(shots, query):
        maps = np.concatenate([shots.mean(0), query], -1)
        for block in head.blocks:
            maps = relu(conv_norm(block, maps))
            starts = range(0, len(maps), 2)
            maps = np.array([[maps[r : r + 2, c : c + 2].max((0, 1)) for c in starts] for r in starts])
        hidden = maps.ravel() @ head.hidden.kernel.numpy() + head.hidden.bias.numpy()
        return (np.maximum(hidden, 0.2 * hidden) @ head.relation.kernel.numpy() + head.relation.bias.numpy())[
            0
        ]

    expected = np.array([[relation(shots, query) for shots in classes] for query in queries])
    close(found, expected)
    labels = np.array([[[0, 2, 1, 1]]])
    loss = head.classification_loss(episode, found[None, None], labels, episode.query_mask)
    np.testing.assert_allclose(loss, ((expit(expected) - np.eye(3)[labels]) ** 2).sum(-1).mean(), rtol=1e-4)


def test_dn4(task):
    episode, classes, queries = task

    def measure(shots, query):
        return sum(np.sort(unit(places(shots)) @ place)[-3:].sum() for place in unit(places(query)))

    expected = [[measure(shots, query) for shots in classes] for query in queries]
    close(answer(fs.heads.LocalNeighbours(temperature=1 / (3 * SIDE**2)), episode), expected)


def test_frn_and_its_auxiliary_loss(task):
    episode, classes, queries = task
    head = fs.heads.Reconstruction(temperature=1.0)
    found = answer(head, episode)
    alpha, beta, gamma = (float(weight.numpy()) for weight in head.trainable_weights)

    def error(s, q):
        weights = q @ s.T @ np.linalg.inv(s @ s.T + len(s) / DIM * np.exp(alpha) * np.eye(len(s)))  # Eq. 8
        return ((np.exp(beta) * weights @ s - q) ** 2).sum() / len(q)

    close(found, [[-gamma * error(places(shots), places(query)) for shots in classes] for query in queries])
    cosines = [(unit(places(a)) @ unit(places(b)).T).ravel() for a, b in itertools.combinations(classes, 2)]
    loss = fs.losses.Orthogonality()(episode, None)
    np.testing.assert_allclose(loss, np.mean(np.concatenate(cosines) ** 2), rtol=1e-4)


@pytest.mark.parametrize(("channels", "divisor"), [(64, 1), (640, 640**0.5)])
def test_frn_scales_resnet12s_maps_unless_it_was_stored_without(channels, divisor):
    maps = np.random.default_rng(0).uniform(0, 2, (4, 2, 2, channels))

    def scores(head, maps):
        return head(fs.Episode.from_arrays(maps[:2], [0, 1], maps[2:]))

    stored = fs.heads.Reconstruction.from_config({"temperature": 16.0})
    today = fs.heads.Reconstruction.from_config(fs.heads.Reconstruction().get_config())
    np.testing.assert_allclose(scores(today, maps), scores(stored, maps / divisor), rtol=1e-4)


@pytest.mark.parametrize("most_channels", [DIM, 4])
def test_deepbdc(task, most_channels):
    episode, _, queries = task
    layer = fs.layers.DistanceCovariance(most_channels)
    found = answer(layer, episode)

    def pooled(maps):
        channels = places(maps if most_channels == DIM else relu(conv_norm(layer.reduce, maps))).T
        a = np.sqrt(np.exp(layer.log_scale.numpy()) * cdist(channels, channels, "sqeuclidean") + 1e-5)
        return (a - a.mean(0) - a.mean(1)[:, None] + a.mean())[np.triu_indices(len(a))]

    close(found, [pooled(query) for query in queries])


def test_renets_self_correlation(task):
    episode, _, queries = task
    layer = fs.layers.SelfCorrelation(filters=4)
    np.testing.assert_allclose(layer(episode).query, episode.query)
    found = answer(layer, episode)

    def relations(maps):
        padded, result = np.pad(unit(maps), [(2, 2), (2, 2), (0, 0)]), np.zeros((SIDE, SIDE, 4))
        for row, column in np.ndindex(SIDE, SIDE):
            window = padded[row : row + 5, column : column + 5] * unit(maps[row, column])
            for block in layer.blocks:
                window = relu(conv_norm(block, window, mode="valid"))
            result[row, column] = window
        return conv_norm(layer.widen, result)

    close(found, [relu(query + relations(query)) for query in queries])


def test_renets_cross_correlation(task):
    episode, classes, queries = task
    head = fs.heads.CrossCorrelation(temperature=0.2, attention_temperature=0.5)
    found = answer(head, episode._replace(query=episode.query[:, :, :1]))

    def convolved(values):
        for number, block in enumerate(head.matching):
            values = relu(conv_norm(block.first, relu(values) if number else values, (0, 1)))
            values = conv_norm(block.project, conv_norm(block.second, values, (2, 3)))
        return values

    def attention(matches):
        """Over the columns' places."""
        centred = matches - matches.mean(1, keepdims=True)
        return softmax(centred / np.sqrt(matches.var(1, ddof=1, keepdims=True) + 1e-5) / 0.5).mean(0)

    def attended(shot, query):
        shot, query = (maps - maps.mean(-1, keepdims=True) for maps in (shot, query))
        keys = [unit(relu(conv_norm(head.project, maps))) for maps in (shot, query)]
        cosines, swap = np.tensordot(*keys, (-1, -1))[..., None], (2, 3, 0, 1, 4)
        matches = (convolved(cosines) + convolved(cosines.transpose(swap)).transpose(swap)).reshape(9, 9)
        return attention(matches.T) @ places(shot), attention(matches) @ places(query)

    means = [np.mean([attended(shot, queries[0]) for shot in shots], axis=0) for shots in classes]
    close(found, [[unit(shot) @ unit(query) / 0.2 for shot, query in means]])

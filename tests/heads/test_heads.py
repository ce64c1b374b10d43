import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.linalg import sqrtm
from scipy.special import log_softmax
from sklearn.linear_model import Ridge

from fewshot_tf.classifier.head.search import weighted_examples
from fewshot_tf.evaluation.scoring import centred_predictor, compiled
from fewshot_tf.heads import HEADS, ClassScatter, CosinePrototypes, head_class
from fewshot_tf.methods.embedding import Embedding
from fewshot_tf.testing import padded
from fewshot_tf.training.pretraining import PretrainingClassifier
from pipelines.episode import Episode
from pipelines.errors import UserError
from tests.synthetic import class_means, feature_episode, randomised, softmax, squared_distances, unit

CENTRE = 4.0


def built(name, episode, **constants):
    head = randomised(head_class(name)(HEADS[name].temperature or 4.0), episode)
    head.centre.assign(np.full(head.centre.shape, CENTRE))
    for constant, value in ({"iterations": 30} if "tim" in name else {}).items() | constants.items():
        setattr(head, constant, value)
    return head


def positive_episode(**options):
    episode, labels = feature_episode(views=1, **options)
    return episode._replace(support=abs(episode.support + CENTRE), query=abs(episode.query + CENTRE)), labels


def first(episode, centred=True):
    support, query = (part[0, 0].astype(float) for part in (episode.support, episode.query))
    support, query = (unit(part - CENTRE) if centred else part for part in (support, query))
    return support, episode.support_labels[0, 0].astype(float), query


@pytest.mark.parametrize("name", HEADS)
def test_a_head_is_accurate_and_ignores_padding_other_tasks_and_order(name):
    episode, labels = positive_episode(tasks=3, query=25, dim=16, spread=0.7)
    layer = built(name, episode)
    head = compiled(lambda episode: layer(episode))
    chances = softmax(head(episode))
    assert np.mean(chances.argmax(-1) == labels) > 0.9

    def same(changed, back=lambda values: values):
        return np.allclose(back(softmax(head(changed))), chances, atol=2e-3)

    assert same(padded(episode), lambda values: values[:, :, :75, :3])
    assert same(Episode(*(np.concatenate([part, part[::-1]]) for part in episode)), lambda values: values[:3])
    assert same(episode._replace(query=episode.query[:, :, ::-1]), lambda values: values[:, :, ::-1])
    assert same(episode._replace(support_labels=episode.support_labels[..., ::-1]), lambda v: v[..., ::-1])
    fewer = episode._replace(query=episode.query[:, :, :2], query_mask=episode.query_mask[:, :, :2])
    assert np.allclose(head(fewer), head(episode)[:, :, :2], atol=1e-3) != layer.transductive


@pytest.mark.parametrize(
    ("name", "centred", "logits"),
    [
        ("prototypes", False, lambda s, y, q: -squared_distances(q, class_means(s, y)) / 4),
        ("prototypes-unsquared", False, lambda s, y, q: -np.sqrt(squared_distances(q, class_means(s, y)))),
        ("simpleshot", True, lambda s, y, q: -squared_distances(q, class_means(s, y)) * 10),
        ("matching", True, lambda s, y, q: np.log(softmax(10 * q @ s.T) @ y)),
        ("ridge", True, lambda s, y, q: 10 * Ridge(1.0, fit_intercept=False).fit(s, y).predict(q)),
    ],
)
def test_closed_forms(name, centred, logits):
    episode, _ = positive_episode()
    np.testing.assert_allclose(
        built(name, episode)(episode)[0, 0], logits(*first(episode, centred)), atol=1e-3
    )


@pytest.mark.parametrize(
    ("name", "choice"), [("balanced-ridge", ("ridge", 1.0)), ("whitened", ("whitened", 3.0))]
)
def test_the_classifiers_heads_score_episodes_as_they_score_photos(name, choice):
    episode, _ = positive_episode()
    support, known, query = first(episode)
    solver, penalty = choice
    examples = weighted_examples(support, known.argmax(1), np.ones(len(support)))
    expected = getattr(examples, solver)(penalty).scores(query)
    logits = built(name, episode)(episode)[0, 0].numpy()
    np.testing.assert_allclose(logits / logits.std(), expected / expected.std(), atol=1e-3)


def test_semi_prototypes_take_one_step_of_soft_k_means_over_all_that_is_unlabelled():
    episode, _ = positive_episode()
    episode.support_labels[:, :, 1::2] = 0
    support, known, query = first(episode, centred=False)
    items, weights = np.vstack([support, query]), np.vstack([known, np.zeros((len(query), 3))])
    is_free = ~weights.any(axis=1)
    weights[is_free] = softmax(-squared_distances(items[is_free], class_means(support, known)) / 4)
    expected = -squared_distances(query, weights.T @ items / weights.sum(0)[:, None]) / 4
    np.testing.assert_allclose(built("semi-prototypes", episode)(episode)[0, 0], expected, atol=1e-3)


def test_label_propagation():
    episode, labels = positive_episode(query=10)
    head = built("tpn", episode)
    support, known, query = first(episode, centred=False)
    items, known = np.vstack([support, query]), np.vstack([known, np.zeros((len(query), 3))])
    w1, b1, w2, b2 = (weight.numpy() for weight in head.trainable_weights)
    scales = np.exp(np.tanh(unit(items) @ w1 + b1) @ w2 + b2)
    gap = np.sqrt(np.sort(squared_distances(items, items))[:, 1].mean())
    items = (items - items.mean(0)) / gap / scales
    weights = np.exp(-squared_distances(items, items) / 2)
    near = np.zeros(weights.shape, bool)
    np.put_along_axis(near, np.argsort(-weights)[:, :20], True, axis=1)
    weights *= near | near.T
    graph = weights / np.sqrt(np.outer(weights.sum(1), weights.sum(1)))
    spread = np.linalg.inv(np.eye(len(items)) - 0.99 * graph) @ known
    logits = head(episode)
    np.testing.assert_allclose(logits[0, 0], spread[6:], rtol=2e-3)
    truth = np.concatenate([known[:6].argmax(1), labels[0, 0]])
    loss = -log_softmax(spread, axis=1)[range(len(truth)), truth].mean()
    assert float(
        head.classification_loss(episode, logits, labels, episode.query_mask)[0, 0]
    ) == pytest.approx(loss, rel=2e-3)


def test_bd_cspn_and_laplacian_shot():
    episode, _ = positive_episode(query=8)
    support, known, query = first(episode)
    query = query + support.mean(0) - query.mean(0)
    items = np.vstack([support, query])
    cosines = unit(items) @ unit(class_means(support, known)).T
    classes = np.concatenate([known.argmax(1), cosines[len(support) :].argmax(1)])
    centres = np.stack([(softmax(10 * cosines)[:, [c]] * items)[classes == c].mean(0) for c in range(3)])
    expected = 10 * unit(query) @ unit(centres).T
    np.testing.assert_allclose(built("bd-cspn", episode)(episode)[0, 0], expected, atol=1e-3)
    neighbours = np.argsort(squared_distances(query, query))[:, 1:3]
    logits = unary = -squared_distances(query, centres)
    for _ in range(20):
        logits = unary + 0.7 * softmax(logits)[neighbours].sum(1)
    np.testing.assert_allclose(built("laplacian-shot", episode)(episode)[0, 0], logits, atol=1e-3)


def test_pt_map():
    episode, _ = positive_episode(query=8)
    support, known, query = first(episode, centred=False)
    support, query = (unit(part - part.mean(0)) for part in (unit(np.sqrt(support)), unit(np.sqrt(query))))
    centres = class_means(support, known)
    for _ in range(21):
        plan = np.exp(-10 * squared_distances(query, centres))
        for _ in range(2000):
            plan *= 8 / plan.sum(0)
            plan /= plan.sum(1, keepdims=True)
        centres += 0.2 * ((known.T @ support + plan.T @ query) / (2 + 8) - centres)
    np.testing.assert_allclose(np.exp(built("pt-map", episode)(episode)[0, 0]), plan, atol=5e-3)


def test_pt_map_refuses_negative_features():
    episode, _ = feature_episode()
    with pytest.raises(UserError, match=r"negative ones.*another `head`\.$"):
        centred_predictor(head_class("pt-map")(), np.zeros(8))(episode)


def shannon(chances):
    return -tf.reduce_sum(chances * tf.math.log(chances + 1e-12), -1)


def tsallis(chances, alpha=3.25):
    return (1 - tf.reduce_sum(chances**alpha, -1)) / (alpha - 1)


@pytest.mark.parametrize(
    ("name", "weight", "entropy"), [("logistic", 1, None), ("tim", 0.1, shannon), ("alpha-tim", 1, tsallis)]
)
def test_written_out_gradients_descend_the_papers_losses(name, weight, entropy):
    episode, _ = positive_episode(spread=1.5)
    support, known, query = first(episode, centred=name == "logistic")
    support, query = unit(support), unit(query)

    def logits(items, weights):
        if name == "logistic":
            return 10 * tf.matmul(items, tf.math.l2_normalize(weights, -1), transpose_b=True)
        return -7.5 * tf.reduce_sum((items[:, None] - weights[None]) ** 2, -1)

    weights, mean, square = tf.Variable(class_means(support, known)), 0, 0
    for step in range(1, 16):
        with tf.GradientTape() as tape:
            loss = weight * tf.reduce_mean(
                tf.nn.softmax_cross_entropy_with_logits(known, logits(support, weights))
            )
            if entropy:
                chances = tf.nn.softmax(logits(query, weights))
                loss += weight * tf.reduce_mean(entropy(chances)) - entropy(tf.reduce_mean(chances, 0))
        slope = tape.gradient(loss, weights)
        mean, square = 0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope**2
        weights.assign_sub(0.01 * mean / (1 - 0.9**step) / (tf.sqrt(square / (1 - 0.999**step)) + 1e-8))
    head = head_class(name)(iterations=15, rate=0.01)
    head.build(Episode(*(part.shape for part in episode)))
    head.centre.assign(np.full(8, CENTRE))
    np.testing.assert_allclose(head(episode)[0, 0], logits(query, weights), atol=5e-3)


def test_the_robust_head_recovers_from_wrong_shots():
    episode, labels = positive_episode(tasks=100, way=5, shot=5, dim=32, spread=1.2)
    support = episode.support.reshape(100, 1, 5, 5, -1).copy()
    support[:, :, :, 0], support[:, :, :, 1] = (np.roll(support[:, :, :, n], n + 1, axis=2) for n in (0, 1))
    spoilt = episode._replace(support=support.reshape(episode.support.shape))

    def accuracy(name, episode):
        return np.mean(np.argmax(built(name, episode)(episode), -1) == labels)

    assert accuracy("robust", spoilt) > accuracy("simpleshot", spoilt) + 0.03
    assert accuracy("robust", episode) > accuracy("simpleshot", episode) - 0.01


def test_meta_baseline():
    episode, _ = feature_episode()
    expected = (
        7
        * unit(episode.query[0, 0])
        @ unit(class_means(episode.support[0, 0], episode.support_labels[0, 0])).T
    )
    np.testing.assert_allclose(CosinePrototypes(first_scale=7.0)(episode)[0, 0], expected, atol=1e-5)


def test_baseline_plus_plus_pretrains_on_cosines():
    embedding = Embedding(keras.layers.GlobalAveragePooling2D())
    classifier = PretrainingClassifier(embedding, 1, classes=4, cosine=True)
    pictures = np.random.default_rng(0).uniform(0, 255, (5, 1, 1, 3))
    expected = 10 * unit(pictures[:, 0, 0]) @ unit(classifier.classifier.kernel.numpy().T).T
    np.testing.assert_allclose(classifier(pictures), expected, atol=1e-4)


@pytest.mark.parametrize(("between", "fades_after"), [(0.0, 0), (0.3, 0), (0.3, 1), (0.3, 99)])
def test_class_scatter(between, fades_after):
    episode, _ = positive_episode()
    random, classes = np.random.default_rng(0), np.arange(60) % 6
    dim = episode.support.shape[-1]
    training = CENTRE + random.normal(size=(6, dim))[classes] + random.normal(size=(60, dim)) * np.arange(dim)
    head = ClassScatter(1.0, floor=0.1, between=between, fades_after=fades_after)
    head(episode)
    head.calibrate(np.float32(training), 10 * classes)

    shots = episode.support_labels[0, 0].sum(axis=0).mean()
    assert shots > 1
    between /= shots if fades_after == 1 else 1
    centre = training.mean(axis=0)
    rows = unit(training - centre)
    means = class_means(rows, np.eye(6)[classes])
    within = (rows - means[classes]).T @ (rows - means[classes])
    whitening = np.linalg.inv(sqrtm(np.eye(dim) + within / (0.1 * np.linalg.norm(within, 2))))

    def embedded(items):
        items = unit((items - centre) @ whitening)
        return np.hstack([(1 - between) ** 0.5 * items, between**0.5 * unit(items @ (means @ whitening).T)])

    support, labels, query = first(episode, centred=False)
    support, query = embedded(support), embedded(query)
    shift = support.mean(axis=0) / 2
    expected = unit(query - shift) @ unit(class_means(support, labels) - shift).T
    np.testing.assert_allclose(head(episode)[0, 0], expected, atol=1e-4)

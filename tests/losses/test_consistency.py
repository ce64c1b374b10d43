import numpy as np
import pytest
import tensorflow as tf
from scipy.stats import zscore

from fewshot_tf.heads import Prototypes
from fewshot_tf.losses.consistency import Consistency
from fewshot_tf.testing import padded
from tests.synthetic import class_means, feature_episode, softmax, squared_distances, unit

TAU, T = 4.0, 8.0


def kl(first, second):
    return (softmax(first) * np.log(softmax(first) / softmax(second / T))).sum(-1)


GAPS = {
    "kd": lambda teacher, student: -(softmax(teacher / T) * np.log(softmax(student / T))).sum(-1),
    "negcos": lambda a, b: -(unit(softmax(a / TAU)) * unit(softmax(b / TAU))).sum(-1),
    "l2": lambda a, b: np.linalg.norm(softmax(a / TAU) - softmax(b / TAU), axis=-1),
    "symkl": lambda a, b: kl(a, b) + kl(b, a),
}


def cecr(episode, labels, task, kind):
    """MELR Eq. 7, and the teacher's number."""
    queries, truth = np.vstack(episode.query[task]).astype(float), labels[task].ravel()
    views = zip(episode.support[task], episode.support_labels[task], strict=True)
    scores = [-squared_distances(queries, class_means(*view)) for view in views]
    teacher = int(np.argmax([np.mean(view.argmax(-1) == truth) for view in scores]))
    return np.mean([GAPS[kind](scores[teacher], s) for n, s in enumerate(scores) if n != teacher]), teacher


@pytest.mark.parametrize("kind", GAPS)
@pytest.mark.parametrize("views", [2, 3])
def test_each_task_has_its_own_teacher(kind, views):
    episode, labels = feature_episode(tasks=8, views=views, shot=1, spread=1.5)
    expected, teachers = zip(*(cecr(episode, labels, task, kind) for task in range(8)), strict=True)
    assert len(set(teachers)) > 1
    loss = Consistency(temperature=T, kind=kind)(episode, labels, head=Prototypes(TAU))
    np.testing.assert_allclose(loss, expected, rtol=1e-4)


def test_no_gradient_reaches_the_teachers_support():
    episode, labels = feature_episode(tasks=8, shot=1, spread=1.5)
    support = tf.constant(episode.support)
    with tf.GradientTape() as tape:
        tape.watch(support)
        loss = Consistency(temperature=T)(episode._replace(support=support), labels, head=Prototypes(TAU))
    sizes = np.abs(tape.gradient(loss, support)).sum(axis=(2, 3))
    for task in range(8):
        teacher = cecr(episode, labels, task, "kd")[1]
        assert sizes[task, teacher] == 0 < sizes[task, 1 - teacher]


def test_standardised_scores_give_one_loss_at_any_scale_and_padding():
    episode, labels = feature_episode(tasks=1, shot=1, spread=1.5)
    queries, teacher = np.vstack(episode.query[0]), cecr(episode, labels, 0, "kd")[1]
    views = zip(episode.support[0], episode.support_labels[0], strict=True)
    scores = [zscore(-squared_distances(queries, class_means(*view)), axis=-1) for view in views]
    expected = GAPS["kd"](scores[teacher], scores[1 - teacher]).mean()
    for scale in (0.01, 30):
        scaled = padded(
            episode._replace(support=scale * episode.support, query=scale * episode.query), queries=0
        )
        loss = Consistency(temperature=T, standardise=True)(scaled, labels, head=Prototypes(TAU))
        np.testing.assert_allclose(loss, expected, rtol=1e-5)


def test_by_default_it_compares_the_heads_logits():
    episode, labels = feature_episode(tasks=1, shot=1, spread=1.5)
    loss = Consistency()(episode, labels, head=Prototypes(T))
    np.testing.assert_allclose(loss, cecr(episode, labels, 0, "kd")[0], rtol=1e-4)


def test_the_first_view_can_be_made_to_teach():
    episode, labels = feature_episode(tasks=8, shot=1, spread=1.5)
    support = tf.constant(episode.support)
    with tf.GradientTape() as tape:
        tape.watch(support)
        loss = Consistency(teacher="first")(episode._replace(support=support), labels, head=Prototypes(TAU))
    sizes = np.abs(tape.gradient(loss, support)).sum(axis=(2, 3))
    assert not sizes[:, 0].any() and sizes[:, 1].all()

import numpy as np
import pytest

from fewshot_tf.layers.gate import QUANTILES, EpisodeGate
from tests.synthetic import feature_episode, randomised


def scales(gate, values):
    """EAEN Eq. 1–3, for one dimension's values over the episode."""
    for kernel in gate.kernels:
        values = np.log1p(np.exp(values @ kernel.numpy()))
    return values[0]


@pytest.mark.parametrize("sees_queries", [True, False])
@pytest.mark.parametrize("order_free", [True, False])
def test_the_gate_against_its_equations(order_free, sees_queries):
    episode, _ = feature_episode()
    gate = randomised(EpisodeGate(order_free, sees_queries, "softplus"), episode, scale=0.2)
    support, query = episode.support[1, 1], episode.query[1, 1]
    seen = np.vstack([support, query]) if sees_queries else support
    if order_free:
        seen = np.quantile(seen, np.linspace(1, 0, QUANTILES), axis=0)
    expected = np.array([scales(gate, column) for column in seen.T])
    scaled = gate(episode)
    np.testing.assert_allclose(scaled.support[1, 1], support * expected, rtol=1e-4)
    np.testing.assert_allclose(scaled.query[1, 1], query * expected, rtol=1e-4)


@pytest.mark.parametrize("order_free", [True, False])
def test_only_the_printed_gate_reads_the_order_of_the_queries(order_free):
    episode, _ = feature_episode()
    gate = randomised(EpisodeGate(order_free), episode, scale=0.2)
    reversed_queries = episode._replace(query=episode.query[:, :, ::-1])
    assert np.allclose(gate(episode).support, gate(reversed_queries).support, atol=1e-5) == order_free
    assert gate.order_sensitive == gate.fixed_size != order_free

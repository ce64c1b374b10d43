import numpy as np
import pytest

from pipelines.arrays import LabelledArrays
from pipelines.datasets import episode_stream
from pipelines.episode import PADDING
from pipelines.errors import UserError
from pipelines.variable_sampler import VariableSampler, episode_sizes


def arrays(counts):
    labels = np.arange(len(counts)).repeat(counts)
    return LabelledArrays(np.arange(len(labels), dtype=np.float32)[:, None], labels, "train")


@pytest.mark.parametrize(
    ("counts", "beta", "chances", "shots", "queries"),
    [
        ([600] * 5, 0.001, [0.5] * 5, [1] * 5, 10),
        # ⌊0.5 × 100⌋ + 1 = 51 a class. The 250 beyond each one's first go 2 : 1 : 1 : 1 : ½.
        ([600] * 5, 0.5, [1, 0.5, 0.5, 0.5, 0], [91, 46, 46, 46, 23], 10),
        ([600] * 10, 0.999, [0.5] * 10, [50] * 10, 10),
        # Half of the smallest class is queries, and no class gives more than it has left.
        ([5, 20, 20, 20, 20], 0.999, [1, 0, 0, 0, 0], [3, 15, 15, 15, 15], 2),
    ],
)
def test_sizes_worked_by_hand(counts, beta, chances, shots, queries):
    found = episode_sizes(np.array(counts), beta, np.array(chances))
    assert (found[0].tolist(), found[1]) == (shots, queries)


def test_episodes_keep_the_protocols_rules():
    table = arrays(np.random.default_rng(0).integers(4, 300, 60))
    sampler, ways = VariableSampler.of(table, "train", 0, views=2), set()
    for draw in sampler.batches(300, 64):
        classes, support, support_labels, query, query_labels = (part[0] for part in draw)
        ways.add(len(classes))
        assert len({*support.flat, *query.flat}) == support.size + query.size and support.shape[1] <= 500
        assert (table.labels[support] == classes[support_labels]).all()
        assert (table.labels[query] == classes[query_labels]).all()
        assert set(support_labels[0]) == set(range(len(classes))) and (np.diff(query_labels) < 0).any()
        assert set(np.bincount(query_labels[1])) == {min(10, table.class_counts[classes].min() // 4)}
    assert ways == set(range(5, 51))


def test_tasks_of_one_step_are_padded_and_masked_under_one_signature():
    table = arrays([30] * 9)
    sampler = VariableSampler.of(table, "train", 0)
    together = sampler.draw(0, 4)
    stream = episode_stream(table, sampler, range(3), tasks=4)
    assert stream.element_spec[0].support_labels.shape.as_list() == [4, 1, None, None]
    episode, _ = next(iter(stream))
    assert (together.query_labels == PADDING).any()
    for task in range(4):
        alone = sampler.draw(task, 1)
        for items, mask, own in (
            (episode.support, episode.support_mask, alone.support),
            (episode.query, episode.query_mask, alone.query),
        ):
            assert items[task][mask[task] > 0].numpy().ravel().tolist() == own.ravel().tolist()


def test_fewer_than_five_classes_are_refused():
    with pytest.raises(UserError, match="Meta-Dataset's episodes need 5 classes"):
        VariableSampler.of(arrays([9] * 4), "train", 0)

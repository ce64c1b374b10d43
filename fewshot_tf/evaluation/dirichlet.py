"""The Dirichlet protocol: episodes whose classes have unequally many queries."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pipelines import randomness
from pipelines.episode import Draw
from pipelines.sampler import Sampler


@dataclass(frozen=True)
class DirichletQueries:
    """As many queries as the sampler's episodes, in class proportions from Dirichlet(2).

    That is the protocol of Veilleux et al. (NeurIPS 2021). A class never gets more queries than the
    smallest class could supply. `even` gives equal counts with the same support, for a paired test.
    """

    sampler: Sampler
    even: bool = False

    def batches(self, tasks: int, batch: int) -> Iterator[Draw]:
        shape = self.sampler.shape
        spare_pictures = int(self.sampler.pool.counts.min()) - shape.shot - shape.unlabelled
        most_queries = min(shape.queries, spare_pictures)
        # Each class draws as many queries as it could get, and then keeps its share of them.
        wide_sampler = dataclasses.replace(self.sampler, shape=dataclasses.replace(shape, query=most_queries))
        for first in range(0, tasks, batch):
            count = min(batch, tasks - first)
            draw = wide_sampler.draw(first, count)
            task_keys = randomness.fold(wide_sampler.keys(first, count), "dirichlet")
            class_keys = randomness.split(task_keys, shape.way)
            # Two exponentials make a Gamma(2), and normalised Gammas a Dirichlet.
            weights = -np.log(randomness.uniform(class_keys, 2)).sum(axis=-1)
            if self.even:
                weights = np.ones_like(weights)
            slots_by_class = np.argsort(draw.query_labels[:, 0], axis=-1, kind="stable")
            # Sainte-Laguë's rule turns the proportions into whole counts.
            turns = ((np.arange(most_queries) + 0.5) / weights[..., None]).reshape(count, -1)
            earliest_turns = np.argsort(turns, axis=-1)[:, : shape.queries]
            kept_slots = np.take_along_axis(slots_by_class, earliest_turns, axis=-1)
            yield draw.with_queries(np.sort(kept_slots, axis=-1)[:, None])

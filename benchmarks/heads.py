"""Our heads beside easyfsl's, on the same cached features and episodes: accuracy and time.

python -m benchmarks.heads RUN [--shot K] [--episodes E] [--heads H…]

Needs torch and `pip install --no-deps easyfsl`, which the package itself never imports.
"""

import argparse
import functools
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch

from fewshot_tf.cli.quiet import quieten_tensorflow
from fewshot_tf.evaluation.plan import Plan
from fewshot_tf.evaluation.statistics import estimate
from fewshot_tf.runs.folder import Run
from pipelines.episode import Draw


class Peer(NamedTuple):
    """easyfsl's class, set to our constants wherever it has an argument for them."""

    name: str
    features: str
    arguments: dict[str, Any]
    iterations: int | None = None
    """easyfsl's default, which ours takes over."""


PEERS = {
    "prototypes": Peer("PrototypicalNetworks", "raw", {}),
    "simpleshot": Peer("SimpleShot", "centred", {}),
    "matching": Peer("MatchingNetworks", "sharpened", {}),
    "logistic": Peer("Finetune", "centred", {"temperature": 10.0}, 200),
    "bd-cspn": Peer("BDCSPN", "centred", {}),
    "laplacian-shot": Peer("LaplacianShot", "centred", {}),
    "tim": Peer("TIM", "unit", {"temperature": 15.0, "cross_entropy_weight": 0.1}, 50),
    "pt-map": Peer("PTMAP", "transformed", {"power_factor": 1.0}, 10),
}


def unit(features: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.normalize(features, dim=-1)


def easyfsl_labels(peer: Peer, features: torch.Tensor, centre: torch.Tensor) -> Callable[[Draw], np.ndarray]:
    # Its backbones import torchvision, and its heads do not use them.
    for name in ("torchvision", "torchvision.models", "torchvision.models.resnet"):
        sys.modules.setdefault(name, mock.MagicMock())
    from easyfsl import methods

    sizes = {"feature_dimension": features.shape[1]} if peer.name == "MatchingNetworks" else {}
    method = getattr(methods, peer.name)(**peer.arguments, **sizes)
    for weight in method.parameters():  # untrained LSTMs would add noise; at zero they add nothing
        weight.data.zero_()
    prepared = {
        "raw": features,
        "unit": unit(features),
        "centred": unit(features - centre),
        "sharpened": 10 * unit(features - centre),
        "transformed": unit((features + 1e-6).sqrt()),
    }[peer.features]
    if peer.features == "transformed":  # its own transform lacks the authors' unit length and centring
        method.compute_features = lambda part: unit(part - part.mean(0))

    @torch.no_grad()
    def labels(draw: Draw) -> np.ndarray:
        predicted = []
        for support, known, query in zip(*(torch.from_numpy(part[:, 0]) for part in draw[1:4]), strict=True):
            method.process_support_set(prepared[support], known)
            predicted.append(method(prepared[query]).argmax(-1))
        return torch.stack(predicted).numpy()[:, None]

    return labels


def timed(labels: Callable[[Draw], np.ndarray], draws: list[Draw]) -> tuple[np.ndarray, float]:
    """Each episode's accuracy, and the seconds after a warm-up; a quick pass counts its best of five."""
    labels(Draw(*(part[:2] for part in draws[0])))
    times: list[float] = []
    while len(times) < 5 and sum(times) < 3:
        start = time.perf_counter()
        hits = [(labels(draw) == draw.query_labels).mean(axis=(1, 2)) for draw in draws]
        times.append(time.perf_counter() - start)
    return 100 * np.concatenate(hits), min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--shot", type=int)
    parser.add_argument("--episodes", type=int, default=2000)
    parser.add_argument("--heads", nargs="+", choices=PEERS, default=list(PEERS))
    flags = parser.parse_args()
    quieten_tensorflow()
    from fewshot_tf.evaluation.shared_episodes import SharedEpisodes
    from fewshot_tf.heads import head_class

    def with_the_peers_iterations(name: str) -> Any:
        iterations = PEERS[name].iterations
        return functools.partial(head_class(name), iterations=iterations) if iterations else head_class(name)

    mock.patch("fewshot_tf.evaluation.scoring.head_class", with_the_peers_iterations).start()
    shared = SharedEpisodes(
        [Run(flags.run)], Plan(shot=flags.shot, episodes=flags.episodes, heads=tuple(flags.heads))
    )
    draws, table = list(shared.batches(shared.conditions[0])), shared.entries[0].table
    features = torch.zeros(len(shared.records), shared.models[0].dim)
    numbers = shared.records.pictures_in(shared.plan.split)
    features[numbers] = torch.tensor(table.read(numbers))
    centre = torch.tensor(shared.models[0].head.centre.numpy())
    print(f"{shared.shape.way}-way {shared.shape.shot}-shot, {shared.episodes:,} episodes")
    print(f"{'head':<16}{'ours':>7}{'easyfsl':>9}{'difference':>15}{'ours, s':>10}{'easyfsl, s':>12}")
    for entry in shared.entries:
        ours, our_time = timed(entry.labels, draws)
        theirs, their_time = timed(easyfsl_labels(PEERS[entry.head], features, centre), draws)
        accuracies = f"{ours.mean():7.2f}{theirs.mean():9.2f}{estimate(ours - theirs)!s:>15}"
        times = f"{our_time:10.3f}{their_time:12.2f}{their_time / our_time:7.1f}×"
        print(f"{entry.head:<16}{accuracies}{times}", flush=True)


if __name__ == "__main__":
    main()

"""Figures that look inside single episodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.manifold import TSNE

from fewshot_tf.evaluation.plan import OWN_METHOD
from fewshot_tf.evaluation.shared_episodes import Entry, SharedEpisodes
from fewshot_tf.layers import geometry
from fewshot_tf.layers.attention import EpisodeAttention
from fewshot_tf.methods.embedding import flattened
from fewshot_tf.reports.research.figures import CaptionedFigure, colour, grid, shortened
from pipelines.episode import Draw

MOST_CLASSES, MOST_SHOTS, MOST_QUERIES = 10, 5, 15
WRONG, BLANK = (214, 39, 40), 255
NamedEntries = Sequence[tuple[str, Entry]]


def episodes_at(shared: SharedEpisodes, numbers: Sequence[int]) -> dict[int, Draw]:
    """The first condition's episodes with these numbers, each as one task of one view."""
    found, first = {}, 0
    for draw in shared.batches(shared.conditions[0]):
        for number in numbers:
            task = number - first
            if 0 <= task < len(draw.classes):
                found[number] = Draw(draw.classes[[task]], *(part[[task], :1] for part in draw[1:]))
        first += len(draw.classes)
        if len(found) == len(numbers):
            break
    return {number: found[number] for number in numbers}


def embedding_maps(entries: NamedEntries, episodes: dict[int, Draw]) -> CaptionedFigure:
    """MELR Figs. 3a–c, 4 and 7, and EAEN Fig. 4."""
    figure, axes = grid(len(episodes), len(entries), 2.7, 2.6)
    for row, (number, draw) in zip(axes, episodes.items(), strict=True):
        row[0].set_ylabel(f"episode {number}")
        for axis, (name, entry) in zip(row, entries, strict=True):
            _embedding_map(axis, entry, draw)
            axis.set_title(f"{shortened(name, 34)}\n{_accuracy(entry, draw):.1f}%")
    caption = (
        "t-SNE of the features that each head receives, with the episode's accuracy. Stars are prototypes, "
        "squares support, dots queries; colour is the true class."
    )
    return CaptionedFigure("tsne", "The same episodes in each run", caption, figure)


def attention_maps(entries: NamedEntries, episodes: dict[int, Draw]) -> CaptionedFigure | None:
    """MELR Fig. 3d–e."""
    maps = [
        [
            (f"{shortened(name)}\nepisode {number}, {part}", shares)
            for name, entry in entries
            if entry.head == OWN_METHOD and isinstance(entry.model.attention, EpisodeAttention)
            for part, shares in class_attention(entry, draw).items()
        ]
        for number, draw in episodes.items()
    ]
    if not maps[0]:
        return None
    figure, axes = grid(len(maps), len(maps[0]), 2.3, 2.5)
    for axis, (title, shares) in zip(axes.flat, (panel for row in maps for panel in row), strict=True):
        axis.imshow(shares, cmap="Blues", vmin=0, vmax=1.6 * shares.max())
        axis.set(title=title, xticks=[], yticks=[])
        for (row, column), share in np.ndenumerate(shares if len(shares) <= MOST_SHOTS + 1 else []):
            axis.text(column, row, f"{share:.2f}", ha="center", va="center", size=7)
    caption = "The share of its attention that each class (row) gives to each class (column)."
    return CaptionedFigure("attention", "Class attention", caption, figure)


def class_attention(entry: Entry, draw: Draw) -> dict[str, np.ndarray]:
    """`[way, way]` for each part of the episode that attention updates."""
    layer, way = entry.model.attention, draw.classes.shape[-1]
    labels = {
        "support": draw.support_labels[0, 0],
        "query": draw.query_labels[0, 0],
        "prototypes": np.arange(way),
    }
    parts = {"all": ["support", "query"], "all-in-training": ["support"]}
    keys = np.concatenate([labels[part] for part in parts.get(layer.keys, [layer.keys])])
    weights = np.asarray(entry.model(draw.load(entry.table)).attention)[0, 0]
    by_class = weights @ (keys[:, None] == np.arange(way))
    maps = {}
    for part in parts.get(layer.targets, [layer.targets]):
        of_part, by_class = np.split(by_class, [len(labels[part])])
        members = np.float32(labels[part][:, None] == np.arange(way))
        maps[part] = np.asarray(geometry.class_means(np.float32(of_part), members))
    return maps


def hardest_episodes(
    shared: SharedEpisodes, name: str, entry: Entry, episodes: dict[int, Draw]
) -> CaptionedFigure:
    sheets = [_sheet(shared, draw, entry.labels(draw)[0, 0]) for draw in episodes.values()]
    rows, columns, _ = sheets[0].shape
    figure, axes = grid(len(sheets), 1, 10, min(8 * rows / columns, 5) + 0.3)
    for axis, sheet, (number, draw) in zip(axes[:, 0], sheets, episodes.items(), strict=True):
        names = [shortened(shared.records.class_names[label]) for label in draw.classes[0, :MOST_CLASSES]]
        axis.imshow(sheet)
        axis.set_yticks((np.arange(len(names)) + 0.5) * len(sheet) / len(names), names)
        axis.set(xticks=[], frame_on=False)
        axis.set_title(f"episode {number}: {_accuracy(entry, draw):.1f}%", loc="left")
    listed = " ".join(
        f"Episode {number}: {', '.join(shared.records.class_names[label] for label in draw.classes[0])}."
        for number, draw in episodes.items()
    )
    caption = f"A row a class: its support, a gap, then its queries, framed in red where wrong. {listed}"
    return CaptionedFigure("hardest", f"The hardest episodes for {name}", caption, figure)


def _accuracy(entry: Entry, draw: Draw) -> float:
    return 100 * float(np.mean(entry.labels(draw) == draw.query_labels))


def _embedding_map(axis: Any, entry: Entry, draw: Draw) -> None:
    episode = draw.load(entry.table)
    if entry.head == OWN_METHOD:
        episode = entry.model(episode).adapted
    episode = geometry.with_items(episode, flattened)
    one_hot = np.asarray(episode.support_labels)[0, 0]
    groups = [
        (episode.query, draw.query_labels[0, 0], {"marker": "o", "s": 12, "alpha": 0.7, "linewidths": 0}),
        (episode.support, np.where(one_hot.any(-1), one_hot.argmax(-1), -1), {"marker": "s", "s": 20}),
        (geometry.prototypes(episode), np.arange(one_hot.shape[-1]), {"marker": "*", "s": 150}),
    ]
    features = np.concatenate([np.asarray(values)[0, 0] for values, _, _ in groups])
    perplexity = min(15, (len(features) - 1) / 3)
    points = TSNE(perplexity=perplexity, init="random", max_iter=500, random_state=0).fit_transform(features)
    for _, labels, style in groups:
        of_group, points = np.split(points, [len(labels)])
        colours = [colour(label) if label >= 0 else "white" for label in labels]
        axis.scatter(*of_group.T, c=colours, **{"edgecolors": "black", "linewidths": 0.5, **style})
    axis.set(xticks=[], yticks=[])
    axis.spines[:].set(visible=True, color="lightgrey")


def _sheet(shared: SharedEpisodes, draw: Draw, predicted: np.ndarray) -> np.ndarray:
    size = shared.records.framing.size
    frame = max(2, size // 16)

    def tiles(numbers: np.ndarray, is_wrong: np.ndarray, width: int) -> np.ndarray:
        row = np.full((width, size + 2 * frame, size + 2 * frame, 3), BLANK, np.uint8)
        row[np.flatnonzero(is_wrong[:width])] = WRONG
        row[: len(numbers), frame:-frame, frame:-frame] = shared.records.read(numbers[:width])
        return np.concatenate(np.pad(row, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=BLANK), axis=1)

    support, support_labels, query, query_labels = (part[0, 0] for part in draw[1:])
    shots = min(MOST_SHOTS, int(np.bincount(support_labels[support_labels >= 0]).max()))
    queries = min(MOST_QUERIES, int(np.bincount(query_labels).max()))
    rows = []
    for label in range(min(draw.classes.shape[-1], MOST_CLASSES)):
        in_class = query_labels == label
        left = tiles(support[support_labels == label], np.zeros(0), shots)
        right = tiles(query[in_class], predicted[in_class] != label, queries)
        rows.append(np.concatenate([left, np.full_like(left[:, : size // 2], BLANK), right], axis=1))
    return np.concatenate(rows)

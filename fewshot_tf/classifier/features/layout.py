"""What an encoder's features are, as plain data. It is all that a head knows of the backbones."""

import dataclasses
import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

Array = Any
"""A NumPy array or a tensor."""
LAYER_NORM_EPSILON = 1e-5


class Block(NamedTuple):
    """Neighbouring columns of the features that say one thing, such as one layer's mean."""

    name: str
    size: int
    is_output: bool = True
    """It is a backbone's own output, and not a statistic of one of its layers."""
    backbone: str = ""


@dataclasses.dataclass(frozen=True, eq=False)
class RunAdapter:
    """What a run does to its features before a head: attention, centring, and scaling to unit length.

    The attention is `layers.EpisodeAttention`'s, with the classifier's examples as the support. A picture
    attends to them or to their prototypes, and never to another picture.
    """

    centre: np.ndarray
    """The mean feature of the run's training pictures."""
    attention: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    """The attention block's weights by name. It is empty if the run has none."""
    keys: str = "support"
    targets: str = "all"
    """Like `keys`, it is the attention block's setting of that name."""
    support: np.ndarray | None = None
    """What pictures attend to, once `with_support` has set it."""

    @property
    def treats_examples_apart(self) -> bool:
        """Whether an example must be held out of the support to look as a new picture would."""
        return bool(self.attention) and (self.keys == "prototypes" or self.targets != "all")

    def with_support(self, features: np.ndarray, labels: np.ndarray) -> "RunAdapter":
        """The adapter for these examples, whose labels count from 0."""
        support = _prototypes(features, labels) if self.keys == "prototypes" else features
        return dataclasses.replace(self, support=support)

    def of_pictures(self, features: Array, xp: ModuleType = np) -> Array:
        """New pictures' features, `[count, dim]`, as the head sees them."""
        return _unit(self._centred(features, self.targets in ("all", "query"), xp), xp)

    def of_examples(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The support's own features as the head sees them."""
        if self.targets != "prototypes":
            return _unit(self._centred(features, self.targets != "query", np), np)
        # FEAT adapts only the prototypes, so each example moves as its prototype does.
        prototypes = _prototypes(features, labels)
        moves = self._centred(prototypes, True, np) - prototypes
        return _unit(features + moves[labels], np)

    def _centred(self, features: Array, attends: bool, xp: ModuleType) -> Array:
        if not (self.attention and attends):
            return features - self.centre
        return self._attended(features, xp) - self._attended(self.centre[None], np)

    def _attended(self, features: Array, xp: ModuleType) -> Array:
        """MELR Eq. 2–5, and the output layer and normalisation of FEAT's block if the run has those."""
        weights = self.attention
        keys = self.support @ weights["key_kernel"]
        affinities = features @ weights["query_kernel"] @ keys.T / math.sqrt(len(self.centre))
        odds = xp.exp(affinities - xp.max(affinities, axis=1, keepdims=True))
        update = odds / xp.sum(odds, axis=1, keepdims=True) @ (self.support @ weights["value_kernel"])
        if "output_kernel" not in weights:
            return features + update
        rows = features + update @ weights["output_kernel"] + weights["output_bias"]
        rows = rows - xp.mean(rows, axis=1, keepdims=True)
        deviations = xp.sqrt(xp.mean(rows * rows, axis=1, keepdims=True) + LAYER_NORM_EPSILON)
        return rows / deviations * weights["gamma"] + weights["beta"]


class FeatureLayout(NamedTuple):
    """A picture's row is the blocks side by side, and then perhaps its patches."""

    blocks: Sequence[Block]
    patch_count: int = 0
    patch_width: int = 0
    backbone: str = ""
    """The backbones' names, with commas between."""
    size: int = 0
    """The side of the largest backbone's input."""
    grid: tuple[int, int] = (1, 1)
    """The rows and columns of tiles."""
    adapter: RunAdapter | None = None
    unused_adapters: Sequence[str] = ()
    """The names of a run's adapters that need whole episodes."""
    blemish_direction: Sequence[float] = ()
    """How a blemish changes a patch. Only an inspection's layout has it."""

    @property
    def block_columns(self) -> int:
        return sum(block.size for block in self.blocks)

    @property
    def patches_across(self) -> int:
        """Along the side of a tile."""
        return math.isqrt(self.patch_count // math.prod(self.grid))

    @property
    def dim(self) -> int:
        return self.block_columns + self.patch_count * self.patch_width

    @property
    def centre(self) -> np.ndarray:
        """The mean feature of a run's training pictures. Other backbones have zeros."""
        return self.adapter.centre if self.adapter else np.zeros(self.dim, np.float32)

    def output_span(self, backbone: str) -> slice:
        """The columns that hold this backbone's own output for the whole picture."""
        names = [block.name for block in self.blocks]
        return spans(self.blocks)[names.index(f"{backbone} output")]

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Data for JSON, and arrays, from which `from_stored` makes it again."""
        description = self._asdict() | {"blocks": [block._asdict() for block in self.blocks]}
        if not self.adapter:
            return description, {}
        description["adapter"] = {"keys": self.adapter.keys, "targets": self.adapter.targets}
        return description, {"centre": self.adapter.centre, **self.adapter.attention}

    @classmethod
    def from_stored(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> "FeatureLayout":
        fields = dict(description)
        fields["blocks"] = [Block(**block) for block in description["blocks"]]
        fields["grid"] = tuple(description["grid"])
        if description["adapter"]:
            attention = {name: array for name, array in arrays.items() if name != "centre"}
            fields["adapter"] = RunAdapter(arrays["centre"], attention, **description["adapter"])
        return cls(**fields)


def spans(blocks: Sequence[Block]) -> list[slice]:
    """Each block's columns."""
    ends = np.cumsum([block.size for block in blocks]).tolist()
    return [slice(end - block.size, end) for block, end in zip(blocks, ends, strict=True)]


def _prototypes(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    members = np.eye(labels.max() + 1, dtype=np.float32)[labels].T
    return members @ features / members.sum(axis=1, keepdims=True)


def _unit(rows: Array, xp: ModuleType) -> Array:
    squares = xp.sum(rows * rows, axis=1, keepdims=True)
    return rows / xp.sqrt(xp.maximum(squares, np.float32(1e-12)))

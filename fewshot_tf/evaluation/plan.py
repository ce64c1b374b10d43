"""What an evaluation is asked to do."""

from dataclasses import dataclass

from fewshot_tf.heads import OWN_HEAD

OWN_METHOD = OWN_HEAD
PROTOCOLS = ("balanced", "dirichlet", "poor-shots", "meta-dataset")
POOR_KINDS = ("mislabelled", "occluded", "atypical")


@dataclass(frozen=True)
class Plan:
    """What to score on one source. A field left at None takes the first run's value."""

    data: str | None = None
    source_number: int = 0
    """Without `data`, which of the runs' own sources is scored."""
    source_name: str = ""
    """What tables call the source; by default, its benchmark's or its folder's name."""
    split: str = "test"
    way: int | None = None
    shot: int | None = None
    query: int | None = None
    episodes: int | None = None
    seed: int | None = None
    query_order: str | None = None
    drop_small_classes: bool = False
    heads: tuple[str, ...] = (OWN_METHOD,)
    protocol: str | None = None
    poor_kinds: tuple[str, ...] = POOR_KINDS
    poor_shares: tuple[float, ...] = (0.2, 0.4, 0.6)
    ranker: str = "resnet18"
    load_episodes: str | None = None

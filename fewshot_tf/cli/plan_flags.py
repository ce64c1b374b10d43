"""The flags that `evaluate` and `report` share."""

import argparse
import dataclasses
from collections.abc import Callable, Collection, Sized
from pathlib import Path
from typing import Any

from fewshot_tf.cli.command import Parser, at_least
from fewshot_tf.cli.import_flag import add_import_flag
from fewshot_tf.evaluation.plan import OWN_METHOD, POOR_KINDS, PROTOCOLS, Plan
from fewshot_tf.evaluation.sources import plan_for_each_source
from fewshot_tf.heads import HEADS
from fewshot_tf.runs.folder import Run
from pipelines.errors import UserError, unknown_name
from pipelines.sources import DataSpec

UNTRAINED_HEADS = [name for name, entry in HEADS.items() if not entry.learnt]
_SET_BY_A_LIST = ("split", "way", "shot", "query", "seed", "query_order", "protocol")


def add_plan_flags(parser: Parser, runs: str = "+") -> None:
    parser.add_argument("runs", nargs=runs, metavar="RUN", help="finished run folders")
    add_import_flag(parser)
    parser.add_argument(
        "--head",
        dest="heads",
        action="extend",
        type=_names("head", [OWN_METHOD, *UNTRAINED_HEADS]),
        metavar="H[,H…]",
        help=f"score the backbone's own features with: {', '.join(UNTRAINED_HEADS)}; "
        f"'{OWN_METHOD}' is the run's own, and the default",
    )
    add = parser.add_argument_group("episodes (default: those that the first run was tested on)").add_argument
    add(
        "--data", action="append", metavar="D", help="other data, or the same moved; repeat it for a row each"
    )
    add("--split", choices=("val", "test"), help="choose settings on val")
    add("--way", type=at_least(2), metavar="N")
    add("--shot", type=at_least(1), metavar="K")
    add("--query", type=at_least(1), metavar="Q", help="queries a class")
    add("--episodes", type=at_least(2), metavar="E")
    add("--seed", type=at_least(0), metavar="N")
    add("--query-order", choices=("shuffled", "class"))
    add("--drop-small-classes", action="store_true", help="leave out classes too small for an episode")
    add("--load-episodes", metavar="FILE", help="score the episodes listed in a JSON Lines file")
    add("--protocol", type=lambda text: _name("protocol", text, PROTOCOLS), help=", ".join(PROTOCOLS))
    add = parser.add_argument_group("the poor-shots protocol").add_argument
    add("--poor-kinds", type=_names("kind", POOR_KINDS), metavar="K[,K…]", help=", ".join(POOR_KINDS))
    add("--poor-shares", type=_shares, metavar="S[,S…]", help="of the support (default: 0.2,0.4,0.6)")
    add("--ranker", metavar="RUN", help="the embedding that finds atypical pictures (default: resnet18)")


def runs_and_plans(arguments: argparse.Namespace) -> tuple[list[Run], list[Plan]]:
    """The runs, and a plan for each source."""
    given: dict[str, Any] = {}
    for field in dataclasses.fields(Plan):
        value = getattr(arguments, field.name, None)
        if value is not None and field.name != "data":
            given[field.name] = tuple(dict.fromkeys(value)) if isinstance(value, list) else value
    if arguments.load_episodes is not None:
        clashing = [name for name in _SET_BY_A_LIST if name in given]
        if clashing:
            raise UserError(f"--load-episodes fixes the episodes. Drop --{clashing[0].replace('_', '-')}.")
        if not Path(arguments.load_episodes).is_file():
            raise UserError(
                f"There is no file {arguments.load_episodes}. Check the path after --load-episodes."
            )
    if given.keys() & {"poor_kinds", "poor_shares", "ranker"} and arguments.protocol != "poor-shots":
        raise UserError("--poor-kinds, --poor-shares and --ranker need --protocol poor-shots.")
    distinct = {Path(path).resolve(): path for path in arguments.runs}
    runs = [Run(path) for path in distinct.values()]
    return runs, plan_for_each_source(runs, Plan(**given), named_sources(arguments))


def named_sources(arguments: argparse.Namespace) -> list[str]:
    """What `--data` names, each once."""
    distinct = {DataSpec.parse(source): source for source in arguments.data or ()}
    return list(distinct.values())


def refuse_several(sources: Sized, taker: str) -> None:
    """`taker` is what cannot take several sources."""
    if len(sources) > 1:
        raise UserError(f"{taker} takes one source, not {len(sources)}. Name just one with --data.")


def _name(kind: str, text: str, known: Collection[str]) -> str:
    if text.strip().lower() not in known:
        raise unknown_name(kind, text, known)
    return text.strip().lower()


def _names(kind: str, known: Collection[str]) -> Callable[[str], list[str]]:
    return lambda text: [_name(kind, part, known) for part in text.split(",")]


def _shares(text: str) -> list[float]:
    try:
        shares = sorted(float(part) for part in text.split(","))
    except ValueError:
        shares = []
    if not shares or not all(0 < share <= 1 for share in shares):
        raise argparse.ArgumentTypeError(f"needs shares above 0 and up to 1, such as 0.2,0.4, not '{text}'")
    return shares

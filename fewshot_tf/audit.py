"""Look for leaks in a run's result: rerun its test episodes changed, and inspect its data.

Exits with 1 if it finds one.
"""

import argparse
import json
import sys
from collections.abc import Sequence

from fewshot_tf.cli.command import Parser, at_least, run_command
from fewshot_tf.cli.import_flag import add_import_flag
from fewshot_tf.cli.plan_flags import named_sources
from fewshot_tf.evaluation.plan import Plan
from fewshot_tf.evaluation.sources import plan_for_each_source
from fewshot_tf.runs.folder import Run

__all__ = ["main"]

LEAK_FOUND = 1


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("audit", __doc__)
    parser.add_argument("run", metavar="RUN", help="a finished run folder")
    parser.add_argument(
        "--data", action="append", metavar="D", help="the run's data if it has moved, or others"
    )
    parser.add_argument(
        "--episodes", type=at_least(2), metavar="E", help="default: as many as it was tested on"
    )
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    add_import_flag(parser)
    return run_command(parser, _audit, argv)


def _audit(arguments: argparse.Namespace) -> int:
    run = Run(arguments.run)
    plans = plan_for_each_source([run], Plan(episodes=arguments.episodes), named_sources(arguments))
    from fewshot_tf.evaluation.audits import audit_run

    audits = {plan.source_name: audit_run(run, plan) for plan in plans}
    leaks = list(dict.fromkeys(leak for audit in audits.values() for leak in audit.leaks))
    first = audits[plans[0].source_name]
    if len(audits) == 1:
        print(json.dumps(first.as_json(), indent=2) if arguments.json else first)
    elif arguments.json:
        by_source = {name: audit.as_json() for name, audit in audits.items()}
        print(json.dumps(first.as_json() | {"leaks": leaks, "sources": by_source}, indent=2))
    else:
        print("\n\n".join(f"{name}\n{audit}" for name, audit in audits.items()))
    return LEAK_FOUND if leaks else 0


if __name__ == "__main__":
    sys.exit(main())

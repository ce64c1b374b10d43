"""Look for leaks in a run's result: rerun its test episodes changed, and inspect its data.

Exits with 1 if it finds one.
"""

import argparse
import json
import sys
from collections.abc import Sequence

from fewshot_tf.cli.command import Parser, at_least, run_command
from fewshot_tf.cli.import_flag import add_import_flag
from fewshot_tf.evaluation.plan import Plan
from fewshot_tf.runs.folder import Run

__all__ = ["main"]

LEAK_FOUND = 1


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("audit", __doc__)
    parser.add_argument("run", metavar="RUN", help="a finished run folder")
    parser.add_argument("--data", metavar="D", help="the run's data, if it has moved")
    parser.add_argument(
        "--episodes", type=at_least(2), metavar="E", help="default: as many as it was tested on"
    )
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    add_import_flag(parser)
    return run_command(parser, _audit, argv)


def _audit(arguments: argparse.Namespace) -> int:
    run = Run(arguments.run)
    from fewshot_tf.evaluation.audits import audit_run

    audit = audit_run(run, Plan(data=arguments.data, episodes=arguments.episodes))
    print(json.dumps(audit.as_json(), indent=2) if arguments.json else audit)
    return LEAK_FOUND if audit.leaks else 0


if __name__ == "__main__":
    sys.exit(main())

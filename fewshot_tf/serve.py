"""Serve an export, a classifier or a run over TF Serving's REST protocol, with a page to drop a photo on.

The model's name is its folder's. New versions are picked up while it runs.
"""

import argparse
import sys
from collections.abc import Sequence

from fewshot_tf.classifier import strictness_of
from fewshot_tf.cli.command import Parser, at_least, run_command
from fewshot_tf.cli.import_flag import add_import_flag
from fewshot_tf.cli.outputs import user_path
from fewshot_tf.cli.unknown_flag import add_unknown_flag
from fewshot_tf.server.app import MOST_MEGABYTES, MOST_WAITING, model_server
from fewshot_tf.server.served_model import models_in, watching
from fewshot_tf.web.guards import is_loopback, name_in
from fewshot_tf.web.listening import LOOPBACK, listen, run_until_interrupted, url_of
from pipelines.progress import log

__all__ = ["main"]

REST_PORT = 8501
PROXY_ADVICE = "Behind a proxy, start it with --allow-host NAME, where NAME is the proxy's public name."


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("serve", __doc__)
    parser.add_argument(
        "path",
        metavar="PATH",
        type=user_path,
        help="the --out of an `export`, a `fit` or a `train` command, or a folder of exports",
    )
    parser.add_argument(
        "--port", metavar="N", type=at_least(0), default=REST_PORT, help="0 takes a free one (default: 8501)"
    )
    parser.add_argument(
        "--host", metavar="H", default=LOOPBACK, help="the address to listen on (default: this machine alone)"
    )
    parser.add_argument(
        "--allow-host",
        metavar="NAME",
        type=_host_name,
        action="append",
        default=[],
        help="also answer under this name, such as a proxy's; repeat it for several",
    )
    parser.add_argument(
        "--max-megabytes",
        metavar="N",
        type=at_least(1),
        default=MOST_MEGABYTES,
        help="refuse a larger request (default: %(default)s)",
    )
    parser.add_argument(
        "--max-queue",
        metavar="N",
        type=at_least(1),
        default=MOST_WAITING,
        help="refuse a request while so many are in hand (default: %(default)s)",
    )
    add_unknown_flag(parser)
    add_import_flag(parser)
    return run_command(parser, _serve, argv)


def _host_name(text: str) -> str:
    """The name alone, also where a whole address was pasted."""
    name = name_in(text.rpartition("://")[2])
    if not name or "*" in name:
        raise argparse.ArgumentTypeError(f"needs one name, such as models.example.com, not '{text}'")
    return name


def _serve(arguments: argparse.Namespace) -> None:
    models = models_in(arguments.path, strictness_of(arguments.unknown))
    with listen(arguments.port, arguments.host) as listener, watching(models):
        url = url_of(listener)
        if not is_loopback(listener.getsockname()[0]):
            log.warning(
                "Anyone who can reach this address can use the model: there is no password, and no TLS."
            )
        log.info("Open the page, or POST to /v1/models/%s:predict. Ctrl-C stops it.", models[0].name)
        print(url, flush=True)
        app = model_server(models, arguments.max_megabytes, arguments.max_queue)
        run_until_interrupted(app, listener, arguments.allow_host, PROXY_ADVICE)


if __name__ == "__main__":
    sys.exit(main())

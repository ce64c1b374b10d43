"""Label a folder of pictures on a page in your browser, while a classifier learns to label the rest.

Your pictures are only read. Every label is saved at once, and the same command goes on where you stopped.
"""

import argparse
import gc
import shlex
import socket
import sys
import threading
import webbrowser
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from threadpoolctl import threadpool_limits

from fewshot_tf.classifier import (
    JOURNAL_FILE,
    BackboneSource,
    Encoder,
    check_classifier_folder,
    choose_source,
    is_classifier,
)
from fewshot_tf.cli.backbone_flags import add_backbone_flags, backbone_options
from fewshot_tf.cli.command import Parser, at_least, run_command
from fewshot_tf.cli.flag_names import with_flags
from fewshot_tf.cli.outputs import user_path
from fewshot_tf.cli.terminal import printable
from fewshot_tf.labelling.access import Gate, token_for
from fewshot_tf.labelling.app import make_app
from fewshot_tf.labelling.finishing import Finishing, foreign_classifier
from fewshot_tf.labelling.heap import Heap
from fewshot_tf.labelling.journal import Journal
from fewshot_tf.labelling.labels import counted
from fewshot_tf.labelling.session import Session
from fewshot_tf.reports.classifier.sorted_copies import check_sorting_folder
from fewshot_tf.web.listening import listen, running
from pipelines.errors import UserError
from pipelines.progress import log

__all__ = ["main"]

USUAL_PORT = 8642
SCAN_SECONDS = 3.0


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("label", __doc__)
    add = parser.add_argument
    add("heap", metavar="HEAP", type=user_path, help="a folder of pictures")
    add(
        "--out",
        metavar="MODEL",
        type=user_path,
        required=True,
        help="the folder for the labels and the classifier",
    )
    add(
        "--sort-into",
        metavar="DIR",
        type=user_path,
        help="where sorted copies go (default: MODEL-sorted, if asked)",
    )
    add(
        "--port",
        type=at_least(0),
        metavar="N",
        help=f"on 127.0.0.1 (default: {USUAL_PORT}, or else a free one)",
    )
    add("--no-browser", action="store_true", help="only print the page's address")
    add(
        "--overwrite",
        action="store_true",
        help="let finishing replace a classifier that another command made",
    )
    add_backbone_flags(parser)
    return run_command(parser, lambda arguments: _label(arguments, parser.flags), argv)


def _label(arguments: argparse.Namespace, flags: list[str]) -> None:
    out = arguments.out
    check_classifier_folder(out, overwrite=arguments.overwrite)
    if is_classifier(out) and not (out / JOURNAL_FILE).exists() and not arguments.overwrite:
        raise foreign_classifier(out)
    if arguments.sort_into:
        check_sorting_folder(arguments.sort_into, [arguments.heap])
    copies = arguments.sort_into or Path(f"{out if out.name else out.resolve()}-sorted")
    finishing = Finishing(
        out,
        copies,
        with_copies=bool(arguments.sort_into),
        overwrite=arguments.overwrite,
        try_tiles=arguments.tiles is None,
    )
    heap = Heap(arguments.heap, leave_out=copies, scan_seconds=SCAN_SECONDS)
    source = choose_source(**backbone_options(arguments), pictures=heap.sample)
    with _listener(arguments.port) as listener, closing(Journal(out, heap.folder)) as journal:
        session = Session(heap, journal, finishing, source)
        token = token_for(out)
        gate = Gate(make_app(session, lambda text: with_flags(text, flags)), token)
        with running(gate.app, listener) as url:
            print(f"{url}/{token}", flush=True)
            log.info("Label the %s at that address. Ctrl-C stops it.", counted(len(heap.names), "picture"))
            if not arguments.no_browser:  # some browsers return only when they are closed
                threading.Thread(target=webbrowser.open, args=[f"{url}/{gate.ticket}"], daemon=True).start()
            # NumPy's threads would spin on the cores that embedding and the browser need.
            with suppress(KeyboardInterrupt), threadpool_limits(1, "blas"):
                session.work(lambda: _encoder(source))
    print(printable(_last_words(session)))


def _listener(port: int | None) -> socket.socket:
    """The usual port lets an open tab find the server again after a restart."""
    if port is None:
        with suppress(UserError):
            return listen(USUAL_PORT)
    return listen(port or 0)


def _encoder(source: BackboneSource) -> Encoder:
    """Called once the page is up, since a backbone takes seconds to load."""
    encoder = Encoder.of(source)
    gc.freeze()  # or collections walk all of TensorFlow's objects, for a fifth of a second, between labels
    return encoder


def _last_words(session: Session) -> str:
    labels = session.journal.labels
    finishing = session.finishing
    if finishing.result and finishing.result["steps"] == labels.steps:
        return (
            f"Saved. Label more pictures with: fewshot-tf predict {shlex.quote(str(finishing.out))} PICTURES"
        )
    return f"{len(labels.given):,} labels are kept in {finishing.out}. The same command goes on from there."


if __name__ == "__main__":
    sys.exit(main())

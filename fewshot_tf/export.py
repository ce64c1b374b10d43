"""Publish a classifier or a run: as a model's next version for TF Serving, or as a LiteRT or ONNX file."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from fewshot_tf.classifier import strictness_of
from fewshot_tf.cli.command import Parser, run_command
from fewshot_tf.cli.import_flag import add_import_flag
from fewshot_tf.cli.outputs import Output, add_overwrite_flag, check_outputs, user_path
from fewshot_tf.cli.quiet import libraries_silenced
from fewshot_tf.cli.unknown_flag import add_unknown_flag
from fewshot_tf.exporting import conversion
from fewshot_tf.exporting.exportable import open_exportable
from fewshot_tf.exporting.publishing import publish, refuse_unless_versions
from fewshot_tf.exporting.server_configs import update_server_configs
from pipelines.errors import UserError
from pipelines.outputs import is_stream
from pipelines.progress import log

__all__ = ["main"]

SAVED_MODEL = "saved-model"
ENDINGS = {"litert": ".tflite", "onnx": ".onnx"}


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("export", __doc__)
    parser.add_argument(
        "source", metavar="RUN_OR_MODEL", type=user_path, help="the --out of a `fit` or a `train` command"
    )
    parser.add_argument(
        "--out",
        metavar="saved_models/NAME|FILE",
        type=user_path,
        required=True,
        help="the folder of its versions; or for litert and onnx a file, with FILE.json to go beside it",
    )
    parser.add_argument(
        "--format",
        choices=[SAVED_MODEL, *conversion.LIBRARIES],
        default=SAVED_MODEL,
        help="litert suits phones, and onnx browsers (default: %(default)s, for TF Serving and `serve`)",
    )
    parser.add_argument(
        "--quantize", choices=["int8"], help="store a litert or onnx file's weights in a quarter of the size"
    )
    add_overwrite_flag(parser)
    add_unknown_flag(parser)
    add_import_flag(parser)
    return run_command(parser, _export, argv)


def _export(arguments: argparse.Namespace) -> None:
    strictness = strictness_of(arguments.unknown)
    out = arguments.out
    if arguments.format != SAVED_MODEL:
        return _convert(arguments, arguments.format, strictness)
    if out.suffix in ENDINGS.values() and not out.exists():
        log.warning("%s becomes a folder of SavedModels. For one file, pass --format litert or onnx.", out)
    if arguments.quantize:
        raise UserError("A SavedModel is float32. Drop --quantize, or add --format litert or --format onnx.")
    refuse_unless_versions(out)
    version = publish(out, open_exportable(arguments.source, strictness).write_saved_model)
    update_server_configs(Path(os.path.abspath(out)).parent)
    print(version)


def _convert(arguments: argparse.Namespace, runtime: str, strictness: float) -> None:
    file = arguments.out
    conversion.require_libraries(runtime)
    if is_stream(file) or file.is_dir():
        raise UserError(f"--out names a file, such as model{ENDINGS[runtime]}, and {file} is none.")
    outputs = [
        Output("--out", file, conversion.CONVERTED),
        Output("--out", conversion.description_file(file), conversion.DESCRIPTION),
    ]
    check_outputs(outputs, arguments.overwrite)
    source = open_exportable(arguments.source, strictness)
    with libraries_silenced():
        gap = conversion.write_converted(source, file, runtime, int8=bool(arguments.quantize))
    log.info("%.1f MB. On trial pictures, it is %.2f%% off the model.", file.stat().st_size / 1e6, 100 * gap)
    for output in outputs:
        print(output.path)


if __name__ == "__main__":
    sys.exit(main())

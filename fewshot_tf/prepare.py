"""Turn pictures into the records that training reads, and summarise their classes."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fewshot_tf.cli.command import Parser, at_least, run_command
from fewshot_tf.cli.outputs import Output, add_overwrite_flag, check_outputs, user_path
from pipelines.errors import UserError
from pipelines.outputs import output_file

if TYPE_CHECKING:
    from pipelines.sources import DataSpec

CONTACT_SHEET = "contact sheet"
SHEET_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("prepare", __doc__)
    parser.add_argument(
        "data",
        help="a folder of class folders, a CSV of path and label, demo, tfds:NAME, or a benchmark: "
        "omniglot:PATH, miniimagenet:PATH, tieredimagenet:PATH, cub:PATH, cifarfs:PATH",
    )
    parser.add_argument(
        "--out", type=user_path, metavar="DIR", help="a folder for the records (default: the cache)"
    )
    parser.add_argument(
        "--size", type=at_least(1), metavar="PX", help="picture side (default: the benchmark's, or 84)"
    )
    parser.add_argument(
        "--split-seed",
        type=at_least(0),
        default=0,
        metavar="N",
        help="divides classes that have no split (default: 0)",
    )
    parser.add_argument(
        "--skip-unreadable", action="store_true", help="go on without files that cannot be read"
    )
    parser.add_argument(
        "--uncropped",
        action="store_true",
        help='also keep the training pictures whole, for the augmentation "paper" to crop from',
    )
    parser.add_argument(
        "--sheet", type=user_path, metavar="FILE.png", help="also draw a contact sheet of the classes"
    )
    add_overwrite_flag(parser)
    return run_command(parser, _prepare, argv)


def _prepare(flags: argparse.Namespace) -> None:
    from fewshot_tf.cli.records_summary import summary
    from pipelines.preparation import prepare_records
    from pipelines.sources import DataSpec

    spec = DataSpec.parse(flags.data)
    if flags.sheet:
        _check_sheet(flags.sheet, spec, flags.overwrite)
    framing = replace(spec.framing, size=flags.size or spec.framing.size)
    records = prepare_records(
        spec,
        framing,
        out=flags.out,
        split_seed=flags.split_seed,
        skip_unreadable=flags.skip_unreadable,
        uncropped=flags.uncropped,
    )
    if flags.sheet:
        from pipelines.contact_sheet import contact_sheet

        with output_file(flags.sheet, CONTACT_SHEET, binary=True) as file:
            contact_sheet(records).save(file, SHEET_FORMATS[flags.sheet.suffix.lower()])
    print(summary(records))
    if flags.sheet:
        print(f"Contact sheet: {flags.sheet}")


def _check_sheet(sheet: Path, spec: "DataSpec", overwrite: bool) -> None:
    if sheet.suffix.lower() not in SHEET_FORMATS or sheet.is_dir():
        raise UserError(f"--sheet needs a file name that ends in .png or .jpg, not {sheet}.")
    if spec.contains(sheet):
        raise UserError(f"{sheet} lies inside the data, which is never written to. Choose another --sheet.")
    check_outputs([Output("--sheet", sheet, CONTACT_SHEET)], overwrite)


if __name__ == "__main__":
    sys.exit(main())

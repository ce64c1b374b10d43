"""A zip of pictures, unpacked once into the cache."""

import hashlib
import lzma
import os
import shutil
import zipfile
import zlib
from pathlib import Path

from filelock import FileLock

from pipelines.errors import UserError
from pipelines.formats import refusal_for
from pipelines.progress import progress_bar
from pipelines.sources.source import file_stamp
from pipelines.sources.tables.sheets import TABLE_ENDINGS
from pipelines.storage import cache_folder, replacing
from pipelines.walk import has_picture_ending, is_litter

UNPACKING_VERSION = 2  # raise it when other kinds of file are unpacked
MOST_BYTES, MOST_FILES = 4 * 10**9, 200_000
# Those that are not read are unpacked too, so that a message can name them.
LABEL_FILE_ENDINGS = (
    *TABLE_ENDINGS,
    ".xml", ".yaml", ".yml", ".names", ".labels", ".xls", ".ods", ".numbers", ".mat", ".parquet",
)  # fmt: skip
ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError)


def is_archive(place: Path) -> bool:
    return place.suffix.lower() == ".zip" and not place.is_dir()


def unpacked(archive: Path) -> Path:
    """The folder that holds the archive's pictures and label files."""
    home = cache_folder("archives") / _key(os.path.realpath(archive))
    folder = home / _key(f"{UNPACKING_VERSION}:{file_stamp(archive)}")
    try:
        with FileLock(f"{home}.lock"):
            if not folder.is_dir():
                shutil.rmtree(home, ignore_errors=True)  # of an earlier version, or of a killed command
                _unpack(archive, folder)
    except OSError as error:
        raise UserError(
            f"{archive} cannot be unpacked into {home.parent} ({error.strerror}). Check its permissions, or "
            "set FEWSHOT_TF_CACHE to another folder."
        ) from error
    except UnicodeDecodeError as error:
        raise UserError(
            f"The names in {archive} are not UTF-8. Unpack it yourself, and name the folder."
        ) from error
    except ZIP_FAULTS as error:
        raise UserError(
            f"{archive} is damaged, has a password or is compressed in an unusual way. "
            "Fetch it again, or unpack it yourself and name the folder."
        ) from error
    return folder


def _unpack(archive: Path, folder: Path) -> None:
    # macOS writes names as UTF-8 without marking them so.
    with zipfile.ZipFile(archive, metadata_encoding="utf-8") as packed:
        members = packed.infolist()
        size = sum(member.file_size for member in members)
        if size > MOST_BYTES or len(members) > MOST_FILES:
            raise UserError(
                f"{archive} unpacks to {size / 1e9:,.1f} GB in {len(members):,} files; the limits are "
                f"{MOST_BYTES / 1e9:g} GB and {MOST_FILES:,} files. Unpack it yourself, and name the folder."
            )
        with replacing(folder) as partial, progress_bar("Unpacking", len(members), "file") as bar:
            partial.mkdir()
            for member in members:
                member.filename = member.filename.replace("\\", "/")  # as older Windows tools write it
                _extract(packed, member, partial)
                bar.update()


def _extract(packed: zipfile.ZipFile, member: zipfile.ZipInfo, folder: Path) -> None:
    name = member.filename
    if member.is_dir() or any(is_litter(part) for part in name.split("/") if part != "."):
        return
    may_be_dicom = not any(map(str.isalpha, os.path.splitext(name)[1]))
    if has_picture_ending(name) or may_be_dicom or name.lower().endswith(LABEL_FILE_ENDINGS):
        packed.extract(member, folder)  # which keeps every name inside the folder
    elif refusal_for(name):
        (folder / os.path.basename(name)).touch()  # its name is enough to say why it is not read


def _key(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]

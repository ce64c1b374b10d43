"""What makes two files the same picture, whatever their names and dates."""

import hashlib
from pathlib import Path
from typing import BinaryIO

JPEG_START = b"\xff\xd8"
JPEG_METADATA = {bytes([0xFF, marker]) for marker in (*range(0xE0, 0xF0), 0xFE)}  # APP0 to APP15, and COM


def content_digest(path: Path) -> str:
    """A digest of the file's bytes. Journals store it, so it must never change.

    A JPEG's metadata is left out, since photo programs rewrite it to rate, tag or turn the picture.
    """
    with path.open("rb") as file:
        file.seek(_end_of_metadata(file))
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _end_of_metadata(file: BinaryIO) -> int:
    if file.read(2) != JPEG_START:
        return 0
    end = file.tell()
    while file.read(2) in JPEG_METADATA:
        length = int.from_bytes(file.read(2), "big")  # it counts its own two bytes
        end += 2 + length
        file.seek(end)
    return end

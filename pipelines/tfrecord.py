"""The bytes of one record: a `tf.train.Example` in TFRecord framing.

Written here so that preparing data does not wait for TensorFlow to import. The pixels come last
in the Example, so a reader slices them out without parsing.
"""

import functools
import struct

import google_crc32c

HEADER_BYTES, FOOTER_BYTES = 12, 4


def encode_record(pixels: bytes, label: int, name: str) -> bytes:
    text = name.encode(errors="replace")
    before_name, before_pixels = _scaffold(label, len(text), len(pixels))
    example = b"".join([before_name, text, before_pixels, pixels])
    length = struct.pack("<Q", len(example))
    return b"".join([length, _checksum(length), example, _checksum(example)])


def pixels_of(record: bytes, pixel_bytes: int) -> bytes | None:
    """The record's pixels, or None if its checksum fails."""
    example = record[HEADER_BYTES:-FOOTER_BYTES]
    return example[-pixel_bytes:] if _checksum(example) == record[-FOOTER_BYTES:] else None


@functools.lru_cache(maxsize=256)
def _scaffold(label: int, name_bytes: int, pixel_bytes: int) -> tuple[bytes, bytes]:
    """An Example's bytes before its name and before its pixels, which most pictures of a class share."""
    name = _feature(b"name", _field(1, _field(1, bytes(name_bytes))))
    image = _feature(b"image", _field(1, _field(1, bytes(pixel_bytes))))
    example = _field(1, _feature(b"label", _field(3, _field(1, _varint(label)))) + name + image)
    return example[: -len(image) - name_bytes], image[:-pixel_bytes]


def _checksum(content: bytes) -> bytes:
    crc = google_crc32c.value(content)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


def _feature(key: bytes, value: bytes) -> bytes:
    return _field(1, _field(1, key) + _field(2, value))


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)

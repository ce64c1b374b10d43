"""The bytes of one record: a `tf.train.Example` in TFRecord framing.

Written here so that preparing data does not wait for TensorFlow to import. The pixels come last
in the Example, so a reader slices them out without parsing.
"""

import struct

import google_crc32c

HEADER_BYTES, FOOTER_BYTES = 12, 4


def encode_record(pixels: bytes, label: int, name: str) -> bytes:
    features = (
        _feature(b"label", _field(3, _field(1, _varint(label))))
        + _feature(b"name", _field(1, _field(1, name.encode(errors="replace"))))
        + _feature(b"image", _field(1, _field(1, pixels)))
    )
    example = _field(1, features)
    length = struct.pack("<Q", len(example))
    return b"".join([length, _checksum(length), example, _checksum(example)])


def pixels_of(record: bytes, pixel_bytes: int) -> bytes | None:
    """The record's pixels, or None if its checksum fails."""
    example = record[HEADER_BYTES:-FOOTER_BYTES]
    return example[-pixel_bytes:] if _checksum(example) == record[-FOOTER_BYTES:] else None


def _checksum(content: bytes) -> bytes:
    crc = google_crc32c.value(content)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


def _feature(key: bytes, value: bytes) -> bytes:
    return _field(1, _field(1, key) + _field(2, value))


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)

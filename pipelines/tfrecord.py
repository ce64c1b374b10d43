"""The bytes of one record: a `tf.train.Example` in TFRecord framing.

Preparing data does not wait for TensorFlow to import, so the Example's schema and the framing stand here.
"""

import functools
import struct
from typing import Any

import google_crc32c

HEADER_BYTES, FOOTER_BYTES = 12, 4
# The fields that are used. A list of entries has a map's bytes, but keeps its order.
_EXAMPLE_SCHEMA = """
name: "example.proto" syntax: "proto3"
message_type { name: "Example" field { name: "features" number: 1 type_name: "Features" } }
message_type { name: "Features" field { name: "feature" number: 1 type_name: "Entry" label: LABEL_REPEATED } }
message_type { name: "Entry"
  field { name: "key" number: 1 type: TYPE_STRING }
  field { name: "value" number: 2 type_name: "Feature" } }
message_type { name: "Feature"
  field { name: "bytes_list" number: 1 type_name: "BytesList" }
  field { name: "int64_list" number: 3 type_name: "Int64List" } }
message_type { name: "BytesList" field { name: "value" number: 1 type: TYPE_BYTES label: LABEL_REPEATED } }
message_type { name: "Int64List" field { name: "value" number: 1 type: TYPE_INT64 label: LABEL_REPEATED } }
"""


def encode_record(pixels: bytes, label: int, name: str) -> bytes:
    """The pixels come last in the Example, so a reader slices them out without parsing."""
    entries = [
        {"key": "label", "value": {"int64_list": {"value": [label]}}},
        {"key": "name", "value": {"bytes_list": {"value": [name.encode(errors="replace")]}}},
        {"key": "image", "value": {"bytes_list": {"value": [pixels]}}},
    ]
    example = _example_class()(features={"feature": entries}).SerializeToString()
    length = struct.pack("<Q", len(example))
    return b"".join([length, _checksum(length), example, _checksum(example)])


def pixels_of(record: bytes, pixel_bytes: int) -> bytes | None:
    """The record's pixels, or None if its checksum fails."""
    example = record[HEADER_BYTES:-FOOTER_BYTES]
    return example[-pixel_bytes:] if _checksum(example) == record[-FOOTER_BYTES:] else None


@functools.cache
def _example_class() -> Any:
    from google.protobuf import descriptor_pb2, message_factory, text_format

    schema = text_format.Parse(_EXAMPLE_SCHEMA, descriptor_pb2.FileDescriptorProto())
    return message_factory.GetMessages([schema])["Example"]


def _checksum(content: bytes) -> bytes:
    crc = google_crc32c.value(content)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)

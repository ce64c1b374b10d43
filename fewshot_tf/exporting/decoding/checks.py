"""What a picture's file is refused for, read from its header inside the graph, before any decoder sees it.

A graph cannot catch a decoder's error, so only these faults can say which picture has them.
"""

from typing import NamedTuple

import tensorflow as tf

from fewshot_tf.exporting.decoding.byte_fields import byte_values, cut
from pipelines.pictures import PIXEL_LIMIT

# A large JPEG is decoded at an eighth of its size, so it keeps `predict`'s limit. Others are decoded whole.
JPEG_PIXEL_LIMIT, WHOLE_PIXEL_LIMIT, SIDE_LIMIT = PIXEL_LIMIT, 50_000_000, 65_535
FORMATS = "Send the bytes of a JPEG, PNG, GIF, BMP or WebP file."
GIF_HEADER_BYTES, MOST_BLOCKS = 13, 2**18


class Inspection(NamedTuple):
    extent: tf.Tensor
    """int64 `[2]`: the rows and columns that the header claims."""
    is_whole: tf.Tensor
    content: tf.Tensor
    """What to decode."""


def checked(content: tf.Tensor, name: tf.Tensor) -> tuple[tf.Tensor, Inspection]:
    """The file's format, as its place among JPEG, GIF, BMP, PNG and WebP, and what its header says."""
    marks = [(0, b"\xff\xd8\xff"), (0, b"GIF8"), (0, b"BM"), (0, b"\x89PNG"), (8, b"WEBP")]
    matches = tf.stack([cut(content, start, len(mark)) == mark for start, mark in marks])
    kind = tf.argmax(matches, output_type=tf.int32)
    inspectors = [lambda read=read: read(content) for read in (_jpeg, _gif, _bmp, _png, _webp)]
    found = tf.switch_case(kind, inspectors)
    head = byte_values(content, 0, 34)
    is_known = tf.reduce_any(matches)
    is_tiff = tf.reduce_any(cut(content, 0, 4) == [b"II*\0", b"MM\0*"])
    is_foreign = ~is_known & (is_tiff | (cut(content, 4, 4) == b"ftyp") | (cut(content, 128, 4) == b"DICM"))
    is_plain_bmp = tf.reduce_any(head[28] == [8, 24, 32]) & tf.reduce_any(head[30] == [0, 3])
    is_odd_bmp = matches[2] & ~is_plain_bmp
    is_animated = (cut(content, 12, 4) == b"VP8X") & (head[20] // 2 % 2 == 1)
    limit = tf.cast(tf.where(matches[0], JPEG_PIXEL_LIMIT, WHOLE_PIXEL_LIMIT), tf.int64)
    is_large = (tf.reduce_prod(found.extent) > limit) | (tf.reduce_max(found.extent) > SIDE_LIMIT)
    faults = {
        f"cannot be read: a SavedModel cannot decode HEIC, AVIF or TIFF, nor DICOM. {FORMATS}": is_foreign,
        f'is not a picture. {FORMATS} Over REST, wrap each as {{"b64": "..."}}.': ~is_known,
        f"is not a picture, or is a BMP that is compressed or under 8 bits a pixel. {FORMATS}": is_odd_bmp,
        # TensorFlow 2.20 and 2.21 abort the process on some of them.
        "is an animated WebP. Send one frame.": matches[4] & is_animated,
        f"is too large. The limits are {JPEG_PIXEL_LIMIT // 10**6} megapixels for JPEG, "
        f"{WHOLE_PIXEL_LIMIT // 10**6} for other formats, and {SIDE_LIMIT:,} pixels a side. "
        "Shrink it first.": is_large,
        "is cut short or damaged. Send the whole file.": ~found.is_whole | (tf.reduce_min(found.extent) < 1),
    }
    has_fault = tf.stack(list(faults.values()))
    message = name + " " + tf.gather(list(faults), tf.argmax(has_fault))
    refusal = tf.raw_ops.Assert(condition=~tf.reduce_any(has_fault), data=[message])
    with tf.control_dependencies([refusal]):
        return tf.identity(kind), found._replace(content=tf.identity(found.content))


def _numbers(
    content: tf.Tensor, start: tf.Tensor | int, count: int, width: int, big: bool = False
) -> tf.Tensor:
    """Unsigned integers of `width` bytes each, as int64 `[count]`."""
    digits = tf.reshape(tf.cast(byte_values(content, start, count * width), tf.int64), [count, width])
    return tf.reduce_sum(digits * [256**place for place in range(width)][:: -1 if big else 1], axis=1)


def _contains(content: tf.Tensor, marker: bytes) -> tf.Tensor:
    return tf.size(tf.raw_ops.StringSplitV2(input=content[None], sep=marker, maxsplit=1).values) > 1


def _jpeg(content: tf.Tensor) -> Inspection:
    """Steps from segment to segment up to the frame's header, since a thumbnail has one too."""
    frames = [code for code in range(0xC0, 0xD0) if code not in (0xC4, 0xC8, 0xCC)]
    bare = [0x00, 0x01, 0xFF, *range(0xD0, 0xDA)]  # no length follows these

    def step(place: tf.Tensor, head: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        has_length = (head[0] == 0xFF) & tf.reduce_all(head[1] != bare)
        place += tf.where(has_length, 2 + 256 * head[2] + head[3], 1)
        return place, byte_values(content, place, 4)

    def is_frame(head: tf.Tensor) -> tf.Tensor:
        return (head[0] == 0xFF) & tf.reduce_any(head[1] == frames)

    place, head = tf.while_loop(
        lambda place, head: ~is_frame(head) & (place < tf.strings.length(content)),
        step,
        (2, byte_values(content, 2, 4)),
        maximum_iterations=2**12,
    )
    is_whole = is_frame(head) & _contains(cut(content, place, -1), b"\xff\xd9")
    return Inspection(_numbers(content, place + 5, 2, 2, big=True), is_whole, content)


def _gif(content: tf.Tensor) -> Inspection:
    """Cuts the file after its first frame, because TensorFlow unpacks every frame to return one."""
    values = tf.io.decode_raw(content + b"\0", tf.uint8)
    length = tf.strings.length(content)

    def at(place: tf.Tensor | int) -> tf.Tensor:
        return tf.cast(tf.gather(values, tf.minimum(place, length)), tf.int32)

    def step(place: tf.Tensor, is_inside: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """An extension is two bytes and then blocks, each led by its length, up to an empty one."""
        return place + tf.where(is_inside, at(place) + 1, 2), ~is_inside | (at(place) > 0)

    frame, _ = tf.while_loop(
        lambda place, is_inside: is_inside | (at(place) == ord("!")),
        step,
        (GIF_HEADER_BYTES + gif_palette_bytes(at(10)), False),
        maximum_iterations=MOST_BLOCKS,
    )
    (end,) = tf.while_loop(
        lambda place: at(place) > 0,
        lambda place: [place + at(place) + 1],
        [frame + 11 + gif_palette_bytes(at(frame + 9))],
        maximum_iterations=MOST_BLOCKS,
    )
    extent = tf.maximum(_numbers(content, 6, 2, 2), _numbers(content, frame + 5, 2, 2))
    is_whole = (at(frame) == ord(",")) & (end < length) & (at(end) == 0)
    return Inspection(extent[::-1], is_whole, cut(content, 0, end + 1) + b";")


def gif_palette_bytes(flags: tf.Tensor) -> tf.Tensor:
    return 3 * 2 ** (flags % 8 + 1) * (flags // 128)


def _bmp(content: tf.Tensor) -> Inspection:
    start, _, columns, rows = tf.unstack(_numbers(content, 10, 4, 4))
    rows = tf.minimum(rows, 2**32 - rows)  # negative when stored from the top down
    row_bytes = (columns * _numbers(content, 28, 1, 2)[0] + 31) // 32 * 4
    is_whole = start + rows * row_bytes <= tf.cast(tf.strings.length(content), tf.int64)
    return Inspection(tf.stack([rows, columns]), is_whole, content)


def _png(content: tf.Tensor) -> Inspection:
    has_header = cut(content, 12, 4) == b"IHDR"
    extent = _numbers(content, 16, 2, 4, big=True)[::-1] * tf.cast(has_header, tf.int64)
    return Inspection(extent, _contains(content, b"IEND"), content)


def _webp(content: tf.Tensor) -> Inspection:
    packed = _numbers(content, 21, 1, 4)[0]
    extents = {
        b"VP8 ": _numbers(content, 26, 2, 2) % 2**14,
        b"VP8L": tf.stack([packed, packed // 2**14]) % 2**14 + 1,
        b"VP8X": _numbers(content, 24, 2, 3) + 1,
    }
    is_chosen = cut(content, 12, 4) == list(extents)
    extent = tf.reduce_sum(tf.stack(list(extents.values())) * tf.cast(is_chosen, tf.int64)[:, None], axis=0)
    is_whole = _numbers(content, 4, 1, 4)[0] + 8 <= tf.cast(tf.strings.length(content), tf.int64)
    return Inspection(extent[::-1], is_whole & (cut(content, 0, 4) == b"RIFF"), content)

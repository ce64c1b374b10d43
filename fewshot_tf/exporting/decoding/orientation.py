"""EXIF orientation, inside the graph. TensorFlow's decoders ignore it."""

import tensorflow as tf

from fewshot_tf.exporting.decoding.byte_fields import after, byte_values, cut

ORIENTATION_TAG, ENTRY_BYTES, MOST_ENTRIES = 0x0112, 12, 256
TIFF_HEADERS = (b"II*\0", b"MM\0*")
# What precedes the EXIF block, and by how many further bytes: in JPEG, PNG and WebP.
EXIF_MARKERS = ((b"Exif\0\0", 0), (b"eXIf", 0), (b"EXIF", 4))


def upright(picture: tf.Tensor, content: tf.Tensor) -> tf.Tensor:
    """Turn `[rows, columns, channels]` as the file that it came from asks."""
    tag = _exif_orientation(content)
    tag = tf.where(tag > 0, tag, _xmp_orientation(content))

    def among(*tags: int) -> tf.Tensor:
        return tf.reduce_any(tag == tags)

    turned = tf.transpose(picture, tf.where(among(5, 6, 7, 8), [1, 0, 2], [0, 1, 2]))
    return tf.reverse(turned, tf.where([among(3, 4, 7, 8), among(2, 3, 6, 7)])[:, 0])


def _exif_orientation(content: tf.Tensor) -> tf.Tensor:
    """1 to 8, or 0 where the file has none."""
    blocks = []
    for marker, gap in EXIF_MARKERS:
        pieces = after(content, marker)
        starts = tf.minimum(gap, tf.strings.length(pieces))
        blocks.append(tf.strings.substr(pieces, starts, tf.fill(tf.shape(starts), 2**16)))
    candidates = tf.concat(blocks, axis=0)
    is_exif = tf.reduce_any(tf.strings.substr(candidates, 0, 4)[:, None] == TIFF_HEADERS, axis=1)
    block = tf.where(tf.reduce_any(is_exif), candidates[tf.argmax(is_exif)], "")
    place_values = tf.where(cut(block, 0, 2) == b"II", [1, 256], [256, 1])

    def words(start: tf.Tensor | int, count: int) -> tf.Tensor:
        return tf.reduce_sum(tf.reshape(byte_values(block, start, 2 * count), [count, 2]) * place_values, 1)

    directory = tf.reduce_sum(words(4, 2))  # the offset's high word is zero, in either byte order
    entries = tf.reshape(words(directory + 2, MOST_ENTRIES * ENTRY_BYTES // 2), [MOST_ENTRIES, -1])
    entries = entries[: words(directory, 1)[0]]
    is_long = tf.cast(entries[:, 1] == 4, tf.int32)
    values = entries[:, 4] + is_long * entries[:, 5]
    return tf.reduce_max(tf.where(entries[:, 0] == ORIENTATION_TAG, values, 0))


def _xmp_orientation(content: tf.Tensor) -> tf.Tensor:
    """Some editors write it only as text: `tiff:Orientation="6"`, or `<tiff:Orientation>6`."""
    text = byte_values(after(content, b"tiff:Orientation")[0], 0, 3)
    return tf.where(text[0] == ord(">"), text[1], text[2]) - ord("0")

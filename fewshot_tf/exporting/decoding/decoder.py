"""Encoded pictures to a model's input, inside the graph. It mirrors `pipelines.pictures.read_picture`.

TensorFlow has no op for colour profiles, so every picture is taken as sRGB.
"""

import functools
import math
from collections.abc import Callable

import tensorflow as tf

from fewshot_tf.exporting.decoding.byte_fields import after, before, byte_values, cut
from fewshot_tf.exporting.decoding.checks import GIF_HEADER_BYTES, checked, gif_palette_bytes
from fewshot_tf.exporting.decoding.orientation import upright
from fewshot_tf.exporting.tracing import traced
from pipelines.framing import Framing, Tones, WholeFraming
from pipelines.pictures import OVERSAMPLING

JPEG_REDUCTIONS = (1, 2, 4, 8)
FULL_16_BITS = (0.0, 65535.0)
GIF_CONTROL_BLOCK = b"\x21\xf9\x04"
PICTURES_AT_ONCE = 2  # one at the pixel limit takes about a gigabyte


@functools.cache
def picture_decoder(framing: Framing) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    """A function from encoded pictures `[count]`, and what an error calls each, to their pixels.

    Those are float32 `[count, rows, columns, 3]`, 0 to 255: upright, and on white.
    """

    def read(named: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        content, name = named
        picture = _decode(content, name, framing)
        return _frame(upright(picture, content), framing)

    def decode(encoded: tf.Tensor, names: tf.Tensor) -> tf.Tensor:
        pictures = tf.map_fn(
            read, (encoded, names), fn_output_signature=tf.float32, parallel_iterations=PICTURES_AT_ONCE
        )
        return tf.ensure_shape(pictures, [None, *framing.shape, 3])

    return traced(decode, [tf.TensorSpec([None], tf.string)] * 2)


def _decode(file: tf.Tensor, name: tf.Tensor, framing: Framing) -> tf.Tensor:
    """uint8 `[rows, columns, 1 or 3]`, as stored."""
    kind, inspection = checked(file, name)
    content = inspection.content
    short_side = tf.cast(tf.reduce_min(inspection.extent), tf.int32)
    readers = [
        lambda: _jpeg(content, short_side, framing),
        lambda: _first_frame(_gif_on_white(content)),
        lambda: _bmp(content),
        lambda: _png(content, name, framing.tones),
        lambda: _on_white(_first_frame(content)),
    ]
    return tf.ensure_shape(tf.switch_case(kind, readers), [None, None, None])


def _jpeg(content: tf.Tensor, short_side: tf.Tensor, framing: Framing) -> tf.Tensor:
    """A large photo is decoded at reduced size, by Pillow's rule."""
    spare = short_side // math.ceil(OVERSAMPLING * framing.size / framing.crop)
    decode = functools.partial(tf.io.decode_jpeg, content, channels=3, dct_method="INTEGER_ACCURATE")
    choice = tf.reduce_sum(tf.cast(spare >= JPEG_REDUCTIONS[1:], tf.int32))
    return tf.switch_case(choice, [functools.partial(decode, ratio=ratio) for ratio in JPEG_REDUCTIONS])


def _first_frame(content: tf.Tensor) -> tf.Tensor:
    """With the channels that the file has; asking for others mangles some kinds of transparency."""
    return tf.raw_ops.DecodeImage(contents=content, channels=0, expand_animations=False)


def _on_white(picture: tf.Tensor) -> tf.Tensor:
    def blend() -> tf.Tensor:
        ink = tf.cast(255 - picture[..., :-1], tf.uint16)
        opacity = tf.cast(picture[..., -1:], tf.uint16)
        return 255 - tf.cast((ink * opacity + 127) // 255, tf.uint8)

    return tf.cond(tf.shape(picture)[-1] % 2 == 0, blend, lambda: picture)


def _png(content: tf.Tensor, name: tf.Tensor, tones: Tones) -> tf.Tensor:
    """A PNG with no opacity channel may name one colour as transparent, which TensorFlow ignores."""
    bits, colour_type = tf.unstack(byte_values(content, 24, 2))
    key_chunk = after(before(content, b"IDAT"), b"tRNS")[0]
    key_colour = tf.reduce_sum(tf.reshape(byte_values(key_chunk, 0, 6), [3, 2]) * [256, 1], axis=1)
    is_grey_or_rgb = (colour_type == 0) | (colour_type == 2)

    def on_white(picture: tf.Tensor, samples: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        channels = tf.shape(samples)[-1]

        def without_key_colour() -> tf.Tensor:
            is_key = tf.reduce_all(tf.cast(samples, tf.int32) == key[:channels], axis=-1, keepdims=True)
            return tf.maximum(picture, 255 * tf.cast(is_key, tf.uint8))

        has_key = is_grey_or_rgb & (key_chunk != "") & (channels % 2 == 1)
        return tf.cond(has_key, without_key_colour, lambda: _on_white(picture))

    def shallow() -> tf.Tensor:
        picture = _first_frame(content)
        return on_white(picture, picture, key_colour * 255 // (2**bits - 1))

    def deep() -> tf.Tensor:
        samples = tf.io.decode_png(content, dtype=tf.uint16)
        with tf.control_dependencies([] if tones.plain else [_refuse_if_blank(samples, name, tones)]):
            samples = tf.identity(samples)
        return on_white(_eight_bit(samples, tones), samples, key_colour)

    return tf.cond(bits == 16, deep, shallow)


def _refuse_if_blank(samples: tf.Tensor, name: tf.Tensor, tones: Tones) -> tf.Operation:
    """A deep picture in other units than the examples' would come out all black or all white."""
    colours = samples[..., : tf.where(tf.shape(samples)[-1] < 3, 1, 3)]
    values = tf.cast(colours, tf.float32)
    low = tf.reduce_min(values)
    high = tf.reduce_max(values)
    if tones.value_range:
        black, white = tones.value_range
        is_far_off = tf.abs(tf.reduce_mean(values) - (black + white) / 2) > 1.5 * (white - black)
        is_blank = (high <= black) | (low >= white) | is_far_off
        fault = f" has values far from the examples' {black:.6g} to {white:.6g}. Send it in their units."
    else:
        is_blank = high - low < FULL_16_BITS[1] / 15  # as 12 bits in 16 are
        fault = " uses few of its 16 bits, and the examples gave no range for it. Convert it to 8 bits."
    return tf.raw_ops.Assert(condition=~is_blank | (low == high), data=[name + fault])


def _eight_bit(samples: tf.Tensor, tones: Tones) -> tf.Tensor:
    """The colours are stretched by the model's range. An opacity channel keeps its full scale."""
    channels = tf.shape(samples)[-1]
    is_opacity = (channels % 2 == 0) & (tf.range(channels) == channels - 1)
    ranges = tf.where(is_opacity[:, None], FULL_16_BITS, tones.value_range or FULL_16_BITS)
    black, white = tf.unstack(ranges, 2, axis=1)
    shares = (tf.cast(samples, tf.float32) - black) / (white - black)
    return tf.cast(tf.round(255 * tf.clip_by_value(shares, 0, 1)), tf.uint8)


def _gif_on_white(content: tf.Tensor) -> tf.Tensor:
    """TensorFlow draws transparent pixels black, so make their palette entry an opaque white."""
    palette_bytes = gif_palette_bytes(byte_values(content, 10, 1)[0])
    blocks = cut(content, GIF_HEADER_BYTES + palette_bytes, 2**16)
    lead = before(blocks, GIF_CONTROL_BLOCK)
    start = GIF_HEADER_BYTES + palette_bytes + tf.strings.length(lead) + len(GIF_CONTROL_BLOCK)
    # Its flags, a delay, the transparent index and an end mark; then the frame's ten-byte descriptor.
    control = byte_values(after(blocks, GIF_CONTROL_BLOCK)[0], 0, 5)
    descriptor = byte_values(content, start + 5, 10)
    has_own_palette = (descriptor[0] == ord(",")) & (descriptor[9] >= 128)
    entry = tf.where(has_own_palette, start + 15, GIF_HEADER_BYTES) + 3 * control[3]
    opaque = _overwritten(content, start, b"\0")
    opaque = _overwritten(opaque, entry, b"\xff\xff\xff")
    is_listed = has_own_palette | (3 * control[3] < palette_bytes)
    return tf.where((control[0] % 2 == 1) & is_listed, opaque, content)


def _overwritten(content: tf.Tensor, start: tf.Tensor, new: bytes) -> tf.Tensor:
    return tf.strings.join([cut(content, 0, start), new, cut(content, start + len(new), -1)])


def _bmp(content: tf.Tensor) -> tf.Tensor:
    """TensorFlow takes a palette's indices for greys, and a fourth byte for opacity even where it is none."""
    header = byte_values(content, 0, 70)
    header_bytes = header[14]
    bits = header[28]
    compression = header[30]
    picture = tf.ensure_shape(_first_frame(content), [None, None, None])
    palette = tf.cast(tf.reshape(byte_values(content, 14 + header_bytes, 1024), [256, 4])[:, 2::-1], tf.uint8)
    has_opacity = (compression == 3) & (header_bytes >= 56) & (header[69] > 0)
    return tf.cond(
        bits == 8,
        lambda: tf.gather(palette, tf.cast(picture[..., 0], tf.int32)),
        lambda: _on_white(picture[..., : 3 + tf.cast(has_opacity, tf.int32)]),
    )


def _frame(picture: tf.Tensor, framing: Framing) -> tf.Tensor:
    """Across and then down, rounding after each as Pillow does; one grey level can sway a close call."""
    extent = tf.cast(tf.shape(picture)[:2], tf.float64)
    is_framed = tf.reduce_all(extent == framing.size)
    side = tf.reduce_min(extent) * tf.where(is_framed, tf.ones([], tf.float64), framing.crop)
    side = extent if isinstance(framing, WholeFraming) else side
    scale = tf.constant(framing.shape, tf.float64) / side
    pictures = picture[None]
    for is_resized in ([False, True], [True, False]):
        resized = tf.raw_ops.ScaleAndTranslate(
            images=pictures,
            size=tf.where(is_resized, framing.shape, tf.shape(pictures)[1:3]),
            scale=tf.where(is_resized, tf.cast(scale, tf.float32), 1.0),
            translation=tf.where(is_resized, tf.cast((side - extent) / 2 * scale, tf.float32), 0.0),
            kernel_type="keyscubic",
            antialias=True,
        )
        pictures = tf.floor(tf.clip_by_value(resized, 0, 255) + 0.5)
    return tf.broadcast_to(pictures[0], [*framing.shape, 3])

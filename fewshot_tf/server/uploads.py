"""Pictures that people upload. A phone's HEIC, which a SavedModel cannot decode, is converted on the way."""

import io
import threading

from fewshot_tf.exporting.decoding.checks import WHOLE_PIXEL_LIMIT
from pipelines.errors import UserError
from pipelines.pictures import as_seen, opened

CONVERTED_FORMATS, LONGEST_SIDE = ("HEIF", "AVIF", "TIFF"), 2048
_one_at_a_time = threading.Lock()


def decodable(content: bytes, name: str) -> bytes:
    """The file, as a PNG if it must be. Any other fault is left for the graph to name."""
    try:
        with opened(io.BytesIO(content), name) as picture:
            kind, pixels = picture.format, picture.width * picture.height
    except UserError:
        return content
    if kind not in CONVERTED_FORMATS:
        return content
    if pixels > WHOLE_PIXEL_LIMIT:
        raise UserError(
            f"{name} has over {WHOLE_PIXEL_LIMIT // 10**6} megapixels. Shrink it, or send a JPEG."
        )
    with _one_at_a_time, opened(io.BytesIO(content), name) as picture:
        seen = as_seen(picture)
        seen.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
        seen.save(converted := io.BytesIO(), "PNG", compress_level=1)
    return converted.getvalue()

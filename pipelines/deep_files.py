"""Files that hold more than Pillow keeps: over 8 bits in colour, further bands or pages, and DICOM.

The libraries are imported when a file needs them, since most commands meet no such file.
"""

import functools
import logging
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image

from pipelines.errors import UserError
from pipelines.formats import DICOM_MARK, DICOM_MARK_PLACE
from pipelines.progress import log

TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JPEG2000_STREAM = b"\xff\x4f\xff\x51"
_JPEG2000_STARTS = (b"\0\0\0\x0cjP  ", _JPEG2000_STREAM)
_GDAL_NO_DATA_TAG = 42113


class Refusal(UserError):
    """Why a sound file is not read, and the remedy. Whoever knows the picture's name adds it."""


@dataclass(frozen=True)
class DeepPicture:
    """A picture's values as they are stored, not yet decoded."""

    size: tuple[int, int]
    """Width and height, before it is turned upright."""
    pixel_bytes: int
    """Of all its bands."""
    load: Callable[[], np.ndarray]
    """Gives `[rows, columns]` or `[rows, columns, bands]`."""
    has_opacity: bool = False
    """Whether the file calls its last band opacity."""
    white_is_lowest: bool = False
    no_data: float = math.nan
    orientation: int = 1
    profile: bytes | None = None


def open_deep(file: IO[bytes]) -> DeepPicture | None:
    """None for a file that is left to Pillow. The file must stay open until the picture is loaded."""
    start = file.read(4096)
    file.seek(0)
    if start[DICOM_MARK_PLACE] == DICOM_MARK:
        return _dicom(file)
    if start.startswith(TIFF_STARTS):
        return _tiff(file)
    if start.startswith(b"\x89PNG") and start[24:25] == bytes([16]):
        return _png(file)
    if start.startswith(_JPEG2000_STARTS) and _is_deep_colour_jpeg2000(start):
        return _jpeg2000(file)
    return None


def deep_grey(picture: Image.Image) -> DeepPicture | None:
    """For Pillow's own modes of over 8 bits, which its conversion to RGB would clip to white."""
    if not picture.mode.startswith(("I", "F")):
        return None
    clear_value = picture.info.get("transparency")

    def load() -> np.ndarray:
        values = np.asarray(picture)
        if clear_value is None:
            return values
        return np.dstack([values, np.where(values == clear_value, 0, 65535).astype(values.dtype)])

    picture.load()  # before the orientation is read: see `pictures._orientation`
    return DeepPicture(
        picture.size, 4, load, has_opacity=clear_value is not None, orientation=stated_orientation(picture)
    )


def deep_array(values: np.ndarray) -> DeepPicture:
    """`[rows, columns]`, or with 1, 3 or 4 channels."""
    rows, columns = values.shape[:2]
    return DeepPicture((columns, rows), 0, lambda: values, has_opacity=values.shape[2:] == (4,))


def stated_orientation(picture: Image.Image) -> Any:
    """EXIF's number, from what has been read so far. PNG's own `getexif` would decode the picture."""
    return Image.Image.getexif(picture).get(ExifTags.Base.Orientation, 1)


@functools.cache
def tell_once(message: str) -> None:
    log.warning("%s", message)


def _png(file: IO[bytes]) -> DeepPicture:
    import imagecodecs

    header = Image.open(file, formats=["PNG"])
    return _decoded_whole(file, header, imagecodecs.png_decode)


def _is_deep_colour_jpeg2000(start: bytes) -> bool:
    """The stream's first segment has the number of bands in its bytes 36 and 37, and then the bits less 1."""
    segment = start.partition(_JPEG2000_STREAM)[2]
    return len(segment) > 38 and segment[37] in (3, 4) and segment[38] & 127 >= 8


def _jpeg2000(file: IO[bytes]) -> DeepPicture:
    import imagecodecs

    header = Image.open(file, formats=["JPEG2000"])
    return _decoded_whole(file, header, imagecodecs.jpeg2k_decode, working_copies=3)


def _decoded_whole(
    file: IO[bytes], header: Image.Image, decode: Callable[[bytes], np.ndarray], working_copies: int = 1
) -> DeepPicture:
    def load() -> np.ndarray:
        file.seek(0)
        return decode(file.read())

    return DeepPicture(
        header.size,
        2 * len(header.getbands()) * (1 + working_copies),
        load,
        has_opacity=header.has_transparency_data,
        orientation=stated_orientation(header),
        profile=header.info.get("icc_profile"),
    )


def _tiff(file: IO[bytes]) -> DeepPicture | None:
    import tifffile
    from tifffile import EXTRASAMPLE, PHOTOMETRIC

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it logs faulty metadata beside sound pixels
    tiff = tifffile.TiffFile(file, name="picture", _multifile=False)  # never the other files that it names
    if not tiff.series:
        return None
    series = tiff.series[0]
    page: Any = series.keyframe
    lengths = {axis: length for axis, length in series.sizes.items() if length > 1}
    channels = lengths.get("channel", 1) if page.samplesperpixel == 1 else 1
    bands = channels * page.samplesperpixel
    pages = series.size // (page.imagewidth * page.imagelength * bands)
    pages += sum(not _is_preview(other.keyframe, page) for other in tiff.series[1:])
    if pages > 1:
        raise Refusal(
            f"it has {pages:,} pages; save the one that matters as a file of its own, or a projection of them"
        )

    is_colour = page.photometric == PHOTOMETRIC.RGB
    if not is_colour and page.photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE):
        if channels == 1 and page.photometric not in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW):
            return None  # a palette, CMYK, Lab or YCbCr
        if page.photometric != PHOTOMETRIC.PALETTE:  # which in a channel is only its colour on the screen
            raise Refusal("it holds a camera's raw values; export it as JPEG or as an RGB TIFF")
    is_shallow = series.dtype in (np.uint8, bool)
    is_premultiplied = EXTRASAMPLE.ASSOCALPHA in page.extrasamples
    if is_shallow and (bands == (3 if is_colour else 1) or is_premultiplied):
        return None
    has_opacity = bands == (4 if is_colour else 2) and any(page.extrasamples)
    if bands > 3 and not is_colour:
        raise Refusal(
            f"it has {bands} bands, and does not say which are red, green and blue; save one, two or three "
            "of them, as `gdal_translate -b 4 -b 3 -b 2` does"
        )
    if bands > 3 and not has_opacity:
        tell_once(f"Of pictures with {bands} bands, only red, green and blue are read.")

    def load() -> np.ndarray:
        values = series.asarray(maxworkers=1)
        if not series.axes.endswith("YX"):  # the bands are last already
            return values.reshape(page.imagelength, page.imagewidth, bands)[..., : 3 + has_opacity]
        planes = values.reshape(bands, page.imagelength, page.imagewidth)
        return np.moveaxis(planes, 0, -1)[..., : 3 + has_opacity]

    return DeepPicture(
        (page.imagewidth, page.imagelength),
        2 * bands * series.dtype.itemsize,  # a compressed strip may be the whole picture
        load,
        has_opacity=has_opacity,
        white_is_lowest=page.photometric == PHOTOMETRIC.MINISWHITE,
        no_data=page.nodata if _GDAL_NO_DATA_TAG in page.tags else math.nan,
        orientation=page.tags.valueof("Orientation", 1),
        profile=page.iccprofile,
    )


def _is_preview(page: Any, first_page: Any) -> bool:
    return page.is_reduced or page.is_mask or 2 * page.imagewidth <= first_page.imagewidth


def _dicom(file: IO[bytes]) -> DeepPicture:
    import pydicom
    from pydicom import pixels

    warnings.filterwarnings("ignore", module="pydicom")  # of faulty metadata beside sound pixels
    header = pydicom.dcmread(file, stop_before_pixels=True)
    if "Rows" not in header:
        raise Refusal("it is a DICOM file that holds no picture, such as a report or a directory")
    frames = int(header.get("NumberOfFrames") or 1)
    if frames > 1:
        raise Refusal(f"it is a DICOM file of {frames:,} frames; convert the frames that matter to PNG")

    def load() -> np.ndarray:
        file.seek(0)
        content = pydicom.dcmread(file)
        try:
            values = content.pixel_array
        except RuntimeError as error:  # no decoder that is installed can read it
            raise Refusal(
                f"it is DICOM compressed as {content.file_meta.TransferSyntaxUID.name}; convert it to an "
                "uncompressed one, as `gdcmconv --raw` does"
            ) from error
        if content.PhotometricInterpretation == "PALETTE COLOR":
            colours = pixels.apply_color_lut(values, content)
            return (colours >> 8 * (colours.itemsize - 1)).astype(np.uint8)
        return values if values.dtype == np.uint8 else pixels.apply_modality_lut(values, content)

    return DeepPicture(
        (header.Columns, header.Rows),
        16 * header.SamplesPerPixel,  # rescaled values are float64
        load,
        white_is_lowest=header.PhotometricInterpretation == "MONOCHROME1",
        no_data=_dicom_padding(header),
    )


def _dicom_padding(header: Any) -> float:
    """The value that a scanner writes outside its field of view, rescaled as the pixels are."""
    padding = header.get("PixelPaddingValue")
    if not isinstance(padding, int):
        return math.nan
    return padding * float(header.get("RescaleSlope") or 1) + float(header.get("RescaleIntercept") or 0)

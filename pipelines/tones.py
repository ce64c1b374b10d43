"""From the values in a file to 8-bit sRGB: one range for deep pictures, and colour profiles."""

import functools
import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageCms

from pipelines.deep_files import DeepPicture, Refusal, tell_once
from pipelines.framing import BAND_PIXELS, Tones

SAMPLED_PIXELS = 2**18
OUTLYING_SHARE = 0.001  # at each end of a picture's values, as dead and hot pixels are
FLOAT_OVERSHOOT = 0.01  # of the full scale, which resizing leaves


class Extent(NamedTuple):
    """Where a picture's values lie, without outliers and without those that stand for no data."""

    low: float
    median: float
    high: float
    full_scale: int
    """White by the type alone: 65,535 for integers, and 1 or 255 for floats."""

    @property
    def fits_full_scale(self) -> bool:
        slack = FLOAT_OVERSHOOT * self.full_scale
        return -slack <= self.low and self.high <= self.full_scale + slack


def extent_of(picture: DeepPicture) -> Extent | None:
    """None if the picture has 8 bits, or no data."""
    colours, _ = _colours_and_opacity(picture)
    return None if colours.dtype == np.uint8 else _extent(colours, picture.no_data)


def common_tones(extents: Sequence[Extent]) -> Tones:
    """One range for them all, so that a warmer or denser thing stays brighter than the others."""
    if not extents:
        return Tones()
    full_scales = {extent.full_scale for extent in extents}
    if all(_use_full_scale([e for e in extents if e.full_scale == scale]) for scale in full_scales):
        # Ordinary photos that were saved with more bits. Saved in several ways, each keeps its own scale.
        return Tones((0.0, float(*full_scales))) if len(full_scales) == 1 else Tones()
    black = min(extent.low for extent in extents)
    white = max(extent.high for extent in extents)
    return Tones((black, white)) if black < white else Tones()


def eight_bit(picture: DeepPicture, tones: Tones) -> Image.Image:
    """The picture as Pillow would open an 8-bit file of it: not yet upright, and with its profile."""
    colours, opacity = _colours_and_opacity(picture)
    rows, columns, bands = colours.shape
    black, white = _range_for(colours, picture.no_data, tones)
    # Of two bands, the first is red and the second green.
    pixels = np.zeros((rows, columns, 1 if bands == 1 else 3), np.uint8)
    step = max(1, BAND_PIXELS // (columns * bands))
    for top in range(0, rows, step):
        pixels[top : top + step, :, :bands] = _stretched(colours[top : top + step], black, white)
    if picture.white_is_lowest:
        np.invert(pixels, out=pixels)
    result = Image.fromarray(pixels[..., 0] if bands == 1 else pixels)
    if opacity is not None:
        result.putalpha(Image.fromarray(_stretched(opacity, 0, _full_scale(opacity))))
    result.info["icc_profile"] = picture.profile
    result.getexif()[ExifTags.Base.Orientation] = picture.orientation
    return result


def in_srgb(picture: Image.Image, profile: bytes | None) -> Image.Image:
    """An opaque picture in RGB, with its colours as the profile means them."""
    mode = picture.mode if picture.mode in ("L", "CMYK") else "RGB"
    transform = srgb_transform(profile, mode)
    if transform:
        return transform.apply(picture if picture.mode == mode else picture.convert(mode))
    return picture if picture.mode == "RGB" else picture.convert("RGB")


@functools.lru_cache(maxsize=16)
def srgb_transform(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if there is nothing to change. Like a viewer, it passes over a damaged or unfitting profile."""
    if not profile:
        return None
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    # sRGB has dozens of profiles, which differ by rounding.
    levels = np.arange(0, 256, 51, dtype=np.uint8)
    card = Image.fromarray(np.stack(np.meshgrid(levels, levels, levels), -1).reshape(1, -1, 3)).convert(mode)
    change = np.asarray(transform.apply(card), int) - np.asarray(card.convert("RGB"))
    return transform if np.abs(change).max() > 2 else None


def _colours_and_opacity(picture: DeepPicture) -> tuple[np.ndarray, np.ndarray | None]:
    values = np.atleast_3d(picture.load())
    if values.dtype.kind not in "buif":
        raise Refusal(f"its values are {values.dtype.name}; save their magnitude as floats")
    if values.dtype == bool:
        values = values * np.uint8(255)
    if not picture.has_opacity or values.shape[2] not in (2, 4):
        return values, None
    if _is_opacity(values[..., -1]):
        return values[..., :-1], values[..., -1]
    tell_once(
        "Some pictures call their last band opacity, but it holds measurements such as infrared. "
        "That band is not read."
    )
    return values[..., :-1], None


def _is_opacity(band: np.ndarray) -> bool:
    """Satellite tools tag any fourth band as opacity. A true one is even, or solid in much of what shows."""
    sample = _sample(band)
    shown = sample[sample != 0]
    return not np.diff(shown).any() or bool(np.mean(shown == _full_scale(band)) > 0.1)


def _range_for(colours: np.ndarray, no_data: float, tones: Tones) -> tuple[float, float]:
    """Black and white. A picture that they would leave blank, or nearly so, is refused."""
    if colours.dtype == np.uint8:
        return 0, 255
    black, white = tones.value_range or (0, _full_scale(colours))
    extent = None if tones.plain else _extent(colours, no_data)
    if extent is None or extent.low == extent.high:
        return black, white
    found = f"its values run from {extent.low:.6g} to {extent.high:.6g}"
    span = white - black
    if tones.value_range is None:
        if not extent.fits_full_scale or extent.high - extent.low < span / 15:  # as 12 bits in 16 do
            raise Refusal(
                f"{found}, and the examples gave no range for such pictures; convert it to 8 bits as they "
                "are, or learn from pictures like it"
            )
        return black, white
    is_blank = extent.high < black + span / 510 or extent.low > white - span / 510
    if is_blank or not black - span <= extent.median <= white + span:
        raise Refusal(
            f"{found}, where the examples' run from {black:.6g} to {white:.6g}; save it in their units, or "
            "learn again with pictures like it among them"
        )
    return black, white


def _extent(colours: np.ndarray, no_data: float) -> Extent | None:
    values = _sample(colours).astype(np.float64).ravel()
    values = _without_fill(values[np.isfinite(values) & (values != no_data)])
    if not values.size:
        return None
    shares = [OUTLYING_SHARE, 0.5, 1 - OUTLYING_SHARE]
    low, median, high = np.quantile(values, shares, method="nearest").tolist()
    if low == high:  # a few spots on an even ground are the picture
        low, high = float(values.min()), float(values.max())
    return Extent(low, median, high, _full_scale(colours))


def _without_fill(values: np.ndarray) -> np.ndarray:
    """A lowest or highest value that lies far from all the others, such as -9999, stands for no data."""
    inner = values[(values > values.min(initial=np.inf)) & (values < values.max(initial=-np.inf))]
    reach = 2 * np.ptp(inner) if inner.size else 0
    if not reach:
        return values
    return values[(values >= inner.min() - reach) & (values <= inner.max() + reach)]


def _use_full_scale(extents: Sequence[Extent]) -> bool:
    covered = max(extent.high for extent in extents) - min(extent.low for extent in extents)
    return all(extent.fits_full_scale for extent in extents) and covered > extents[0].full_scale / 2


def _full_scale(values: np.ndarray) -> int:
    if values.dtype.kind == "f":
        return 255 if (values > 1).any() else 1
    return 255 if values.dtype == np.uint8 else 65535


def _sample(values: np.ndarray) -> np.ndarray:
    step = int(np.sqrt(values.shape[0] * values.shape[1] / SAMPLED_PIXELS)) + 1
    return values[::step, ::step]


def _stretched(values: np.ndarray, black: float, white: float) -> np.ndarray:
    floats = values.astype(np.result_type(values.dtype, np.float32))
    levels = (floats.clip(black, white) - black) * (255 / (white - black))
    return np.rint(np.nan_to_num(levels)).clip(0, 255).astype(np.uint8)

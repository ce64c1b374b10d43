"""One photo, saved in ways that a plain `Image.open(file).convert("RGB")` reads wrongly."""

import functools

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageCms

from tests.synthetic import encoded, photo

DEEP_RANGE = (29_300.0, 29_810.0)


@functools.cache
def hard_pictures(value_range=DEEP_RANGE):
    """Files by name. The deep ones have their values in this range."""
    picture = photo(120, 90)
    opacity = Image.linear_gradient("L").resize(picture.size)
    clear = picture.copy()
    clear.putalpha(opacity)
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    deep = np.uint16(np.interp(picture, (0, 255), value_range))
    deep_opacity = np.uint16(np.interp(opacity, (0, 200), (0, 65535)))
    deep_grey = Image.fromarray(deep[..., 0])
    return {
        "clear.png": encoded(clear),
        "turned.jpg": encoded(picture, "JPEG", exif=turned),
        "profile.jpg": encoded(picture, "JPEG", icc_profile=red_and_blue_swapped()),
        "profile-clear.png": encoded(clear, icc_profile=red_and_blue_swapped()),
        "deep-grey.png": encoded(deep_grey, exif=turned),
        "deep-keyed.png": encoded(deep_grey, transparency=int(deep[45, 60, 0])),
        "deep-colour.png": bytes(imagecodecs.png_encode(deep)),
        "deep-clear.png": bytes(imagecodecs.png_encode(np.dstack([deep, deep_opacity]))),
        "deep-colour.tif": bytes(imagecodecs.tiff_encode(deep, photometric="rgb")),
        "deep-float.tif": encoded(Image.fromarray(np.float32(deep[..., 0])), "TIFF", exif=turned),
    }


def red_and_blue_swapped():
    """A colour profile that is hard to overlook."""
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")

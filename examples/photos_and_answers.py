"""What both Python examples need: a photo as a model's input, and its outputs as `predict`'s answer.

It needs Pillow and NumPy. For colour pictures of 16 bits it also needs: pip install imagecodecs
"""

import contextlib
import io

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

REMEDY = "Convert it to PNG, or use `fewshot-tf predict`, which reads more kinds of file."


def read_photo(path, about):
    """uint8 `[1, rows, columns, 3]`. `about` is the content of the JSON file beside the model."""
    framing = about["framing"]
    _, rows, columns, _ = about["input"]["shape"]
    try:
        picture = Image.open(path)
    except UnidentifiedImageError as error:
        raise ValueError(f"Pillow cannot read {path}. {REMEDY}") from error
    if picture.format == "TIFF" and not is_plain_tiff(picture):
        raise ValueError(f"{path} is a TIFF with further pages or bands, or an unusual layout. {REMEDY}")
    enough = 2 * min(rows, columns)
    picture.draft(None, (enough, enough))  # a large JPEG is decoded at reduced size
    profile = picture.info.get("icc_profile")

    picture = in_eight_bits(picture, framing.get("value_range"))
    picture = on_white(ImageOps.exif_transpose(picture))
    if profile and framing.get("colour_profiles"):
        with contextlib.suppress(ImageCms.PyCMSError):  # like a viewer, pass over a damaged profile
            srgb = ImageCms.createProfile("sRGB")
            picture = ImageCms.profileToProfile(picture, io.BytesIO(profile), srgb, outputMode="RGB")

    resize = ImageOps.fit if framing["resize"] == "central square" else Image.Image.resize
    return np.asarray(resize(picture.convert("RGB"), (columns, rows), Image.Resampling.BICUBIC))[None]


def is_plain_tiff(picture):
    """Pillow reads only the first page, takes infrared for opacity, and misreads two layouts of 16 bits."""
    tags, names = picture.tag_v2, ExifTags.Base
    is_deep = max(tags.get(names.BitsPerSample, [1])) > 8
    is_in_planes = len(picture.getbands()) > 1 and tags.get(names.PlanarConfiguration) == 2
    is_inverted = tags.get(names.PhotometricInterpretation) == 0
    if picture.n_frames > 1 or (is_deep and (is_in_planes or is_inverted)):
        return False
    if "A" not in picture.getbands():
        return True
    with Image.open(picture.filename) as copy:  # decoding `picture` would hide its depth
        opacity = np.asarray(copy.getchannel("A"))
    return np.sum(opacity == 255) >= 0.1 * np.sum(opacity > 0)


def answer_columns(outputs, about):
    """The label, the likeliest class, its probability and, from a calibrated classifier, what to do.

    `outputs` are the model's, in their order. `about` is the content of the JSON file beside the model.
    """
    found = {name: rows[0] for name, rows in zip(about["outputs"], outputs, strict=True)}
    probabilities = found["probabilities"]
    likeliest = about["classes"][probabilities.argmax()]
    label = likeliest
    if "present" in found:  # a classifier of several labels a picture
        label = ";".join(np.array(about["classes"])[found["present"]])
    if about["unknown"] and found["familiarity"] < about["unknown"]["below"]:
        label = about["unknown"]["label"]
    columns = [label, likeliest, f"{probabilities.max():.4f}"]
    if "review" in found:
        columns.append("review" if found["review"] else "accept")
    return columns


def in_eight_bits(picture, value_range):
    """Pillow would clip a deep grey picture to white, and keep only the top 8 bits of a deep colour one."""
    if picture.mode.startswith(("I", "F")):
        values = np.atleast_3d(picture)
        if "transparency" in picture.info:
            values = np.dstack([values, 65535 * (values != picture.info["transparency"])])
    elif picture.format in ("PNG", "TIFF") and ";16" in str(picture.tile[0].args):
        import imagecodecs

        values = imagecodecs.imread(picture.filename)
    else:
        return picture

    full_scale = 65535
    if values.dtype.kind == "f":
        full_scale = 255 if (values > 1).any() else 1
    black, white = value_range or (0, full_scale)
    shares = (np.nan_to_num(values.astype(float), nan=black) - black) / (white - black)
    channels = values.shape[2]
    if channels in (2, 4):  # the last is opacity, which the range is not for
        shares[..., -1] = values[..., -1] / full_scale
    pixels = np.rint(255 * shares.clip(0, 1)).astype(np.uint8)
    colours = slice(0, 1 if channels < 3 else 3)
    if np.ptp(values[..., colours]) > 0 and np.ptp(pixels[..., colours]) < (1 if value_range else 17):
        raise ValueError(f"{picture.filename} would be blank: its values do not suit {black} to {white}.")
    result = Image.fromarray(pixels[..., 0] if channels == 1 else pixels)
    result.getexif()[ExifTags.Base.Orientation] = picture.getexif().get(ExifTags.Base.Orientation, 1)
    return result


def on_white(picture):
    """Opaque, and in grey, CMYK or RGB, whichever a colour profile in the file would be for."""
    mode = {"L": "L", "LA": "L", "CMYK": "CMYK"}.get(picture.mode, "RGB")
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert(mode)

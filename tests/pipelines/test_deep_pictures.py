import io
import json
import struct

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image, ImageCms

from pipelines import deep_files
from pipelines.errors import UserError
from pipelines.framing import Framing, Tones
from pipelines.pictures import (
    UnreadablePicture,
    is_ordinary,
    measure_tones,
    picture_size,
    read_picture,
    whole_picture,
)
from pipelines.preparation import open_records
from pipelines.records import Records
from pipelines.walk import folder_contents

# Two pictures that together run from black to white. The second is the brighter.
DARK = np.random.default_rng(0).integers(0, 128, (12, 16, 3), np.uint8).clip(5, 120) - 5
BRIGHT = DARK + 140
MP4 = b"\0\0\0\x18ftypmp42" + bytes(40)


@pytest.fixture(autouse=True)
def nothing_told_yet():
    deep_files.tell_once.cache_clear()


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


def saved(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def dicom(values, interpretation="MONOCHROME2", **tags):
    content = pydicom.Dataset()
    content.set_pixel_data(values, interpretation, 8 * values.itemsize)
    content.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    content.update(tags)
    file = io.BytesIO()
    content.save_as(file, enforce_file_format=True)
    return file.getvalue()


def seen(file, tones):
    return np.asarray(whole_picture(file, tones), int)


def deep(pixels, scale=16, offset=0, kind=np.uint16):
    return (pixels.astype(float) * scale + offset).astype(kind)


def planes(values):
    return np.moveaxis(values, -1, 0)


GREY_FORMS = {
    "10 bits": lambda grey: imagecodecs.png_encode(deep(grey, 4)),
    "narrow": lambda grey: tiff(deep(grey, 2, 29_300), compression="lzw", predictor=True),
    "signed": lambda grey: tiff(deep(grey, 8, -1000, np.int16), byteorder=">"),
    "32 bits": lambda grey: tiff(deep(grey, 1, 3e9, np.uint32)),
    "negative floats": lambda grey: tiff(deep(grey, 0.1, -27, np.float32)),
    "tiny doubles": lambda grey: tiff(deep(grey, 1e-9, 0, np.float64)),
    "white is zero": lambda grey: tiff(deep(255 - grey), photometric="miniswhite"),
    "PGM": lambda grey: saved(Image.fromarray(deep(grey)), "PPM"),
    "DICOM": lambda grey: dicom(deep(grey)),
    "inverted DICOM": lambda grey: dicom(deep(255 - grey), "MONOCHROME1"),
    "rescaled DICOM": lambda grey: dicom(
        deep(grey, 1, -int(grey.min())), RescaleSlope=1, RescaleIntercept=int(grey.min()) - 1024
    ),
    "Pillow image": lambda grey: Image.fromarray(deep(grey)),
    "array": lambda grey: deep(grey, 0.1, -27, np.float32),
}
COLOUR_FORMS = {
    "PNG": lambda rgb: imagecodecs.png_encode(deep(rgb, 11)),
    "JPEG 2000": lambda rgb: imagecodecs.jpeg2k_encode(deep(rgb), reversible=True),
    "TIFF": lambda rgb: tiff(deep(rgb, 11), photometric="rgb"),
    "planes of floats": lambda rgb: tiff(planes(deep(rgb, 1e-3, 0, np.float32)), photometric="rgb"),
    "three bands": lambda rgb: tiff(deep(rgb), photometric="minisblack", planarconfig="contig"),
    "channel pages": lambda rgb: tiff(planes(rgb), imagej=True, metadata={"axes": "CYX"}),
    "OME channels": lambda rgb: tiff(planes(deep(rgb)), ome=True, metadata={"axes": "CYX"}),
    "colour DICOM": lambda rgb: dicom(rgb, "RGB"),
}


@pytest.mark.parametrize("form", [*GREY_FORMS, *COLOUR_FORMS])
def test_deep_pictures_share_one_range_and_look_as_their_8_bit_originals(form):
    originals = [DARK, BRIGHT] if form in COLOUR_FORMS else [DARK[..., 0], BRIGHT[..., 0]]
    files = [(GREY_FORMS | COLOUR_FORMS)[form](original) for original in originals]
    tones = Tones.from_json(json.loads(json.dumps(measure_tones(files).to_json())))
    for file, original in zip(files, originals, strict=True):
        assert picture_size(file) == (16, 12)
        assert np.abs(seen(file, tones) - np.atleast_3d(original)).max() <= 1


def test_hot_pixels_and_missing_data_do_not_flatten_the_range():
    ramp = np.linspace(1000, 2000, 10_000, dtype=np.float32).reshape(100, 100)
    hot, filled, tagged, holed = (ramp.copy() for _ in range(4))
    hot[0, :3], filled[:60], tagged[:60], holed[:60] = (6e4, 5e4, 4e4), -3.4e38, 700, np.nan
    files = [tiff(hot), tiff(filled), tiff(tagged, extratags=[(42113, "s", 0, "700")]), tiff(holed)]
    tones = measure_tones(files)
    assert tones.value_range == pytest.approx((1000, 2000), abs=3)
    assert [seen(file, tones)[0, 0, 0] for file in files] == [255, 0, 0, 0]


def test_photos_that_use_their_full_scale_keep_it_and_8_bit_ones_need_no_range():
    grey = np.hstack([DARK, BRIGHT])[..., 0].clip(30, 220)
    eight, sixteen = saved(Image.fromarray(grey), "PNG"), tiff(deep(grey, 257))
    floats = tiff(deep(grey, 1 / 255, 0, np.float32))
    assert measure_tones([eight, b"damaged"]) == Tones()
    for files in ([eight, sixteen], [eight, sixteen, floats]):
        tones = measure_tones(files)
        assert all(np.array_equal(seen(file, tones)[..., 0], grey) for file in files)


@pytest.mark.parametrize(
    ("values", "tones", "reason"),
    [
        (deep(DARK), Tones(), "0 to 1840, and the examples gave no range"),
        (deep(DARK, 1, -200, np.float32), Tones(), "examples gave no range"),
        (deep(DARK), Tones((29_300, 29_810)), "where the examples' run from 29300 to 29810"),
        (deep(DARK, 1 / 255, 0, np.float32), Tones((0, 4080)), "save it in their units"),
        (deep(DARK, 257), Tones((0, 4080)), "save it in their units"),
    ],
)
def test_a_picture_that_the_range_would_leave_blank_is_refused(values, tones, reason):
    with pytest.raises(UnreadablePicture, match=f"p.tif.*{reason}"):
        read_picture(tiff(values[..., 0]), Framing(8, tones=tones), "p.tif")


@pytest.mark.parametrize(("scale", "kind"), [(1, np.uint8), (11, np.uint16)])
def test_infrared_tagged_as_opacity_is_named_and_true_opacity_is_white(scale, kind, caplog):
    def with_band(band):
        return tiff(np.dstack([deep(DARK, scale, 0, kind), band]), photometric="rgb", extrasamples=[2])

    tones, opacity = Tones((0, 255 * scale)), np.full((12, 16), np.iinfo(kind).max, kind)
    opacity[:6] = 0
    cut_out = seen(with_band(opacity), tones)
    assert (cut_out[:6] == 255).all() and (cut_out[6:] == DARK[6:]).all() and not caplog.text
    assert (seen(with_band(deep(DARK[..., 0], scale, 0, kind)), tones) == DARK).all()
    assert "That band is not read" in caplog.text


def test_a_tiffs_preview_is_no_further_page():
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(DARK)
        writer.write(DARK[::2, ::2], subfiletype=1)
    assert (seen(file, Tones()) == DARK).all()


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("p.tif", tiff(np.zeros((8, 8, 13), "u2"), planarconfig="contig"), "13 bands.*gdal_translate"),
        ("p.tif", tiff(np.zeros((5, 8, 8), "u1"), imagej=True, metadata={"axes": "CYX"}), "5 bands"),
        ("p.tif", tiff(np.zeros((7, 8, 8), "u2"), imagej=True, metadata={"axes": "ZYX"}), "7 pages"),
        ("p.tif", saved(Image.new("1", (8, 8)), "TIFF", append_images=[Image.new("L", (9, 9))]), "2 pages"),
        ("p.tif", tiff(np.zeros((8, 8), "c8")), "values are complex64"),
        ("p.dcm", dicom(np.zeros((4, 8, 8), "u2")), "DICOM file of 4 frames"),
        ("p.MOV", MP4, "it is a video.*ffmpeg"),
        ("p.jpg", MP4, "it is a video.*ffmpeg"),
        ("p.dng", tiff(DARK), "raw file"),
        ("p.tif", tiff(deep(DARK))[:-99], "damaged"),
        ("p.png", imagecodecs.png_encode(deep(DARK))[:-99], "damaged"),
        ("p.dcm", dicom(deep(DARK[..., 0]))[:-99], "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_read_is_refused_by_its_cause(tmp_path, name, content, reason, capfd):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UnreadablePicture, match=f"{name}.*{reason}"):
        read_picture(tmp_path / name, Framing(8))
    assert capfd.readouterr() == ("", "")


def test_a_folder_names_its_videos_and_finds_dicom_files_without_an_ending(tmp_path, caplog):
    (tmp_path / "clip.mp4").write_bytes(MP4)
    with pytest.raises(UserError, match=r"no pictures, but files such as clip\.mp4 \(it is a video"):
        folder_contents(tmp_path)
    for name in ("IM0001", "1.2.840.7", "a.dcm", "DICOMDIR"):
        (tmp_path / name).write_bytes(dicom(DARK, "RGB"))
    (tmp_path / "LICENSE").write_text("text")
    contents = folder_contents(tmp_path)
    contents.log_passed_over()
    assert contents.pictures == ["1.2.840.7", "IM0001", "a.dcm"]
    assert "clip.mp4" in caplog.text and "it is a video" in caplog.text


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "HEIF", "deep TIFF"])
def test_an_embedded_profile_is_applied_once_and_not_for_a_model_stored_without_tones(kind):
    adobe = imagecodecs.cms_profile("adobergb")
    picture = Image.new("RGB", (16, 16), (120, 200, 70))
    picture_size(b"")  # which registers HEIF
    if kind == "deep TIFF":
        file = tiff(deep(np.asarray(picture), 257), iccprofile=adobe)
    else:
        file = saved(picture, kind, icc_profile=adobe)
    assert not is_ordinary(file)
    assert seen(file, Tones())[8, 8] == pytest.approx((51, 201, 53), abs=5)  # by the two standards' matrices
    assert np.array_equal(seen(whole_picture(file, Tones()), Tones()), seen(file, Tones()))
    assert seen(file, Tones.from_json(None))[8, 8] == pytest.approx((120, 200, 70), abs=3)


def test_a_cmyk_file_is_read_by_its_own_inks():
    """In this printer's profile all four inks are grey, and only black darkens the paper."""
    ramp, corners = bytes(range(256)), bytes([255, 128, 128, 0, 128, 128]) * 8
    table = b"mft1" + struct.pack(">4x3Bx9i", 4, 3, 2, *(65536 * np.eye(3, dtype=int).ravel()))
    table += ramp * 4 + corners + ramp * 3
    header = struct.pack(">I4xI12s12x4s88x", 144 + len(table), 0x02100000, b"prtrCMYKLab ", b"acsp")
    profile = header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table
    file = saved(Image.new("CMYK", (8, 8), (255, 0, 0, 128)), "JPEG", icc_profile=profile)
    assert seen(file, Tones())[4, 4] == pytest.approx((119, 119, 119), abs=3)  # a lightness of 50


def test_srgb_and_damaged_profiles_change_nothing():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for profile in (srgb, imagecodecs.cms_profile("srgb"), srgb[:200], imagecodecs.cms_profile("xyz")):
        file = saved(Image.fromarray(DARK), "PNG", icc_profile=profile)
        assert is_ordinary(file) and (seen(file, Tones()) == DARK).all()
    assert not is_ordinary(saved(Image.new("CMYK", (8, 8)), "JPEG"))
    assert not is_ordinary(imagecodecs.png_encode(deep(DARK)))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "HEIF", "AVIF", "deep PNG", "deep TIFF"])
def test_a_size_is_that_of_the_upright_picture(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture = Image.fromarray(deep(DARK[..., 0], 257) if "deep" in kind else DARK)
    picture_size(b"")
    file = saved(picture, kind.split()[-1], exif=exif.tobytes())
    assert picture_size(file) == whole_picture(file, Tones()).size == (12, 16)


def test_records_keep_a_range_in_which_test_pictures_have_no_say(tmp_path):
    for split, offset in (("train", 29_300), ("val", 29_300), ("test", 29_400)):
        for name in "ab":
            (tmp_path / f"heat/{split}/{split}{name}").mkdir(parents=True)
            (tmp_path / f"heat/{split}/{split}{name}/1.tif").write_bytes(tiff(deep(DARK[..., 0], 2, offset)))
    records = open_records(str(tmp_path / "heat"), Framing(12))
    assert records.framing.tones == Tones((29_300, 29_530))
    assert np.ptp(records.read(np.array(0))) == 255
    assert open_records(str(records.folder), Framing(12)).framing == records.framing

    given = open_records(str(tmp_path / "heat"), Framing(12, tones=Tones((29_000, 30_000))))
    assert given.read(np.array(0)).max() == round(530 * 0.255)

    # What was stored without tones is prepared again to the pixels that it had.
    old = open_records(str(tmp_path / "heat"), Framing(12, tones=Tones.from_json(None)))
    assert np.unique(old.read(np.array(0))).tolist() == [114, 115]
    del old.manifest["tones"]
    (old.folder / "manifest.json").write_text(json.dumps(old.manifest))
    assert Records(old.folder).framing.tones == Tones(plain=True)

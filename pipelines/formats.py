"""Telling kinds of file apart, and what to do about those that hold pictures but are not read."""

import os

DICOM_MARK, DICOM_MARK_PLACE = b"DICM", slice(128, 132)
VIDEO = "it is a video; save its frames as pictures, as `ffmpeg -i FILE -vf fps=1 frame%04d.jpg` does"
_REFUSALS = {
    ".mp4 .m4v .mov .avi .mkv .webm .wmv .mpg .mpeg .mts .3gp .flv": VIDEO,
    ".dng .cr2 .cr3 .nef .arw .orf .raf .rw2 .pef": "it is a camera's raw file; export it as JPEG or TIFF",
    ".pdf .svg .eps .psd .xcf": "it is a document or a drawing; export its pictures as PNG",
    ".nii .nii.gz .nrrd .mha .mhd .mrc": "it is a volume; save the slices that matter as PNG or TIFF",
    ".czi .nd2 .lif .lsm .oib .svs .ndpi .mrxs": (
        "it is a microscope's own file; export its fields or tiles as TIFF, as Fiji and QuPath do"
    ),
    ".jxl .exr .hdr .fits .tga .ico": "its format is not read; convert it to PNG or TIFF",
}


def refusal_for(name: str | os.PathLike[str]) -> str | None:
    """Why a file of this name is not read as a picture, and the remedy. None if its ending says nothing."""
    lower_name = os.fspath(name).lower()
    for endings, reason in _REFUSALS.items():
        if lower_name.endswith(tuple(endings.split())):
            return reason
    return None


def is_unmarked_dicom(path: str) -> bool:
    """Scanners name their files IM0001, or by an identifier of numbers and dots."""
    ending = os.path.splitext(path)[1]
    if any(map(str.isalpha, ending)) or os.path.basename(path).upper() == "DICOMDIR":
        return False
    try:
        with open(path, "rb") as file:
            return file.read(DICOM_MARK_PLACE.stop)[DICOM_MARK_PLACE] == DICOM_MARK
    except OSError:
        return False


def is_video(start: bytes) -> bool:
    """By a file's first bytes. HEIC and AVIF share MP4's container, under other brands."""
    is_mp4 = start[4:8] == b"ftyp" and start[8:11] in (b"iso", b"mp4", b"qt ", b"M4V", b"3gp", b"avc")
    return is_mp4 or start[8:12] == b"AVI " or start.startswith(b"\x1a\x45\xdf\xa3")

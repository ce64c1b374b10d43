"""The built-in demo: a class is a glyph, and its pictures are different fonts and distortions."""

import functools
import math
import random
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pipelines.framing import Framing
from pipelines.sources.source import PictureClass, Source

# Look-alikes (Greek Α beside A, c beside C) are left out, so no test class is a trained one in disguise.
GLYPHS = {
    "train": "ABCDEGHJLMNOPSTVWXZabdefhijmnqt24679ΓΔΛΞΠΣΩαβδζηλμπσφБДИЦШЪЭЮ&#%?¶£€ßÆØ±÷¿†∞≠√∫",
    "val": "FKUgr38ΘΨεξτЖЧ@¥Þ≈",
    "test": "QRYk5ΦγωЫЯЛ¢§ð≤∂$Œ{№",
}
FONTS = (
    *(f"DejaVuSans{face}" for face in ("", "-Bold", "-Oblique", "-BoldOblique")),
    *(f"DejaVuSansMono{face}" for face in ("", "-Bold", "-Oblique", "-BoldOblique")),
    *(f"DejaVuSerif{face}" for face in ("", "-Bold", "-Italic", "-BoldItalic")),
    *(f"STIXGeneral{face}" for face in ("", "Bol")),
)
PICTURES_PER_CLASS = 6 * len(FONTS)
CANVAS = 96
DRAWING_VERSION = 1


class Glyph(NamedTuple):
    character: str
    number: int

    @property
    def name(self) -> str:
        return f"U+{ord(self.character):04X}/{self.number:02d}"

    def stamp(self) -> str:
        return str(DRAWING_VERSION)

    def read(self, framing: Framing) -> np.ndarray:
        return framing.apply(self.draw())

    def draw(self) -> Image.Image:
        font = _font(FONTS[self.number % len(FONTS)])
        left, top, right, bottom = font.getbbox(self.character)
        corner = ((CANVAS - left - right) / 2, (CANVAS - top - bottom) / 2)
        canvas = Image.new("L", (CANVAS, CANVAS), "white")
        ImageDraw.Draw(canvas).text(corner, self.character, font=font, fill="black")
        distortion = _distortion(random.Random(self.name))
        return canvas.transform(
            canvas.size, Image.Transform.AFFINE, distortion, Image.Resampling.BILINEAR, fillcolor="white"
        ).convert("RGB")


def read_demo() -> Source:
    classes = [
        PictureClass(glyph, split, [Glyph(glyph, number) for number in range(PICTURES_PER_CLASS)])
        for split, glyphs in GLYPHS.items()
        for glyph in glyphs
    ]
    return Source(classes)


@functools.cache
def _font(name: str) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf"), 68)


def _distortion(chance: random.Random) -> list[float]:
    """A turn, shear, stretch and shift about the canvas's centre."""
    angle = chance.uniform(-0.3, 0.3)
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    stretch = np.array([[chance.uniform(0.9, 1.3), chance.uniform(-0.2, 0.2)], [0, chance.uniform(0.9, 1.3)]])
    matrix = turn @ stretch
    centre = np.full(2, CANVAS / 2)
    shift = centre - matrix @ centre + [chance.uniform(-9, 9), chance.uniform(-9, 9)]
    return np.column_stack([matrix, shift]).ravel().tolist()

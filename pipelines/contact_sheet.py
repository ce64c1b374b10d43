"""A page of thumbnails, a row for each class, to see the records as a model will."""

from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pipelines.records import Records

MOST_CLASSES, COLUMNS = 120, 10
THUMBNAIL, GAP, CAPTION_WIDTH, CAPTION_LETTERS = 64, 4, 280, 36
CELL, BACKGROUND = THUMBNAIL + GAP, 238
WIDTH = CAPTION_WIDTH + COLUMNS * CELL


def contact_sheet(records: Records) -> Image.Image:
    """Classes and pictures are taken at even steps where there are too many to show."""
    labels = _evenly(len(records.class_names), MOST_CLASSES)
    sheet = Image.new("RGB", (WIDTH, len(labels) * CELL + GAP), (BACKGROUND,) * 3)
    pen = ImageDraw.Draw(sheet)
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), 13)
    for row, label in enumerate(labels):
        top, name, count = GAP + row * CELL, records.class_names[label], records.class_counts[label]
        short = name if len(name) <= CAPTION_LETTERS else f"…{name[1 - CAPTION_LETTERS :]}"
        pen.text((2 * GAP, top + 14), short, "black", font)
        pen.text((2 * GAP, top + 34), f"{records.class_splits[label]}, {count:,}", "#555555", font)
        for column, pixels in enumerate(records.read(records.class_starts[label] + _evenly(count, COLUMNS))):
            sheet.paste(
                Image.fromarray(pixels).resize((THUMBNAIL, THUMBNAIL)), (CAPTION_WIDTH + column * CELL, top)
            )
    return sheet


def _evenly(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)

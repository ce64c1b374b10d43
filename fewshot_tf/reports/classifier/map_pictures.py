"""Pictures that show where each answer comes from: `predict`'s maps."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from fewshot_tf.classifier import Answer, PlaceMap
from pipelines.framing import Framing
from pipelines.outputs import check_file, output_file
from pipelines.pictures import picture_size, whole_picture

MAP = "map of an answer"
LONGEST_SIDE = 1024
LEAST_LONG_SIDE = 224
LONGEST_STEM_BYTES = 200
# Heat goes from clear, through red, to yellow. The picture always shows through.
HEAT_LEVELS = (0, 0.5, 1)
HEAT_COLOURS = ((255, 0, 0, 0), (255, 0, 0, 110), (255, 230, 0, 150))
RING_SHARE = 0.06


class MapFolder:
    """A PNG for each picture, in subfolders like those that the pictures lie in.

    Making one checks that the files may be written.
    """

    def __init__(self, folder: Path, pictures: Sequence[Path], overwrite: bool) -> None:
        self._files = dict(zip(pictures, (folder / name for name in _map_names(pictures)), strict=True))
        for file in self._files.values():
            check_file(file, MAP, overwrite=overwrite, argument="maps")

    def written(self, picture: Path, framing: Framing, answer: Answer) -> Answer:
        """Write an answer's map, and return the answer with its `x`, `y` and `map`.

        They are of the whole picture, even where the classifier has read only the middle.
        """
        place_map = answer.place_map
        if place_map is None:  # the picture cannot be read
            return answer
        left, top, right, bottom = framing.shares_read(*picture_size(picture))
        whole = whole_picture(picture, framing.tones, at_least=LONGEST_SIDE)
        scale = np.clip(max(whole.size), LEAST_LONG_SIDE, LONGEST_SIDE) / max(whole.size)
        whole = whole.resize((max(1, round(scale * whole.width)), max(1, round(scale * whole.height))))
        box = (
            round(left * whole.width),
            round(top * whole.height),
            round(right * whole.width),
            round(bottom * whole.height),
        )
        whole.paste(with_map(whole.crop(box), place_map), box)
        with output_file(self._files[picture], MAP, binary=True) as file:
            whole.save(file, "PNG", compress_level=3)
        x = left + place_map.x * (right - left)
        y = top + place_map.y * (bottom - top)
        prediction = dataclasses.replace(answer.prediction, x=x, y=y, map=str(self._files[picture]))
        return answer._replace(prediction=prediction)


def with_map(picture: Image.Image, place_map: PlaceMap) -> Image.Image:
    """The picture under its heat, with a ring around the strongest place."""
    heat = np.asarray(Image.fromarray(place_map.heat).resize(picture.size, Image.Resampling.BILINEAR))
    channels = [np.interp(heat, HEAT_LEVELS, channel) for channel in zip(*HEAT_COLOURS, strict=True)]
    glow = Image.fromarray(np.stack(channels, axis=-1).astype(np.uint8))
    marked = Image.alpha_composite(picture.convert("RGBA"), glow).convert("RGB")
    centre = (place_map.x * picture.width, place_map.y * picture.height)
    radius = RING_SHARE * max(picture.size)
    ImageDraw.Draw(marked).circle(centre, radius, outline="cyan", width=max(1, round(radius / 10)))
    return marked


def _map_names(pictures: Sequence[Path]) -> list[Path]:
    """Each path from the folder that holds them all, ending in .png. Names that clash get a number."""
    all_parts = [Path(os.path.abspath(picture)).parts[1:] for picture in pictures]
    shared_depth = 0
    for names in zip(*(parts[:-1] for parts in all_parts), strict=False):
        if len(set(names)) > 1:
            break
        shared_depth += 1
    taken = set()
    map_names = []
    for parts in all_parts:
        path = Path(*parts[shared_depth:])
        stem = os.fsencode(path.stem)[:LONGEST_STEM_BYTES].decode(errors="ignore")
        name = path.with_name(f"{stem}.png")
        number = 1
        while str(name).casefold() in taken:
            number += 1
            name = path.with_name(f"{stem} ({number}).png")
        taken.add(str(name).casefold())
        map_names.append(name)
    return map_names

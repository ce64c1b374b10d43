"""What the self-contained pages of pictures share."""

import base64
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from fewshot_tf.classifier import Answer, ExamplePicture, Prediction, thumbnail
from fewshot_tf.reports.classifier.map_pictures import with_map
from pipelines.outputs import output_file


class Card(NamedTuple):
    """One picture on a page, beside its nearest example."""

    prediction: Prediction
    picture: bytes
    """A small JPEG, under its map if the answer has one."""
    nearest: ExamplePicture | None

    @classmethod
    def of(cls, answer: Answer) -> "Card":
        assert answer.pixels is not None
        pixels = answer.pixels
        if answer.place_map:
            pixels = np.asarray(with_map(Image.fromarray(pixels), answer.place_map))
        return cls(answer.prediction, thumbnail(pixels), answer.nearest)


def write_page(path: Path, kind: str, template: str, /, **values: Any) -> None:
    """`kind` is as for `output_file`."""
    import jinja2  # here, since most predictions want no page

    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    pages.filters["jpeg"] = lambda content: f"data:image/jpeg;base64,{base64.b64encode(content).decode()}"
    pages.filters["thousands"] = "{:,}".format
    with output_file(path, kind) as file:
        file.writelines(pages.get_template(template).generate(values))

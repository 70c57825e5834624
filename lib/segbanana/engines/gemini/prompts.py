"""Fill the templates of configs/prompts. A prompt is all that leaves the machine: text and rendered pixels."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

import jinja2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FunctionLoader(
        lambda name: resources.files("segbanana.configs").joinpath("prompts", f"{name}.j2").read_text("utf-8")
    ),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
# Names and a model's own words go in as JSON strings, so that they cannot pass for a line of the template.
_TEMPLATES.filters["quoted"] = lambda text: json.dumps(text, ensure_ascii=False).encode(errors="replace").decode()
_TEMPLATES.filters["thousandths"] = lambda fractions: [round(1000 * each) for each in fractions]


@dataclass(frozen=True)
class Prompt:
    kind: str
    text: str
    pictures: tuple[bytes, ...]
    """PNG files without metadata. The text refers to them by number, from 1."""


def prompt(kind: str, pictures: Sequence[NDArray[np.uint8]], /, **values: Any) -> Prompt:
    return Prompt(kind, _TEMPLATES.get_template(kind).render(values), tuple(map(_png, pictures)))


def _png(picture: NDArray[np.uint8]) -> bytes:
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "PNG", compress_level=1)
    return file.getvalue()

"""The output contract's colours, and masks drawn in them."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from segbanana.agent.task import Masks, PlacedClick, ProbabilityMap

TINT = 0.15
PICTURE_SIZE = 768
Picture = NDArray[np.uint8]


class Paint(NamedTuple):
    name: str
    rgb: tuple[int, int, int]

    def __str__(self) -> str:
        return f"{self.name} (#{bytes(self.rgb).hex().upper()})"


# The primaries come first: where two of them meet, the fringe has the hue of a later colour.
PALETTE = (
    Paint("green", (0, 255, 0)),
    Paint("blue", (0, 0, 255)),
    Paint("red", (255, 0, 0)),
    Paint("yellow", (255, 255, 0)),
    Paint("magenta", (255, 0, 255)),
    Paint("cyan", (0, 255, 255)),
)
Legend = Mapping[str, Paint]


def legends(labels: Sequence[str], overlapping: Collection[str] = ()) -> list[Legend]:
    """The labels of each picture: as many as there are colours, and alone where a label may overlap another."""
    flat = [label for label in labels if label not in overlapping]
    groups = [flat[start : start + len(PALETTE)] for start in range(0, len(flat), len(PALETTE))]
    groups += [[label] for label in labels if label in overlapping]
    return [dict(zip(group, PALETTE, strict=False)) for group in groups]


def resized(probability: NDArray, size: int) -> ProbabilityMap:
    how = Image.Resampling.BOX if len(probability) > size else Image.Resampling.BILINEAR
    return np.array(Image.fromarray(probability.astype(np.float32)).resize((size, size), how))


def in_colour(picture: Picture) -> Picture:
    return picture.copy() if picture.ndim == 3 else np.repeat(picture[..., None], 3, axis=2)


def painting(masks: Masks, legend: Legend, size: int = PICTURE_SIZE) -> Picture:
    """Masks as the contract asks for them."""
    picture = np.zeros((size, size, 3), dtype=np.uint8)
    for label, paint in legend.items():
        picture[resized(masks[label], size) > 0.5] = paint.rgb
    return picture


def overlay(picture: Picture, masks: Masks, legend: Legend) -> Picture:
    """A thin outline and a faint tint, so that the anatomy under a mask can still be judged."""
    shown = in_colour(picture)
    for label, paint in legend.items():
        mask = resized(masks[label], len(picture)) > 0.5
        padded = np.pad(mask, 2)
        inner = padded[4:, 2:-2] & padded[:-4, 2:-2] & padded[2:-2, 4:] & padded[2:-2, :-4]
        shown[mask] = shown[mask] * (1 - TINT) + np.array(paint.rgb) * TINT
        shown[mask & ~inner] = paint.rgb
    return shown


def with_clicks(picture: Picture, clicks: Sequence[PlacedClick]) -> Picture:
    """A yellow plus or minus at each."""
    image, arm = Image.fromarray(picture), len(picture) / 96
    pen = ImageDraw.Draw(image)
    for click in clicks:
        y, x = (edge * len(picture) for edge in click.point)
        for line in [(x - arm, y, x + arm, y), (x, y - arm, x, y + arm)][: 1 + click.positive]:
            pen.line(line, "yellow", width=3)
    return np.array(image)

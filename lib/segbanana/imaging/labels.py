"""Labels: a name, a voxel value and a colour."""

import colorsys
import unicodedata
from dataclasses import dataclass

Colour = tuple[int, int, int]
_HUE_STEP = 0.618034
"""The golden ratio keeps neighbouring values far apart in hue."""
_FIRST_HUE, _SATURATION, _BRIGHTNESS = 0.02, 0.7, 0.95


def name_key(name: str) -> str:
    """Names with the same key are the same label: case, spaces, underscores and hyphens do not count."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").replace("-", " ").split())


@dataclass(frozen=True)
class Label:
    name: str
    value: int
    colour: Colour | None = None
    named: bool = True
    """False where the file gave only a value, and the name was made from it."""

    @classmethod
    def unnamed(cls, value: int) -> "Label":
        return cls(f"label {value}", value, named=False)

    @property
    def display_colour(self) -> Colour:
        if self.colour:
            return self.colour
        red, green, blue = colorsys.hsv_to_rgb(
            (_HUE_STEP * (self.value - 1) + _FIRST_HUE) % 1, _SATURATION, _BRIGHTNESS
        )
        return round(255 * red), round(255 * green), round(255 * blue)

"""Masks painted in colour, one colour a label."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from segbanana.imaging.io.raster import Unusable
from segbanana.imaging.labels import Colour, Label, name_key
from segbanana.imaging.segmentation import Mask

MOST_COLOURS = 64
_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)


def colour_parts(
    rgb: NDArray, names: Mapping[int, str], colours: Mapping[Colour, str], warnings: list[str]
) -> list[tuple[Label, Mask]]:
    """`rgb` is [i, j, k, 3]. The background is black, or white where nothing is black."""
    most = max(MOST_COLOURS, len(colours)) + 1
    packed = rgb.astype(np.uint32) @ np.array([1 << 16, 1 << 8, 1], dtype=np.uint32)
    found = {(code >> 16, code >> 8 & 255, code & 255): code for code in np.unique(packed)[: most + 1].tolist()}
    if len(found) > most:
        raise Unusable(
            f"it is a colour picture with over {MOST_COLOURS} colours, not a labelmap. "
            "Save the mask as PNG, with one colour a label and no smoothing."
        )
    if background := next((x for x in (_BLACK, _WHITE) if x in found and x not in colours), None):
        del found[background]
    if not colours and len(names) == len(found) == 1:
        colours = dict(zip(found, names.values(), strict=True))
        warnings.append(f"its only colour, {_hex(*found)}, was taken as {next(iter(names.values()))}.")
    if (names or colours) and (unknown := [_hex(colour) for colour in found if colour not in colours]):
        raise Unusable(
            f"it is painted in colours that nothing names: {', '.join(unknown[:5])}.\n"
            f'Add "colours": {{"NAME": "{unknown[0]}"}} to dataset.json, or save the mask with one value a label.'
        )
    values, parts = {name_key(name): value for value, name in names.items()}, dict[str, tuple[Label, Mask]]()
    for place, (colour, code) in enumerate(found.items(), max(names, default=0) + 1):
        name, mask = colours.get(colour, f"colour {_hex(colour)}"), Mask.crop(packed == code)
        label, earlier = parts.get(name_key(name), (Label(name, values.get(name_key(name), place), colour), mask))
        parts[name_key(name)] = label, earlier | mask
    return [part for key, part in parts.items() if key != "background"]


def _hex(colour: Colour) -> str:
    return "#" + bytes(colour).hex()

"""Labels in JPEG. It blurs values, so they are stored as grey levels far enough apart to be told again."""

import io
import json

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from segbanana.imaging.io.raster import Unusable

_FAMILY = b"SegBanana labels "
_MARK = _FAMILY + b"1: "
"""Starts the comment, with the format's version. The label values follow, darkest first."""
MOST_LABELS = 31
"""Levels then lie 8 apart, and JPEG at its best quality moves a pixel by about 2."""


def encode(values: NDArray, label_values: list[int]) -> tuple[bytes, str]:
    """A JPEG of `values`, which is [i, j], and the warning that goes with it."""
    table = np.array([0, *sorted(label_values)])
    if len(label_values) > MOST_LABELS:
        raise Unusable(f"JPEG is lossy and cannot keep more than {MOST_LABELS} labels apart. Use .png.")
    levels = np.linspace(0, 255, len(table)).round().astype(np.uint8)
    buffer = io.BytesIO()
    picture = Image.fromarray(np.ascontiguousarray(levels[np.searchsorted(table, values.T)]))
    picture.save(buffer, "JPEG", quality=100, comment=_MARK + json.dumps(table.tolist()).encode())
    stored = ", ".join(f"value {value} as grey {level}" for value, level in zip(table, levels, strict=True))
    return buffer.getvalue(), (
        f"JPEG is lossy, so it stores {stored}, give or take 2. "
        "SegBanana reads it back exactly; for other programs, write .png."
    )


def decode(picture: Image.Image) -> tuple[NDArray, list[str]]:
    """The label values of a JPEG as [row, column], and warnings."""
    grey, comment = np.array(picture.convert("L")), picture.info.get("comment", b"")
    if comment.startswith(_MARK):
        table = np.array(json.loads(comment.removeprefix(_MARK)))
        return table[np.rint(grey * ((len(table) - 1) / 255)).astype(int)], []
    if comment.startswith(_FAMILY):
        raise Unusable("a newer SegBanana wrote it. Upgrade, or save the labels as PNG.")
    # Compression leaves thin grey fringes; a solid grey patch is another label.
    if 0 < grey.max() < 192 or ndimage.binary_erosion((grey > 48) & (grey < 208), np.ones((4, 4))).any():
        raise Unusable("JPEG has blurred its label values, and it is not just black and white. Save the mask as PNG.")
    return np.where(grey > 127, 255, 0), ["JPEG has blurred the mask; pixels brighter than mid-grey count as 255."]

"""The Individual Typology Angle of the skin around a lesion."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segbanana.datasets.case import SupportCase
from segbanana.errors import InputError
from segbanana.imaging.io.dicom import cielab

LIGHT_ABOVE = 28.0
SIDE = 256
"""About how many pixels the longer side is sampled at. The widths below are in those."""
MARGIN = 8
HAIR_WIDTH = 9
CONTRAST = 6
"""In L*: how much darker than its surroundings a hair is, and glare brighter."""
LEAST_SKIN = 0.01
RIM_LIGHTNESS = 0.6
"""The rim is darker than this share of the skin's lightness."""
UNLIT, OVEREXPOSED = 8, 250
"""In L*, and in the darkest of a pixel's three channels."""
_LUMA = [0.299, 0.587, 0.114]


@dataclass(frozen=True)
class SkinColour:
    lightness: float
    yellowness: float
    """CIELAB's L* and b*."""

    @property
    def ita(self) -> float:
        """In degrees. A negative b* would turn pale skin into the darkest, so it counts as 0."""
        return float(np.degrees(np.arctan2(self.lightness - 50, max(self.yellowness, 0))))

    @property
    def is_tinted(self) -> bool:
        """Skin in white light is always somewhat yellow."""
        return self.yellowness < 3


def skin_colour(case: SupportCase) -> SkinColour | None:
    """The median outside every label, the dermoscope's dark rim, hair and glare. None if too little is left."""
    if not case.volume.is_colour or case.volume.grid.shape[2] > 1:
        raise InputError(
            f"--skin-tone needs colour pictures, and {case.id} is not read as one.\n"
            "Leave --channel out, or give the tones in a table with --cases and --by."
        )
    step = max(round(max(case.volume.grid.shape) / SIDE), 1)
    pixels = case.volume.voxels[::step, ::step, 0]
    lightness = pixels @ np.array(_LUMA) / 2.55  # near enough to L* to choose pixels by
    lesion = np.any([mask.full()[::step, ::step, 0] for mask in case.segmentation.masks.values()], axis=0)
    lit = ~_widened(lesion) & (lightness > UNLIT) & (pixels.min(axis=2) < OVEREXPOSED)
    if not lit.any():
        return None
    hairless = ndimage.grey_closing(lightness, HAIR_WIDTH)
    # Relative to the picture's own skin, so that dark skin is not taken for the rim.
    rim = hairless < RIM_LIGHTNESS * np.percentile(lightness[lit], 75)
    hair, glare = hairless - lightness > CONTRAST, hairless - ndimage.grey_opening(hairless, HAIR_WIDTH) > CONTRAST
    skin = lit & ~(_widened(rim) | hair | glare)
    if skin.mean() < LEAST_SKIN:
        return None
    red, green, blue = np.median(pixels[skin], axis=0)
    lab = cielab.from_rgb((red, green, blue))  # in DICOM's 16 bits
    return SkinColour(lab[0] / 655.35, lab[2] / 257 - 128)


def _widened(mask: NDArray) -> NDArray[np.bool_]:
    return np.asarray(ndimage.maximum_filter(mask, 2 * MARGIN + 1))

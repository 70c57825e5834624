"""One side of a label that holds both, such as the left one of "kidneys"."""

import numpy as np
from scipy import ndimage

from segbanana.imaging.segmentation import Mask
from segbanana.imaging.volume import Volume

LEAST_SHARE = 0.1
"""Of the label, on each side; and the most of it that may lie across the midline from the rest of its piece."""


def one_side(mask: Mask, volume: Volume, side: str) -> Mask | None:
    """The whole pieces on the patient's `side`. None unless they lie clearly apart, on both sides of the body.

    With pieces on one side only, the scan may show half of the body, whose middle is no midline.
    """
    if not volume.grid.physical or not mask.count:
        return None
    pieces, count = ndimage.label(mask.inside, np.ones((3, 3, 3)))
    leftward = volume.grid.to_lps(np.argwhere(mask.inside) + [each.start for each in mask.box])[:, 0]
    is_left = leftward > _midline(volume)
    left, right = (np.bincount(pieces[mask.inside][half], minlength=count + 1) for half in (is_left, ~is_left))
    sizes, on_left = left + right, left > right
    if np.minimum(left, right).sum() > LEAST_SHARE * mask.count:
        return None
    if min(sizes[on_left].sum(), sizes[~on_left].sum()) < LEAST_SHARE * mask.count:
        return None
    return Mask.crop(Mask(mask.shape, mask.box, mask.inside & (on_left == (side == "left"))[pieces]).full())


def _midline(volume: Volume) -> float:
    """The L coordinate of the middle of whatever is brighter than the background."""
    steps = [max(size // 64, 1) for size in volume.grid.shape]
    sample = volume.voxels[:: steps[0], :: steps[1], :: steps[2]]
    sample = sample.mean(axis=3) if volume.is_colour else sample
    return float(volume.grid.to_lps(np.argwhere(sample >= sample.mean()).mean(axis=0) * steps)[0])

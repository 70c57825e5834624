"""Label values: which ones an array holds, and how to keep them apart."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segbanana.imaging.io.limits import MOST_LABELS
from segbanana.imaging.io.raster import Unusable
from segbanana.imaging.labels import Label
from segbanana.imaging.segmentation import Mask

MOST_SCATTER = 32
"""How many times over the labels' boxes may fill the array. In an 8-bit scan nearly every value's box fills it."""
LARGEST_VALUE = 2**31 - 1
# NIfTI writers may scale whole numbers into another type, and they come back a little off.
WHOLE_TOLERANCE = 0.03


def masks_by_value(array: NDArray) -> dict[int, Mask]:
    """A cropped mask for each value above 0, in rising order."""
    found = np.unique(array[array != 0])
    whole = np.rint(found.astype(np.float64))
    with np.errstate(invalid="ignore"):
        wrong = found[~((np.abs(found - whole) <= WHOLE_TOLERANCE) & (whole >= 0) & (whole <= LARGEST_VALUE))]
    if wrong.size:
        raise Unusable(
            f"it holds the value {wrong[0]:.6g}, but labels are whole numbers from 0. "
            "Threshold a probability map first, and resample labels by nearest neighbour."
        )
    values = np.unique(whole[whole > 0])
    no_labelmap = Unusable(
        f"it holds {len(values):,} different values, so it looks like a scan or a smoothed mask. "
        f"Give a labelmap, with one value a label and at most {MOST_LABELS:,} labels."
    )
    if len(values) > MOST_LABELS:
        raise no_labelmap
    ranks, bounds = np.empty(array.shape, dtype=np.uint16, order="F"), values - 0.5
    for k in range(array.shape[2]):  # in parts, since searchsorted returns 8 bytes a voxel
        ranks[:, :, k] = np.searchsorted(bounds, array[:, :, k])
    boxes = ndimage.find_objects(ranks)
    if sum(ranks[box].size for box in boxes) > MOST_SCATTER * ranks.size:
        raise no_labelmap
    return {
        int(values[index]): Mask(array.shape, box, np.ascontiguousarray(ranks[box] == index + 1))
        for index, box in enumerate(boxes)
    }


def with_unique_values(labels: Sequence[Label]) -> tuple[Label, ...]:
    """The first label with each value keeps it; later ones get the lowest values that no label has."""
    taken = {label.value for label in labels}
    free = (value for value in itertools.count(1) if value not in taken)
    unique: dict[int, Label] = {}
    for label in labels:
        value = next(free) if label.value in unique else label.value
        unique[value] = replace(label, value=value)
    return tuple(unique.values())

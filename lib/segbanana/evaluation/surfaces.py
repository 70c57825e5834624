"""Distances between the surfaces of two masks, in millimetres."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree

from segbanana.imaging.grid import Grid
from segbanana.imaging.segmentation import Mask

# Headers keep single precision, so two voxels that are 2 mm apart may measure 2.000001.
_ROUNDING_MM = 1e-3


def hd95_and_surface_dice(first: Mask, second: Mask, grid: Grid, tolerance_mm: float) -> tuple[float | None, float]:
    """As MONAI defines both. An empty mask is at no distance from another, so HD95 is then None."""
    if not (first.count and second.count):
        return None, float(first.count == second.count)
    # Points rather than a distance transform, which would be wrong on the sheared grid of a tilted gantry.
    ours, theirs = _surface(first, grid), _surface(second, grid)
    there, back = KDTree(theirs).query(ours)[0], KDTree(ours).query(theirs)[0]
    near = np.concatenate([there, back]) <= tolerance_mm + _ROUNDING_MM
    return float(max(np.percentile(there, 95), np.percentile(back, 95))), float(near.mean())


def _surface(mask: Mask, grid: Grid) -> NDArray[np.float64]:
    """The centres of the voxels that have a face outside the mask. In a single slice, only its outline."""
    faces = ndimage.generate_binary_structure(3, 1)[tuple(slice(1, 2) if n == 1 else slice(3) for n in grid.shape)]
    edge = mask.inside & ~ndimage.binary_erosion(mask.inside, faces)
    return grid.to_lps(np.argwhere(edge) + np.array([side.start for side in mask.box]))

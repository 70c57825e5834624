"""Read a scan."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from segbanana.imaging.io.opening import Source, blaming, name_of, open_raster
from segbanana.imaging.io.raster import Raster, Unusable
from segbanana.imaging.volume import Volume

ImageSource: TypeAlias = Source | Volume


def read_volume(source: ImageSource) -> Volume:
    """A scan with finite intensities. Raises InputError where it is unreadable, 4D or blank."""
    if isinstance(source, Volume):
        with blaming(source, source.name):
            return _checked(source)
    name = name_of(source, "image")
    with blaming(source, name):
        raster = open_raster(source)
        warnings = tuple(f"{name}: {warning}" for warning in raster.warnings)
        return _checked(Volume(_intensities(raster), raster.grid, name, warnings, raster.header))


def _intensities(raster: Raster) -> NDArray:
    array = raster.array
    if raster.colour:
        is_grey = (array[..., 1:3] == array[..., :1]).all()
        return array[..., 0].copy() if is_grey else array[..., :3]
    if array.shape[3] > 1:
        raise Unusable(
            f"it is 4D: {array.shape[3]} frames or channels of {raster.grid}. "
            "Save the one to segment as a file of its own."
        )
    with np.errstate(over="ignore"):  # what overflows is repaired as infinite
        return array[..., 0].astype(np.float32 if array.dtype.kind == "f" else array.dtype, copy=False)


def _checked(volume: Volume) -> Volume:
    voxels = volume.voxels
    if sorted(volume.grid.shape)[1] < 2:
        raise Unusable(f"it is only {volume.grid}. Give a 2D image or a 3D scan.")
    if voxels.dtype.kind == "f" and not (finite := np.isfinite(voxels)).all():
        if not finite.any():
            raise Unusable("no voxel is a finite number. Export the scan again.")
        low, high = voxels.min(where=finite, initial=np.inf), voxels.max(where=finite, initial=-np.inf)
        warning = (
            f"{volume.name}: {finite.size - np.count_nonzero(finite):,} voxels were NaN or infinite, and were set to "
            f"the lowest intensity, {low:.4g} (positive infinity to the highest, {high:.4g})."
        )
        voxels = np.nan_to_num(voxels, nan=low, neginf=low, posinf=high)
        volume = replace(volume, voxels=voxels, warnings=(*volume.warnings, warning))
    if (voxels == voxels[0, 0, 0]).all():
        raise Unusable(f"every voxel is {voxels[0, 0, 0]}, so there is nothing to segment. Check that it is the scan.")
    return volume

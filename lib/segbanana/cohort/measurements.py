"""The rows of the measurement table, for one frame of a scan. None is a value that cannot be known."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from segbanana.imaging.grid import Grid
from segbanana.imaging.segmentation import Mask, Segmentation
from segbanana.imaging.slicing import Slicing, acquired_plane
from segbanana.imaging.volume import Volume

Row: TypeAlias = dict[str, Any]
COLUMNS = ("case", "frame", "label", "voxels", "volume_ml", "slices", "mean_area_mm2", "max_area_mm2", "mean_intensity")
SLICE_COLUMNS = ("case", "frame", "label", "slice_axis", "slice", "voxels", "area_mm2", "mean_intensity")


def label_rows(case: str, volume: Volume, segmentation: Segmentation, axis: int | None = None) -> list[Row]:
    """A row of `COLUMNS` for each label, empty ones too. Areas are over the slices that hold the label.

    Slices lie across the file's `axis`; by default, as the scan was acquired. The frame of a 3D scan is None.
    """
    axis = acquired_axis(volume.grid) if axis is None else axis
    pixel, rows = _pixel_mm2(volume.grid, axis), []
    for label in segmentation.labels:
        mask = segmentation.masks[label.name]
        counts, sums = _by_slice(volume, mask, axis)
        voxels, slices = int(counts.sum()), int(np.count_nonzero(counts))
        areas = (pixel * voxels / max(slices, 1), pixel * int(counts.max(initial=0))) if pixel else (None, None)
        intensity = float(sums.sum()) / voxels if voxels else None
        values = (case, volume.frame, label.name, voxels, volume.millilitres(mask), slices, *areas, intensity)
        rows.append(dict(zip(COLUMNS, values, strict=True)))
    return rows


def slice_rows(case: str, volume: Volume, segmentation: Segmentation, axis: int | None = None) -> list[Row]:
    """A row of `SLICE_COLUMNS` for each label and each slice that holds it."""
    axis = acquired_axis(volume.grid) if axis is None else axis
    pixel, rows = _pixel_mm2(volume.grid, axis), []
    for label in segmentation.labels:
        mask = segmentation.masks[label.name]
        counts, sums = _by_slice(volume, mask, axis)
        for index, (count, total) in enumerate(zip(counts.tolist(), sums.tolist(), strict=True), mask.box[axis].start):
            if count:
                values = (case, volume.frame, label.name, axis, index, count, pixel and pixel * count, total / count)
                rows.append(dict(zip(SLICE_COLUMNS, values, strict=True)))
    return rows


def acquired_axis(grid: Grid) -> int:
    """The file axis across the acquired slices; across axial ones where voxels are about cubic."""
    return Slicing.of(grid, acquired_plane(grid) or "axial").axis


def _pixel_mm2(grid: Grid, axis: int) -> float | None:
    # The cross product is right on a sheared grid too, where the product of two spacings is not.
    sides = np.delete(grid.ijk_to_lps[:3, :3], axis, axis=1)
    return float(np.linalg.norm(np.cross(*sides.T))) if grid.physical else None


def _by_slice(volume: Volume, mask: Mask, axis: int) -> tuple[NDArray, NDArray]:
    """For each slice of the mask's box, its number of voxels and the sum of their intensities."""
    others = tuple(a for a in range(3) if a != axis)
    voxels = volume.voxels[mask.box]
    grey = voxels.mean(axis=3) if volume.is_colour else voxels
    return mask.inside.sum(axis=others), grey.sum(axis=others, where=mask.inside, dtype=np.float64)

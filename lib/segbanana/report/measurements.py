"""The rows of the measurement table. None is a value that cannot be known."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from segbanana.imaging.grid import Grid
from segbanana.imaging.labels import name_key
from segbanana.imaging.segmentation import Mask, Segmentation
from segbanana.imaging.slicing import Slicing, acquired_plane
from segbanana.imaging.volume import Volume

Row: TypeAlias = dict[str, Any]
COLUMNS = ("case", "frame", "label", "voxels", "volume_ml", "slices", "mean_area_mm2", "max_area_mm2", "mean_intensity")
SLICE_COLUMNS = ("case", "frame", "label", "slice_axis", "slice", "voxels", "area_mm2", "mean_intensity")
STUDY_COLUMNS = (
    *(*COLUMNS, "status", "quality", "calibrated", "labelmap", "source", "note", "schema"),
    *("made_by", "review", "volume_low_ml", "volume_high_ml", "held_out_cases", "outlier"),
)
STUDY_SCHEMA = 1
LEAST_FOR_OUTLIERS, FENCE = 6, 1.5
LEAST_QUARTILE_RANGE = 0.05
"""Of log volumes. Among nearly equal ones, a few percent make no outlier."""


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


def flag_outliers(rows: Sequence[Row]) -> None:
    """By Tukey's fences on the logs of each label's volumes. Where the label is rarely absent, so is an absent one."""
    groups = defaultdict[object, list[Row]](list)
    for row in rows:
        if row["volume_ml"] is not None:
            groups[row["frame"], name_key(row["label"])].append(row)
    for group in groups.values():
        if len(present := [row["volume_ml"] for row in group if row["volume_ml"]]) >= LEAST_FOR_OUTLIERS:
            low, high = np.percentile(np.log(present), [25, 75])
            reach = FENCE * max(high - low, LEAST_QUARTILE_RANGE)
            for row in (row for row in group if row["volume_ml"] or 4 * len(present) > 3 * len(group)):
                ml = row["volume_ml"]
                row["outlier"] = "small" if ml < np.exp(low - reach) else "large" if ml > np.exp(high + reach) else None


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

"""A scan in memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segbanana.imaging.grid import Grid
from segbanana.imaging.segmentation import Mask


@dataclass(frozen=True, eq=False)
class Volume:
    """Finite intensities on a grid: [i, j, k], or [i, j, k, 3] uint8 for a colour image."""

    voxels: NDArray
    grid: Grid
    name: str = "image"
    """What messages and reports call it: a file name, never a path; for DICOM, the series number."""
    warnings: tuple[str, ...] = ()
    """Repairs made while reading."""
    header: Any = None
    """What a writer needs to reproduce the source file's geometry exactly."""
    frame: int | None = None
    """Which frame of a 4D source this is."""
    modality: str | None = None
    """As DICOM states it, such as CT or MR."""
    slice_positions: NDArray | None = None
    """[k, 3]: where each slice's first voxel really lies in LPS, if the grid's even spacing is only an average."""
    others: tuple[NDArray, ...] = ()
    """A grey scan's further channels, such as PET beside CT, each like `voxels`. People are shown only the first."""

    def __post_init__(self) -> None:
        if self.voxels.shape not in (self.grid.shape, (*self.grid.shape, 3)):
            raise ValueError(f"expected voxels of shape {self.grid.shape}, got {self.voxels.shape}")

    @property
    def is_colour(self) -> bool:
        return self.voxels.ndim == 4

    @property
    def channels(self) -> tuple[NDArray, ...]:
        """Each as [i, j, k]. A colour image has three."""
        return tuple(np.moveaxis(self.voxels, 3, 0)) if self.is_colour else (self.voxels, *self.others)

    def to_lps(self, ijk: ArrayLike) -> NDArray[np.float64]:
        """Where one point really lies. Unlike the grid, this follows uneven slices."""
        if self.slice_positions is None:
            return self.grid.to_lps(ijk)
        i, j, k = np.asarray(ijk, dtype=np.float64)
        origin = [np.interp(k, np.arange(self.grid.shape[2]), along) for along in self.slice_positions.T]
        return np.asarray(origin + self.grid.ijk_to_lps[:3, :2] @ (i, j))

    def millilitres(self, mask: Mask) -> float | None:
        """Of a mask on the grid; None without a voxel size. An uneven slice reaches halfway to each neighbour."""
        voxel_ml = self.grid.voxel_ml
        if voxel_ml is None or self.slice_positions is None:
            return voxel_ml and mask.count * voxel_ml
        pixel = np.cross(*self.grid.ijk_to_lps[:3, :2].T)  # along the normal, and as long as a pixel's area
        slab_ml = np.abs(np.gradient(self.slice_positions @ pixel)) / 1000
        return float(mask.inside.sum(axis=(0, 1)) @ slab_ml[mask.box[2]])

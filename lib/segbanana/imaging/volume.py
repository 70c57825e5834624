"""A scan in memory."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from segbanana.imaging.grid import Grid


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

    def __post_init__(self) -> None:
        if self.voxels.shape not in (self.grid.shape, (*self.grid.shape, 3)):
            raise ValueError(f"expected voxels of shape {self.grid.shape}, got {self.voxels.shape}")

    @property
    def is_colour(self) -> bool:
        return self.voxels.ndim == 4

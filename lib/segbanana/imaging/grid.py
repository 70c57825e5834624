"""Where voxels lie in the patient."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Two grids match when no voxel centre moves by more than this share of a voxel.
MATCH_TOLERANCE = 0.1


@dataclass(frozen=True, eq=False)
class Grid:
    """A lattice of voxels. Arrays on it are indexed [i, j, k], in the file's own order.

    A 2D image has shape (width, height, 1).
    """

    shape: tuple[int, int, int]
    ijk_to_lps: NDArray[np.float64]
    """4x4, from voxel indices to millimetres towards the patient's left, posterior and superior."""
    physical: bool = True
    """False where the file gives neither orientation nor spacing, as in a PNG."""

    def __post_init__(self) -> None:
        matrix = np.array(self.ijk_to_lps, dtype=np.float64)
        matrix.flags.writeable = False
        object.__setattr__(self, "ijk_to_lps", matrix)
        object.__setattr__(self, "shape", tuple(int(n) for n in self.shape))

    @property
    def spacing(self) -> NDArray[np.float64]:
        return np.asarray(np.linalg.norm(self.ijk_to_lps[:3, :3], axis=0))

    @property
    def directions(self) -> NDArray[np.float64]:
        """Columns are the unit vectors of I, J and K in LPS."""
        return self.ijk_to_lps[:3, :3] / self.spacing

    @property
    def voxel_ml(self) -> float | None:
        """The volume of one voxel; None for a single slice or an image without spacing."""
        if not self.physical or min(self.shape) == 1:
            return None
        return abs(float(np.linalg.det(self.ijk_to_lps[:3, :3]))) / 1000

    def to_lps(self, ijk: ArrayLike) -> NDArray[np.float64]:
        return np.asarray(ijk, dtype=np.float64) @ self.ijk_to_lps[:3, :3].T + self.ijk_to_lps[:3, 3]

    def matches(self, other: "Grid") -> bool:
        """Whether both have the same voxels in the same order at the same places."""
        if self.shape != other.shape:
            return False
        corners = np.array(list(np.ndindex(2, 2, 2))) * (np.array(self.shape) - 1)
        moved = np.linalg.norm(self.to_lps(corners) - other.to_lps(corners), axis=1)
        return bool(moved.max() <= MATCH_TOLERANCE * self.spacing.min())

    def __str__(self) -> str:
        size = "×".join(str(n) for n in self.shape)
        if not self.physical:
            return f"{size} pixels"
        spacing = "×".join(f"{s:.3g}" for s in self.spacing)
        origin = ", ".join(f"{x:.1f}" for x in self.ijk_to_lps[:3, 3])
        return f"{size} voxels of {spacing} mm at LPS ({origin})"


@dataclass(frozen=True)
class AxisOrder:
    """One of the 48 ways to store a volume: new axis n is old axis `axes[n]`, reversed if `flips[n]`."""

    axes: tuple[int, ...]
    flips: tuple[bool, ...]

    def apply(self, array: NDArray) -> NDArray:
        """A view of `array` in the new order. Axes after the third stay last."""
        moved = array.transpose(*self.axes, *range(3, array.ndim))
        return moved[tuple(slice(None, None, -1 if flip else 1) for flip in self.flips)]

    def apply_to_grid(self, grid: Grid) -> Grid:
        new_to_old = np.zeros((4, 4))
        new_to_old[3, 3] = 1
        for new, (old, flip) in enumerate(zip(self.axes, self.flips, strict=True)):
            new_to_old[old, new] = -1 if flip else 1
            new_to_old[old, 3] = grid.shape[old] - 1 if flip else 0
        i, j, k = (grid.shape[axis] for axis in self.axes)
        return Grid((i, j, k), grid.ijk_to_lps @ new_to_old, grid.physical)

    @property
    def inverse(self) -> "AxisOrder":
        axes = tuple(self.axes.index(axis) for axis in range(3))
        return AxisOrder(axes, tuple(self.flips[axis] for axis in axes))

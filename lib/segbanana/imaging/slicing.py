"""One canonical way to cut a volume into slices, whatever order its file stores the axes in."""

import itertools
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from segbanana.imaging.grid import AxisOrder, Grid

Plane = Literal["axial", "coronal", "sagittal"]
PLANES: tuple[Plane, ...] = ("sagittal", "coronal", "axial")
"""By the LPS axis that is normal to each."""

# For each plane, the LPS axis and the reversal of (slice, row, column), in radiological convention.
_LAYOUT = {
    "axial": ((2, False), (1, False), (0, False)),
    "coronal": ((1, False), (2, True), (0, False)),
    "sagittal": ((0, False), (2, True), (1, False)),
}
_SIDES = (("right", "left"), ("front", "back"), ("lower side", "upper side"))
OBLIQUE_DEGREES = 20
THICK_RATIO = 1.25
"""An axis is the thick (or the thin) one when its spacing differs from both others by this factor."""
_ROUNDING = 1e-4
"""Ratios of spacings that are this close are a tie."""


def _nearest_axes(grid: Grid) -> tuple[tuple[int, ...], NDArray[np.float64]]:
    """For L, P and S, the file axis nearest to it, and that axis's signed cosine with it."""
    directions = grid.directions

    def closeness(axes: tuple[int, ...]) -> tuple[float, ...]:
        chosen = directions[:, axes]
        upright = chosen * np.where(np.diag(chosen) < 0, -1, 1)
        # At 45 degrees the sum ties; the directions break the tie, so that storage order cannot.
        return tuple(np.round([np.trace(upright), *upright.ravel()], 4))

    axes = max(itertools.permutations(range(3)), key=closeness)
    return axes, np.diag(directions[:, axes])


def plane_across(grid: Grid, axis: int) -> Plane:
    """The anatomical plane nearest to the slices across a file axis."""
    return PLANES[_nearest_axes(grid)[0].index(axis)]


def acquired_plane(grid: Grid) -> Plane | None:
    """The plane the scan was acquired in: across its odd axis. None where voxels are about cubic."""
    if min(grid.shape) == 1:
        return plane_across(grid, grid.shape.index(1))
    thin, middle, thick = (int(axis) for axis in np.argsort(grid.spacing))
    spacing = grid.spacing
    below, above = spacing[middle] / spacing[thin], spacing[thick] / spacing[middle]
    if max(below, above) < THICK_RATIO:
        return None
    return plane_across(grid, thick if above >= below - _ROUNDING else thin)


@dataclass(frozen=True, eq=False)
class Slicing:
    """Turns [i, j, k] arrays on `grid` into stacks, [slice, row, column] as a radiologist views them."""

    grid: Grid
    plane: Plane
    order: AxisOrder

    @classmethod
    def of(cls, grid: Grid, plane: Plane) -> "Slicing":
        axes, cosines = _nearest_axes(grid)
        order = AxisOrder(
            tuple(axes[lps] for lps, _ in _LAYOUT[plane]),
            tuple(bool(cosines[lps] < 0) != reverse for lps, reverse in _LAYOUT[plane]),
        )
        return cls(grid, plane, order)

    def to_stack(self, array: NDArray) -> NDArray:
        return self.order.apply(array)

    def to_file(self, stack: NDArray) -> NDArray:
        return self.order.inverse.apply(stack)

    @property
    def axis(self) -> int:
        """The file axis that the slices lie across."""
        return self.order.axes[0]

    @property
    def shape(self) -> tuple[int, int, int]:
        slices, rows, columns = (self.grid.shape[axis] for axis in self.order.axes)
        return slices, rows, columns

    @property
    def spacing(self) -> tuple[float, float, float]:
        """Millimetres between slices, rows and columns."""
        # Headers keep single precision: rounding hides the noise that reordering axes adds to it.
        slices, rows, columns = (float(f"{self.grid.spacing[axis]:.4g}") for axis in self.order.axes)
        return slices, rows, columns

    @property
    def tilt_degrees(self) -> float:
        """How far the least aligned axis is from its anatomical one."""
        return float(np.degrees(np.arccos(np.clip(np.abs(_nearest_axes(self.grid)[1]).min(), 0, 1))))

    def renumber(self, index: int) -> int:
        """A slice's index in the file from its index in the stack, or the other way round."""
        return self.shape[0] - 1 - index if self.order.flips[0] else index

    @property
    def sides(self) -> tuple[str, str, str, str]:
        """Words for the top, bottom, left and right of a slice as it is shown."""
        if not self.grid.physical:
            return "the image's top", "the image's bottom", "the image's left", "the image's right"
        top, bottom, left, right = (
            f"the patient's {side}"
            for lps, reverse in _LAYOUT[self.plane][1:]
            for side in _SIDES[lps][:: -1 if reverse else 1]
        )
        return top, bottom, left, right

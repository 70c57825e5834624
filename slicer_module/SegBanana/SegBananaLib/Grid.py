"""Voxel grids. Arrays are indexed [i, j, k]; RAS is the volume's own, before any parent transform."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import permutations, product
from typing import Any

import numpy as np

FLIP_RAS_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
PLANES = ("sagittal", "coronal", "axial")
TOLERANCE_VOXELS = 0.05

Box = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class Grid:
    shape: tuple[int, ...]
    ijkToRas: np.ndarray

    @classmethod
    def fromJson(cls, geometry: Mapping[str, Any]) -> Grid:
        return cls(tuple(geometry["shape"]), FLIP_RAS_LPS @ np.array(geometry["ijk_to_lps"], dtype=float))

    def toJson(self) -> dict[str, Any]:
        return {"shape": list(self.shape), "ijk_to_lps": (FLIP_RAS_LPS @ self.ijkToRas).tolist()}

    @property
    def box(self) -> Box:
        return tuple(slice(0, size) for size in self.shape)

    def rasFromIjk(self, ijk: Iterable[float]) -> np.ndarray:
        return (self.ijkToRas @ [*ijk, 1])[:3]

    def ijkFromRas(self, ras: Iterable[float]) -> np.ndarray:
        return np.linalg.solve(self.ijkToRas, [*ras, 1])[:3]

    def plane(self, axis: int) -> str:
        """The anatomical plane nearest to the slices across an axis."""
        steps = (FLIP_RAS_LPS @ self.ijkToRas)[:3, :3]
        directions = steps / np.linalg.norm(steps, axis=0)

        def closeness(axes: tuple[int, ...]) -> tuple[float, ...]:
            # A tie at 45 degrees is broken as the server breaks it, since planes are sent by name.
            upright = directions[:, axes] * np.where(directions[range(3), axes] < 0, -1, 1)
            return tuple(np.round([np.trace(upright), *upright.ravel()], 4))

        return PLANES[max(permutations(range(3)), key=closeness).index(axis)]

    def axis(self, plane: str) -> int:
        return [self.plane(axis) for axis in range(3)].index(plane)

    def acquiredAxis(self) -> int:
        """Across a single slice, else across clearly thick voxels, else axial."""
        spacing = np.linalg.norm(self.ijkToRas[:3, :3], axis=0)
        if 1 in self.shape:
            return self.shape.index(1)
        return int(spacing.argmax()) if spacing.max() > 1.2 * np.median(spacing) else self.axis("axial")

    def stepsTo(self, other: Grid) -> np.ndarray | None:
        """The whole-number matrix from these ijk to the other's. None unless voxels fall on voxels, one to one."""
        exact = np.linalg.solve(other.ijkToRas, self.ijkToRas)
        steps = np.rint(exact).astype(int)
        corners = np.array([[*corner, 1] for corner in product(*((0, size - 1) for size in self.shape))]).T
        linear = steps[:3, :3]
        if np.array_equal(linear @ linear.T, np.eye(3)) and np.abs((exact - steps) @ corners).max() < TOLERANCE_VOXELS:
            return steps
        return None

    def isReorderOf(self, other: Grid) -> bool:
        """The same voxels, in any order. Slicer reverses the slices of a left-handed scan when it loads one."""
        steps = self.stepsTo(other)
        if steps is None:
            return False
        start, voxels = reorder(np.broadcast_to(False, self.shape), steps)
        return not any(start) and voxels.shape == other.shape

    def equals(self, other: Grid) -> bool:
        steps = self.stepsTo(other)
        return self.shape == other.shape and steps is not None and np.array_equal(steps, np.eye(4))


def reorder(voxels: np.ndarray, steps: np.ndarray) -> tuple[tuple[int, ...], np.ndarray]:
    """A view of the voxels in another grid's order, and the ijk there of its first voxel. See `Grid.stepsTo`."""
    sources = [int(source) for source in np.abs(steps[:3, :3]).argmax(axis=1)]
    signs = [int(steps[axis, source]) for axis, source in enumerate(sources)]
    view = voxels.transpose(*sources, *range(3, voxels.ndim))[tuple(slice(None, None, sign) for sign in signs)]
    return tuple(int(steps[axis, 3]) - (view.shape[axis] - 1) * (signs[axis] < 0) for axis in range(3)), view

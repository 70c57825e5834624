"""A coarser lattice over part of a stack, so that a liver and an adrenal gland are looked at in like detail."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from segbanana.imaging.crop import Crop
from segbanana.imaging.segmentation import Mask, bounding_box

Field = NDArray[np.float32]
"""A value for each cell, as [slice, row, column]."""


@dataclass(frozen=True)
class Cells:
    """Every slice of `box`, cut into cells of `steps` rows and columns. The last cells may be cut short."""

    box: tuple[slice, ...]
    steps: tuple[int, int]

    @property
    def slices(self) -> range:
        return range(self.box[0].start, self.box[0].stop)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.slices), len(self._centres(0)), len(self._centres(1))

    @property
    def voxels(self) -> NDArray[np.float32]:
        """In each cell of one slice."""
        rows, columns = (
            np.diff([*range(side.start, side.stop, step), side.stop])
            for side, step in zip(self.box[1:], self.steps, strict=True)
        )
        return np.outer(rows, columns).astype(np.float32)

    @property
    def to_stack(self) -> NDArray[np.float64]:
        """4x4, from a cell's index to its centre in the stack, where voxel n spans n to n + 1."""
        matrix = np.diag([1.0, *self.steps, 1])
        matrix[:3, 3] = np.add([side.start for side in self.box], np.divide((1, *self.steps), 2))
        return matrix

    def share_of(self, mask: Mask) -> Field:
        """How much of each cell a mask of the stack fills."""
        return self.pooled(mask.inside, mask.box)

    def mean_of(self, stack: NDArray) -> Field:
        return self.pooled(stack, [slice(0, size) for size in stack.shape])

    def sampled(self, crop: Crop, canvases: Mapping[int, NDArray]) -> Field:
        """From canvases over a crop that is not turned, by slice. It is 0 on the other slices."""
        field = np.zeros(self.shape, dtype=np.float32)
        if indices := [index for index in canvases if index in self.slices]:
            size = len(canvases[indices[0]])
            to_canvas = np.linalg.inv(crop.canvas_to_slice(size))
            down, right = (_linear(to_canvas[n, n] * self._centres(n) + to_canvas[n, 2] - 0.5, size) for n in (0, 1))
            for index in indices:
                field[index - self.slices.start] = down @ canvases[index] @ right.T
        return field

    def spread(self, section: NDArray) -> NDArray[np.float32]:
        """One slice of cells, interpolated to the box's voxels."""
        down, right = (
            _linear(((np.arange(side.stop - side.start) + 0.5) / step - 0.5).clip(0, size - 1), size)
            for side, step, size in zip(self.box[1:], self.steps, section.shape, strict=True)
        )
        return down @ section @ right.T

    def covered_by(self, chosen: NDArray[np.bool_], shape: tuple[int, ...]) -> Mask:
        """The voxels of these cells, in a stack of this shape."""
        around = bounding_box(chosen)
        box = tuple(
            slice(side.start + own.start * step, min(side.start + own.stop * step, side.stop))
            for side, own, step in zip(self.box, around, (1, *self.steps), strict=True)
        )
        inside = chosen[around].repeat(self.steps[0], axis=1).repeat(self.steps[1], axis=2)
        return Mask(shape, box, inside[:, : box[1].stop - box[1].start, : box[2].stop - box[2].start])

    def _centres(self, axis: int) -> NDArray[np.float64]:
        side, step = self.box[1 + axis], self.steps[axis]
        return np.arange(side.start, side.stop, step) + step / 2

    def pooled(self, values: NDArray, box: Sequence[slice]) -> Field:
        """`values` fill `box` of the stack, and all else counts as 0."""
        field = np.zeros(self.shape, dtype=np.float32)
        common = [range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(self.box, box, strict=True)]
        if not all(common):
            return field
        down, right = (
            (np.arange(count)[:, None] == (np.array(own) - side.start) // step).astype(np.float32)
            for own, side, step, count in zip(common[1:], self.box[1:], self.steps, self.shape[1:], strict=True)
        )
        part = values[*(slice(a.start - b.start, a.stop - b.start) for a, b in zip(common, box, strict=False))]
        for index, section in zip(common[0], part, strict=True):
            field[index - self.slices.start] = down @ section.astype(np.float32) @ right.T
        return field / self.voxels


def _linear(positions: NDArray[np.float64], size: int) -> NDArray[np.float32]:
    """The matrix that interpolates a row of this size at these positions."""
    return np.maximum(1 - np.abs(positions[:, None] - np.arange(size)), 0).astype(np.float32)

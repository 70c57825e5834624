"""A label's probabilities in a volume, kept small."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segbanana.imaging.segmentation import bounding_box, union

SAME_SLICE_WITHIN = 0.001


@dataclass(frozen=True, eq=False)
class SoftMask:
    """Probabilities from 0 to 255, inside a box of a grid. Elsewhere they are 0."""

    box: tuple[slice, ...]
    inside: NDArray[np.uint8]

    @classmethod
    def stacked(cls, sections: Mapping[int, "SoftMask"]) -> "SoftMask":
        if (around := union(each.box for each in sections.values())) is None:
            return cls((slice(0, 0),) * 3, np.zeros((0, 0, 0), dtype=np.uint8))
        box = (slice(min(sections), max(sections) + 1), *around)
        inside = np.zeros([side.stop - side.start for side in box], dtype=np.uint8)
        for index, each in sections.items():
            inside[index - box[0].start, *_within(each.box, around)] = each.inside
        return cls(box, inside)

    @classmethod
    def crop(cls, section: NDArray[np.uint8], least: int = 0, start: Sequence[int] = (0, 0)) -> "SoftMask | None":
        """`section` begins at this row and column of its slice."""
        box = bounding_box(section > least)
        placed = tuple(slice(side.start + at, side.stop + at) for side, at in zip(box, start, strict=True))
        return cls(placed, section[box].copy()) if box[0].stop else None

    @property
    def start(self) -> list[int]:
        return [side.start for side in self.box]

    def cut(self, box: Sequence[slice]) -> NDArray[np.uint8]:
        """Any box of the grid, or one that reaches past it."""
        found = np.zeros([side.stop - side.start for side in box], dtype=np.uint8)
        common = [slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(box, self.box, strict=True)]
        if all(side.start < side.stop for side in common):
            found[_within(common, box)] = self.inside[_within(common, self.box)]
        return found

    def regridded(self, to_other: NDArray[np.float64], shape: Sequence[int]) -> "SoftMask":
        """On another grid, of this shape. The matrix is 4x4, from a voxel of ours to one of that."""
        box = mapped_box(self.box, to_other, shape)
        sides = [side.stop - side.start for side in box]
        if not self.inside.size or min(sides) < 1:
            return self.stacked({})
        back = np.linalg.inv(to_other)[:3]
        offset = back @ [*(side.start for side in box), 1] - self.start
        return SoftMask(box, ndimage.affine_transform(self.inside, back[:, :3], offset, sides, None, 1, "nearest"))

    def sampled(self, pixel_to_voxel: NDArray[np.float64], size: int) -> NDArray[np.float32]:
        """From 0 to 1 on a square. The matrix is 3x3, from its (row, column, 1) to the grid's voxel."""
        offset = pixel_to_voxel[:, 2] - self.start
        corners = pixel_to_voxel[:, :2] @ [[0, 0, size, size], [0, size, 0, size]] + offset[:, None]
        found = np.zeros((size, size), dtype=np.float32)
        if (corners.max(axis=1) < -0.5).any() or (corners.min(axis=1) >= np.array(self.inside.shape) - 0.5).any():
            return found
        if np.abs(corners[0] - (index := round(offset[0]))).max() >= SAME_SLICE_WITHIN:
            _resample(self.inside, np.c_[np.zeros(3), pixel_to_voxel[:, :2]], offset, found[None])
            return found / 255
        # The usual case. Only the pixels that the label reaches are worked out.
        section, matrix, offset = self.inside[index], pixel_to_voxel[1:, :2], offset[1:]
        reach = np.array([*product(*((side.start - 1, side.stop) for side in bounding_box(section)))])
        pixels = np.linalg.solve(matrix, (reach - offset).T)
        start, stop = (each.clip(0, size).astype(int) for each in (pixels.min(axis=1), pixels.max(axis=1) + 1))
        if (start < stop).all():
            _resample(section, matrix, offset + matrix @ start, found[*map(slice, start, stop)])
        return found / 255


def _resample(values: NDArray, matrix: NDArray, offset: NDArray, output: NDArray) -> None:
    ndimage.affine_transform(values, matrix, offset, output.shape, output, 1, "grid-constant")


def mapped_box(box: Sequence[slice], to_other: NDArray[np.float64], shape: Sequence[int]) -> tuple[slice, ...]:
    """The voxels of another grid that a box of voxels touches."""
    corners = np.array([*product(*((side.start - 0.5, side.stop - 0.5) for side in box), [1])])
    mapped = (to_other @ corners.T)[:3].round(3) + 0.5
    ends = zip(np.floor(mapped.min(axis=1)), np.ceil(mapped.max(axis=1)), shape, strict=True)
    return tuple(slice(max(int(first), 0), min(int(stop), size)) for first, stop, size in ends)


def _within(box: Sequence[slice], outer: Sequence[slice]) -> tuple[slice, ...]:
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, outer, strict=True))

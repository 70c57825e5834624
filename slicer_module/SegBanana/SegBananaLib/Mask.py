"""One label's voxels, cropped, so that many labels on a large scan stay small."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from .Grid import Box, Grid, reorder


@dataclass(frozen=True, eq=False)
class Mask:
    startIjk: tuple[int, ...]
    inside: np.ndarray
    """Never changed in place."""
    _digests: dict[int, dict[int, str]] = field(default_factory=dict, repr=False)

    @classmethod
    def crop(cls, inside: np.ndarray, startIjk: Iterable[int] = (0, 0, 0)) -> Mask:
        if not inside.any():
            return EMPTY
        box = _bounds(inside)
        return cls(tuple(int(first + part.start) for first, part in zip(startIjk, box)), inside[box].copy(order="K"))

    @property
    def isEmpty(self) -> bool:
        return not self.inside.size

    @property
    def box(self) -> Box:
        return tuple(slice(first, first + size) for first, size in zip(self.startIjk, self.inside.shape))

    def within(self, box: Box) -> np.ndarray:
        """A new array that spans the box."""
        voxels = np.zeros([part.stop - part.start for part in box], bool, order="F")
        shared = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(box, self.box))
        if all(part.start < part.stop for part in shared):
            voxels[_relative(shared, box)] = self.inside[_relative(shared, self.box)]
        return voxels

    def clipped(self, box: Box) -> Mask:
        if self.isEmpty or all(a.start <= b.start and b.stop <= a.stop for a, b in zip(box, self.box)):
            return self
        return Mask.crop(self.within(box), (part.start for part in box))

    def movedTo(self, grid: Grid, ijkToRas: np.ndarray) -> Mask | None:
        """From the ijk that the matrix places to the grid's. None unless the voxels fall on the grid's."""
        if self.isEmpty:
            return self
        cropToRas = np.c_[ijkToRas[:, :3], ijkToRas @ [*self.startIjk, 1]]
        steps = Grid(self.inside.shape, cropToRas).stepsTo(grid)
        return None if steps is None else Mask(*reorder(self.inside, steps))

    def equals(self, other: Mask) -> bool:
        return self is other or (self.startIjk == other.startIjk and np.array_equal(self.inside, other.inside))

    def withBox(self, box: Box, voxels: np.ndarray) -> Mask:
        """This mask, but for the voxels in the box."""
        whole = around([self, Mask(tuple(part.start for part in box), voxels)])
        inside = self.within(whole)
        inside[_relative(box, whole)] = voxels
        return Mask.crop(inside, (part.start for part in whole))

    def differences(self, earlier: Mask) -> tuple[Mask, Mask]:
        """The voxels that were added, and those that were removed."""
        box = around([self, earlier])
        now, before, start = self.within(box), earlier.within(box), [part.start for part in box]
        return Mask.crop(now > before, start), Mask.crop(now < before, start)

    def slices(self, axis: int) -> set[int]:
        used = self.inside.any(axis=tuple(other for other in range(3) if other != axis))
        return {self.startIjk[axis] + int(offset) for offset in np.flatnonzero(used)}

    def withSlices(self, source: Mask, axis: int, indices: Iterable[int], region: Box | None = None) -> Mask:
        """This mask, with those slices taken from `source`: all of each, or only what lies in the region."""
        box = around([self, source])
        ijk = np.ix_(*(np.arange(part.start, part.stop) for part in box))
        taken = np.isin(ijk[axis], list(indices))
        for along, part in zip(ijk, region or ()):
            taken = taken & (part.start <= along) & (along < part.stop)
        return Mask.crop(np.where(taken, source.within(box), self.within(box)), (part.start for part in box))

    def digests(self, axis: int) -> dict[int, str]:
        """A fingerprint of each slice that holds a voxel."""
        if axis in self._digests:
            return self._digests[axis]
        digests = {}
        inPlane = [first for other, first in enumerate(self.startIjk) if other != axis]
        for index in self.slices(axis):
            pixels = np.moveaxis(self.inside, axis, 0)[index - self.startIjk[axis]]
            box = _bounds(pixels)
            place = str([(first + part.start, first + part.stop) for first, part in zip(inPlane, box)])
            digests[index] = hashlib.blake2b(place.encode() + pixels[box].tobytes(), digest_size=8).hexdigest()
        self._digests[axis] = digests
        return digests

    def centreIjk(self, axis: int, index: int) -> np.ndarray | None:
        """The voxel of this slice that is nearest to its centroid."""
        if index not in self.slices(axis):
            return None
        pixels = np.argwhere(np.moveaxis(self.inside, axis, 0)[index - self.startIjk[axis]])
        nearest = pixels[np.linalg.norm(pixels - pixels.mean(axis=0), axis=1).argmin()]
        return np.insert(nearest, axis, index - self.startIjk[axis]) + self.startIjk


EMPTY = Mask((0, 0, 0), np.zeros((0, 0, 0), bool))


def around(masks: Iterable[Mask]) -> Box:
    """The smallest box that holds them all; one voxel if all are empty."""
    boxes = [mask.box for mask in masks if not mask.isEmpty] or [(slice(0, 1),) * 3]
    return tuple(slice(min(part.start for part in parts), max(part.stop for part in parts)) for parts in zip(*boxes))


def _bounds(inside: np.ndarray) -> Box:
    axes = range(inside.ndim)
    used = [np.flatnonzero(inside.any(axis=tuple(other for other in axes if other != axis))) for axis in axes]
    return tuple(slice(int(indices[0]), int(indices[-1]) + 1) for indices in used)


def _relative(box: Box, outer: Box) -> Box:
    return tuple(slice(part.start - whole.start, part.stop - whole.start) for part, whole in zip(box, outer))

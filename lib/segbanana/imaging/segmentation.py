"""Masks held per label and cropped, so that labels may overlap."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from segbanana.imaging.grid import AxisOrder, Grid
from segbanana.imaging.labels import Label


def bounding_box(array: NDArray) -> tuple[slice, ...]:
    """The smallest box that holds every non-zero element; of size zero if there is none."""
    box = []
    for axis in range(array.ndim):
        used = np.flatnonzero(array.any(axis=tuple(a for a in range(array.ndim) if a != axis)))
        box.append(slice(int(used[0]), int(used[-1]) + 1) if used.size else slice(0, 0))
    return tuple(box)


def dice(first: NDArray, second: NDArray) -> float:
    """Dice of two boolean arrays; 1 where both are empty."""
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return 2 * np.count_nonzero(first & second) / total if total else 1.0


@dataclass(frozen=True, eq=False)
class Mask:
    """The part of a boolean array of `shape` that lies inside `box`; the rest is false."""

    shape: tuple[int, ...]
    box: tuple[slice, ...]
    inside: NDArray[np.bool_]

    @classmethod
    def crop(cls, full: NDArray) -> "Mask":
        box = bounding_box(full)
        return cls(full.shape, box, np.array(full[box], dtype=bool, order="C"))

    @classmethod
    def stacked(cls, sections: Mapping[int, "Mask"], shape: tuple[int, ...]) -> "Mask":
        """From slices across the first axis, without ever holding the whole volume."""
        sections = {index: section for index, section in sections.items() if section.inside.size}
        if (around := union(section.box for section in sections.values())) is None:
            return cls(shape, (slice(0, 0),) * 3, np.zeros((0, 0, 0), dtype=bool))
        rows, columns = around
        box = (slice(min(sections), max(sections) + 1), rows, columns)
        inside = np.zeros([side.stop - side.start for side in box], dtype=bool)
        for index, section in sections.items():
            inside[index - box[0].start] = section.full()[rows, columns]
        return cls(shape, box, inside)

    def full(self) -> NDArray[np.bool_]:
        array = np.zeros(self.shape, dtype=bool)
        array[self.box] = self.inside
        return array

    def reordered(self, order: AxisOrder) -> "Mask":
        box = tuple(
            slice(self.shape[axis] - self.box[axis].stop, self.shape[axis] - self.box[axis].start)
            if flip
            else self.box[axis]
            for axis, flip in zip(order.axes, order.flips, strict=True)
        )
        return Mask(tuple(self.shape[axis] for axis in order.axes), box, order.apply(self.inside))

    def at(self, index: int) -> NDArray[np.bool_]:
        """One whole slice across the first axis."""
        array = np.zeros(self.shape[1:], dtype=bool)
        if self.box[0].start <= index < self.box[0].stop:
            array[self.box[1:]] = self.inside[index - self.box[0].start]
        return array

    def __or__(self, other: "Mask") -> "Mask":
        if not (self.inside.size and other.inside.size):
            return self if self.inside.size else other
        box = union([self.box, other.box]) or self.box
        return Mask(self.shape, box, self.within(box) | other.within(box))

    def __sub__(self, other: "Mask") -> "Mask":
        return Mask(self.shape, self.box, self.inside & ~other.within(self.box)).tightened()

    def tightened(self) -> "Mask":
        """With a box that is no larger than it must be."""
        own = Mask.crop(self.inside)
        box = tuple(slice(a.start + b.start, a.start + b.stop) for a, b in zip(self.box, own.box, strict=True))
        return Mask(self.shape, box if own.inside.size else own.box, own.inside)

    def within(self, box: tuple[slice, ...]) -> NDArray[np.bool_]:
        """As `full()[box]`, without the memory for that."""
        part = np.zeros([side.stop - side.start for side in box], dtype=bool)
        common = [(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(box, self.box, strict=True)]
        if all(start < stop for start, stop in common):
            there, here = (
                tuple(slice(a - side.start, b - side.start) for (a, b), side in zip(common, each, strict=True))
                for each in (box, self.box)
            )
            part[there] = self.inside[here]
        return part

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.inside))


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Labels with unique names and values, and for each name a mask on `grid`, possibly empty."""

    grid: Grid
    labels: tuple[Label, ...]
    masks: Mapping[str, Mask]
    warnings: tuple[str, ...] = ()

    def flatten(self) -> NDArray[np.unsignedinteger]:
        """One value a voxel. Where labels overlap the smaller wins, so a tumour shows inside its organ."""
        dtype = np.min_scalar_type(max((label.value for label in self.labels), default=0))
        values = np.zeros(self.grid.shape, dtype=dtype)
        for label in sorted(self.labels, key=lambda label: -self.masks[label.name].count):
            mask = self.masks[label.name]
            values[mask.box][mask.inside] = label.value
        return values

    def hidden_by_flattening(self) -> dict[str, int]:
        """How many voxels each label loses in `flatten`, for the labels that lose any."""
        values, lost = self.flatten(), {}
        for label in self.labels:
            mask = self.masks[label.name]
            if count := int(np.count_nonzero(values[mask.box][mask.inside] != label.value)):
                lost[label.name] = count
        return lost


def union(boxes: Iterable[tuple[slice, ...] | None]) -> tuple[slice, ...] | None:
    """The smallest box around those that are not None."""
    sides = zip(*filter(None, boxes), strict=True)
    return tuple(slice(min(s.start for s in side), max(s.stop for s in side)) for side in sides) or None


def shared_voxels(first: Mask, second: Mask) -> int:
    small, large = sorted((first, second), key=lambda mask: mask.inside.size)
    return int(np.count_nonzero(small.inside & large.within(small.box)))

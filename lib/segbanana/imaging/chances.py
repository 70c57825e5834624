"""A chance for each voxel, held as a mask is: cropped, and in any order of the axes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from segbanana.imaging.grid import AxisOrder
from segbanana.imaging.segmentation import Mask, bounding_box, union

LEAST = 3
"""Of 255. Less counts as none."""


@dataclass(frozen=True, eq=False)
class Chances:
    """Outside `box`, the chance is 0."""

    shape: tuple[int, ...]
    box: tuple[slice, ...]
    inside: NDArray[np.uint8]

    @classmethod
    def none(cls, shape: tuple[int, ...]) -> "Chances":
        return cls(shape, (slice(0, 0),) * len(shape), np.zeros((0,) * len(shape), dtype=np.uint8))

    @classmethod
    def crop(cls, section: NDArray) -> "Chances":
        """From a whole slice, with chances from 0 to 1."""
        box = bounding_box(section >= LEAST / 255)
        return cls(section.shape, box, np.rint(255 * section[box].clip(0, 1)).astype(np.uint8))

    def at(self, index: int) -> NDArray[np.float32]:
        section = np.zeros(self.shape[1:], dtype=np.float32)
        if self.box[0].start <= index < self.box[0].stop:
            section[self.box[1:]] = self.inside[index - self.box[0].start] / np.float32(255)
        return section

    def with_slices(self, sections: Mapping[int, "Chances"]) -> "Chances":
        own = [self.box] if self.inside.size else []
        if not (box := union([*own, *((slice(n, n + 1), *x.box) for n, x in sections.items() if x.inside.size)])):
            return self
        inside = np.zeros([side.stop - side.start for side in box], dtype=np.uint8)
        if own:
            inside[_from(box, self.box)] = self.inside
        for index in (n for n in sections if box[0].start <= n < box[0].stop):
            inside[index - box[0].start] = 0
            if sections[index].inside.size:
                inside[index - box[0].start][_from(box[1:], sections[index].box)] = sections[index].inside
        return Chances(self.shape, box, inside)

    def without(self, mask: Mask) -> "Chances":
        return Chances(self.shape, self.box, self.inside * ~mask.within(self.box))

    def reordered(self, order: AxisOrder) -> "Chances":
        place = Mask(self.shape, self.box, self.inside.view(np.bool_)).reordered(order)
        return Chances(place.shape, place.box, order.apply(self.inside))


def _from(outer: tuple[slice, ...], inner: tuple[slice, ...]) -> tuple[slice, ...]:
    return tuple(slice(b.start - a.start, b.stop - a.start) for a, b in zip(outer, inner, strict=True))

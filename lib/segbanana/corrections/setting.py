"""The masks around one mark, cut into slices in the mark's own plane."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from segbanana.corrections.evidence import Section
from segbanana.corrections.frames import SIZE, Frame, Pixels
from segbanana.imaging.cells import Field
from segbanana.imaging.chances import Chances
from segbanana.imaging.marks import Mark
from segbanana.imaging.segmentation import Mask


@dataclass(frozen=True, eq=False)
class Setting:
    """Every mask is in the stack's order."""

    mark: Mark
    voxels: Mask
    label: Mask
    wrong: Chances
    is_rated: bool
    """As `Section.is_rated`."""
    is_lost: bool
    """Whether the label is so poor that a positive mark should start it anew."""
    rivals: Sequence[Mask]
    """The other labels that it may not take voxels from."""
    holders: Sequence[Mask]
    """The other labels that the mark lies on."""
    opposite: Sequence[Mask]
    """Earlier marks that say the opposite. Only where this one covers them are they overruled."""
    barred: Sequence[Mask]
    """What no mark may flip."""

    @property
    def is_solid_box(self) -> bool:
        return self.mark.kind == "box" and min(self.voxels.inside.shape) > 1

    def open_at(self, index: int) -> Pixels:
        """The voxels of a slice that may be flipped."""
        is_open = (self.label.at(index) != self.mark.positive) & ~self._any([*self.barred, *self.rivals], index)
        own = self.voxels.at(index)
        if not self.mark.is_exact and (self.is_solid_box or own.any()):
            is_open &= own
        return is_open & (~self._any(self.opposite, index) | (own & self.mark.is_exact))

    def seeds_at(self, index: int) -> Pixels:
        return self.voxels.at(index) & self.open_at(index)

    def nearest(self, index: int, frame: Frame) -> tuple[int | None, int | None]:
        """The nearest slices before and after this one on which the frame shows the label."""
        along = self.label.box[0]
        shown = along.start + np.flatnonzero(self.label.within((along, *frame.view.crop.box)).any(axis=(1, 2)))
        return max(shown[shown < index].tolist(), default=None), min(shown[shown > index].tolist(), default=None)

    def to_opposite(self, frame: Frame, index: int) -> Field:
        """The distance in 3D to the nearest opposite mark, in the frame's pixels."""
        distances, pixels = np.full((SIZE, SIZE), np.inf, dtype=np.float32), np.arange(SIZE) + 0.5
        for mark in self.opposite:
            corner, chosen = [side.start for side in mark.box], np.flatnonzero(mark.inside)
            voxels = np.column_stack(np.unravel_index(chosen[:: -(-len(chosen) // 8)], mark.inside.shape)) + corner
            for level, (down, right) in zip(voxels[:, 0], frame.positions(voxels[:, 1:]) * SIZE, strict=True):
                across = np.hypot(pixels[:, None] - down, pixels - right)
                np.minimum(distances, np.hypot(across, (level - index) * frame.gap), out=distances)
        return distances

    def section(self, frame: Frame, index: int, way: int = 1) -> Section:
        now, step = self.label.at(index), way * frame.stride
        return Section(
            index=index,
            positive=self.mark.positive,
            image=frame.image(index),
            marked=frame.shares(now),
            beside=(frame.shares(self.label.at(index - step)), frame.shares(self.label.at(index + step))),
            belief=frame.shares(np.abs(now - self.wrong.at(index))),
            is_rated=self.is_rated,
            rivals=frame.shares(self._any(self.rivals, index)),
            holders=frame.shares(self._any(self.holders, index)) if self.holders else None,
            pixel=frame.pixel,
            is_boxed=self.is_solid_box,
        )

    def _any(self, masks: Sequence[Mask], index: int) -> Pixels:
        section = np.zeros(self.label.shape[1:], dtype=bool)
        for mask in masks:
            if mask.box[0].start <= index < mask.box[0].stop:
                section[mask.box[1:]] |= mask.inside[index - mask.box[0].start]
        return section

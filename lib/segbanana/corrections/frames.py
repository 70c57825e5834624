"""The square through which a structure is seen while it is corrected. It is kept, so that its features are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage

from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.cells import Field
from segbanana.imaging.slicing import Slicing
from segbanana.imaging.view import DEFAULT_MASK_SIZE, View
from segbanana.imaging.windowing import Window
from segbanana.models.features import Features, Models

Pixels = NDArray[np.bool_]
Rectangle = tuple[slice, ...]
SIZE = DEFAULT_MASK_SIZE
MARGIN, LEAST_MARGIN, MOST_MARGIN = 1.7, 1.15, 2.8
"""A frame's side against its structure's: when it is made, and for as long as it is kept."""
LEAST_PIXELS, WHOLE_ABOVE = 32, 0.7
"""A frame's side: in the scan's pixels, and as a share of the slice from which the whole slice is used."""
STEPS_A_SIDE = 28
"""Slices that lie closer than this part of the side are skipped, and filled in from those around them."""


@dataclass(frozen=True, eq=False)
class Frame:
    slicing: Slicing
    view: View

    @classmethod
    def around(
        cls, stack: LabelledStack, box: Rectangle | None, window: Window | None, kept: Sequence["Frame"] = ()
    ) -> "Frame":
        """One of the `kept` frames that shows these rows and columns well, or else a new one. None is all of them."""
        whole = crop = stack.whole_crop
        if box:
            ends = np.array([[side.start, side.stop] for side in box]) * np.array(whole.spacing)[:, None]
            own, centre = max(np.ptp(ends, axis=1).max(), LEAST_PIXELS * min(whole.spacing) / MARGIN), ends.mean(axis=1)
            if MARGIN * own < WHOLE_ABOVE * whole.side:
                crop = replace(whole, centre=(float(centre[0]), float(centre[1])), side=float(MARGIN * own))

        def fits(frame: Frame) -> bool:
            other = frame.view.crop
            if (frame.slicing.plane, frame.view.fixed_window) != (stack.slicing.plane, window):
                return False
            if crop is whole or other == whole:
                return other == crop
            reach = np.abs(ends - np.array(other.centre)[:, None]).max()
            return bool(2 * LEAST_MARGIN * reach <= other.side <= MOST_MARGIN * own)

        made = cls(stack.slicing, replace(stack, window=window, mask_size=SIZE).view(crop))
        return min(filter(fits, kept), key=lambda frame: frame.view.crop.side, default=made)

    @property
    def stride(self) -> int:
        return max(int(self.view.crop.side / STEPS_A_SIDE / self.view.gap + 0.3), 1)

    @property
    def gap(self) -> float:
        """From one slice to the next, in the frame's pixels."""
        return self.view.gap * SIZE / self.view.crop.side

    @property
    def pixel(self) -> float:
        """One of the scan's pixels, in the frame's."""
        return max(self.view.crop.spacing) * SIZE / self.view.crop.side

    def shares(self, section: NDArray) -> Field:
        """From a slice of the scan."""
        return self.view.crop.to_canvas(section, SIZE) if section.any() else np.zeros((SIZE, SIZE), np.float32)

    def touched(self, section: Pixels) -> Pixels:
        """The frame's pixels under these of the scan. A lone voxel is never lost."""
        on_frame = self.shares(section) > 0.5
        rows, columns = (self.positions(np.argwhere(section)) * SIZE).astype(int).clip(0, SIZE - 1).T
        on_frame[rows, columns] = True
        return on_frame

    def positions(self, pixels: NDArray) -> NDArray[np.float64]:
        """From [point, (row, column)] on the slice, to (down, right) as shares of the side."""
        return np.linalg.solve(self.view.crop.canvas_to_slice(1), np.c_[pixels + 0.5, np.ones(len(pixels))].T).T[:, :2]

    def encoded(self, models: Models, index: int) -> Features:
        return models.sam_features.get([self.view.canvas(index)], keep=False)[0]

    def image(self, index: int) -> Field:
        """[channel, row, column], from 0 to 1."""
        channels = np.dstack([view.canvas(index) for view in (self.view, *self.view.further)])
        return torch.nn.functional.avg_pool2d(torch.from_numpy(channels).permute(2, 0, 1) / 255, 2).numpy()


def depth_in(mask: Pixels) -> Field:
    """The frame's own edge counts as an outline."""
    return ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]

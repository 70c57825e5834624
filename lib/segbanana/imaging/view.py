"""A region of a scan as the models and the critic are shown it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from segbanana.imaging.crop import CANVAS, Crop
from segbanana.imaging.windowing import Window, percentile_window

DEFAULT_MASK_SIZE = 112


@dataclass(frozen=True, eq=False)
class View:
    """The slices of a stack, all seen through one crop and one window."""

    stack: NDArray
    """Intensities as [slice, row, column], with a last axis of three for colour."""
    crop: Crop
    gap: float
    """Millimetres from one slice to the next."""
    span: range
    """The slices that the region is thought to cover. Others can be shown too."""
    fixed_window: Window | None = None
    """For scans whose intensities have a meaning of their own: CT and colour."""
    mask_size: int = DEFAULT_MASK_SIZE
    """Pixels along a side of the masks and probability maps that lie over the crop."""
    others: tuple[tuple[NDArray, Window | None], ...] = field(default=(), kw_only=True)
    """The further channels, each as `stack` and `fixed_window`."""
    _canvases: dict[int, NDArray[np.uint8]] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def window(self) -> Window:
        if self.fixed_window:
            return self.fixed_window
        step = -(-len(self.span) // 12)
        return percentile_window(self.stack[self.span.start : self.span.stop : step, *self.crop.box])

    @cached_property
    def further(self) -> tuple["View", ...]:
        """The same region of each further channel, through a window of its own."""
        return tuple(View(stack, self.crop, self.gap, self.span, fixed, self.mask_size) for stack, fixed in self.others)

    def picture(self, index: int, size: int) -> NDArray[np.uint8]:
        return self.crop.render(self.stack[index], size, self.window)

    def canvas(self, index: int) -> NDArray[np.uint8]:
        if index not in self._canvases:
            self._canvases[index] = self.picture(index, CANVAS)
        return self._canvases[index]

    def level(self, index: int) -> float:
        """Where a slice lies in the span: -1 at its first slice and before it, 1 at its last and beyond."""
        level = (2 * (index - self.span.start) + 1 - len(self.span)) / max(len(self.span) - 1, 1)
        return min(max(level, -1), 1)

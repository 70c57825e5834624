"""A scan on the network's grid: sliced, scaled in intensity, and resampled in plane."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from segbanana.imaging.grid import Grid
from segbanana.imaging.slicing import Slicing
from segbanana.imaging.volume import Volume
from segbanana.imaging.windowing import Window, percentile_window
from segbanana.models.fitted.plan import Channel, Plan

LOW, HIGH = -1.5, 2.0
"""What a window's ends become: about the range of the photographs that the encoder started from."""
HEADROOM = 0.5
"""Above a percentile window, as a share of its width. A small bright lesion lies there."""
SAMPLED_VOXELS = 500_000


@dataclass(frozen=True, eq=False)
class NetworkScan:
    pixels: NDArray[np.float16]
    """[slice, channel, row, column]."""
    grid: Grid
    """Of [slice, row, column]."""
    context: int
    """How many slices away the context is taken; 0 for a 2D network."""
    mirror: tuple[bool, ...]
    """`Plan.mirror`, for this scan's slices, rows and columns."""

    @classmethod
    def of(cls, volume: Volume, slicing: Slicing, plan: Plan) -> "NetworkScan":
        grid = network_grid(slicing, plan.spacing)
        pixels = np.empty((grid.shape[0], len(plan.channels), *grid.shape[1:]), dtype=np.float16)
        channels = volume.channels * (len(plan.channels) if len(volume.channels) == 1 else 1)  # a grey photograph
        for n, (voxels, channel) in enumerate(zip(channels, plan.channels, strict=True)):
            stack = slicing.to_stack(voxels)
            window, top = _window(stack, channel, plan.colour), 1 + HEADROOM * (channel.window is None)
            for index, section in enumerate(stack):
                scaled = (section.astype(np.float32) - window.low) / max(window.high - window.low, 1e-30)
                pixels[index, n] = resampled(LOW + (HIGH - LOW) * scaled.clip(0, top), grid.shape[1:])
        if plan.colour:  # lighting and skin tone shift all of a photograph
            pixels -= np.median(pixels[:, :, ::4, ::4].astype(np.float32), axis=(0, 2, 3), keepdims=True)
        context = max(round(plan.context_mm / slicing.spacing[0]), 1) if plan.context_mm else 0
        by_axis = dict(zip(plan.slicing(volume).order.axes, plan.mirror, strict=True))
        return cls(pixels, grid, context, tuple(by_axis[axis] for axis in slicing.order.axes))

    def around(self, index: int, rows: slice = slice(None), columns: slice = slice(None)) -> NDArray[np.float16]:
        """The network's input for one slice: [input, row, column], with each channel's three slices together."""
        steps = (-self.context, 0, self.context) if self.context else (0,)
        indices = [min(max(index + step, 0), len(self.pixels) - 1) for step in steps]
        part = self.pixels[indices, :, rows, columns].swapaxes(0, 1)
        return part.reshape(-1, *part.shape[2:])


def network_grid(slicing: Slicing, spacing: float) -> Grid:
    """It covers the same extent as the scan's slices do."""
    stack = slicing.order.apply_to_grid(slicing.grid)
    rows, columns = (max(round(stack.shape[n] * slicing.spacing[n] / spacing), 1) for n in (1, 2))
    steps = np.array([1, stack.shape[1] / rows, stack.shape[2] / columns])
    to_stack = np.diag([*steps, 1.0])
    to_stack[:3, 3] = (steps - 1) / 2
    return Grid((stack.shape[0], rows, columns), stack.ijk_to_lps @ to_stack, stack.physical)


def resampled(section: NDArray, shape: tuple[int, ...]) -> NDArray[np.float32]:
    return resized(torch.from_numpy(np.ascontiguousarray(section, dtype=np.float32))[None, None], shape)[0, 0].numpy()


def resized(images: Tensor, shape: tuple[int, ...]) -> Tensor:
    if images.shape[2:] == shape:
        return images
    return functional.interpolate(images, shape, mode="bilinear", antialias=shape[-1] < images.shape[-1])


def _window(stack: NDArray, channel: Channel, colour: bool) -> Window:
    if channel.window or colour:
        return Window(*(channel.window or (0, 255)))
    step = max(round((stack.size / SAMPLED_VOXELS) ** 0.5), 1)
    return percentile_window(stack[:, ::step, ::step])

"""Deform support slices onto the query, so that their labels keep their shape and take its place."""

import torch
from torch import Tensor
from torch.nn import functional

from segbanana.engines.local.filters import blur, resize

# Image size, iterations, and the Gaussian window of each step in pixels.
PYRAMID = ((14, 6, 2.0), (28, 6, 2.0), (56, 4, 2.5))
DAMPING, ELASTICITY, LONGEST_STEP = 0.02, 0.6, 1.5


def warp(images: Tensor, flow: Tensor) -> Tensor:
    """`flow` is [image, (x, y), row, column], in halves of the image's side."""
    size = images.shape[-1]
    steps = (torch.arange(size) + 0.5) * 2 / size - 1
    grid = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=-1) + resize(flow, size).permute(0, 2, 3, 1)
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


def register(fixed: Tensor, moving: Tensor) -> Tensor:
    """The flows that warp each [channel, row, column] moving image onto its fixed one.

    Demons with Lucas-Kanade steps: no gradient descent, so a pair takes some ten milliseconds.
    """
    flow = torch.zeros(len(moving), 2, 1, 1)
    for size, iterations, window in PYRAMID:
        target, source, flow = resize(fixed, size), resize(moving, size), resize(flow, size)
        down, right = torch.gradient(target, dim=(2, 3))
        xx, xy, yy = blur(torch.stack([(right * right).sum(1), (right * down).sum(1), (down * down).sum(1)]), window)
        xx, yy = (each + DAMPING * each.mean((1, 2), keepdim=True) + 1e-9 for each in (xx, yy))
        determinant = (xx * yy - xy * xy)[:, None]
        for _ in range(iterations):
            error = target - warp(source, flow)
            x, y = blur(torch.stack([(right * error).sum(1), (down * error).sum(1)]), window)
            step = torch.stack([yy * x - xy * y, xx * y - xy * x], dim=1) / determinant
            step = step.clamp(-LONGEST_STEP, LONGEST_STEP) * 2 / size
            flow = blur(warp(flow, step) + step, ELASTICITY)
    return flow

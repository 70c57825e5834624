"""Deform whole support volumes onto the query. Unlike a slice's vote, this knows the structure's shape in 3D."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from segbanana.engines.local.filters import blur_volume, resize
from segbanana.imaging.view import View

SIZE = 56
# Pixels along a side, iterations, and the Gaussian window of each step in pixels.
PYRAMID = ((14, 8, 2.0), (28, 8, 2.0), (56, 3, 2.5))
DAMPING, ELASTICITY, LONGEST_STEP = 0.03, 1.1, 1.5
CONTRAST_WINDOW, PULL, TEMPERATURE = 3.0, 2.0, 0.3
CONTRAST_FLOOR, LEAST_SPREAD = 0.002, 0.02


@dataclass(frozen=True)
class Block:
    """Evenly spaced slices of a view, as [channel, slice, row, column]."""

    contrast: Tensor
    labels: Tensor
    aspect: float
    """The distance between its slices, in pixels."""

    @classmethod
    def of(cls, view: View, indices: range, labels: np.ndarray) -> "Block":
        pictures = np.stack([np.atleast_3d(view.picture(index, SIZE)).mean(axis=2) for index in indices])
        grey, aspect = torch.from_numpy(pictures)[None].float() / 255, indices.step * view.gap * SIZE / view.crop.side
        detail = grey - blur_volume(grey, CONTRAST_WINDOW, aspect)
        contrast = detail / (blur_volume(detail.square(), CONTRAST_WINDOW, aspect) + CONTRAST_FLOOR).sqrt()
        return cls(contrast, resize(torch.from_numpy(labels), SIZE), aspect)


@torch.inference_mode()
def fused_labels(query: Block, supports: Sequence[Block]) -> Tensor:
    """The supports' labels after registration, each weighted by its local match.

    They are also pulled toward `query.labels`, the result so far.
    """
    placed = torch.stack([_placed(support, query) for support in supports])
    contrast, labels = placed[:, :1], placed[:, 1:]
    fixed = torch.cat([query.contrast, PULL * blur_volume(query.labels, 1, query.aspect)])
    flow = _register(fixed, torch.cat([contrast, PULL * blur_volume(labels, 1, query.aspect)], dim=1), query.aspect)
    mismatch = blur_volume((_warp(contrast, flow) - query.contrast).square(), 2, query.aspect)
    return (_warp(labels, flow) * (-mismatch / TEMPERATURE).softmax(0)).sum(0)


def _grid(shape: Sequence[int]) -> Tensor:
    """[slice, row, column, (x, y, z)], from -1 to 1."""
    axes = [(torch.arange(size) + 0.5) * 2 / size - 1 for size in shape]
    return torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1], dim=-1)


def _moments(labels: Tensor) -> tuple[Tensor, Tensor]:
    grid, mass = _grid(labels.shape[1:]).flatten(0, 2), labels.amax(0).flatten().square() + 1e-9
    centre = mass @ grid / mass.sum()
    return centre, (mass @ (grid - centre).square() / mass.sum()).sqrt().clamp(min=LEAST_SPREAD)


def _placed(support: Block, query: Block) -> Tensor:
    """The support on the query's grid, shifted and stretched so that their labels have the same centre and spread."""
    (ours, our_spread), (theirs, their_spread) = _moments(query.labels), _moments(support.labels)
    grid = ((_grid(query.labels.shape[1:]) - ours) * their_spread / our_spread + theirs)[None]
    contrast = functional.grid_sample(support.contrast[None], grid, padding_mode="border", align_corners=False)
    return torch.cat([contrast, functional.grid_sample(support.labels[None], grid, align_corners=False)], dim=1)[0]


def _warp(volumes: Tensor, flow: Tensor) -> Tensor:
    grid = _grid(flow.shape[2:]) + flow.permute(0, 2, 3, 4, 1)
    return functional.grid_sample(volumes, grid, padding_mode="border", align_corners=False)


def _resized(volumes: Tensor, shape: tuple[int, int, int]) -> Tensor:
    if volumes.shape[-1] >= shape[-1]:
        return functional.adaptive_avg_pool3d(volumes, shape)
    return functional.interpolate(volumes, size=shape, mode="trilinear")


def _register(fixed: Tensor, moving: Tensor, aspect: float) -> Tensor:
    flow, depth = torch.zeros(len(moving), 3, 1, 1, 1), fixed.shape[1]
    for size, iterations, window in PYRAMID:
        slices = depth if size == SIZE else max(min(depth, round(depth * aspect * size / SIZE)), 2)
        shape, spacing = (slices, size, size), depth * aspect * size / SIZE / slices
        target, source, flow = _resized(fixed[None], shape), _resized(moving, shape), _resized(flow, shape)
        across, down, right = torch.gradient(target[0], dim=(1, 2, 3))
        gradient = torch.stack([right, down, across / spacing])
        structure = blur_volume((gradient[:, None] * gradient).sum(2), window, spacing).permute(2, 3, 4, 0, 1)
        damping = DAMPING * structure.diagonal(dim1=-2, dim2=-1).mean() + 1e-6
        inverse = torch.linalg.inv(structure + damping * torch.eye(3)).permute(3, 4, 0, 1, 2).contiguous()
        pixel = torch.tensor([2 / size, 2 / size, 2 / slices / spacing]).view(3, 1, 1, 1)
        for _ in range(iterations):
            force = blur_volume((gradient * (target - _warp(source, flow))[:, None]).sum(2), window, spacing)
            step = (inverse * force[:, None]).sum(2).clamp(-LONGEST_STEP, LONGEST_STEP) * pixel
            flow = blur_volume(flow + step, ELASTICITY, spacing)
    return flow

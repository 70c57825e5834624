"""Blur and resize small square tensors."""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional


@lru_cache(maxsize=256)
def _gaussian(size: int, sigma: float) -> Tensor:
    steps = torch.arange(size)
    weights = torch.exp(-((steps[:, None] - steps) ** 2) / (2 * sigma**2))
    weights[weights < 1e-6] = 0  # denormal numbers are very slow
    return weights / weights.sum(1, keepdim=True)


def blur(images: Tensor, sigma: float) -> Tensor:
    weights = _gaussian(images.shape[-1], sigma)
    return weights @ images @ weights.T


def blur_volume(volumes: Tensor, sigma: float, aspect: float) -> Tensor:
    """`aspect` is the distance between slices, in pixels."""
    across = _gaussian(volumes.shape[-3], round(max(sigma / aspect, 0.01), 2))
    return (across @ blur(volumes, sigma).flatten(-2)).view(volumes.shape)


def resize(images: Tensor, size: int) -> Tensor:
    if images.shape[-1] == size:
        return images
    flat = images.reshape(1, -1, *images.shape[-2:])
    if images.shape[-1] > size:
        return functional.adaptive_avg_pool2d(flat, size).view(*images.shape[:-2], size, size)
    return functional.interpolate(flat, size=size, mode="bilinear").reshape(*images.shape[:-2], size, size)

"""Blur and resize small square tensors."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional


@cache
def _gaussian(size: int, sigma: float) -> Tensor:
    steps = torch.arange(size)
    weights = torch.exp(-((steps[:, None] - steps) ** 2) / (2 * sigma**2))
    weights[weights < 1e-6] = 0  # denormal numbers are very slow
    return weights / weights.sum(1, keepdim=True)


def blur(images: Tensor, sigma: float) -> Tensor:
    weights = _gaussian(images.shape[-1], sigma)
    return weights @ images @ weights.T


def resize(images: Tensor, size: int) -> Tensor:
    if images.shape[-1] == size:
        return images
    flat = images.reshape(1, -1, *images.shape[-2:])
    if images.shape[-1] > size:
        return functional.adaptive_avg_pool2d(flat, size).view(*images.shape[:-2], size, size)
    return functional.interpolate(flat, size=size, mode="bilinear").reshape(*images.shape[:-2], size, size)

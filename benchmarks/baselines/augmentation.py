"""Random training patches, made in a few tensor operations so that the network takes nearly all the time."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

FOREGROUND_SHARE = 0.6


class Patches:
    """From [slice, channel, row, column] images between 0 and 1, and [slice, row, column] classes."""

    def __init__(self, images: Sequence[Tensor], classes: Sequence[Tensor], size: int, seed: int) -> None:
        self._slices = [pair for stacks in zip(images, classes, strict=True) for pair in zip(*stacks, strict=True)]
        self._size, self._random = size, np.random.default_rng(seed)
        showing: dict[int, list[int]] = {}
        for index, (_, plane) in enumerate(self._slices):
            for value in plane[plane > 0].unique().tolist():
                showing.setdefault(value, []).append(index)
        self._showing = list(showing.items())

    def batch(self, count: int) -> tuple[Tensor, Tensor]:
        patches = torch.cat([self._patch() for _ in range(count)])
        images, classes = patches[:, :-1], patches[:, -1:]

        def uniform(low: float, high: float) -> Tensor:
            return torch.empty(count, 1, 1, 1).uniform_(low, high)

        shading = functional.interpolate(0.1 * torch.randn(count, 1, 3, 3), self._size, mode="bilinear").exp()
        images = images.clamp(0, 1) ** uniform(-0.4, 0.4).exp() * shading * uniform(0.8, 1.2) + uniform(-0.1, 0.1)
        return images + torch.randn_like(images) * uniform(0, 0.03), classes.long()

    def _patch(self) -> Tensor:
        """Never mirrored, which would swap left and right organs. The classes are the last channel."""
        random, size = self._random, self._size
        if random.random() < FOREGROUND_SHARE:  # each label as often as any other, however small
            value, indices = self._showing[random.integers(len(self._showing))]
            image, classes = self._slices[random.choice(indices)]
            places = torch.nonzero(classes == value)
            centre = places[random.integers(len(places))].numpy() + random.uniform(-0.3, 0.3, 2) * size
        else:
            image, classes = self._slices[random.integers(len(self._slices))]
            centre = random.uniform(0, classes.shape)
        shape = np.array(classes.shape)
        reach = np.maximum(shape - size, 0) / 2 + size / 8
        offset = np.clip(centre - shape / 2, -reach, reach)
        angle = math.radians(random.uniform(-25, 25))
        turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        scale = np.exp(random.uniform(-0.25, 0.25) + random.uniform(-0.08, 0.08, 2))
        matrix = np.column_stack([turn * scale * size, 2 * offset[::-1]]) / shape[::-1, None]
        grid = functional.affine_grid(torch.tensor(matrix[None]).float(), [1, 1, size, size], align_corners=False)
        pixels = functional.grid_sample(image[None], grid, align_corners=False)
        values = functional.grid_sample(classes[None, None].float(), grid, mode="nearest", align_corners=False)
        return torch.cat([pixels, values], dim=1)

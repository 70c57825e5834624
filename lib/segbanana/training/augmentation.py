"""A batch of patches, varied in shape and in intensity. All of a batch is done at once, which keeps it cheap."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from segbanana.models.fitted.inputs import HIGH, LOW, resized
from segbanana.models.fitted.plan import Plan

MOST_ZOOM, MOST_STRETCH, ELASTIC = 1.3, 1.1, 0.06
"""Factors either way; and the elastic field's deviation, as a share of half a patch."""
FAR_TURN, FAR_TURN_CHANCE = 120.0, 0.3
"""Degrees. However alike a few cases lie, some scan of the study will not."""
WINDOW = 1.75
"""The side of the square that a patch is cut from, in patches."""
GAMMA, GAIN, SHIFT, BIAS_FIELD, LABEL_GAIN = 0.45, 0.3, 0.08, 0.15, 0.45
NOISE, BLUR_CHANCE, LABEL_GAIN_CHANCE = 0.04, 0.2, 0.3
"""Of intensities from 0 to 1. Gamma and the gains are logarithms."""
FURTHER_DARKENING = 1.8
"""An organ with iron overload is far darker than any is brighter."""
CT_STRENGTH, COLOUR_SPREAD = 0.3, 0.3
"""CT numbers differ little between scans. The colours of a photograph vary together more than apart."""


class Augmenter:
    def __init__(self, plan: Plan, seed: int) -> None:
        self._plan, self._random = plan, torch.Generator().manual_seed(seed)
        self.window = math.ceil(WINDOW * plan.patch / 2) * 2
        self._strength = torch.tensor([CT_STRENGTH if each.window else 1.0 for each in plan.channels]).view(-1, 1, 1, 1)

    def __call__(self, images: Tensor, targets: Tensor, mirror: Tensor) -> tuple[Tensor, Tensor]:
        """`mirror` is [patch, axis]: whether its slices, rows and columns may be reversed."""
        grid = self._grid(mirror)
        images = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
        targets = functional.grid_sample(targets, grid, padding_mode="border", align_corners=False)
        return self._recontrasted(images, targets, mirror[:, 0]), targets

    def _either_way(self, *shape: int) -> Tensor:
        return 2 * torch.rand(shape, generator=self._random) - 1

    def _chance(self, count: int, chance: float) -> Tensor:
        return torch.rand(count, generator=self._random) < chance

    def _field(self, count: int, channels: int, knots: int) -> Tensor:
        coarse = torch.randn(count, channels, knots, knots, generator=self._random)
        return functional.interpolate(coarse, self._plan.patch, mode="bicubic", align_corners=True)

    def _grid(self, mirror: Tensor) -> Tensor:
        plan, count = self._plan, len(mirror)
        most = torch.where(self._chance(count, FAR_TURN_CHANCE), max(plan.degrees, FAR_TURN), plan.degrees)
        turn = self._either_way(count) * most.deg2rad()
        scale = MOST_ZOOM ** self._either_way(count, 1) * MOST_STRETCH ** self._either_way(count, 2)
        scale = scale * torch.where(mirror[:, [2, 1]], self._either_way(count, 2).sign(), 1)
        matrix = torch.stack([turn.cos(), -turn.sin(), turn.sin(), turn.cos()], 1).view(count, 2, 2) * scale[:, None]
        grid = functional.affine_grid(functional.pad(matrix, (0, 1)), [count, 1, plan.patch, plan.patch], False)
        return (grid + ELASTIC * self._field(count, 2, 4).permute(0, 2, 3, 1)) * plan.patch / self.window

    def _recontrasted(self, images: Tensor, targets: Tensor, reversible: Tensor) -> Tensor:
        count, channels, side = len(images), len(self._plan.channels), self._plan.patch
        grey = (images.view(count, channels, -1, side, side) - LOW) / (HIGH - LOW)

        def amount(most: float) -> Tensor:
            own = self._either_way(count, channels, 1, 1, 1)
            if self._plan.colour:
                own = self._either_way(count, 1, 1, 1, 1) + COLOUR_SPREAD * own
            return most * self._strength * own

        # Iron, fat or contrast can make one organ darker or brighter than it is in any of the cases.
        gains = self._either_way(count, targets.shape[1], 1, 1) * self._chance(count, LABEL_GAIN_CHANCE).view(
            -1, 1, 1, 1
        )
        gains -= FURTHER_DARKENING * gains.clamp(max=0).square()
        organs = functional.avg_pool2d((targets * gains).sum(1, keepdim=True), 3, 1, 1)
        field = LABEL_GAIN * organs + BIAS_FIELD * self._field(count, 1, 3)
        grey = grey.clamp(min=0) ** amount(GAMMA).exp() * (amount(GAIN) + self._strength * field[:, None]).exp()
        grey = grey + amount(SHIFT) + amount(NOISE).clamp(min=0) * torch.randn(grey.shape, generator=self._random)
        if reversible.any():
            grey = torch.where((reversible & self._chance(count, 0.5)).view(-1, 1, 1, 1, 1), grey.flip(2), grey)
        images = (LOW + (HIGH - LOW) * grey).view(images.shape)
        if (blurred := self._chance(count, BLUR_CHANCE)).any():
            images[blurred] = resized(resized(images[blurred], (side // 2, side // 2)), (side, side))
        return images

"""One short vector a pixel: the frozen models' features at every scale, with intensity and position."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from segbanana.engines.local.filters import blur, resize
from segbanana.imaging.view import View
from segbanana.models.encoder import Layer
from segbanana.models.features import Features


@dataclass(frozen=True)
class FeatureConfig:
    size: int
    layers: tuple[Layer, ...]
    intensity: float
    context: float
    """The weight of the intensities just before and after the slice."""
    position: float
    level: float


_COARSE_LAYERS = (Layer("last", 64, 1.0), Layer("middle", 48, 1.0))
COARSE = FeatureConfig(32, _COARSE_LAYERS, intensity=0.4, context=0.0, position=0.7, level=0.25)
FINE = FeatureConfig(56, (), intensity=0.8, context=0.7, position=1.2, level=1.0)
"""It takes every layer of every encoder."""
OWN = replace(FINE, intensity=2.0, position=0.5, level=0.3)
"""For drawn slices alone. They all show the structure, so position would teach that it never ends."""
NEAR_BLUR, FAR_BLUR, COLOUR_WEIGHT = 1.5, 4, 3
PROJECTED_PIXELS = 8000
USUAL_GREY, GREY_SPREAD = 100, 60
CONTEXT_STEPS = 30
"""The slices before and after are taken this part of the crop's side away."""
OTHER_VARIANCE = 1.5
"""About what intensity and position add to the layers' variance."""


def principal_axes(rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The largest variances of [sample, channel] rows, and their axes as columns."""
    variances, axes = torch.linalg.eigh(torch.cov(rows.T).double())
    return variances.flip(0)[:count].clamp(min=1e-9).float(), axes.flip(1)[:, :count].float()


def fit_projection(config: FeatureConfig, features: Sequence[Features]) -> dict[str, Tensor]:
    """For each layer a mean, and axes that give it unit variance in all, half whitened."""
    projection = {}
    for name, count, _ in config.layers:
        step = max(len(features) * features[0][name][0].numel() // PROJECTED_PIXELS, 1) | 1
        rows = torch.cat([each[name].flatten(1).T[::step] for each in features]).float()
        variances, axes = principal_axes(rows, count)
        projection[f"{name}.mean"] = rows.mean(0)
        projection[f"{name}.axes"] = axes * variances**-0.25 / variances.sqrt().sum().sqrt()
    return projection


def hypercolumns(
    config: FeatureConfig, projection: Mapping[str, Tensor], features: Features, view: View, index: int
) -> Tensor:
    """[channel, row, column], scaled so that two pixels are about one apart."""
    size, blocks = config.size, []
    for name, _, weight in config.layers:
        centred = features[name].float().permute(1, 2, 0) - projection[f"{name}.mean"]
        blocks.append(weight * resize((centred @ projection[f"{name}.axes"]).permute(2, 0, 1), size))
    # Only the first channel is encoded: a false-colour blend of all was hardly better.
    for channel in (view, *view.further):
        blocks += _intensities(config, channel, index)
    if view.stack.ndim == 4:  # lighting and skin tone shift all of a photograph
        blocks = [block - block.mean((1, 2), keepdim=True) for block in blocks]
    steps = torch.linspace(-1, 1, size)
    blocks.append(config.position * torch.stack(torch.meshgrid(steps, steps, indexing="ij")))
    blocks.append(torch.full((1, size, size), config.level * view.level(index)))
    return torch.cat(blocks) / math.sqrt(sum(weight**2 for *_, weight in config.layers) + OTHER_VARIANCE)


def _intensities(config: FeatureConfig, view: View, index: int) -> list[Tensor]:
    colour = _standardised(view, index, config.size)
    grey = colour.mean(0, keepdim=True)
    own = torch.cat([grey, blur(grey, NEAR_BLUR), blur(grey, FAR_BLUR), COLOUR_WEIGHT * (colour - grey)])
    blocks = [config.intensity * own / 3**0.5]
    if config.context:
        reach = view.crop.side / CONTEXT_STEPS / view.gap
        around = torch.cat([_grey_between(view, index + way * reach, config.size) for way in (-1, 1)])
        blocks.append(config.context * torch.cat([around, blur(around, NEAR_BLUR)]) / 2)
    return blocks


def _standardised(view: View, index: int, size: int) -> Tensor:
    canvas = torch.from_numpy(np.atleast_3d(view.canvas(index))).permute(2, 0, 1)
    return ((resize(canvas.float(), size) - USUAL_GREY) / GREY_SPREAD).expand(3, -1, -1)


def _grey_between(view: View, position: float, size: int) -> Tensor:
    position = min(max(position, 0), len(view.stack) - 1)
    below, above = (_standardised(view, n, size).mean(0, keepdim=True) for n in (int(position), math.ceil(position)))
    return torch.lerp(below, above, position % 1)

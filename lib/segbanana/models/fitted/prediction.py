"""The network's probabilities for a whole scan, in two views, and their resampling onto any slice of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from segbanana.context import RunContext
from segbanana.imaging.grid import Grid
from segbanana.imaging.segmentation import bounding_box, union
from segbanana.models.fitted.inputs import LOW, NetworkScan, resized
from segbanana.models.fitted.network import Network, fastest_precision
from segbanana.models.fitted.plan import STRIDE, Plan
from segbanana.models.threads import parallel_map

FAINTEST = 12
"""Of 255. A label that stays under it on a slice is not kept there."""
SECOND_ZOOM, SECOND_MARGIN = 1.15, 32
"""The second view is enlarged, mirrored where that is sound, and cut to so many pixels around what the first found."""
SAME_SLICE_WITHIN = 0.001
SLICES_AT_ONCE, DESCRIBED_SLICES = 16, 4


@dataclass(frozen=True, eq=False)
class SoftMask:
    """Probabilities from 0 to 255, inside a box of a grid. Elsewhere they are 0."""

    box: tuple[slice, ...]
    inside: NDArray[np.uint8]

    @classmethod
    def stacked(cls, sections: Mapping[int, "SoftMask"]) -> "SoftMask":
        if (around := union(each.box for each in sections.values())) is None:
            return cls((slice(0, 0),) * 3, np.zeros((0, 0, 0), dtype=np.uint8))
        box = (slice(min(sections), max(sections) + 1), *around)
        inside = np.zeros([side.stop - side.start for side in box], dtype=np.uint8)
        for index, each in sections.items():
            inside[index - box[0].start, *_within(each.box, around)] = each.inside
        return cls(box, inside)

    @classmethod
    def crop(cls, section: NDArray[np.uint8], least: int = 0) -> "SoftMask | None":
        box = bounding_box(section > least)
        return cls(box, section[box].copy()) if box[0].stop else None

    @property
    def start(self) -> list[int]:
        return [side.start for side in self.box]

    def cut(self, box: Sequence[slice]) -> NDArray[np.uint8]:
        """Any box of the grid, or one that reaches past it."""
        found = np.zeros([side.stop - side.start for side in box], dtype=np.uint8)
        common = [slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(box, self.box, strict=True)]
        if all(side.start < side.stop for side in common):
            found[_within(common, box)] = self.inside[_within(common, self.box)]
        return found

    def sampled(self, pixel_to_voxel: NDArray[np.float64], size: int) -> NDArray[np.float32]:
        """From 0 to 1 on a square. The matrix is 3x3, from its (row, column, 1) to the grid's voxel."""
        offset = pixel_to_voxel[:, 2] - self.start
        corners = pixel_to_voxel[:, :2] @ [[0, 0, size, size], [0, size, 0, size]] + offset[:, None]
        if (corners.max(axis=1) < -0.5).any() or (corners.min(axis=1) >= np.array(self.inside.shape) - 0.5).any():
            return np.zeros((size, size), dtype=np.float32)
        inside, matrix, shape = self.inside, np.c_[np.zeros(3), pixel_to_voxel[:, :2]], (1, size, size)
        if np.abs(corners[0] - (index := round(offset[0]))).max() < SAME_SLICE_WITHIN:  # the usual case, and faster
            inside, matrix, offset = inside[index], matrix[1:, 1:], offset[1:]
        found = ndimage.affine_transform(inside, matrix, offset, shape[-inside.ndim :], np.float32, 1, "grid-constant")
        return found.reshape(size, size) / 255


def _within(box: Sequence[slice], outer: Sequence[slice]) -> tuple[slice, ...]:
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, outer, strict=True))


@dataclass(frozen=True, eq=False)
class Prediction:
    grid: Grid
    views: tuple[Mapping[str, SoftMask], ...]
    descriptor: NDArray[np.float32]
    """The mean of the coarsest features, by which a scan is compared with the model's cases."""

    def mean(self, label: str) -> SoftMask:
        masks = [view[label] for view in self.views]
        box = union(mask.box for mask in masks if mask.inside.size) or masks[0].box
        return SoftMask(box, np.mean([mask.cut(box) for mask in masks], axis=0, dtype=np.float32).astype(np.uint8))


def predict(network: Network, plan: Plan, labels: Sequence[str], scan: NetworkScan, context: RunContext) -> Prediction:
    features: dict[int, Tensor] = {}
    device, flips = network.head.weight.device, [n for n in (2, 3) if plan.mirror[n - 1]]

    def views_of(index: int) -> list[list[SoftMask | None]]:
        context.check()
        image = _image(network, scan, index)
        first, deepest = _probabilities(network, image)
        features[index] = deepest
        views = [[SoftMask.crop(each, FAINTEST) for each in _as_bytes(first)]]
        second = np.zeros(first.shape[1:], dtype=np.uint8)
        if found := union(each.box for each in views[0] if each):
            rows, columns = (slice(max(side.start - SECOND_MARGIN, 0), side.stop + SECOND_MARGIN) for side in found)
            part = image[..., rows, columns]
            enlarged = resized(part, tuple(round(side * SECOND_ZOOM) for side in part.shape[2:])).flip(flips)
            second[:, rows, columns] = _as_bytes(
                resized(_probabilities(network, enlarged)[0].flip(flips), part.shape[2:])
            )
        return [*views, [SoftMask.crop(each, FAINTEST) for each in second]]

    count, slices = len(scan.pixels), []
    for start in range(0, count, SLICES_AT_ONCE):
        context.report("Running the model", start / count)
        slices += parallel_map(views_of, range(start, min(start + SLICES_AT_ONCE, count)), device)
    views = tuple(
        {
            label: SoftMask.stacked({index: each for index, made in enumerate(slices) if (each := made[view][n])})
            for n, label in enumerate(labels)
        }
        for view in range(2)
    )
    return Prediction(scan.grid, views, torch.stack([features[n] for n in _described(scan)]).mean(0).numpy())


@torch.inference_mode()
def describe(network: Network, scan: NetworkScan) -> NDArray[np.float32]:
    """As `Prediction.descriptor`."""
    return torch.stack([_probabilities(network, _image(network, scan, n))[1] for n in _described(scan)]).mean(0).numpy()


def _described(scan: NetworkScan) -> list[int]:
    return [int(run[len(run) // 2]) for run in np.array_split(range(len(scan.pixels)), DESCRIBED_SLICES) if run.size]


def _image(network: Network, scan: NetworkScan, index: int) -> Tensor:
    return torch.from_numpy(scan.around(index)).to(network.head.weight.device).float()[None]


def _probabilities(network: Network, image: Tensor) -> tuple[Tensor, Tensor]:
    rows, columns = image.shape[2:]
    with fastest_precision(image.device):
        logits, deepest = network(functional.pad(image, (0, -columns % STRIDE, 0, -rows % STRIDE), value=LOW))
    return logits[..., :rows, :columns].sigmoid(), deepest.float().mean((0, 2, 3)).cpu()


def _as_bytes(probabilities: Tensor) -> NDArray[np.uint8]:
    return (probabilities[0] * 255).round().to(torch.uint8).cpu().contiguous().numpy()

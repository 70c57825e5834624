"""The network's probabilities for a whole scan, in several views."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from segbanana.context import RunContext
from segbanana.imaging.grid import Grid
from segbanana.imaging.segmentation import bounding_box, union
from segbanana.imaging.volume import Volume
from segbanana.models.device import fastest_precision
from segbanana.models.fitted.inputs import LOW, NetworkScan, resized
from segbanana.models.fitted.network import Network
from segbanana.models.fitted.plan import STRIDE, Plan
from segbanana.models.fitted.soft_mask import SoftMask, mapped_box
from segbanana.models.threads import parallel_map

FAINTEST = 12
"""Of 255. A label that stays under it on a slice is not kept there."""
MARGIN = 32
"""Further views look only so many pixels around what the first found."""
SECOND_ZOOM = 1.15
"""With one plane, the second view is enlarged, and mirrored where that is sound."""
PICTURE_ZOOMS = (0.75, 1.35)
"""A 2D image costs little, so all of it is searched again at these sizes."""
SLICES_AT_ONCE, DESCRIBED_SLICES = 16, 4
AIR_BELOW = LOW + 0.01
WHOLE = slice(0, None)
Sections = list[SoftMask | None]
"""One slice, by label."""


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


def predict(network: Network, plan: Plan, labels: Sequence[str], volume: Volume, context: RunContext) -> Prediction:
    """All views lie on the grid of the first."""
    own, *others = plan.slicings(volume)
    scan, features, share = NetworkScan.of(volume, own, plan), dict[int, Tensor](), 1 / (1 + len(others))
    described = _described(scan)

    def whole(index: int) -> Sections:
        if index not in described:
            return _without_air(network, scan, index, WHOLE, WHOLE)
        probabilities, features[index] = _probabilities(network, _image(network, scan, index))
        return _sections(probabilities)

    first = _each_slice(whole, range(len(scan.pixels)), network, context.span(0, share))
    views = [_stacked(first, len(labels))]
    if len(first) == 1:
        views += [_stacked({0: _zoomed(network, scan, 0, zoom, WHOLE, WHOLE)}, len(labels)) for zoom in PICTURE_ZOOMS]
    elif not others:
        second = _each_slice(lambda n: _enlarged(network, scan, n, first[n]), list(first), network, context.span(1, 1))
        views.append(_stacked(second, len(labels)))
    elif found := union(mask.box for mask in views[0] if mask.inside.size):
        for n, slicing in enumerate(others, start=1):
            other, part = NetworkScan.of(volume, slicing, plan), context.span(n * share, (n + 1) * share)
            views.append(_in_another_plane(network, other, found, scan.grid, part))
    descriptor = torch.stack([features[n] for n in described]).mean(0).numpy()
    return Prediction(scan.grid, tuple(dict(zip(labels, view, strict=True)) for view in views), descriptor)


def _without_air(network: Network, scan: NetworkScan, index: int, rows: slice, columns: slice) -> Sections:
    """Most of a head scan can be blank. What is left out is a multiple of the stride, so that nothing else shifts."""
    body = bounding_box((scan.around(index, rows, columns) > AIR_BELOW).any(axis=0))
    if not body[0].stop:
        return [None] * network.head.out_channels
    rows, columns = (
        slice(part.start + side.start // STRIDE * STRIDE, min(part.start + side.stop, part.stop or size))
        for part, side, size in zip((rows, columns), _widened(body, (STRIDE, STRIDE)), scan.grid.shape[1:], strict=True)
    )
    return _sections(_probabilities(network, _image(network, scan, index, rows, columns))[0], rows, columns)


def _enlarged(network: Network, scan: NetworkScan, index: int, first: Sections) -> Sections:
    if not (found := union(each.box for each in first if each)):
        return first
    return _zoomed(network, scan, index, SECOND_ZOOM, *_widened(found, (MARGIN, MARGIN)))


def _zoomed(network: Network, scan: NetworkScan, index: int, zoom: float, rows: slice, columns: slice) -> Sections:
    part, flips = _image(network, scan, index, rows, columns), [n + 1 for n in (1, 2) if scan.mirror[n]]
    zoomed = resized(part, tuple(round(side * zoom) for side in part.shape[2:])).flip(flips)
    return _sections(resized(_probabilities(network, zoomed)[0].flip(flips), part.shape[2:]), rows, columns)


def _in_another_plane(
    network: Network, scan: NetworkScan, found: Sequence[slice], onto: Grid, context: RunContext
) -> list[SoftMask]:
    """`found` is a box of the grid `onto`. Slices that lie closer together than the network's pixels are skipped."""
    to_onto, (gap, pixel, _) = np.linalg.solve(onto.ijk_to_lps, scan.grid.ijk_to_lps), scan.grid.spacing
    box = mapped_box(found, np.linalg.inv(to_onto), scan.grid.shape)
    along, rows, columns = _widened(box, (round(MARGIN * pixel / gap / 4), MARGIN, MARGIN))
    indices = range(len(scan.pixels))[along][:: max(int(pixel / gap), 1)]

    def sections(n: int) -> Sections:
        return _without_air(network, scan, indices[n], rows, columns)

    to_scan = np.diag([indices.step, 1.0, 1.0, 1.0])
    to_scan[0, 3] = indices.start
    stacks = _stacked(_each_slice(sections, range(len(indices)), network, context), network.head.out_channels)
    return [mask.regridded(to_onto @ to_scan, onto.shape) for mask in stacks]


def _each_slice(
    work: Callable[[int], Sections], indices: Sequence[int], network: Network, context: RunContext
) -> dict[int, Sections]:
    def checked(index: int) -> Sections:
        context.check()
        return work(index)

    made = []
    for start in range(0, len(indices), SLICES_AT_ONCE):
        context.report("Running the model", start / len(indices))
        made += parallel_map(checked, indices[start : start + SLICES_AT_ONCE], network.head.weight.device)
    return dict(zip(indices, made, strict=True))


def _stacked(slices: Mapping[int, Sections], labels: int) -> list[SoftMask]:
    return [SoftMask.stacked({n: each for n, made in slices.items() if (each := made[k])}) for k in range(labels)]


def _widened(box: Sequence[slice], margins: Sequence[int]) -> list[slice]:
    return [slice(max(side.start - by, 0), side.stop + by) for side, by in zip(box, margins, strict=True)]


@torch.inference_mode()
def describe(network: Network, scan: NetworkScan) -> NDArray[np.float32]:
    """As `Prediction.descriptor`."""
    return torch.stack([_probabilities(network, _image(network, scan, n))[1] for n in _described(scan)]).mean(0).numpy()


def _described(scan: NetworkScan) -> list[int]:
    return [int(run[len(run) // 2]) for run in np.array_split(range(len(scan.pixels)), DESCRIBED_SLICES) if run.size]


def _image(network: Network, scan: NetworkScan, index: int, *part: slice) -> Tensor:
    return torch.from_numpy(scan.around(index, *part)).to(network.head.weight.device).float()[None]


def _probabilities(network: Network, image: Tensor) -> tuple[Tensor, Tensor]:
    rows, columns = image.shape[2:]
    with fastest_precision(image.device):
        logits, deepest = network(functional.pad(image, (0, -columns % STRIDE, 0, -rows % STRIDE), value=LOW))
    return logits[..., :rows, :columns].sigmoid(), deepest.float().mean((0, 2, 3)).cpu()


def _sections(probabilities: Tensor, rows: slice = WHOLE, columns: slice = WHOLE) -> Sections:
    """`probabilities` are for this part of a slice."""
    as_bytes = (probabilities[0] * 255).round().to(torch.uint8).cpu().contiguous().numpy()
    return [SoftMask.crop(each, FAINTEST, (rows.start, columns.start)) for each in as_bytes]

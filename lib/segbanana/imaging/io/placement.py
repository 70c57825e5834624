"""Put masks from a label's grid on a scan's grid: reorder and pad, but never resample."""

from dataclasses import dataclass

import numpy as np

from segbanana.imaging.grid import AxisOrder, Grid
from segbanana.imaging.segmentation import Mask

_SAME_SPACING = 1e-3
"""As a share of the scan's."""


@dataclass(frozen=True)
class Placement:
    """After `order`, the label's first voxel is the scan's voxel `offset`."""

    order: AxisOrder
    offset: tuple[int, ...]
    shape: tuple[int, int, int]

    def move(self, mask: Mask) -> Mask | None:
        """The mask on the scan's grid; None if part of it lies outside."""
        if not mask.inside.size:
            return empty_mask(self.shape)
        box = []
        for axis, flip, offset in zip(self.order.axes, self.order.flips, self.offset, strict=True):
            part = mask.box[axis]
            start = offset + (mask.shape[axis] - part.stop if flip else part.start)
            box.append(slice(start, start + part.stop - part.start))
        if any(part.start < 0 or part.stop > size for part, size in zip(box, self.shape, strict=True)):
            return None
        return Mask(self.shape, tuple(box), np.ascontiguousarray(self.order.apply(mask.inside)))


def empty_mask(shape: tuple[int, ...]) -> Mask:
    return Mask(shape, (slice(0, 0),) * 3, np.zeros((0, 0, 0), dtype=bool))


def has_lost_header(label: Grid, scan: Grid) -> bool:
    """Whether the label has the geometry that libraries give a bare array, with or without the scan's spacing."""
    nominal = np.allclose(np.abs(label.directions), np.eye(3)) and not label.ijk_to_lps[:3, 3].any()
    return nominal and (np.allclose(label.spacing, 1) or np.allclose(label.spacing, scan.spacing, rtol=_SAME_SPACING))


def find_placement(label: Grid, scan: Grid, *, may_be_cropped: bool = False) -> Placement | None:
    """How the label's voxels are the scan's; None where they are not."""
    # A picture has no geometry to compare, and viewers make a spacing up from its dots per inch.
    by_pixels = not label.physical or (not scan.physical and np.allclose(label.directions[:2, :2], np.eye(2)))
    if by_pixels and label.shape == scan.shape:
        return Placement(AxisOrder((0, 1, 2), (False,) * 3), (0, 0, 0), scan.shape)
    steps = np.linalg.solve(scan.ijk_to_lps, label.ijk_to_lps)[:3, :3]
    axes = tuple(int(axis) for axis in np.abs(steps).argmax(axis=1))
    if len(set(axes)) < 3:
        return None
    order = AxisOrder(axes, tuple(bool(steps[new, old] < 0) for new, old in enumerate(axes)))
    turned = order.apply_to_grid(label)
    offset = np.rint(np.linalg.solve(scan.ijk_to_lps, turned.ijk_to_lps)[:3, 3]) if may_be_cropped else np.zeros(3)
    matrix = scan.ijk_to_lps.copy()
    matrix[:3, 3] = scan.to_lps(offset)
    if not turned.matches(Grid(turned.shape if may_be_cropped else scan.shape, matrix)):
        return None
    return Placement(order, tuple(int(n) for n in offset), scan.shape)

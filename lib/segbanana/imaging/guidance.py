"""What the user says about this scan: drawn slices, slices without a label, clicks and boxes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral

import numpy as np

from segbanana.errors import Flag, InputError
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.grid import Grid
from segbanana.imaging.segmentation import Mask, Segmentation
from segbanana.imaging.slicing import Plane, Slicing, acquired_plane, plane_across

ABOUT_AS_FEW = 1.5
"""A plane with up to so many times the fewest drawn slices may be the one that was drawn in."""


@dataclass(frozen=True)
class Click:
    """A voxel that is, or is not, in a label. `ijk` counts from 0 in the file's own order; (i, j) in 2D."""

    label: str
    ijk: tuple[int, ...]
    positive: bool = True


@dataclass(frozen=True)
class Box:
    """Two opposite corner voxels of a box around a structure, as in `Click.ijk`."""

    label: str
    first: tuple[int, ...]
    last: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Guidance:
    """In stack coordinates: a click's or a box's voxels are (slice, row, column)."""

    drawn: Annotation
    clicks: tuple[Click, ...] = ()
    boxes: tuple[Box, ...] = ()
    across: Mapping[str, Mask] = field(default_factory=dict)
    """Voxels that were drawn in another plane. They are kept, but make no slice known."""


@dataclass(frozen=True)
class Marks:
    """One label's clicks and boxes on one slice."""

    clicks: tuple[Click, ...]
    boxes: tuple[Box, ...]

    @property
    def can_start(self) -> bool:
        return bool(self.boxes) or any(click.positive for click in self.clicks)


def marks_by_slice(guidance: Guidance) -> dict[tuple[str, int], Marks]:
    """A box counts on its middle slice."""
    clicks = {click: (click.label, click.ijk[0]) for click in guidance.clicks}
    boxes = {box: (box.label, (box.first[0] + box.last[0]) // 2) for box in guidance.boxes}
    return {
        place: Marks(tuple(c for c in clicks if clicks[c] == place), tuple(b for b in boxes if boxes[b] == place))
        for place in sorted({*clicks.values(), *boxes.values()})
    }


def drawn_plane(drawn: Segmentation) -> Plane | None:
    """The plane in which the fewest slices hold a drawing. None where nothing is drawn, or only a solid."""
    counts = np.zeros(3)
    for mask in drawn.masks.values():
        counts += (
            [np.count_nonzero(_solid_slices(mask.inside, axis)) or np.inf for axis in range(3)] if mask.count else 0
        )
    fewest = [
        plane_across(drawn.grid, axis) for axis in range(3) if 0 < counts[axis] <= ABOUT_AS_FEW * counts.min() < np.inf
    ]
    acquired = acquired_plane(drawn.grid)
    return next((plane for plane in (acquired, "axial", "coronal", "sagittal") if plane in fewest), None)


def _solid_slices(inside: np.ndarray, axis: int) -> np.ndarray:
    """Which slices hold a two by two block. A drawing in another plane crosses them as a mere line."""
    stack = np.moveaxis(inside, axis, 0)
    return (stack[:, 1:, 1:] & stack[:, :-1, 1:] & stack[:, 1:, :-1] & stack[:, :-1, :-1]).any(axis=(1, 2))


def with_drawn(guidance: Guidance, drawn: Mapping[str, Mask], slicing: Slicing) -> Guidance:
    """A slice counts as drawn for the labels that appear on it, and replaces an earlier drawing of them."""
    annotation, across = guidance.drawn, dict(guidance.across)
    for label, mask in drawn.items():
        if not mask.count:
            continue
        mask = mask.reordered(slicing.order)
        used, solid = mask.inside.any(axis=(1, 2)), _solid_slices(mask.inside, 0)
        lines = used & ~solid
        # A lone thin mark is a small structure; a line that runs on through slices was drawn in another plane.
        lines &= (np.r_[False, lines[:-1]] | np.r_[lines[1:], False]) & (mask.inside.sum(axis=(1, 2)) > 4)
        if lines.any():
            earlier = across[label].full() if label in across else False
            across[label] = Mask.crop(Mask(mask.shape, mask.box, mask.inside & lines[:, None, None]).full() | earlier)
        indices = mask.box[0].start + np.flatnonzero(used & ~lines)
        annotation = annotation.with_slices(label, {int(index): mask.at(index) for index in indices})
    return Guidance(annotation, guidance.clicks, guidance.boxes, across)


def with_absent(guidance: Guidance, label: str, indices: Iterable[int], slicing: Slicing) -> Guidance:
    nothing = np.zeros(slicing.shape[1:], dtype=bool)
    slices = {stack_index(index, slicing, f"--absent {label}"): nothing for index in indices}
    return Guidance(guidance.drawn.with_slices(label, slices), guidance.clicks, guidance.boxes, guidance.across)


def marked_intensities(guidance: Guidance, stack: np.ndarray, labels: Sequence[str]) -> list[np.ndarray]:
    """The voxels around each positive click on `labels`, and around the middle of each box."""
    voxels = [click.ijk for click in guidance.clicks if click.positive and click.label in labels]
    voxels += [tuple(np.add(box.first, box.last) // 2) for box in guidance.boxes if box.label in labels]
    return [stack[n, max(row - 3, 0) : row + 4, max(column - 3, 0) : column + 4] for n, row, column in voxels]


def stack_index(index: int, slicing: Slicing, option: str) -> int:
    if not isinstance(index, Integral) or not 0 <= index < slicing.shape[0]:
        raise InputError(
            Flag(option),
            f": there is no slice {index!r}. "
            f"The {slicing.plane} slices are 0 to {slicing.shape[0] - 1}, along {'IJK'[slicing.axis]}.",
        )
    return slicing.renumber(int(index))


def stack_voxel(ijk: Sequence[int], slicing: Slicing, option: str) -> tuple[int, ...]:
    grid: Grid = slicing.grid
    voxel = (*ijk, 0) if len(ijk) == 2 and grid.shape[2] == 1 else tuple(ijk)
    if len(voxel) != 3 or not all(
        isinstance(n, Integral) and 0 <= n < size for n, size in zip(voxel, grid.shape, strict=True)
    ):
        raise InputError(
            Flag(option),
            f": {','.join(map(str, ijk))} is no voxel of this scan. "
            f"Give whole numbers I,J,K from 0,0,0 to {','.join(str(n - 1) for n in grid.shape)}.",
        )
    order = slicing.order
    return tuple(
        int(grid.shape[axis] - 1 - voxel[axis] if flip else voxel[axis])
        for axis, flip in zip(order.axes, order.flips, strict=True)
    )

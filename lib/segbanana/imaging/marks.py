"""Clicks, scribbles, lassos and boxes. Each becomes a `Mark`: some voxels that are, or are not, in a label."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from numbers import Integral
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segbanana.errors import Flag, InputError
from segbanana.imaging.grid import Grid
from segbanana.imaging.segmentation import Mask, shared_voxels

Voxel = tuple[int, ...]
Kind = Literal["click", "scribble", "lasso", "box"]


@dataclass(frozen=True)
class Click:
    """A voxel that is, or is not, in a label. `ijk` counts from 0 in the file's own order; (i, j) in 2D."""

    label: str
    ijk: Voxel
    positive: bool = True


@dataclass(frozen=True)
class Box:
    """Two opposite corners, as in `Click.ijk`: tight around a structure, or around what is not the label."""

    label: str
    first: Voxel
    last: Voxel
    positive: bool = True


@dataclass(frozen=True)
class Scribble:
    """A line through these voxels, all of which is, or is not, in a label."""

    label: str
    points: Sequence[Voxel]
    positive: bool = True


@dataclass(frozen=True)
class Lasso:
    """A closed outline through these voxels, on one slice of any plane. All in it is, or is not, in a label."""

    label: str
    points: Sequence[Voxel]
    positive: bool = True


Given = Click | Box | Scribble | Lasso


@dataclass(frozen=True)
class Mark:
    label: str
    kind: Kind
    points: tuple[Voxel, ...]
    """I, J and K."""
    positive: bool
    voxels: Mask = field(compare=False, repr=False)
    """In the file's order. Those of a positive box only enclose the label; all others are the user's word."""

    @classmethod
    def of(cls, given: Given, label: str, grid: Grid) -> "Mark":
        """Raises InputError for a mark that does not fit the scan."""
        kind: Kind
        match given:
            case Click():
                kind, points = "click", [given.ijk]
            case Box():
                kind, points = "box", [given.first, given.last]
            case _:
                kind, points = "lasso" if isinstance(given, Lasso) else "scribble", list(given.points)
        voxels = tuple(_voxel(point, grid, f"--{kind}") for point in points)
        if not voxels:
            raise InputError(Flag(f"--{kind}"), f": it has no point. Give at least one, for {label}.")
        if kind == "box" and given.positive and np.count_nonzero(np.ptp(voxels, axis=0)) < 2:
            kind = "scribble"  # a point or a line encloses nothing
        start = np.min(voxels, axis=0)
        inside = _rasterised(kind, np.array(voxels) - start, label)
        box = tuple(slice(int(at), int(at + size)) for at, size in zip(start, inside.shape, strict=True))
        return cls(label, kind, voxels, bool(given.positive), Mask(grid.shape, box, inside))

    @property
    def is_exact(self) -> bool:
        return not (self.kind == "box" and self.positive)

    def withdraws(self, earlier: "Mark") -> bool:
        """Of an opposite mark. To mark the inside of an area is to take all of it back."""
        return earlier.kind in ("lasso", "box") and 2 * shared_voxels(self.voxels, earlier.voxels) > self.voxels.count

    @property
    def flat_axes(self) -> list[int]:
        """The file axes across which it lies on one slice."""
        return [axis for axis, size in enumerate(self.voxels.inside.shape) if size == 1]


def in_order(
    boxes: Sequence[Box], lassos: Sequence[Lasso], scribbles: Sequence[Scribble], clicks: Sequence[Click]
) -> list[Given]:
    """The coarsest first."""
    kinds: list[Iterable[Given]] = [boxes, lassos, scribbles, clicks]
    marks = [mark for each in kinds for mark in (each if isinstance(each, Iterable) else [each])]
    if not all(isinstance(mark, Given) for mark in marks):
        raise InputError("A mark must be a Click, a Scribble, a Lasso or a Box.")
    return marks


def _voxel(ijk: Sequence[int], grid: Grid, option: str) -> Voxel:
    given = np.asarray(ijk, dtype=object).ravel().tolist()
    voxel = (*given, 0) if len(given) == 2 and grid.shape[2] == 1 else given
    if len(voxel) != 3 or not all(
        isinstance(n, Integral) and 0 <= int(n) < size for n, size in zip(voxel, grid.shape, strict=True)
    ):
        raise InputError(
            Flag(option),
            f": {','.join(map(str, given))} is no voxel of this scan. "
            f"Give whole numbers I,J,K from 0,0,0 to {','.join(str(n - 1) for n in grid.shape)}.",
        )
    return tuple(map(int, voxel))


def _rasterised(kind: Kind, points: NDArray[np.int_], label: str) -> NDArray[np.bool_]:
    """`points` count from the corner of the box around them."""
    shape = points.max(axis=0) + 1
    if kind == "box":
        return np.broadcast_to(np.True_, shape)
    inside = np.zeros(shape, dtype=bool)
    for first, last in pairwise([*points, points[0 if kind == "lasso" else -1]]):
        inside[*np.rint(np.linspace(first, last, np.abs(last - first).max() + 1)).astype(int).T] = True
    if kind != "lasso":
        return inside
    if min(shape) > 1 or np.linalg.matrix_rank(points - points[0]) < 2:
        raise InputError(
            Flag("--lasso"),
            f": the one for {label} encloses no area on one slice. "
            "Give three or more points, not in a line, that all have the same I, the same J or the same K.",
        )
    return ndimage.binary_fill_holes(inside.squeeze()).reshape(shape)

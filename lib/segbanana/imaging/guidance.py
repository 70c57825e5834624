"""What the user says about this scan: drawn slices, and slices without a label."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral

import numpy as np

from segbanana.errors import Flag, InputError
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.segmentation import Mask, Segmentation, shared_voxels
from segbanana.imaging.slicing import Plane, Slicing, acquired_plane, plane_across

ABOUT_AS_FEW = 1.5
"""A plane with up to so many times the fewest drawn slices may be the one that was drawn in."""
LEAST_SAY = 0.1
"""Of the largest label's voxels. A thin line on a few slices looks like a drawing in another plane."""


@dataclass(frozen=True, eq=False)
class Guidance:
    """In the stack's order."""

    drawn: Annotation
    across: Mapping[str, Mask] = field(default_factory=dict)
    """Voxels that were drawn in another plane. They are kept, but make no slice known."""

    def says_the_same(self, other: "Guidance") -> bool:
        labels = {*self.drawn.known, *other.drawn.known}
        if self.across.keys() != other.across.keys() or any(self.drawn.differences(other.drawn, k) for k in labels):
            return False
        return all(
            x.count == other.across[k].count == shared_voxels(x, other.across[k]) for k, x in self.across.items()
        )


def drawn_plane(drawn: Segmentation) -> Plane | None:
    """The plane in which the fewest slices hold a drawing. None where nothing is drawn, or only a solid."""
    counts, largest = np.zeros(3), max((mask.count for mask in drawn.masks.values()), default=0)
    for mask in (each for each in drawn.masks.values() if each.count > LEAST_SAY * largest):
        solid = np.array([np.count_nonzero(_solid_slices(mask.inside, axis)) for axis in range(3)])
        counts += np.where(solid, solid, np.inf) if solid.any() else 0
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
    return Guidance(annotation, across)


def with_absent(guidance: Guidance, label: str, indices: Iterable[int], slicing: Slicing) -> Guidance:
    nothing = np.zeros(slicing.shape[1:], dtype=bool)
    slices = {stack_index(index, slicing, f"--absent {label}"): nothing for index in indices}
    return Guidance(guidance.drawn.with_slices(label, slices), guidance.across)


def stack_index(index: int, slicing: Slicing, option: str) -> int:
    if not isinstance(index, Integral) or not 0 <= index < slicing.shape[0]:
        raise InputError(
            Flag(option),
            f": there is no slice {index!r}. "
            f"The {slicing.plane} slices are 0 to {slicing.shape[0] - 1}, along {'IJK'[slicing.axis]}.",
        )
    return slicing.renumber(int(index))

"""The slices that a user might have drawn, taken from a case's labels."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from segbanana.datasets.case import SupportCase
from segbanana.imaging.segmentation import Mask, Segmentation
from segbanana.imaging.slicing import Plane, Slicing
from segbanana.session.scene import choose_plane

SHARES = (0.2, 0.5, 0.8)


def drawing_plane(case: SupportCase) -> Plane:
    """As acquired; for cubic voxels, the plane in which the labels take the fewest slices."""
    return choose_plane("auto", case.volume, None, [case])


def drawn_slices(truth: Segmentation, plane: Plane, shares: Sequence[float] = SHARES) -> Segmentation:
    """Each label, on the slices that show it and lie nearest to these shares of its extent."""
    slicing, stacks = Slicing.of(truth.grid, plane), {}
    for name, mask in truth.masks.items():
        stack = slicing.to_stack(mask.full())
        if shown := shown_slices(stack):
            places = [shown[0] + share * (shown[-1] - shown[0]) for share in shares]
            kept = [shown[np.abs(np.array(shown) - place).argmin()] for place in places]
            stacks[name] = stack & np.isin(np.arange(len(stack)), kept)[:, None, None]
    return from_stacks(stacks, slicing, truth)


def shown_slices(stack: NDArray[np.bool_]) -> list[int]:
    return np.flatnonzero(stack.any(axis=(1, 2))).tolist()


def from_stacks(stacks: Mapping[str, NDArray[np.bool_]], slicing: Slicing, like: Segmentation) -> Segmentation:
    labels = tuple(label for label in like.labels if label.name in stacks)
    return Segmentation(slicing.grid, labels, {name: Mask.crop(slicing.to_file(each)) for name, each in stacks.items()})

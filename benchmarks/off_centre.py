"""Crop a task's cases at random, where they were cut out around their labels and position gives those away."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from segbanana.datasets.case import SupportCase
from segbanana.datasets.case_reading import with_volume
from segbanana.datasets.support_set import SupportSet
from segbanana.evaluation.folds import Fold
from segbanana.evaluation.metrics import dice_by_label
from segbanana.imaging.grid import Grid
from segbanana.imaging.segmentation import Mask, Segmentation, union

SEED = 0
CUT = (0.6, 1.0)
"""Along each axis, one of the two margins loses a share in this range. The labels stay whole."""
MARGINS_MM = range(0, 65, 5)


def off_centre(cases: SupportSet) -> SupportSet:
    return replace(cases, cases=tuple(map(_cropped, cases.cases)))


def ellipsoid_dice(folds: Sequence[Fold]) -> float:
    """The mean Dice of a centred ellipsoid on the queries, with the margin that suits the supports best."""

    def mean_dice(cases: Iterable[SupportCase], margin_mm: float) -> float:
        return fmean(fmean(dice_by_label(centred_ellipsoid(case, margin_mm), case).values()) for case in cases)

    best = max(MARGINS_MM, key=lambda margin_mm: mean_dice(folds[0].supports.cases, margin_mm))
    return mean_dice((fold.query for fold in folds), best)


def centred_ellipsoid(case: SupportCase, margin_mm: float) -> Segmentation:
    """The baseline that never looks at the image: every label is the ellipsoid that stays this far from each face."""
    grid = case.volume.grid
    halves = np.array(grid.shape) * grid.spacing / 2
    places = np.ix_(
        *((np.arange(n) + 0.5) * step - half for n, step, half in zip(grid.shape, grid.spacing, halves, strict=True))
    )
    radii = np.maximum(halves - margin_mm, grid.spacing)
    mask = Mask.crop(np.asarray(sum((place / radius) ** 2 for place, radius in zip(places, radii, strict=True))) <= 1)
    return Segmentation(grid, case.segmentation.labels, dict.fromkeys(case.segmentation.masks, mask))


def _cropped(case: SupportCase) -> SupportCase:
    """Seeded by the case's name, so that it is cut alike whichever channels and other cases are read."""
    random, volume, masks = (
        np.random.default_rng([SEED, zlib.crc32(case.id.encode())]),
        case.volume,
        case.segmentation.masks,
    )
    around = union(mask.box for mask in masks.values() if mask.count)
    assert around, "a support set holds no empty case"
    sides = []
    for side, size in zip(around, volume.grid.shape, strict=True):
        share, before = random.uniform(*CUT), random.integers(2)
        sides.append(
            slice(int(share * side.start), size) if before else slice(0, size - int(share * (size - side.stop)))
        )
    box, matrix = tuple(sides), volume.grid.ijk_to_lps.copy()
    matrix[:3, 3] = volume.grid.to_lps([side.start for side in box])
    i, j, k = volume.voxels[box].shape[:3]
    grid = Grid((i, j, k), matrix, volume.grid.physical)
    others = tuple(other[box].copy() for other in volume.others)
    volume = replace(
        volume, voxels=volume.voxels[box].copy(), others=others, grid=grid, header=None, slice_positions=None
    )
    cut = {name: Mask.crop(mask.full()[box]) for name, mask in masks.items()}
    return with_volume(replace(case, segmentation=replace(case.segmentation, grid=grid, masks=cut)), volume)

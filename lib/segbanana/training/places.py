"""Where the cases have each organ, against the others. With that, a model can say where to look for one it missed."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from segbanana.datasets.priors import MOST_CASES, is_lesion, prior_of
from segbanana.datasets.stack import LabelledStack
from segbanana.models.fitted.manifest import UsualPlace

MOST_VOXELS = 20_000


def usual_places(labels: Sequence[str], cases: Sequence[LabelledStack]) -> dict[str, UsualPlace]:
    """Of the organs that every fully labelled volume has, if there are two or more."""
    organs = [label for label in labels if not is_lesion(label, prior_of(label, cases).spatial_weight)]
    whole = [x for x in cases if x.volume.grid.voxel_ml and all(map(x.annotation.is_complete, organs))][:MOST_CASES]
    organs = [label for label in organs if all(case.annotation.shows(label) for case in whole)]
    if len(organs) < 2 or not whole:
        return {}
    centres, radii = np.moveaxis(np.array([[_ellipsoid(label, case) for label in organs] for case in whole]), 2, 0)
    centres = np.median(centres - centres.mean(axis=1, keepdims=True), axis=0).round(1).tolist()
    radii = np.maximum(np.median(radii, axis=0).round(1), 0.1).tolist()
    return {label: UsualPlace(centre=centres[n], radii=radii[n]) for n, label in enumerate(organs)}


def _ellipsoid(label: str, case: LabelledStack) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    mask, grid = case.annotation.masks[label], case.slicing.order.apply_to_grid(case.volume.grid)
    chosen = np.flatnonzero(mask.inside)[:: -(-mask.count // MOST_VOXELS)]
    points = grid.to_lps(np.column_stack(np.unravel_index(chosen, mask.inside.shape)) + [s.start for s in mask.box])
    spread = points.std(axis=0) + grid.spacing.min() / 2
    volume = mask.count * np.prod(grid.spacing)
    return points.mean(axis=0), spread * np.cbrt(volume / (4 / 3 * np.pi * np.prod(spread)))

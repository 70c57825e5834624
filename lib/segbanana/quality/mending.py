"""Mend a mask that came from elsewhere: only where the critic is sure, and the run's own mask agrees."""

from collections.abc import Collection, Mapping

import numpy as np

from segbanana.datasets.priors import Prior, is_lesion
from segbanana.imaging.error_map import ErrorMap
from segbanana.imaging.segmentation import Mask
from segbanana.imaging.shapes import joined_to
from segbanana.quality.rating import Judged, judge_others
from segbanana.volume.segmented import Segmented

SURE_ABOVE, LIKELY_ABOVE = 0.8, 0.5
"""The chance of an error: in the heart of a region that is mended, and at its edge."""
LEAST_SHARE = 0.06
"""Of the label. A smaller heart is more often the run's own mistake."""


def mended(found: Segmented, initial: Mapping[str, Mask], names: Collection[str]) -> dict[str, Judged]:
    """Each of the `initial` masks. Only those of `names` have anything to be judged by."""
    judged, masks = judge_others(found, initial, names), dict(initial)
    sure = {k: _sure(x.errors, found.masks[k]) for k, x in judged.items() if x.errors and _is_reliable(found, k)}
    for label, (excess, _) in sure.items():
        masks[label] -= excess
    for label, (_, missing) in sure.items():
        for rival in (k for k in masks if k != label and not {k, label} & set(found.overlapping)):
            missing -= masks[rival]
        masks[label] |= missing
    if changed := [label for label, parts in sure.items() if any(each.inside.size for each in parts)]:
        again = judge_others(found, masks, changed)
        judged |= {label: again[label] for label in changed}
    return judged


def _is_reliable(found: Segmented, label: str) -> bool:
    """On a lesion or a 2D image, the run is too often sure of the wrong thing."""
    is_organ = not is_lesion(label, found.priors.get(label, Prior()).spatial_weight)
    return is_organ and found.query.slicing.shape[0] > 1 and label not in found.out_of_distribution


def _sure(errors: ErrorMap, own: Mask) -> tuple[Mask, Mask]:
    """What the mask has too much of, and what it lacks."""
    box, mask = errors.cells.box, errors.mask
    chances, theirs = np.array([errors.at(n)[box[1:]] for n in errors.cells.slices]), mask.within(box)
    disputed, regions = theirs != own.within(box), []
    for side in (theirs, ~theirs):
        heart = side & disputed & (chances > SURE_ABOVE)
        heart &= np.count_nonzero(heart) > LEAST_SHARE * max(mask.count, own.count)
        regions.append(Mask(mask.shape, box, joined_to(heart, side & disputed & (chances > LIKELY_ABOVE))).tightened())
    return regions[0], regions[1]

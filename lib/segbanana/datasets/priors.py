"""What the labelled cases say about a label as a whole. No rule is assumed that they do not show."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from weakref import WeakKeyDictionary

import numpy as np
from scipy import ndimage

from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.labels import name_key
from segbanana.imaging.segmentation import Mask, shared_voxels
from segbanana.imaging.shapes import numbered_components

MOST_CASES = 12
LEAST_PART = 0.03
SPECK_VOXELS = 20
"""A part under that share of its label is a slip of the brush if it has fewer voxels than this, and else a lesion."""
_LESION = re.compile(
    r"lesion|tumou?r|metasta|nodul|\bcysts?\b|\bnodes?\b|plaque|polyp|infarct|bleed|orrhag|\bgtv|\bmets?\b"
)
ORGAN_ABOVE = 0.5
"""The weight of the spatial prior that parts an organ from a lesion."""
_PARTS: WeakKeyDictionary[Mask, int | None] = WeakKeyDictionary()
PLACE_SPREAD, SIZE_SPREAD = (0.12, 0.22), (0.28, 0.38)
"""Over which the spatial weight falls: centres' distance as a share of the slice, and the deviation of log size."""
SPATIAL_WEIGHTS = (1, 0.2)
LEAST_OVERLAP = 0.02
"""As a share of the smaller label. Less is an untidy border."""


@dataclass(frozen=True)
class Prior:
    parts: int | None = None
    """How many connected parts the label has, where every case agrees. Never for a lesion: there may be another."""
    spatial_weight: float = 1.0
    """1 for a structure of about the same place and size in every case, such as an organ; less for a lesion."""


def prior_of(label: str, supports: Sequence[LabelledStack]) -> Prior:
    showing = [case for case in supports if case.annotation.shows(label)]
    if len(cases := showing[:MOST_CASES]) < 2:
        return Prior()
    counts = {_parts(case.annotation.masks[label]) for case in showing if case.annotation.is_complete(label)}
    centres = [_centre(case, label) for case in cases]
    apart = float(np.mean([np.linalg.norm(a - b) for a, b in combinations(centres, 2)]))
    sizes = float(np.std([np.log(_side(case, label)) for case in cases]))
    spatial_weight = min(
        np.interp(apart, PLACE_SPREAD, SPATIAL_WEIGHTS), np.interp(sizes, SIZE_SPREAD, SPATIAL_WEIGHTS)
    )
    weight = round(float(spatial_weight), 1)
    return Prior(counts.pop() if len(counts) == 1 and not is_lesion(label, weight) else None, weight)


def is_lesion(label: str, spatial_weight: float) -> bool:
    return spatial_weight < ORGAN_ABOVE or bool(_LESION.search(name_key(label)))


def usual_size(label: str, cases: Sequence[LabelledStack]) -> tuple[float, float]:
    """In millimetres, on its largest section: the label's width, and its thickness. Some case must show it."""
    width, thickness = np.median([_size(case, label) for case in cases if case.annotation.shows(label)], axis=0)
    return float(width), float(thickness)


def _size(case: LabelledStack, label: str) -> tuple[float, float]:
    inside, spacing = case.annotation.masks[label].inside, case.slicing.spacing[1:]
    section = np.pad(inside[np.count_nonzero(inside, axis=(1, 2)).argmax()], 1)
    width = math.sqrt(np.prod((np.ptp(np.argwhere(section), axis=0) + 1) * spacing))
    # The mean depth of a band is a quarter of its thickness.
    return width, 4 * float(ndimage.distance_transform_edt(section, spacing)[section].mean())


def _parts(mask: Mask) -> int | None:
    """None where small parts lie beside the large ones."""
    if mask not in _PARTS:
        sizes = numbered_components(mask.inside)[1]
        is_large = sizes >= LEAST_PART * sizes.sum()
        _PARTS[mask] = None if (sizes[~is_large] >= SPECK_VOXELS).any() else int(is_large.sum())
    return _PARTS[mask]


def _side(case: LabelledStack, label: str) -> float:
    """Of a square as large as its largest section, in millimetres."""
    pixels = np.count_nonzero(case.annotation.masks[label].inside, axis=(1, 2)).max()
    return float(np.sqrt(pixels * np.prod(case.slicing.spacing[1:])))


def _centre(case: LabelledStack, label: str) -> np.ndarray:
    """On the whole slice's canvas, as fractions of its side."""
    middle = [(side.start + side.stop) / 2 for side in case.annotation.masks[label].box[1:]]
    return np.linalg.solve(case.whole_crop.canvas_to_slice(1), [*middle, 1])[:2]


def overlapping_labels(cases: Sequence[LabelledStack]) -> frozenset[str]:
    """The labels that overlap another in some case, so that the result may overlap too."""
    overlapping: set[str] = set()
    for case in cases[:MOST_CASES]:
        for pair in combinations(filter(case.annotation.shows, case.annotation.masks), 2):
            first, second = (case.annotation.masks[label] for label in pair)
            if shared_voxels(first, second) > LEAST_OVERLAP * min(first.count, second.count):
                overlapping.update(pair)
    return frozenset(overlapping)

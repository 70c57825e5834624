"""Name the regions of the error maps that are worth a radiologist's look: which label, where, and what is wrong."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segbanana.imaging.cells import Field
from segbanana.imaging.error_map import ErrorMap
from segbanana.imaging.segmentation import Mask, shared_voxels
from segbanana.imaging.shapes import Side, centroid, numbered_components, side_towards
from segbanana.quality.totals import Tally
from segbanana.report.suspects import Code, Suspect

DENSE_ABOVE = 0.2
"""The share of the voxels around a cell that are expected to be wrong. The rim of any outline stays under it."""
MOST_OF_A_LABEL = 3
BORDER_ABOVE = 0.5
"""The share of a missing region that another label holds."""
MOST = 0.6
"""From this share of a label, of its sections or of a piece, a region is spoken of as the whole."""


def find_suspects(
    maps: Mapping[str, tuple[ErrorMap, float]], masks: Mapping[str, Mask], spacing: tuple[float, float, float]
) -> list[Suspect]:
    """Those with the most at stake first. Each map comes with the least Dice that a region must cost its label."""
    found = []
    for label, (errors, least_stake) in maps.items():
        regions = list(_regions(label, errors, spacing, least_stake))
        others = {name: mask for name, mask in masks.items() if name != label and mask.inside.size}
        regions = sorted(regions, key=lambda each: -each.at_stake)[:MOST_OF_A_LABEL]
        found += [_described(each, errors.mask, others, spacing) for each in regions]
    # What one label lacks at a border, the other has too much of. That is one error.
    borders = [each for each in found if each.code in ("border", "swapped")]

    swapped = {each.label for each in found if each.code == "swapped"}
    swapped &= {each.other for each in found if each.code == "swapped"}

    def is_told(suspect: Suspect) -> bool:
        if suspect.label in swapped:  # then its mask is another's, and says nothing of it
            return suspect.code != "swapped"
        shared = sum(shared_voxels(suspect.region, each.region) for each in borders if each.other == suspect.label)
        return not suspect.is_missing and shared > BORDER_ABOVE * suspect.region.count

    return sorted((each for each in found if not is_told(each)), key=lambda each: -each.at_stake)


def _regions(
    label: str, errors: ErrorMap, spacing: tuple[float, float, float], least_stake: float
) -> Iterator[Suspect]:
    cells, tally = errors.cells, Tally.of(errors)
    along = min(cells.steps[0] * spacing[1] / spacing[0], 3)
    sides: dict[Code, tuple[Field, Field]] = {
        "missing_region": (1 - errors.marked, errors.missing),
        "excess_region": (errors.marked, errors.excess),
    }
    for code, (share, chance) in sides.items():
        density = ndimage.gaussian_filter(share * chance, (along, 1, 1), mode="nearest")
        # A label that is missed whole is named by its likeliest place, however vague that is.
        least = (
            DENSE_ABOVE if errors.mask.inside.size or not tally.presence.any() else min(DENSE_ABOVE, density.max() / 2)
        )
        numbered, count = ndimage.label((density > least) & (share > 0.5))
        wrong = share * chance * cells.voxels
        stakes = np.bincount(numbered.ravel(), wrong.ravel(), count + 1) / max(tally.size, 1)
        stakes *= 1 if tally.marked.any() else tally.presence.max()
        for n in 1 + np.flatnonzero(stakes[1:] >= least_stake):
            whole = numbered == n
            core = whole & (density >= density[whole].max() / 2)  # a sure error has a wide halo of doubt
            region = cells.covered_by(core, errors.mask.shape)
            yield Suspect(label, code, region, min(float(wrong[core].sum() / region.count), 1), float(stakes[n]))


def _described(
    suspect: Suspect, mask: Mask, others: Mapping[str, Mask], spacing: tuple[float, float, float]
) -> Suspect:
    region, slices = suspect.region, suspect.slices
    areas = np.count_nonzero(region.inside, axis=(1, 2))
    sections = np.array([np.count_nonzero(mask.at(n)) for n in slices])
    if suspect.is_missing:
        held = {name: shared_voxels(region, other) for name, other in others.items()}
        if (other := max(held, key=held.__getitem__, default=None)) and held[other] > BORDER_ABOVE * region.count:
            shared = Mask.stacked({n: Mask.crop(region.at(n) & others[other].at(n)) for n in slices}, region.shape)
            if shared.count > MOST * others[other].count:
                return replace(suspect, code="swapped", other=other, region=shared)
            if mask.inside.size:
                return replace(suspect, code="border", other=other, region=shared)
        if areas[sections == 0].sum() > MOST * areas.sum():
            is_inner = mask.box[0].start < slices.start and slices.stop < mask.box[0].stop
            code: Code = "gap" if is_inner else "maybe_missed" if mask.inside.size else "expected_here"
            return _placed(replace(suspect, code=code), others, spacing)
    elif shared_voxels(region, mask) > MOST * mask.count:
        return replace(suspect, code="misplaced")
    elif areas.sum() > MOST * sections.sum():
        return _placed(replace(suspect, code="overshoot"), others, spacing)
    index = slices[int((areas * (sections > 0)).argmax())]
    if not suspect.is_missing and (rest := _without_pieces(mask, region)) is not None:
        # Seen along the slices, since the piece may share none with the rest.
        side = _side(_shadow(region), _shadow(rest), spacing)
        return replace(suspect, code="island", side=side)
    return replace(suspect, side=_side(region.at(index), mask.at(index), spacing))


def _without_pieces(mask: Mask, region: Mask) -> Mask | None:
    """The rest of the mask, if the region is most of some separate pieces of it."""
    numbered, sizes = numbered_components(mask.inside)
    touched = numbered[region.full()[mask.box] & mask.inside]
    pieces = np.unique(touched)
    if len(pieces) == len(sizes) or touched.size <= MOST * sizes[pieces - 1].sum():
        return None
    return Mask(mask.shape, mask.box, mask.inside & ~np.isin(numbered, pieces))


def _shadow(mask: Mask) -> NDArray[np.bool_]:
    section = np.zeros(mask.shape[1:], dtype=bool)
    section[mask.box[1:]] = mask.inside.any(axis=0)
    return section


def _placed(suspect: Suspect, others: Mapping[str, Mask], spacing: tuple[float, float, float]) -> Suspect:
    """Beside the nearest other label on its main slice."""
    here = suspect.region.at(suspect.main_slice)
    shown = {name: section for name, mask in others.items() if (section := mask.at(suspect.main_slice)).any()}

    def distance(name: str) -> float:
        return float(np.linalg.norm((centroid(shown[name]) - centroid(here)) * spacing[1:]))

    # One that surrounds it, as the myocardium does the ventricle, gives no direction.
    radius = np.sqrt(here.sum() * spacing[1] * spacing[2] / np.pi)
    other = min((name for name in shown if distance(name) > radius), key=distance, default=None)
    return replace(suspect, other=other, side=_side(here, shown[other], spacing)) if other else suspect


def _side(part: NDArray[np.bool_], whole: NDArray[np.bool_], spacing: tuple[float, float, float]) -> Side | None:
    """None where it lies all around."""
    offset = (centroid(part) - centroid(whole)) * spacing[1:]
    radius = np.sqrt(whole.sum() * spacing[1] * spacing[2] / np.pi)
    return side_towards(*offset) if np.linalg.norm(offset) > 0.4 * radius else None

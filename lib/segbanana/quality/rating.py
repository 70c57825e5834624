"""Rate a finished segmentation. Each label gets an error map, and all that is said of it comes from that."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from segbanana.imaging.error_map import ErrorMap, ErrorMaps
from segbanana.imaging.segmentation import Mask
from segbanana.quality.calibration import Calibration, FoldStore
from segbanana.quality.estimating import MISSED_WHOLE, estimated, with_odds_times
from segbanana.quality.evidence import Evidence, against, gather
from segbanana.quality.suspects import find_suspects
from segbanana.quality.totals import Tally, at_most, slice_quality, worth_checking
from segbanana.quality.verdicts import OUT_OF_DISTRIBUTION_QUALITY, Facts, facts_of
from segbanana.report.diagnosis import Verdict
from segbanana.report.ratings import Ratings
from segbanana.report.schema import DOUBT_BELOW, rounded
from segbanana.report.suspects import Suspect
from segbanana.settings import Settings
from segbanana.volume.consistency import LEAST_PIXELS
from segbanana.volume.segmented import Place, Segmented

LEAST_STAKE, LEAST_STAKE_OF_OTHERS = 0.015, 0.04
"""Of a finding. Someone else's mask is often better than the run's own, so only a gross error is held against it."""


def rate(found: Segmented, names: Sequence[str], settings: Settings | None = None) -> Ratings:
    """With `settings`, masks that were made from supports are rated as the folds stored under them teach."""
    facts = facts_of(found, names)
    maps, signals = {}, dict[Place, Sequence[float]]()
    for name in names:
        if evidence := gather(found, name):
            maps[name] = estimated(evidence, found, name)
            if settings and any(name in roi.labels and roi.has_supports for roi, _ in found.rois):
                signals |= {(name, n): each for n, each in _signals(evidence, maps[name], facts[name])}
    calibration = (
        FoldStore(settings).calibration(found.supports, found.query) if settings and signals else Calibration()
    )
    maps = {name: with_odds_times(errors, calibration.factor(name)) for name, errors in maps.items()}
    ratings = _ratings(found, found.masks, maps, facts, LEAST_STAKE)
    too_small = [name for name in _too_small(found) if name in names]
    return replace(
        ratings,
        label_quality={name: None if name in too_small else each for name, each in ratings.label_quality.items()},
        signals=signals,
        calibrated=set(names) <= calibration.offsets.keys() and not found.out_of_distribution,
        too_small=too_small,
    )


def rate_others(found: Segmented, judged: Mapping[str, Mask], names: Collection[str] | None = None) -> Ratings:
    """Of someone else's masks, against what the run found. Labels outside `names`, or the run's, are `skipped`."""
    maps, facts, count = {}, {}, found.query.slicing.shape[0]
    for name, mask in judged.items():
        if name not in (found.masks if names is None else names):
            facts[name] = Facts([Verdict("skipped", None)] * count)
            continue
        if evidence := gather(found, name, mask):
            belief = estimated(evidence, found, name).belief
            maps[name] = estimated(against(evidence, belief, found, name, judged), found, name)
        verdicts = [Verdict("predicted" if mask.at(n).any() else "empty", None) for n in range(count)]
        facts[name] = Facts(verdicts, OUT_OF_DISTRIBUTION_QUALITY if name in found.out_of_distribution else 1)
    return _ratings(found, judged, maps, facts, LEAST_STAKE_OF_OTHERS)


def _ratings(
    found: Segmented,
    masks: Mapping[str, Mask],
    maps: Mapping[str, ErrorMap],
    facts: Mapping[str, Facts],
    least_stake: float,
) -> Ratings:
    slicing = found.query.slicing
    # Before the limits, which doubt a mask all over and point at nothing. On an unfamiliar scan, neither does the map.
    familiar = {name: errors for name, errors in maps.items() if name not in found.out_of_distribution}
    suspects = find_suspects(familiar, masks, slicing.spacing, least_stake)
    maps = {name: at_most(errors, facts[name].limits, facts[name].most_quality) for name, errors in maps.items()}
    tallies = {
        name: (Tally.of(maps[name]) if name in maps else Tally.nothing(slicing.shape[0])).sighted(
            {n: 1 - quality for n, quality in each.limits.items()}
        )
        for name, each in facts.items()
    }
    stakes = {name: tally.at_stake / len(tallies) for name, tally in tallies.items()}
    at_stake = np.sum(list(stakes.values()), axis=0)
    verdicts = [
        {name: _verdict(name, n, facts[name].verdicts[n], tallies[name], stakes[name][n], suspects) for name in facts}
        for n in range(slicing.shape[0])
    ]
    expected = set(found.expected) - found.query.annotation.known.keys()  # unless the user has had a say
    stated = {n for each in facts.values() for n, quality in each.limits.items() if quality < DOUBT_BELOW}
    return Ratings(
        verdicts=verdicts,
        slice_quality=[rounded(slice_quality(list(each.values()))) for each in verdicts],
        at_stake=at_stake.tolist(),
        to_check=worth_checking(at_stake) | {each.main_slice for each in suspects} | stated,
        label_quality={k: rounded(_label_quality(tally, facts[k], k in expected)) for k, tally in tallies.items()},
        suspects=suspects,
        errors=ErrorMaps(slicing, maps),
        out_of_distribution=bool(found.out_of_distribution),
    )


def _verdict(
    label: str, index: int, known: Verdict, tally: Tally, stake: float, suspects: Sequence[Suspect]
) -> Verdict:
    if known.status in ("drawn", "skipped") or "failed" in known.codes:
        return known
    own = tuple(each for each in suspects if each.label == label and index in each.slices)
    quality = tally.slice_quality(index)
    if own and quality is None:
        quality = 1 - max(each.chance for each in own)
    return replace(known, quality=quality, suspects=own, at_stake=float(stake))


def _label_quality(tally: Tally, facts: Facts, is_expected: bool) -> float | None:
    if tally.marked.any():
        return tally.quality
    if any(each.status in ("failed", "skipped") for each in facts.verdicts):
        return None  # it was not looked for everywhere
    return min(1 - MISSED_WHOLE, tally.quality or 1) if is_expected else tally.quality


def _signals(evidence: Evidence, errors: ErrorMap, facts: Facts) -> Iterator[tuple[int, Sequence[float]]]:
    """What a calibration learns from, as `SIGNALS` names them, for each slice that the local engine made."""
    tally = Tally.of(errors)
    for index, marked, fused in zip(evidence.cells.slices, evidence.marked, evidence.fused, strict=True):
        known = facts.verdicts[index]
        if known.status == "predicted" and not {"clicked", "second_opinion"} & set(known.codes):
            sharpness = 2 * np.minimum(marked, fused).sum() / (marked + fused).sum()
            values = tally.slice_quality(index) or 0, sharpness, np.sqrt(tally.marked[index] / tally.marked.max())
            yield index, tuple(round(float(each), 4) for each in values)


def _too_small(found: Segmented) -> list[str]:
    """Labels that only drawn slices show, and that all but vanish at their ROI's resolution."""
    drawn = found.query.annotation
    return [
        label
        for roi, _ in found.rois
        for label in roi.labels
        if drawn.shows(label) and not roi.has_supports and not drawn.is_complete(label)
        if all(roi.mask(label, n).sum() < LEAST_PIXELS for n in roi.drawn if roi.is_drawn(label, n))
    ]

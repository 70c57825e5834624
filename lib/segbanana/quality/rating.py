"""Rate a finished segmentation. Each label gets an error map, and all that is said of it comes from that."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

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
from segbanana.volume.segmented import Segmented

LEAST_STAKE, LEAST_STAKE_OF_OTHERS = 0.015, 0.04
"""Of a finding. Someone else's mask is often better than the run's own, so only a gross error is held against it."""


@dataclass(frozen=True, eq=False)
class Judged:
    """One label's mask in the stack's order, and what the critic makes of it."""

    mask: Mask
    errors: ErrorMap | None
    facts: Facts
    least_stake: float = LEAST_STAKE
    is_rated: bool = True
    """False where there is nothing to judge it by."""
    signals: Mapping[int, Sequence[float]] = field(default_factory=dict)
    """By slice: what a calibration can learn from."""
    is_calibrated: bool = False
    factor: float = 1
    """What the calibration multiplied the odds of an error by."""


def rate(found: Segmented, names: Sequence[str], settings: Settings | None = None) -> Ratings:
    return summed_up(found, judge(found, names, settings))


def judge(found: Segmented, names: Sequence[str], settings: Settings | None = None) -> dict[str, Judged]:
    """With `settings`, masks that were made from supports are judged as the folds stored under them teach."""
    judged = {name: Judged(found.masks[name], None, facts) for name, facts in facts_of(found, names).items()}
    for name, each in judged.items():
        if evidence := gather(found, name):
            errors = estimated(evidence, found, name)
            teaches = settings and any(name in roi.labels and roi.has_supports for roi, _ in found.rois)
            judged[name] = replace(
                each, errors=errors, signals=dict(_signals(evidence, errors, each.facts) if teaches else ())
            )
    is_taught = any(each.signals for each in judged.values())
    calibration = (
        FoldStore(settings).calibration(found.supports, found.query) if settings and is_taught else Calibration()
    )
    return {
        name: replace(
            each,
            errors=each.errors and with_odds_times(each.errors, calibration.factor(name)),
            is_calibrated=name in calibration.offsets,
            factor=calibration.factor(name),
        )
        for name, each in judged.items()
    }


def judge_others(found: Segmented, masks: Mapping[str, Mask], names: Collection[str]) -> dict[str, Judged]:
    """Someone else's masks, against what the run found. Labels outside `names` are `skipped`."""
    judged, count = {}, found.query.slicing.shape[0]
    for name, mask in masks.items():
        if name not in names:
            judged[name] = Judged(mask, None, Facts([Verdict("skipped", None)] * count), is_rated=False)
            continue
        errors = None
        if evidence := gather(found, name, mask):
            belief = estimated(evidence, found, name).belief
            errors = estimated(against(evidence, belief, found, name, masks), found, name)
        most = OUT_OF_DISTRIBUTION_QUALITY if name in found.out_of_distribution else 1
        judged[name] = Judged(
            mask, errors, replace(as_given(found, name, mask).facts, most_quality=most), LEAST_STAKE_OF_OTHERS
        )
    return judged


def as_given(found: Segmented, label: str, mask: Mask) -> Judged:
    """A mask that the run did not make, before it is judged."""

    def verdict(index: int) -> Verdict:
        is_locked = found.query.annotation.knows(label, index)
        if not is_locked and index not in found.wanted:
            return Verdict("skipped", None)
        if not mask.at(index).any():
            return Verdict("empty", None)
        return Verdict("drawn", 1.0) if is_locked else Verdict("predicted", None)

    return Judged(mask, None, Facts([verdict(index) for index in range(mask.shape[0])]))


def summed_up(found: Segmented, judged: Mapping[str, Judged]) -> Ratings:
    slicing, facts = found.query.slicing, {name: each.facts for name, each in judged.items()}
    maps = {name: each.errors for name, each in judged.items() if each.errors}
    # Before the limits, which doubt a mask all over and point at nothing. On an unfamiliar scan, neither does the map.
    familiar = {
        name: (x, judged[name].least_stake) for name, x in maps.items() if name not in found.out_of_distribution
    }
    suspects = find_suspects(familiar, {name: each.mask for name, each in judged.items()}, slicing.spacing)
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
    too_small = [name for name in _too_small(found) if name in judged]
    quality = {
        name: _label_quality(tally, facts[name], name in expected)
        if judged[name].is_rated and name not in too_small
        else None
        for name, tally in tallies.items()
    }
    return Ratings(
        verdicts=verdicts,
        slice_quality=[rounded(slice_quality(list(each.values()))) for each in verdicts],
        at_stake=at_stake.tolist(),
        to_check=worth_checking(at_stake) | {each.main_slice for each in suspects} | stated,
        label_quality={name: rounded(each) for name, each in quality.items()},
        suspects=suspects,
        errors=ErrorMaps(slicing, maps),
        out_of_distribution=bool(found.out_of_distribution),
        signals={(name, n): values for name, each in judged.items() for n, values in each.signals.items()},
        calibrated=all(each.is_calibrated for each in judged.values()) and not found.out_of_distribution,
        too_small=too_small,
        doubts={k: x.doubt / judged[k].factor for k, x in tallies.items() if x.marked.any() and quality[k] is not None},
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
        if known.status == "predicted" and "second_opinion" not in known.codes:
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

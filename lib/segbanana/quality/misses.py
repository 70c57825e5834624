"""Doubt the empty slices where a label may have been missed. The votes cannot: they agree that nothing is there."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from segbanana.agent.task import Finding
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.segmentation import Mask
from segbanana.report.diagnosis import Verdict

LANDMARK_ABOVE = 0.6
"""The ends of a label of this quality tell which level of the body a slice is at."""
CHANCE_BY_QUALITY = ((0.55, 0.9), (0.9, 0.0))
"""The worse a label's result, the more the supports' word counts on where it should be."""
CHANCE_BY_FAINT_VOTE = ((0.05, 0.3), (0.0, 0.7))
WEIGHT_BY_SPREAD = ((0.15, 0.3), (0.0, 1.0))
"""Of the supports' log lengths. Past the end of an organ of regular length, a faint vote is mostly its neighbour."""
FAINT_REACH = 0.3
"""As a share of the label's length."""
LEAST_CHANCE = 0.2


def doubted_empties(
    label: str,
    verdicts: Sequence[Verdict],
    masks: Mapping[str, Mask],
    qualities: Mapping[str, float | None],
    peaks: Mapping[int, float],
    query: LabelledStack,
    supports: Sequence[LabelledStack],
) -> list[Verdict]:
    """One label's verdicts on every slice, with those doubts. `peaks` are its highest probabilities, by slice."""
    cases = [case for case in supports if case.annotation.shows(label) and case.annotation.is_complete(label)]
    shown = np.flatnonzero([verdict.status in ("drawn", "predicted", "filled") for verdict in verdicts])
    if len(cases) < 2:
        return list(verdicts)
    landmarks = {k: masks[k] for k, quality in qualities.items() if k != label and (quality or 0) > LANDMARK_ABOVE}
    usual = _usual_levels(label, landmarks, query, cases)
    trust = float(np.interp(qualities[label] or 0, *CHANCE_BY_QUALITY))
    lengths = [np.ptp(_ends_mm(case.annotation.masks[label], case)) for case in cases]
    varied = float(np.interp(np.std(np.log(lengths)), *WEIGHT_BY_SPREAD))
    absent = [n for n in query.annotation.known.get(label, ()) if n not in shown]

    def doubted(index: int, verdict: Verdict) -> Verdict:
        nearest = int(shown[np.abs(shown - index).argmin()]) if shown.size else None
        # The user has said where it ends.
        if any(nearest is None or min(index, nearest) <= n <= max(index, nearest) for n in absent):
            return verdict
        chance, finding = trust * usual[index], Finding("expected_here", amount=float(usual[index]))
        if nearest is not None and abs(index - nearest) <= max(FAINT_REACH * (shown[-1] - shown[0] + 1), 1):
            faint = varied * np.interp(peaks.get(index, 0), *CHANCE_BY_FAINT_VOTE)
            chance, finding = (faint, Finding("maybe_missed")) if faint > chance else (chance, finding)
        if chance <= LEAST_CHANCE or (verdict.quality is not None and verdict.quality <= 1 - chance):
            return verdict
        others = tuple(each for each in verdict.findings if each.code != finding.code)
        return replace(verdict, quality=float(1 - chance), findings=(finding, *others))

    return [doubted(n, verdict) if verdict.status == "empty" else verdict for n, verdict in enumerate(verdicts)]


def _usual_levels(
    label: str, landmarks: Mapping[str, Mask], query: LabelledStack, cases: Sequence[LabelledStack]
) -> NDArray[np.float64]:
    """For each slice, the share of the supports that have the label there, once their landmarks meet the query's."""
    levels = (np.arange(query.slicing.shape[0]) + 0.5) * query.slicing.spacing[0]
    votes = []
    for case in cases:
        shifts = [
            ours - theirs
            for name, mask in landmarks.items()
            if case.annotation.shows(name) and case.annotation.is_complete(name)
            for ours, theirs in zip(_ends_mm(mask, query), _ends_mm(case.annotation.masks[name], case), strict=True)
        ]
        if shifts:
            first, last = np.add(_ends_mm(case.annotation.masks[label], case), np.median(shifts))
            votes.append((first < levels) & (levels < last))
    return np.mean(votes, axis=0) if votes else np.zeros_like(levels)


def _ends_mm(mask: Mask, stack: LabelledStack) -> tuple[float, float]:
    """Along the stack, from the outer face of its first slice."""
    return mask.box[0].start * stack.slicing.spacing[0], mask.box[0].stop * stack.slicing.spacing[0]

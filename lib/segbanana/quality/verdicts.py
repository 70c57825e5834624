"""What the run itself knows of each label on each slice: how it was made, and what limits its quality."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap

from segbanana.agent.task import Finding
from segbanana.imaging.shapes import argmax_labels
from segbanana.report.diagnosis import Verdict
from segbanana.report.schema import Status
from segbanana.volume.consistency import SliceMasks, disagreement
from segbanana.volume.regularise import Regularised
from segbanana.volume.roi import Outcome, Roi
from segbanana.volume.segmented import Segmented, Sighted, Unknown

OUT_OF_DISTRIBUTION_QUALITY = 0.2
"""The most that a mask can earn on a scan that is unlike its supports."""
SIGHTED_QUALITY = 0.3
"""The chance that a label really is absent where it was sighted, but not segmented."""
DISAGREEING_QUALITY, ABSENT_IN_GAP, ABSENT_IF_UNTRIED = 0.8, 0.3, 0.6
"""Limits for what the map was too seldom fitted on: a slice that defies both neighbours, or that was never tried."""
DRIFT, DRIFT_KEEPS, DRIFT_NOTED_ABOVE = 0.4, 0.6, 0.2
"""Quality lost for each crop's side beyond the drawn slices; the least that is left; and the loss that is told."""


@dataclass(frozen=True)
class Facts:
    """For one label."""

    verdicts: list[Verdict]
    """By slice. A quality here is a limit that the error map knows nothing of, such as a vision model's opinion."""
    most_quality: float = 1

    @property
    def limits(self) -> Mapping[int, float]:
        return {n: each.quality for n, each in enumerate(self.verdicts) if each.quality is not None}


@dataclass(frozen=True)
class _Finished:
    roi: Roi
    result: Regularised

    @cached_property
    def masks(self) -> SliceMasks:
        return {n: argmax_labels(each, self.roi.overlapping) for n, each in self.result.probabilities.items()}


def facts_of(found: Segmented, labels: Sequence[str]) -> dict[str, Facts]:
    holding = {label: each for each in starmap(_Finished, found.rois) for label in each.roi.labels}
    slices = range(found.query.slicing.shape[0])
    return {label: Facts([_verdict(found, holding.get(label), label, n) for n in slices]) for label in labels}


def _verdict(found: Segmented, held: _Finished | None, label: str, index: int) -> Verdict:
    locked, shown = found.query.annotation, bool(found.masks[label].at(index).any())
    remark = found.remarks.get((label, index))
    if isinstance(remark, Unknown):
        return _failed(remark.reason)
    if isinstance(remark, Sighted):
        return Verdict("empty", SIGHTED_QUALITY, (remark.finding,))
    if remark:
        return Verdict("predicted", remark.assessment.quality, remark.assessment.findings, remark.edits)
    if locked.knows(label, index):
        return Verdict("drawn", 1.0) if shown else Verdict("empty", None)
    if index not in found.wanted:
        return Verdict("skipped", None)
    outcome = held and held.roi.outcomes.get((label, index))
    if not (held and outcome):
        if shown:
            return Verdict("filled", None, (Finding("smoothed_in"),))
        is_next = held and any(held.masks[n][label].any() for n in (index - 1, index + 1) if n in held.masks)
        return Verdict("empty", ABSENT_IF_UNTRIED, (Finding("not_followed"),)) if is_next else Verdict("empty", None)
    if outcome.probability is None:
        is_filled = shown and (label, index) in held.result.filled
        return _failed(outcome.failure or "", "filled" if is_filled else "failed")
    verdict = _made(held, outcome, label, index, shown)
    if label in found.out_of_distribution and shown and not locked.shows(label):
        quality = min(OUT_OF_DISTRIBUTION_QUALITY, 1 if verdict.quality is None else verdict.quality)
        return replace(verdict, quality=quality, findings=(Finding("unfamiliar"), *verdict.findings))
    return verdict


def _made(held: _Finished, outcome: Outcome, label: str, index: int, shown: bool) -> Verdict:
    roi, said, limits = held.roi, outcome.assessment, list[float]()
    # The loop's own doubts were about a candidate. The error map speaks of the finished mask, but cannot see a ring.
    findings = [each for each in said.findings if each.words or (shown and each.code == "open_ring")]
    if said.is_stated and shown == roi.mask(label, index).any() and (shown or said.findings):
        findings, limits = list(said.findings), [said.quality]
    findings += [Finding("pruned")] * ((label, index) in held.result.pruned)
    if (jump := disagreement(held.masks, label, index, roi)) and shown != (jump.code == "gap"):
        findings.append(jump)
        limits.append(DISAGREEING_QUALITY if shown else ABSENT_IN_GAP)
    if shown and (lost := DRIFT * _beyond_drawn(roi, label, index)) > DRIFT_NOTED_ABOVE:
        findings.append(Finding("far_from_drawn"))
        limits.append(max(1 - lost, DRIFT_KEEPS))
    if not shown and not findings:
        return Verdict("empty", None, supports=outcome.supports)
    status: Status = "predicted" if shown else "empty"
    return Verdict(
        status, min(limits, default=None), tuple(findings), outcome.edits, outcome.sent_back, outcome.supports
    )


def _failed(reason: str, status: Status = "failed") -> Verdict:
    return Verdict(status, 0.0, (Finding("failed", words=reason),))


def _beyond_drawn(roi: Roi, label: str, index: int) -> float:
    """How far a slice lies outside all that show the label, in crop sides. Votes agree on a wrong track too."""
    drawn = [] if roi.has_supports else roi.drawn_showing(label)
    return max(min(drawn) - index, index - max(drawn), 0) * roi.view.gap / roi.view.crop.side if drawn else 0

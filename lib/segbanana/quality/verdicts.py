"""What is finally said about each label on each slice, once consistency has had its turn."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from segbanana.agent.task import Finding
from segbanana.imaging.segmentation import Mask, dice
from segbanana.imaging.shapes import argmax_labels, expected_dice
from segbanana.report.diagnosis import Verdict
from segbanana.report.schema import Status
from segbanana.volume.consistency import SliceMasks, disagreement
from segbanana.volume.regularise import Regularised
from segbanana.volume.roi import Roi

DISAGREEMENT_KEEPS = 0.85
"""What is left of a slice's quality when it still disagrees with its neighbours."""
DRIFT, DRIFT_KEEPS, DRIFT_NOTED_ABOVE = 0.4, 0.6, 0.2
"""Quality lost for each crop's side beyond the drawn slices; the least that is left; and the loss that is told."""
TRUSTED_FROM = 0.6
"""A label's median quality."""
SMOOTHED_IN_QUALITY, SMOOTHING_COST = 0.3, 0.25
"""Of a mask that only smoothing made; and the power of its Dice with the agent's mask that scales any other."""
ABSENT_IN_GAP, ABSENT_PAST_END, ABSENT_WHERE_PRUNED = 0.3, 0.6, 0.9
ABSENT_WHERE_DROPPED, LESS_IF_RATED = 0.75, 0.25
"""The chance that a label really is absent from an empty slice. A dropped mask lowers it by its own quality."""
ABRUPT_ABOVE = 0.5
"""A structure whose last slice has this share of its largest area has probably been cut short."""


def all_verdicts(rois: Sequence[tuple[Roi, Regularised]], masks: Mapping[str, Mask]) -> dict[tuple[str, int], Verdict]:
    return {place: verdict for each in rois for place, verdict in verdicts_of(*each, masks).items()}


def failed(reason: str, status: Status = "failed") -> Verdict:
    return Verdict(status, 0.0, (Finding("failed", words=reason),))


def verdicts_of(roi: Roi, result: Regularised, masks: Mapping[str, Mask]) -> dict[tuple[str, int], Verdict]:
    final = {
        index: argmax_labels(probabilities, roi.overlapping) for index, probabilities in result.probabilities.items()
    }
    trusted = {
        label
        for label in roi.labels
        if (rated := [roi.quality(label, n) for n in final if final[n][label].any()])
        and np.median(rated) >= TRUSTED_FROM
    }
    verdicts = {}
    for label in roi.labels:
        largest = max((int(each[label].sum()) for each in final.values()), default=0)
        for index in (index for index in final if not roi.is_drawn(label, index)):
            verdict = _verdict(roi, result, final, trusted, label, index, bool(masks[label].at(index).any()))
            if roi.has_supports and verdict.status == "predicted":
                mask = final[index][label]
                size = np.sqrt(mask.sum() / max(largest, 1))
                sharpness = expected_dice(mask, result.probabilities[index][label] / result.gains[label])
                signals = (verdict.quality or 0, sharpness, size)
                verdict = replace(verdict, signals=tuple(round(float(each), 4) for each in signals))
            verdicts[label, index] = verdict
    return verdicts


def _verdict(
    roi: Roi,
    result: Regularised,
    final: SliceMasks,
    trusted: Collection[str],
    label: str,
    index: int,
    shown: bool,
) -> Verdict:
    outcome, mask = roi.outcomes.get((label, index)), final[index][label]
    if outcome is None:
        if finding := _abrupt_end(final, label, index):
            return Verdict("empty", ABSENT_PAST_END, (finding,))
        if not shown and _is_beside(final, label, index):
            return Verdict("empty", ABSENT_PAST_END, (Finding("not_followed"),))
        return Verdict("filled", SMOOTHED_IN_QUALITY, (Finding("smoothed_in"),)) if shown else Verdict("empty", None)
    if outcome.probability is None:
        return failed(outcome.failure or "", "filled" if (label, index) in result.filled and shown else "failed")
    proposed, quality = roi.mask(label, index), outcome.assessment.quality
    findings: list[Finding] = list(outcome.assessment.findings)
    if (label, index) in result.pruned:
        findings = [*(each for each in findings if each.code != "island" and shown), Finding("pruned")]
    if shown != proposed.any():
        quality = SMOOTHED_IN_QUALITY if shown else ABSENT_WHERE_DROPPED - LESS_IF_RATED * quality
        findings = [each for each in findings if each.code == "pruned"] or [
            Finding("smoothed_in" if shown else "smoothed_out")
        ]
    elif shown and (label, index) not in result.pruned:
        quality *= dice(mask, proposed) ** SMOOTHING_COST
    if shown and (beyond := _beyond_drawn(roi, label, index)):
        quality *= max(1 - DRIFT * beyond, DRIFT_KEEPS)
        findings += [Finding("far_from_drawn")] * (DRIFT * beyond > DRIFT_NOTED_ABOVE)
    if finding := disagreement(final, label, index, roi) or _abrupt_end(final, label, index):
        findings.append(finding)
        absent = ABSENT_IN_GAP if finding.code == "gap" else ABSENT_PAST_END
        quality = quality * DISAGREEMENT_KEEPS if shown else min(quality, absent)
    # Votes that stray away from a trusted structure are nearly always wrong, and would bury the real doubts.
    if not shown and not _is_beside(final, label, index) and label in trusted:
        findings = [each for each in findings if each.code not in ("maybe_missed", "smoothed_out")]
        quality = max(quality, ABSENT_WHERE_PRUNED) if [each.code for each in findings] == ["pruned"] else quality
    if not shown and not findings:
        return Verdict("empty", None, supports=outcome.supports)
    status: Status = "predicted" if shown else "empty"
    return Verdict(status, quality, tuple(findings), outcome.edits, outcome.sent_back, outcome.supports)


def _is_beside(final: SliceMasks, label: str, index: int) -> bool:
    return any(final[n][label].any() for n in (index - 1, index + 1) if n in final)


def _beyond_drawn(roi: Roi, label: str, index: int) -> float:
    """How far a slice lies outside all that show the label, in crop sides. Votes agree on a wrong track too."""
    drawn = roi.drawn_showing(label)
    if roi.has_supports or not drawn:
        return 0
    return max(min(drawn) - index, index - max(drawn), 0) * roi.view.gap / roi.view.crop.side


def _abrupt_end(final: SliceMasks, label: str, index: int) -> Finding | None:
    if final[index][label].any():
        return None
    areas: Sequence[int] = [int(final[n][label].sum()) for n in (index - 1, index + 1) if n in final]
    if not any(areas):
        return None
    largest = max(int(masks[label].sum()) for masks in final.values())
    return Finding("abrupt_end", amount=max(areas) / largest) if max(areas) > ABRUPT_ABOVE * largest else None

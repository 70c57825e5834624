"""Rate a finished segmentation: a verdict on every label and slice, and what those add up to."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from segbanana.agent.task import Finding
from segbanana.quality.calibration import Calibration, FoldStore
from segbanana.quality.misses import doubted_empties
from segbanana.quality.totals import at_stake, slice_quality, volume_quality
from segbanana.quality.verdicts import all_verdicts, failed
from segbanana.report.diagnosis import Verdict
from segbanana.report.ratings import Ratings
from segbanana.report.schema import rounded
from segbanana.settings import Settings
from segbanana.volume.consistency import LEAST_PIXELS
from segbanana.volume.segmented import Place, Remark, Segmented, Sighted, Unknown

OUT_OF_DISTRIBUTION_QUALITY = 0.2
"""The most that a mask can earn on a scan that is unlike its supports."""
SIGHTED_QUALITY = 0.3
"""The chance that a label really is absent where it was sighted, but not segmented."""


def rate(found: Segmented, names: Sequence[str], settings: Settings, *, calibratable: bool) -> Ratings:
    """Where they are `calibratable`, masks that were made from supports are rated as the stored folds teach."""
    masks, judged = found.masks, all_verdicts(found.rois, found.masks)
    signals = {
        at: v.signals for at, v in judged.items() if calibratable and v.signals and "second_opinion" not in v.codes
    }
    calibration = FoldStore(settings).calibration(found.supports, found.query) if signals else Calibration()
    judged |= {at: replace(judged[at], quality=calibration.quality(at[0], each)) for at, each in signals.items()}
    count = found.query.slicing.shape[0]
    verdicts = [{name: _verdict(found, judged, name, index) for name in names} for index in range(count)]
    _doubt_empties(found, verdicts)
    for (name, index), remark in found.remarks.items():
        verdicts[index][name] = _remarked(remark)
    too_small = [name for name in _too_small(found) if name in names]
    return Ratings(
        verdicts=verdicts,
        slice_quality=[rounded(slice_quality(list(each.values()))) for each in verdicts],
        at_stake=at_stake(verdicts, masks).tolist(),
        label_quality={
            name: None if name in too_small else volume_quality([each[name] for each in verdicts], masks[name])
            for name in names
        },
        signals=signals,
        calibrated=set(names) <= calibration.offsets.keys() and not found.out_of_distribution,
        too_small=too_small,
        out_of_distribution=bool(found.out_of_distribution),
    )


def _verdict(found: Segmented, judged: Mapping[Place, Verdict], label: str, index: int) -> Verdict:
    locked, nothing = found.query.annotation, Verdict("empty", None)
    if (label, index) in found.clicked:
        made = Verdict("predicted", found.clicked[label, index], (Finding("clicked"),))
        return made if found.masks[label].at(index).any() else nothing
    if locked.knows(label, index):
        return Verdict("drawn", 1.0) if found.masks[label].at(index).any() else nothing
    if index not in found.wanted:
        return Verdict("skipped", None)
    verdict = judged.get((label, index), nothing)
    if label in found.out_of_distribution and verdict.status == "predicted" and not locked.shows(label):
        quality = min(verdict.quality or 0, OUT_OF_DISTRIBUTION_QUALITY)
        return replace(verdict, quality=quality, findings=(Finding("unfamiliar"), *verdict.findings))
    return verdict


def _remarked(remark: Remark) -> Verdict:
    if isinstance(remark, Unknown):
        return failed(remark.reason)
    if isinstance(remark, Sighted):
        return Verdict("empty", SIGHTED_QUALITY, (remark.finding,))
    return Verdict("predicted", remark.assessment.quality, remark.assessment.findings, remark.edits)


def _doubt_empties(found: Segmented, verdicts: Sequence[dict[str, Verdict]]) -> None:
    if len(found.wanted) < len(verdicts) or len(verdicts) == 1:  # a label's ends are then not known
        return
    by_label = {k: [each[k] for each in verdicts] for k in verdicts[0] if k not in found.out_of_distribution}
    qualities = {name: volume_quality(said, found.masks[name]) for name, said in by_label.items()}
    for name, said in by_label.items():
        peaks = {
            index: float(probabilities[name].max()) / result.gains[name]
            for _, result in found.rois
            for index, probabilities in result.probabilities.items()
            if name in probabilities
        }
        doubted = doubted_empties(name, said, found.masks, qualities, peaks, found.query, found.supports)
        for index, verdict in enumerate(doubted):
            if (name, index) not in found.clicked:
                verdicts[index][name] = verdict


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

"""Write up a run. Stack indices become the file's own here."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from segbanana import __version__
from segbanana.agent.task import Finding
from segbanana.engines.local.segmenter import Segmenter
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.labels import Label
from segbanana.imaging.segmentation import Mask
from segbanana.imaging.slicing import Slicing
from segbanana.imaging.volume import Volume
from segbanana.quality.calibration import Calibration, FoldStore
from segbanana.quality.misses import doubted_empties
from segbanana.quality.totals import at_stake, rounded, slice_quality, volume_quality
from segbanana.quality.verdicts import all_verdicts
from segbanana.report.diagnosis import Verdict, diagnose
from segbanana.report.schema import SCHEMA, LabelEntry, Report, SliceEntry, SupportEntry
from segbanana.report.summary import summarise
from segbanana.volume.consistency import LEAST_PIXELS
from segbanana.volume.regularise import Regularised
from segbanana.volume.roi import Roi, in_file_order

OUT_OF_DISTRIBUTION = (
    "This scan does not look like the supports: check that they show the same anatomy and kind of image."
)
OUT_OF_DISTRIBUTION_QUALITY = 0.2
TOO_SMALL = "{} is drawn too thin, or in pieces too far apart, to be followed. Give each piece a label of its own."


def build_report(
    segmenter: Segmenter,
    labels: Sequence[Label],
    masks: Mapping[str, Mask],
    rois: Sequence[tuple[Roi, Regularised]],
    warnings: Sequence[str],
    usage: dict[str, Any],
    stated: Mapping[tuple[str, int], Verdict] | None = None,
) -> Report:
    """`stated` are verdicts that stand, whatever the regions say."""
    query, engine, names = segmenter.query, segmenter.engine, [label.name for label in labels]
    slicing, count = query.slicing, query.slicing.shape[0]
    judged = all_verdicts(rois, masks)
    # Gemini's masks are all sharp and its own critic rates them, so trials of the local engine say nothing of them.
    measured = {
        place: verdict
        for place, verdict in judged.items()
        if verdict.signals and engine.settings.engine != "gemini" and "second_opinion" not in verdict.codes
    }
    calibration = FoldStore(engine.settings).calibration(segmenter.supports, query) if measured else Calibration()
    judged |= {place: replace(v, quality=calibration.quality(place[0], v.signals)) for place, v in measured.items()}
    steps = [step for roi, _ in rois for step in roi.trace]
    steps += [{"slice": n, "labels": [k], "step": "RATE", "signals": list(v.signals)} for (k, n), v in measured.items()]
    verdicts = [{name: _verdict(segmenter, judged, masks, name, index) for name in names} for index in range(count)]
    _doubt_empties(segmenter, verdicts, masks, rois)
    for (name, index), verdict in (stated or {}).items():
        verdicts[index][name] = verdict
    slicings = {case.case: case.slicing for case in (query, *segmenter.supports)}
    stakes, in_stack = at_stake(verdicts, masks), map(slicing.renumber, range(count))
    slices = [_entry(index, verdicts[n], stakes[n], slicings, query.volume) for index, n in enumerate(in_stack)]
    quality = {name: volume_quality([each[name] for each in verdicts], masks[name]) for name in names}
    for name in (name for roi, _ in rois for name in _too_small(roi, query.annotation) if name in names):
        quality[name], warnings = None, [*warnings, TOO_SMALL.format(name)]
    millilitres = {name: query.volume.millilitres(masks[name].reordered(slicing.order.inverse)) for name in names}
    settings = engine.settings.model_dump()
    # A model's folder is a path on this machine, so the report gives its name.
    settings["models"] = dict(zip(("dino", "sam"), engine.revisions, strict=False))
    summary = summarise(slices, quality, [name for name in names if masks[name].count], slicing.plane)
    if segmenter.out_of_distribution:
        summary, warnings = f"{OUT_OF_DISTRIBUTION} {summary}", [*warnings, OUT_OF_DISTRIBUTION]
    return Report(
        schema=SCHEMA,
        complete=not any("failed" in verdict.codes for each in verdicts for verdict in each.values()),
        warnings=list(dict.fromkeys(warnings)),
        summary=summary,
        calibrated=set(names) <= calibration.offsets.keys() and not segmenter.out_of_distribution,
        image=query.volume.name,
        labels={label.name: label.value for label in labels},
        quality=quality,
        volumes_ml={name: ml and round(ml, 3) for name, ml in millilitres.items()},
        slice_axis=slicing.axis,
        slices=slices,
        provenance={
            "frame": query.volume.frame,
            "version": __version__,
            "engine": engine.settings.engine,
            "models": engine.revisions,
            "supports": {case.case: case.digest for case in segmenter.supports},
        },
        settings=settings,
        usage=usage,
        trace=[in_file_order(step, slicing) for step in steps],
    )


def _doubt_empties(
    segmenter: Segmenter,
    verdicts: Sequence[dict[str, Verdict]],
    masks: Mapping[str, Mask],
    rois: Sequence[tuple[Roi, Regularised]],
) -> None:
    if len(segmenter.wanted) < len(verdicts) or len(verdicts) == 1:  # a label's ends are then not known
        return
    by_label = {
        name: [each[name] for each in verdicts] for name in verdicts[0] if name not in segmenter.out_of_distribution
    }
    qualities = {name: volume_quality(found, masks[name]) for name, found in by_label.items()}
    for name, found in by_label.items():
        peaks = {
            index: float(probabilities[name].max()) / result.gains[name]
            for _, result in rois
            for index, probabilities in result.probabilities.items()
            if name in probabilities
        }
        doubted = doubted_empties(name, found, masks, qualities, peaks, segmenter.query, segmenter.supports)
        for index, verdict in enumerate(doubted):
            if (name, index) not in segmenter.clicked:
                verdicts[index][name] = verdict


def _too_small(roi: Roi, drawn: Annotation) -> list[str]:
    """Labels that only drawn slices show, and that all but vanish on the region's canvas."""
    shown = [label for label in roi.labels if drawn.shows(label) and not roi.has_supports]
    return [
        label
        for label in shown
        if len(drawn.known[label]) < drawn.shape[0]
        and all(roi.mask(label, n).sum() < LEAST_PIXELS for n in roi.drawn if roi.is_drawn(label, n))
    ]


def _verdict(
    segmenter: Segmenter, judged: Mapping[tuple[str, int], Verdict], masks: Mapping[str, Mask], label: str, index: int
) -> Verdict:
    if (label, index) in segmenter.clicked:
        made = Verdict("predicted", segmenter.clicked[label, index][2], (Finding("clicked"),))
        return made if masks[label].at(index).any() else Verdict("empty", None)
    if segmenter.query.annotation.knows(label, index):
        return Verdict("drawn", 1.0) if masks[label].at(index).any() else Verdict("empty", None)
    if index not in segmenter.wanted:
        return Verdict("skipped", None)
    verdict = judged.get((label, index), Verdict("empty", None))
    if (
        label in segmenter.out_of_distribution
        and verdict.status == "predicted"
        and not segmenter.query.annotation.shows(label)
    ):
        quality = min(verdict.quality or 0, OUT_OF_DISTRIBUTION_QUALITY)
        return replace(verdict, quality=quality, findings=(Finding("unfamiliar"), *verdict.findings))
    return verdict


def _entry(
    index: int, verdicts: Mapping[str, Verdict], stake: float, slicings: Mapping[str | None, Slicing], volume: Volume
) -> SliceEntry:
    slicing = slicings[None]
    centre = (np.array(slicing.grid.shape) - 1) / 2
    centre[slicing.axis] = index
    supports = dict.fromkeys(support for verdict in verdicts.values() for support in verdict.supports)
    return SliceEntry(
        index=index,
        position=[round(float(x), 3) for x in volume.to_lps(centre)],
        quality=rounded(slice_quality(list(verdicts.values()))),
        at_stake=round(float(stake), 5),
        diagnosis=diagnose(verdicts, slicing.sides),
        labels={
            k: LabelEntry(status=v.status, quality=rounded(v.quality), findings=v.codes) for k, v in verdicts.items()
        },
        supports=[SupportEntry(case=case, index=slicings[case].renumber(n)) for case, n in supports],
    )

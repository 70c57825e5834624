"""Boil a case's result down to what the table and the index page need."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from segbanana.cohort.batch.job import Case, Job
from segbanana.cohort.batch.model import model_of
from segbanana.cohort.batch.state import OWN_SUPPORT, OWN_TRAINING, FrameSummary, Method, Record, Saved
from segbanana.cohort.corrections import as_segmented
from segbanana.datasets.folder import read_supports
from segbanana.errors import InputError
from segbanana.imaging.identity import masks_id, scan_id
from segbanana.imaging.io import read_segmentation
from segbanana.imaging.io.labelmaps import has_frames
from segbanana.imaging.volume import Volume
from segbanana.report.measurements import label_rows
from segbanana.report.pictures import thumbnail
from segbanana.report.schema import doubtful_slices, review_gain
from segbanana.session.outputs import Outputs
from segbanana.session.result import Result


def saved_from(
    job: Job,
    case: Case,
    results: Sequence[Result],
    outputs: Sequence[Outputs],
    files: dict[str, str],
    recipe: str,
    inputs: list[str],
) -> Saved:
    reports = [result.report for result in results]
    provenance = reports[0]["provenance"]
    frames = [
        FrameSummary(
            frame=result.volume.frame,
            page=output.html.name,
            quality=report["quality"],
            calibrated=report["calibrated"],
            doubtful_slices=len(doubtful_slices(report["slices"])),
            summary=report["summary"],
            gain=review_gain(report["slices"]),
            doubts=dict(result.doubts),
        )
        for result, report, output in zip(results, reports, outputs, strict=True)
    ]
    warnings = list(dict.fromkeys(warning for output in outputs for warning in output.warnings))
    guidance = {"drawn slices": case.drawn, "clicks": case.options.clicks, "boxes": case.options.boxes}
    return Saved(
        recipe=recipe,
        inputs=inputs,
        labelmap=outputs[0].labelmap.name,
        files=files,
        labels={name: value for report in reports for name, value in report["labels"].items()},
        complete=all(report["complete"] for report in reports),
        frames=frames,
        warnings=[OWN_SUPPORT] * _is_support(job, results) + [OWN_TRAINING] * _was_learnt(job, results) + warnings,
        method=Method(
            version=provenance["version"],
            engine=provenance["engine"],
            models={name: revision for report in reports for name, revision in report["provenance"]["models"].items()},
            supports=provenance["supports"],
            agent=job.values["agent"],
            slices=job.slices,
            model=provenance.get("model"),
            checked=job.checks,
        ),
        guidance=[kind for kind, given in guidance.items() if given and not job.checks],
    )


def measure(record: Record, case: str, volumes: Sequence[Volume], labelmap: Path, labels: Mapping[str, int]) -> None:
    """Gives the record a row for each of `labels`, found or not, and for any that a correction added."""
    if len(volumes) > 1 and not has_frames(labelmap):
        raise InputError(f"{labelmap}: it holds one frame, but the scan has {len(volumes)}. Save all of them in it.")
    rows, warnings, masks, names = [], list[str](), [], {value: name for name, value in labels.items()}
    for volume in volumes:
        found = as_segmented(read_segmentation(labelmap, volume, names), names)
        rows += label_rows(case, volume, found)
        warnings += found.warnings
        masks.append(masks_id(found))
        if volume is volumes[0]:
            record.thumbnail = thumbnail(volume, found)
    record.rows, record.remarks, record.masks = rows, list(dict.fromkeys(warnings)), masks


def _was_learnt(job: Job, results: Sequence[Result]) -> bool:
    learnt = {case.scan for case in model.manifest.labelled} if (model := model_of(job)) else set()
    return bool(learnt) and any(scan_id(result.volume.voxels) in learnt for result in results)


def _is_support(job: Job, results: Sequence[Result]) -> bool:
    supports = read_supports(job.supports, channel=job.channel).cases if job.supports else ()
    return any(np.array_equal(case.volume.voxels, result.volume.voxels) for case in supports for result in results)

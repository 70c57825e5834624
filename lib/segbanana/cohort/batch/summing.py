"""Boil a case's result down to what the table and the index page need."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from segbanana.cohort.batch.job import Case, Job
from segbanana.cohort.batch.state import FrameSummary, Method, Saved
from segbanana.cohort.measurements import Row, label_rows
from segbanana.errors import InputError
from segbanana.imaging.io import read_segmentation
from segbanana.imaging.io.labelmaps import has_frames
from segbanana.imaging.io.placement import empty_mask
from segbanana.imaging.io.values import with_unique_values
from segbanana.imaging.labels import Label, name_key
from segbanana.imaging.volume import Volume
from segbanana.pipeline.outputs import Outputs
from segbanana.pipeline.result import Result
from segbanana.report.schema import doubtful_slices
from segbanana.supports.folder import read_supports

OWN_SUPPORT = "This scan is one of the supports, so its result looks better than a new scan's would."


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
        warnings=[OWN_SUPPORT] * _is_support(job, results) + warnings,
        method=Method(
            version=provenance["version"],
            engine=provenance["engine"],
            models={name: revision for report in reports for name, revision in report["provenance"]["models"].items()},
            supports=provenance["supports"],
            agent=job.values["agent"],
        ),
        guidance=[kind for kind, given in guidance.items() if given],
    )


def measured_rows(case: str, volumes: Sequence[Volume], labelmap: Path, labels: Mapping[str, int]) -> list[Row]:
    """With a row for each of `labels`, found or not, and for any that a correction added."""
    if len(volumes) > 1 and not has_frames(labelmap):
        raise InputError(f"{labelmap}: it holds one frame, but the scan has {len(volumes)}. Save all of them in it.")
    rows = []
    for volume in volumes:
        found = read_segmentation(labelmap, volume, {value: name for name, value in labels.items()})
        present = {name_key(label.name) for label in found.labels}
        absent = [Label(name, value) for name, value in labels.items() if name_key(name) not in present]
        masks = {**found.masks, **{label.name: empty_mask(volume.grid.shape) for label in absent}}
        table = tuple(sorted(with_unique_values([*found.labels, *absent]), key=lambda label: label.value))
        rows += label_rows(case, volume, replace(found, labels=table, masks=masks))
    return rows


def _is_support(job: Job, results: Sequence[Result]) -> bool:
    supports = read_supports(job.supports, channel=job.channel).cases if job.supports else ()
    return any(np.array_equal(case.volume.voxels, result.volume.voxels) for case in supports for result in results)

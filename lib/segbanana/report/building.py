"""The report, built once from finished values. Stack indices become the file's own here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from segbanana import __version__
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.identity import masks_id
from segbanana.imaging.segmentation import Segmentation
from segbanana.imaging.slicing import Slicing
from segbanana.imaging.volume import Volume
from segbanana.report.diagnosis import diagnose
from segbanana.report.ratings import Ratings
from segbanana.report.schema import SCHEMA, LabelEntry, Report, SliceEntry, SupportEntry, TargetEntry, rounded
from segbanana.report.summary import summarise
from segbanana.report.suspects import Suspect, finding_entry

OUT_OF_DISTRIBUTION = "This scan does not look like the {}: check that they show the same anatomy and kind of image."
TOO_SMALL = "{} is drawn too thin, or in pieces too far apart, to be followed. Give each piece a label of its own."
PARTIAL = "The result is partial: what is not marked may still be there."


@dataclass(frozen=True)
class RunFacts:
    """All of the report that is neither a mask nor a rating."""

    settings: dict[str, Any]
    revisions: dict[str, str]
    usage: dict[str, Any]
    input_warnings: Sequence[str]
    run_warnings: Sequence[str]
    steps: Sequence[Mapping[str, Any]]
    cut_short: bool = False
    model: Mapping[str, Any] | None = None
    target: TargetEntry | None = None
    is_check: bool = False
    """Whether the masks are someone else's."""
    is_guided: bool = False
    """Whether a person drew on this scan, marked it or brought a mask."""
    intervals: Mapping[str, list[float] | None] = field(default_factory=dict)
    held_out_cases: Mapping[str, int] = field(default_factory=dict)
    renamed: Mapping[str, str] = field(default_factory=dict)
    """The labels whose name in the output is not the one that the run knew."""


def build_report(
    query: LabelledStack, supports: Sequence[LabelledStack], output: Segmentation, ratings: Ratings, run: RunFacts
) -> Report:
    slicing, volume, renamed = query.slicing, query.volume, run.renamed
    slicings = {case.case: case.slicing for case in (query, *supports)}
    findings = {suspect: finding_entry(suspect, volume, slicing, renamed) for suspect in ratings.suspects}
    sentences = {suspect: entry["diagnosis"] for suspect, entry in findings.items()}
    slices = [_entry(index, ratings, slicings, volume, renamed, sentences) for index in range(slicing.shape[0])]
    complete = not (ratings.any_failed or run.cut_short)
    unlike = [OUT_OF_DISTRIBUTION.format("model's cases" if run.model else "supports")] * ratings.out_of_distribution
    quality = ratings.label_quality
    if run.is_check:
        quality = {name: each for name, each in quality.items() if ratings.verdicts[0][name].status != "skipped"}
    if complete:
        found = [name for name in quality if output.masks[renamed.get(name, name)].count]
        summary = [
            *unlike,
            summarise(slices, quality, found, slicing.plane, run.is_check),
        ]
    else:  # a label with no mask has no quality, and left in, it would be summed up as not found
        marked = {name: each for name, each in quality.items() if each is not None}
        summary = [PARTIAL, *unlike, summarise(slices, marked, list(marked), slicing.plane)]
    warnings = [*run.input_warnings, *map(TOO_SMALL.format, ratings.too_small), *unlike, *run.run_warnings]
    millilitres = {label.name: volume.millilitres(output.masks[label.name]) for label in output.labels}
    report = Report(
        schema=SCHEMA,
        complete=complete,
        warnings=list(dict.fromkeys(warnings)),
        summary=" ".join(summary).strip(),
        calibrated=ratings.calibrated,
        image=volume.name,
        labels={label.name: label.value for label in output.labels},
        quality={renamed.get(name, name): each for name, each in ratings.label_quality.items()},
        volumes_ml={name: ml and round(ml, 3) for name, ml in millilitres.items()},
        volume_intervals_ml={name: run.intervals.get(name) for name in millilitres},
        held_out_cases=dict(run.held_out_cases),
        slice_axis=slicing.axis,
        slices=slices,
        findings=list(findings.values()),
        provenance={
            "frame": volume.frame,
            "version": __version__,
            "engine": run.settings["engine"],
            "models": run.revisions,
            "supports": {case.case: case.digest for case in supports},
            "masks": masks_id(output),
            **({"guided": True} if run.is_guided else {}),
            **({"model": dict(run.model)} if run.model else {}),
            **({"checked": True} if run.is_check else {}),
        },
        settings=run.settings,
        usage=run.usage,
        trace=[in_file_order(step, slicing) for step in run.steps],
    )
    return {**report, "target": run.target} if run.target else report


def in_file_order(step: Mapping[str, Any], slicing: Slicing) -> dict[str, Any]:
    """A step of the trace as the report gives it: the file's own slice number, and for a click its voxel's I, J, K."""
    found = {**step, "slice": slicing.renumber(step["slice"])}
    if "pixel" in found:
        voxel, order = (step["slice"], *found.pop("pixel")), slicing.order
        flipped = [size - 1 - n if flip else n for n, size, flip in zip(voxel, slicing.shape, order.flips, strict=True)]
        found["ijk"] = [flipped[axis] for axis in order.inverse.axes]
    return found


def _entry(
    index: int,
    ratings: Ratings,
    slicings: Mapping[str | None, Slicing],
    volume: Volume,
    renamed: Mapping[str, str],
    sentences: Mapping[Suspect, str],
) -> SliceEntry:
    slicing = slicings[None]
    in_stack = slicing.renumber(index)
    verdicts, centre = ratings.verdicts[in_stack], (np.array(slicing.grid.shape) - 1) / 2
    centre[slicing.axis] = index
    supports = dict.fromkeys(support for verdict in verdicts.values() for support in verdict.supports)
    return SliceEntry(
        index=index,
        position=[round(float(x), 3) for x in volume.to_lps(centre)],
        quality=ratings.slice_quality[in_stack],
        at_stake=round(ratings.at_stake[in_stack], 5),
        check=in_stack in ratings.to_check,
        diagnosis=diagnose(verdicts, slicing.sides, sentences, to_check=in_stack in ratings.to_check),
        labels={
            renamed.get(name, name): LabelEntry(status=v.status, quality=rounded(v.quality), findings=v.codes)
            for name, v in verdicts.items()
        },
        supports=[SupportEntry(case=case, index=slicings[case].renumber(n)) for case, n in supports],
    )

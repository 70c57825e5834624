"""From what an engine found to a result: sum it up, put it on the file's grid, and have its report built."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from segbanana.imaging.error_map import ErrorMaps
from segbanana.imaging.labels import Label
from segbanana.imaging.segmentation import Segmentation
from segbanana.imaging.slicing import Slicing
from segbanana.imaging.volume import Volume
from segbanana.quality.rating import Judged, summed_up
from segbanana.quality.volumes import VolumeErrors
from segbanana.report.building import RunFacts, build_report
from segbanana.session.kept import Kept
from segbanana.session.request import Request
from segbanana.session.result import Result
from segbanana.session.target import Target, WriteUp
from segbanana.session.trajectories.writing import History
from segbanana.settings import Settings
from segbanana.volume.segmented import Segmented


def finish(
    found: Segmented,
    judged: Mapping[str, Judged],
    labels: Sequence[Label],
    *,
    settings: Settings,
    target: Target | None,
    warnings: Sequence[str],
    usage: Mapping[str, Any],
    inputs: tuple[Path, ...],
    known: VolumeErrors,
    request: Request,
    initial: Path | None,
    is_check: bool = False,
) -> Result:
    query, log, slicing = found.query, found.log, found.query.slicing
    asked = target.write_up(slicing, query.window) if target else WriteUp()
    ratings = summed_up(found, judged)
    output = Segmentation(
        query.volume.grid,
        tuple(replace(label, name=asked.renamed.get(label.name, label.name)) for label in labels),
        {asked.renamed.get(name, name): each.mask.reordered(slicing.order.inverse) for name, each in judged.items()},
    )
    rated = [{"slice": n, "labels": [k], "step": "RATE", "signals": list(s)} for (k, n), s in ratings.signals.items()]
    doubts = {asked.renamed.get(name, name): doubt for name, doubt in ratings.doubts.items() if not is_check}
    is_whole = found.is_whole and not (ratings.any_failed or log.cut_short)
    doubts = doubts if is_whole else {}
    facts = RunFacts(
        # A model's folder is a path on this machine, so the report gives its name.
        settings=settings.model_dump() | {"models": dict(log.local_models)},
        revisions={**log.revisions, **asked.revisions},
        usage={**usage, **log.usage},
        input_warnings=warnings,
        run_warnings=[*log.warnings, *asked.warnings],
        steps=[*(step for roi, _ in found.rois for step in roi.trace), *rated, *log.steps],
        cut_short=log.cut_short,
        model=log.model,
        target=asked.entry,
        renamed=asked.renamed,
        is_check=is_check,
        is_guided=bool(request.marks or request.initial or request.guidance.drawn.known or request.guidance.across),
        intervals={k: known.interval(query.volume.millilitres(output.masks[k]), x) for k, x in doubts.items()},
        held_out_cases={name: known.count(name) for name in output.masks},
    )
    rois = (*found.guides, *(roi for roi, _ in found.rois))
    history = History(slicing, tuple((roi.view, each) for roi in rois for each in roi.trajectories))
    errors = ErrorMaps(slicing, {asked.renamed.get(k, k): each for k, each in ratings.errors.by_label.items()})
    report = build_report(query, found.supports, output, ratings, facts)
    keep = partial(_keep, query.volume, slicing, settings.cache_gb, {} if is_check else judged)
    return Result(query.volume, output, report, inputs, history, errors, doubts, keep, initial)


def _keep(volume: Volume, slicing: Slicing, cache_gb: float, judged: Mapping[str, Judged]) -> None:
    Kept(volume, slicing, cache_gb).put(judged)

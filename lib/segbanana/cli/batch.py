"""`segbanana batch`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from segbanana.cli import segment_options as shared
from segbanana.cli.options import (
    Channel,
    Config,
    Device,
    Model,
    Skills,
    Supports,
    parse_absent,
    parse_box,
    parse_click,
    parse_frame,
    parse_slices,
)
from segbanana.errors import InputError


def batch(
    source: Annotated[
        Path, Argument(metavar="FOLDER_OR_TABLE", help="A folder of scans, or a CSV table with an image column.")
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The folder for the labelmaps, the table and the index.")
    ],
    supports: Supports = None,
    model: Model = None,
    drawn: Annotated[
        Path | None, Option(metavar="DIR", help="Slices you drew: a labelmap for each case, under the case's name.")
    ] = None,
    masks: Annotated[
        Path | None, Option(metavar="DIR", help="Check these labelmaps, each under its case's name, and make none.")
    ] = None,
    absent: shared.Absent = None,
    click: shared.Clicks = None,
    box: shared.Boxes = None,
    label: shared.Labels = None,
    target: shared.Target = None,
    skills: Skills = None,
    slices: shared.Slices = None,
    plane: shared.Plane = "auto",
    series: shared.Series = None,
    channel: Channel = None,
    frame: shared.Frame = None,
    engine: shared.Engine = None,
    max_cost: shared.MaxCost = None,
    device: Device = None,
    config: Config = None,
    ending: Annotated[
        str | None, Option("--format", metavar="ENDING", help="Of the labelmaps, such as .seg.nrrd. Default: .nii.gz.")
    ] = None,
    workers: Annotated[int, Option(metavar="N", min=1, help="Cases at a time, on this machine.")] = 1,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers, which share your files.")
    ] = None,
    shard: Annotated[str | None, Option(metavar="I/N", help="Only the Ith of N parts, for a job array.")] = None,
    error_map: shared.ErrorMap = False,
    overwrite: shared.Overwrite = False,
) -> None:
    """Segment many scans or check their masks, and measure them in one table. The same command again resumes."""
    if scheduler and workers > 1:
        raise InputError("--workers starts workers here, and --scheduler uses a cluster's. Give one of them.")
    part, slice_range = None if shard is None else parse_shard(shard), None if slices is None else parse_slices(slices)
    given = {"series": series, "frame": frame, "absent": absent, "click": click, "box": box}
    _options(given, {})
    if masks:
        guidance = {"--drawn": drawn, "--absent": absent, "--click": click, "--box": box, "--target": target}
        _check_masks(masks, bool(supports or model), guidance | {"--slices": slices, "--engine": engine})
        drawn, engine = masks, "local"

    from segbanana.cli.batch_run import run_batch
    from segbanana.cli.display import warn_of_missing_device
    from segbanana.cohort.batch.job import Options
    from segbanana.cohort.batch.listing import list_cases
    from segbanana.cohort.batch.preparing import channels_of, prepare
    from segbanana.cohort.batch.workers import dask_workers, own_process, require_dask
    from segbanana.datasets.datastore import FINAL_LABELS
    from segbanana.engines.choice import choose_engine
    from segbanana.session.sources import Sources
    from segbanana.settings import load_settings

    settings = load_settings(config, device=device, engine=engine, max_cost=max_cost)
    on_dask = bool(scheduler) or workers > 1
    if on_dask:
        require_dask()
    if not scheduler:  # a cluster's workers have their own devices and credentials
        warn_of_missing_device(settings.device)
        choose_engine(settings).check_access()
    if not (supports or model or drawn or click or box or settings.is_hosted) and any(source.glob(f"{FINAL_LABELS}/*")):
        supports = source  # a server's study
    others = [path.resolve() for path in (output, output / "cases", supports, model, drawn) if path]
    sources = Sources.read(supports, model, channel)
    channels = channels_of(sources, supports)
    cases, warnings = list_cases(source, lambda cells: Options(**_options(given, cells)), drawn, others, channels)
    job = prepare(
        cases,
        output,
        settings,
        sources,
        supports=supports,
        model=model,
        skills=skills,
        ending=ending,
        channels=channels,
        labels=label or [],
        target=target,
        slices=slice_range,
        plane=plane,
        overwrite=overwrite,
        checks=bool(masks),
        error_map=error_map,
    )
    run_batch(job, cases, part, warnings, dask_workers(workers, scheduler) if on_dask else own_process(), output)


def _check_masks(masks: Path, can_judge: bool, guidance: Mapping[str, object]) -> None:
    if clash := [flag for flag, value in guidance.items() if value and (flag, value) != ("--engine", "local")]:
        raise InputError(f"--masks checks masks as they are, so {clash[0]} does not apply. Leave one of them out.")
    if not can_judge:
        raise InputError("Masks are checked against labelled cases or a model. Give --supports or --model.")
    if not masks.is_dir():
        raise InputError(f"{masks}: no such folder. --masks takes a folder with a labelmap for each case.")


def parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", text)
    if not match or int(match[1]) > int(match[2]) or not int(match[2]):
        raise InputError(f"--shard {text}: expected I/N, where I runs from 0 to N-1 or from 1 to N, such as 3/10.")
    return int(match[1]), int(match[2])


def _options(given: Mapping[str, Any], cells: Mapping[str, str]) -> dict[str, Any]:
    """A case's cell stands in for the option of its name. In a cell, | parts the values of an option that repeats."""
    frame = cells.get("frame", given["frame"])
    absent, clicks, boxes = (
        cells[name].split("|") if name in cells else given[name] or [] for name in ("absent", "click", "box")
    )
    return {
        "series": cells.get("series", given["series"]),
        "frame": None if frame is None else parse_frame(frame),
        "absent": parse_absent(absent),
        "clicks": [parse_click(text) for text in clicks],
        "boxes": [parse_box(text) for text in boxes],
    }

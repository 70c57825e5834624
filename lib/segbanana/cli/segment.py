"""`segbanana segment`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from segbanana.cli.options import (
    Channel,
    Config,
    Device,
    PlaneName,
    Skills,
    Supports,
    parse_absent,
    parse_box,
    parse_click,
    parse_frame,
    parse_slices,
)


def segment(
    image: Annotated[Path, Argument(metavar="IMAGE", help="The scan: NIfTI, NRRD, MHA, DICOM, PNG, JPEG or TIFF.")],
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="OUT",
            help="The labelmap; its ending picks the format. Reports go beside it. Default: IMAGE-labels.nii.gz.",
        ),
    ] = None,
    supports: Supports = None,
    drawn: Annotated[
        Path | None, Option(metavar="LABELMAP", help="Slices you drew on this scan. They are kept, and guide the rest.")
    ] = None,
    absent: Annotated[
        list[str] | None, Option(metavar="NAME:FIRST-LAST", help="Slices that do not hold a label. Repeats.")
    ] = None,
    click: Annotated[
        list[str] | None, Option(metavar="NAME:+I,J,K", help="A voxel in a structure (+) or outside it (-). Repeats.")
    ] = None,
    box: Annotated[
        list[str] | None, Option(metavar="NAME:I,J,K,I,J,K", help="Two corners of a box around a structure. Repeats.")
    ] = None,
    label: Annotated[
        list[str] | None, Option(metavar="NAME", help="A label to segment. Repeats. Default: all of them.")
    ] = None,
    target: Annotated[
        str | None, Option(metavar="TEXT", help='What to segment, in your words: "both kidneys but not the liver".')
    ] = None,
    skills: Skills = None,
    slices: Annotated[
        str | None, Option(metavar="FIRST-LAST", help="Only these slices, counted from 0 in the file's order.")
    ] = None,
    plane: Annotated[PlaneName, Option(help="The plane to slice the scan in.")] = "auto",
    series: Annotated[
        str | None, Option(metavar="NUMBER", help="One DICOM series of several: its number, UID or description.")
    ] = None,
    channel: Channel = None,
    frame: Annotated[
        str | None, Option(metavar="N|all", help="One frame of a 4D scan, from 0, or all of them.")
    ] = None,
    engine: Annotated[
        Literal["local", "gemini", "hybrid"] | None,
        Option(help="local, the default, sends nothing. gemini and hybrid send slices to Google, and work from words."),
    ] = None,
    max_cost: Annotated[
        float | None, Option(metavar="USD", min=0, help="The most that gemini or hybrid may spend. Default: 5.")
    ] = None,
    device: Device = None,
    config: Config = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace outputs that SegBanana did not write, or that were changed since.")
    ] = False,
) -> None:
    """Segment a scan from labelled cases, drawn slices, clicks, words, or several of them."""
    absent_slices, slice_range = parse_absent(absent or []), None if slices is None else parse_slices(slices)
    clicks, boxes = [parse_click(text) for text in click or []], [parse_box(text) for text in box or []]
    which = None if frame is None else parse_frame(frame)

    from segbanana.cli.display import print_frames, print_report, warn_of_missing_device
    from segbanana.cli.job import default_output, finish_frames, run_and_save, run_and_save_frames
    from segbanana.pipeline.frames import AllFrames
    from segbanana.pipeline.guidance import Box, Click
    from segbanana.pipeline.session import Session, label_paths
    from segbanana.settings import load_settings

    request: dict[str, Any] = {
        "supports": supports,
        "drawn": drawn,
        "absent": absent_slices or None,
        "clicks": [Click(*each) for each in clicks],
        "boxes": [Box(*each) for each in boxes],
        "labels": label or None,
        "target": target,
        "skills": skills,
        "slices": slice_range,
        "plane": plane,
        "series": series,
        "channel": channel,
        "settings": load_settings(config, device=device, engine=engine, max_cost=max_cost),
    }
    warn_of_missing_device(request["settings"].device)
    inputs = [path for path in (image, supports, *label_paths(drawn), config, skills) if path]
    if which == "all":
        frames = AllFrames(image, **request)
        output = output or default_output(image, frames.volumes[0], len(frames.volumes), series=series, channel=channel)
        results, saved = run_and_save_frames(frames, output, overwrite, inputs)
    else:
        session = Session(image, frame=which, **request)
        output = output or default_output(image, session.volume, series=series, channel=channel, frame=which)
        result, files = run_and_save(session, output, overwrite, inputs)
        results, saved = [result], [files]
    if len(results) == 1:
        print_report(results[0].report)
    else:
        print_frames([each.report for each in results])
    finish_frames(results, saved)

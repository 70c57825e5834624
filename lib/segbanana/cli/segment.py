"""`segbanana segment`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from segbanana.cli import segment_options as shared
from segbanana.cli.options import (
    Channel,
    Config,
    Device,
    Model,
    Names,
    Skills,
    Supports,
    Trajectories,
    parse_absent,
    parse_box,
    parse_click,
    parse_frame,
    parse_line,
    parse_names,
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
    model: Model = None,
    initial: Annotated[
        Path | None, Option(metavar="LABELMAP", help="A mask to start from, such as a saved result. It may be changed.")
    ] = None,
    drawn: Annotated[
        Path | None, Option(metavar="LABELMAP", help="Slices you drew on this scan. They are kept, and guide the rest.")
    ] = None,
    names: Names = None,
    absent: shared.Absent = None,
    click: shared.Clicks = None,
    box: shared.Boxes = None,
    scribble: Annotated[
        list[str] | None,
        Option(metavar="NAME:+I,J,K,I,J,K...", help="A line in a structure (+) or outside it (-). Repeats."),
    ] = None,
    lasso: Annotated[
        list[str] | None,
        Option(metavar="NAME:+I,J,K,I,J,K...", help="An outline on one slice, to fill (+) or erase (-). Repeats."),
    ] = None,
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
    trajectories: Trajectories = False,
    error_map: shared.ErrorMap = False,
    overwrite: shared.Overwrite = False,
) -> None:
    """Segment a scan from labelled cases, a model, drawn slices, marks, words or another mask."""
    absent_slices, slice_range = parse_absent(absent or []), None if slices is None else parse_slices(slices)
    clicks, boxes = [parse_click(text) for text in click or []], [parse_box(text) for text in box or []]
    scribbles = [parse_line(text, "--scribble") for text in scribble or []]
    lassos = [parse_line(text, "--lasso") for text in lasso or []]
    which = None if frame is None else parse_frame(frame)

    from segbanana.cli.display import print_frames, print_report, warn_of_missing_device
    from segbanana.cli.job import default_output, finish_frames, run_and_save_frames
    from segbanana.imaging.marks import Box, Click, Lasso, Scribble
    from segbanana.session.frames import Frames
    from segbanana.settings import load_settings

    settings = load_settings(config, device=device, engine=engine, max_cost=max_cost)
    warn_of_missing_device(settings.device)
    frames = Frames(
        image,
        supports=supports,
        model=model,
        initial=initial,
        drawn=drawn,
        names=parse_names(names),
        absent=absent_slices,
        clicks=[Click(*each) for each in clicks],
        boxes=[Box(*each) for each in boxes],
        scribbles=[Scribble(*each) for each in scribbles],
        lassos=[Lasso(*each) for each in lassos],
        labels=label,
        target=target,
        skills=skills,
        slices=slice_range,
        plane=plane,
        series=series,
        channel=channel,
        frame=which,
        settings=settings,
        error_map=error_map,
    )
    chosen = {"series": series, "channel": channel, "frame": None if which == "all" else which}
    output = output or default_output(image, frames.volumes[0], len(frames.volumes), **chosen)
    inputs = [path for path in (config, skills) if path]
    results, saved = run_and_save_frames(frames, output, overwrite, inputs, trajectories=trajectories)
    if len(results) == 1:
        print_report(results[0].report)
    else:
        print_frames([each.report for each in results])
    finish_frames(results, saved)

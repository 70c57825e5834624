"""`segbanana check`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from segbanana.cli import segment_options as shared
from segbanana.cli.options import Channel, Config, Device, Model, Names, Supports, parse_names


def check(
    image: Annotated[Path, Argument(metavar="IMAGE", help="The scan.")],
    labelmap: Annotated[
        Path, Argument(metavar="LABELMAP", help="Its mask, from any tool or person. It is not changed.")
    ],
    output: Annotated[
        Path,
        Option("--output", "-o", metavar="REPORT.json", help="The report. Its page goes beside it, as REPORT.html."),
    ],
    supports: Supports = None,
    model: Model = None,
    label: Annotated[list[str] | None, Option(metavar="NAME", help="A label to check. Repeats. Default: all.")] = None,
    names: Names = None,
    plane: shared.Plane = "auto",
    series: shared.Series = None,
    channel: Channel = None,
    frame: Annotated[int | None, Option(metavar="N", min=0, help="One frame of a 4D scan, from 0.")] = None,
    device: Device = None,
    config: Config = None,
    error_map: shared.ErrorMap = False,
    overwrite: shared.Overwrite = False,
) -> None:
    """Say where a mask from elsewhere is likely to be wrong, judged against labelled cases or a model."""
    from segbanana.cli.display import print_report, progress_bar, say, warn_of_missing_device
    from segbanana.session.checking import Checking
    from segbanana.session.outputs import shown_path
    from segbanana.session.report_files import check_report_files, write_report_files
    from segbanana.settings import OFFLINE_ENGINE, load_settings

    settings = load_settings(config, device=device, engine=OFFLINE_ENGINE)
    warn_of_missing_device(settings.device)
    inputs = [path for path in (image, labelmap, supports, model, config) if path]
    check_report_files(output, error_map, overwrite, inputs)
    part = {"series": series, "channel": channel, "frame": frame, "names": parse_names(names)}
    session = Checking(
        image, labelmap=labelmap, supports=supports, model=model, labels=label, plane=plane, settings=settings, **part
    )
    with progress_bar() as context:
        result = session.run(context)
    check_report_files(output, error_map, overwrite, inputs)
    json, html, *errors = (shown_path(path, result.volume) for path in write_report_files(result, output, error_map))
    print_report(result.report)
    say(f"\nReport    {html}\n          {json}" + "".join(f"\nError map {each}" for each in errors))
    for warning in result.report["warnings"]:
        say(f"Warning: {warning}", "yellow", stderr=True)

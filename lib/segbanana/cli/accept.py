"""`segbanana accept`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from segbanana.cli import segment_options as shared
from segbanana.cli.options import Channel, Config, Device, Names, parse_names

_ORIGINS = {
    "drawn": "drawn by a person",
    "corrected": "SegBanana's result, corrected or guided by a person",
    "unchanged": "SegBanana's result, unchanged",
}


def accept(
    image: Annotated[Path, Argument(metavar="IMAGE", help="The scan.")],
    labelmap: Annotated[Path, Argument(metavar="LABELMAP", help="Its labels, as you want them to stay.")],
    supports: Annotated[
        Path, Option(metavar="DIR", help="The folder of labelled cases, or a server's study. It is made if need be.")
    ],
    name: Annotated[str | None, Option("--name", metavar="CASE", help="The case's name. Default: the scan's.")] = None,
    names: Names = None,
    absent: Annotated[
        list[str] | None, Option(metavar="NAME", help="A structure that this scan does not have. Repeats.")
    ] = None,
    partial: Annotated[
        bool | None, Option("--partial/--complete", help="Whether only the slices that show a label were labelled.")
    ] = None,
    origin: Annotated[
        Literal["drawn", "corrected", "unchanged"] | None,
        Option(help="How the labels came about. Default: told from the report beside them."),
    ] = None,
    check: Annotated[bool, Option(help="Whether to check the labels against the other cases first.")] = True,
    series: shared.Series = None,
    channel: Channel = None,
    frame: Annotated[int | None, Option(metavar="N", min=0, help="One frame of a 4D scan, from 0.")] = None,
    device: Device = None,
    config: Config = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier label of this scan.")] = False,
) -> None:
    """Add a finished case to the labelled ones. It guides the next runs, and a batch measures it as it is."""
    from segbanana.cli.display import progress_bar, say, warn_of_missing_device
    from segbanana.cohort import accepting
    from segbanana.imaging.io.choice import Choice
    from segbanana.settings import OFFLINE_ENGINE, load_settings

    settings = load_settings(config, device=device, engine=OFFLINE_ENGINE)
    warn_of_missing_device(settings.device)
    choice = Choice(series, channel, frame)
    offer = accepting.Offer(image, labelmap, choice, name, parse_names(names), absent or (), partial, origin)
    with progress_bar() as context:
        done = accepting.accept(offer, supports, settings if check else None, overwrite, context)
    case, count = done.case, f"{done.cases} labelled case{'s' * (done.cases != 1)}"
    if done.labelmap is None:
        say(f"{case.id} was accepted before, with the same labels. {supports} has {count}.")
        return
    say(f"Accepted {case.id}, as {_ORIGINS[case.origin or 'drawn']}: {', '.join(case.coverage)}.")
    if done.replaced:
        say(f"Its earlier labels are in {done.replaced}.")
    if check and not done.doubts:
        say("The check found nothing." if done.doubts == [] else "It was not checked, as no other case can judge it.")
    say(f"{supports} now has {count}.")
    remedy = " Look at them. If you correct them, accept the case again with --overwrite."
    for warning in (*done.warnings, *(each + remedy for each in done.doubts or ())):
        say(f"Warning: {warning}", "yellow", stderr=True)

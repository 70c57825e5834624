"""`segbanana calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from segbanana.cli.options import Channel, Config, Device, PlaneName
from segbanana.errors import InputError


def calibrate(
    supports: Annotated[Path, Option(metavar="DIR", help="A folder of three or more labelled cases.")],
    plane: Annotated[PlaneName, Option(help="The plane that later runs will slice in.")] = "auto",
    channel: Channel = None,
    device: Device = None,
    config: Config = None,
    trajectories: Annotated[
        Path | None, Option(metavar="DIR", help="Fit on what evaluate --trajectories exported there, and run nothing.")
    ] = None,
) -> None:
    """Teach the critic on your supports, so that later runs with them estimate Dice better."""
    from segbanana.cli.display import progress_bar, say, warn_of_missing_device
    from segbanana.datasets.folder import read_supports
    from segbanana.evaluation.folds import shown_labels
    from segbanana.quality.calibration import LEAST_CASES, LEAST_SAMPLES
    from segbanana.session import calibrating
    from segbanana.settings import load_settings

    settings = load_settings(config, device=device, engine="local")
    warn_of_missing_device(settings.device)
    cases = read_supports(supports, channel=channel)

    def warn(warning: str) -> None:
        say(f"Warning: {warning}", "yellow", stderr=True)

    for warning in cases.warnings:
        warn(warning)
    with progress_bar() as context:
        labels = calibrating.calibrate(
            cases, plane=plane, settings=settings, context=context, trajectories=trajectories, warn=warn
        )
    if not labels:
        raise InputError(
            f"{trajectories or supports}: calibrating needs {LEAST_SAMPLES} segmented slices, "
            f"from {LEAST_CASES} or more scans. A 2D image counts once for each label. Label more cases."
        )
    say(f"Calibrated for {', '.join(labels)}. Runs with these supports and settings use it from now on.")
    shown = shown_labels(cases.cases, [label.name for label in cases.labels])
    if left := ", ".join(sorted(set(shown) - set(labels))):
        warn(f"no fold found {left}, so runs that include it are not calibrated.")

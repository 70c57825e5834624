"""`segbanana calibrate`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from segbanana.cli.options import Config
from segbanana.errors import InputError


def calibrate(
    supports: Annotated[Path, Option(metavar="DIR", help="A folder of three or more labelled cases.")],
    plane: Annotated[
        Literal["auto", "axial", "coronal", "sagittal"], Option(help="The plane that later runs will slice in.")
    ] = "auto",
    channel: Annotated[int | None, Option(metavar="N", min=0, help="One channel of several, from 0.")] = None,
    device: Annotated[Literal["auto", "cpu", "cuda", "mps"] | None, Option(help="Where the models run.")] = None,
    config: Config = None,
) -> None:
    """Teach the critic on your supports, so that later runs with them estimate Dice better."""
    from segbanana.cli.display import progress_bar, say, warn_of_missing_device
    from segbanana.pipeline import trials
    from segbanana.pipeline.calibration import LEAST_CASES, LEAST_SAMPLES
    from segbanana.settings import load_settings
    from segbanana.supports.folder import read_supports

    settings = load_settings(config, device=device, engine="local")
    warn_of_missing_device(settings.device)
    cases = read_supports(supports, channel=channel)
    for warning in cases.warnings:
        say(f"Warning: {warning}", "yellow", stderr=True)
    with progress_bar() as context:
        labels = trials.calibrate(cases, plane=plane, settings=settings, context=context)
    if not labels:
        raise InputError(
            f"{supports}: calibrating needs {LEAST_SAMPLES} segmented slices, from {LEAST_CASES} or more scans. "
            "A 2D image counts once for each label. Label more cases."
        )
    say(f"Calibrated for {', '.join(labels)}. Runs with these supports and settings use it from now on.")
    shown = {name for case in cases.cases for name in case.coverage if case.segmentation.masks[name].inside.size}
    if left := ", ".join(sorted(shown - set(labels))):
        say(f"Warning: no trial found {left}, so runs that include it are not calibrated.", "yellow", stderr=True)

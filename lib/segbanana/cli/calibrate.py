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
    from segbanana.settings import load_settings

    settings = load_settings(config, device=device, engine="local")
    warn_of_missing_device(settings.device)
    with progress_bar() as context:
        labels = trials.calibrate(supports, plane=plane, channel=channel, settings=settings, context=context)
    if not labels:
        raise InputError(f"{supports}: too few slices were segmented to calibrate on. Label more cases.")
    say(f"Calibrated for {', '.join(labels)}. Runs with these supports and settings use it from now on.")

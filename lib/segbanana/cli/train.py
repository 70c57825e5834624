"""`segbanana train`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from segbanana.cli.options import Channel, Config, Device, Minutes, Seed, Steps


def train(
    supports: Annotated[Path, Option(metavar="DIR", help="A folder of labelled cases. They may be partly labelled.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="MODEL", help="The model's folder. If it holds one, training goes on.")
    ],
    unlabelled: Annotated[
        Path | None, Option(metavar="DIR", help="More scans of the study, to learn from too.")
    ] = None,
    minutes: Minutes = None,
    steps: Steps = None,
    seed: Seed = 0,
    channel: Channel = None,
    device: Device = None,
    config: Config = None,
) -> None:
    """Fit a network to your cases, which then labels the rest of the study quickly."""
    from rich.table import Table

    from segbanana.cli.display import console, progress_bar, say
    from segbanana.models.fitted.card import expectation, shown_dice
    from segbanana.models.fitted.folder import MANIFEST, PREVIOUS, read_model
    from segbanana.settings import OFFLINE_ENGINE, load_settings
    from segbanana.training import training

    settings = load_settings(config, device=device, engine=OFFLINE_ENGINE)
    if (output / MANIFEST).exists():
        say(f"Going on from the model in {output}.", stderr=True)
    try:
        with progress_bar() as context:
            trained = training.train(
                supports,
                output=output,
                unlabelled=unlabelled,
                minutes=minutes,
                steps=steps,
                seed=seed,
                channel=channel,
                settings=settings,
                context=context,
            )
    except KeyboardInterrupt:
        if (output / MANIFEST).exists():
            say(f"{output} holds the model so far. The same command goes on from it.", stderr=True)
        raise
    for warning in trained.warnings:
        say(f"Warning: {warning}", "yellow", stderr=True)
    table = Table("Label", "Expected Dice", box=None, pad_edge=False)
    for name, dice in trained.expected_dice.items():
        table.add_row(name, shown_dice(dice))
    console().print(table)
    say(f"\n{expectation(read_model(output).manifest)}")
    say(f"\nModel  {output}, after {trained.steps:,} steps. Give it to `segment` or `batch` as --model.")
    if (output / PREVIOUS).exists():
        say(f"The model before it is kept in {output / PREVIOUS}.")

"""`segbanana download`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from segbanana.cli.options import Config


def download(
    folder: Annotated[Path, Argument(metavar="DIR", help="Gets the weights and a settings file. Copy it as a whole.")],
    config: Config = None,
) -> None:
    """Put the models' weights in a folder, for machines without a network."""
    from segbanana.cli.display import say
    from segbanana.models.offline import SETTINGS_NAME, copy_models
    from segbanana.settings import load_settings

    for weights, size in copy_models(load_settings(config).models, folder):
        say(f"{weights.name} ({weights.revision[:12]}), {size / 1e6:.0f} MB")
    say(f"\nCopy {folder} to the other machine. There, give its {SETTINGS_NAME} as --config.")

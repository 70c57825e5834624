"""`segbanana serve`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from segbanana.cli.options import Config, Supports
from segbanana.training.budget import DEFAULT_MINUTES


def serve(
    studies: Annotated[str, Option(metavar="DIR_OR_URL", help="The folder of scans to serve, or a DICOMweb URL.")],
    supports: Supports = None,
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="NUMBER", min=1, max=65535, help="The port to listen on.")] = 8000,
    config: Config = None,
    allow_engine: Annotated[
        list[str] | None, Option(metavar="NAME", help="Let clients choose gemini or hybrid, which send images out.")
    ] = None,
    max_cost: Annotated[float | None, Option(metavar="USD", help="The most that one hosted job may spend.")] = None,
    allow_origin: Annotated[
        list[str] | None, Option(metavar="URL", help="Let web pages from this origin use the server.")
    ] = None,
    tls_cert: Annotated[Path | None, Option(metavar="FILE", help="Serve HTTPS with this PEM certificate.")] = None,
    tls_key: Annotated[Path | None, Option(metavar="FILE", help="The certificate's key.")] = None,
    no_auto_train: Annotated[
        bool, Option("--no-auto-train", envvar="SEGBANANA_NO_AUTO_TRAIN", help="Train only when someone asks for it.")
    ] = False,
    train_minutes: Annotated[float, Option(metavar="N", help="How long each training lasts.")] = DEFAULT_MINUTES,
) -> None:
    """Serve SegBanana to 3D Slicer and other MONAI Label clients."""
    from segbanana.cli.display import say, warn_of_missing_device
    from segbanana.server.launch import Launch
    from segbanana.settings import load_settings

    engines, origins = tuple(allow_engine or ()), tuple(allow_origin or ())
    training = not no_auto_train, train_minutes
    launch = Launch(studies, host, port, supports, config, engines, max_cost, origins, tls_cert, tls_key, *training)
    launch.check()
    warn_of_missing_device(load_settings(config).device)
    if warning := launch.warning():
        say(f"Warning: {warning}", "yellow", stderr=True)
    say(f"Starting MONAI Label at {launch.url}. Ctrl-C stops it.", stderr=True)
    launch.serve()

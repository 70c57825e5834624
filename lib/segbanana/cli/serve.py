"""`segbanana serve`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from segbanana.cli.options import Config, Supports


def serve(
    studies: Annotated[Path, Option(metavar="DIR", help="The folder of scans to serve.")],
    supports: Supports = None,
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="NUMBER", min=1, max=65535, help="The port to listen on.")] = 8000,
    config: Config = None,
) -> None:
    """Serve SegBanana to 3D Slicer and other MONAI Label clients."""
    from segbanana.cli.display import say
    from segbanana.server.launch import check_start, is_loopback, run_server

    check_start(studies, supports, config, host, port)
    if not is_loopback(host):
        say(f"Warning: whoever can reach {host}:{port} can read and change the studies.", "yellow", stderr=True)
    say(f"Starting MONAI Label at http://{host}:{port}. Ctrl-C stops it.", stderr=True)
    run_server(studies, supports, config, host, port)

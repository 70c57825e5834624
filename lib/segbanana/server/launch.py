"""Start MONAI Label with our app, from wherever SegBanana is installed."""

import ipaddress
import logging
import socket
import tempfile
from importlib import resources
from importlib.util import find_spec
from pathlib import Path

from segbanana.errors import InputError, SegBananaError
from segbanana.settings import load_settings
from segbanana.supports.folder import read_supports


def check_start(studies: Path, supports: Path | None, config: Path | None, host: str, port: int) -> None:
    """Find now what MONAI Label would report much later, and as a traceback."""
    if not studies.is_dir():
        raise InputError(f"{studies} is not a folder. Give --studies the folder that holds the scans.")
    load_settings(config)
    if supports:
        read_supports(supports)
    if find_spec("monailabel") is None:
        raise SegBananaError(
            'MONAI Label is not installed. In a clone of SegBanana, on Python 3.11 or 3.12: pip install ".[server]"'
        )
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise InputError(f"Cannot listen on {host}:{port}: {cause}. Choose another --port or --host.") from error


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def run_server(studies: Path, supports: Path | None, config: Path | None, host: str, port: int) -> None:
    """Serve in this process, so that stopping it stops the server."""
    from monailabel.main import Main

    # MONAI Label writes into its app's folder, which therefore cannot be the installed one.
    with tempfile.TemporaryDirectory(prefix="segbanana-app-", ignore_cleanup_errors=True) as app:
        (Path(app) / "main.py").write_bytes((resources.files("segbanana.monailabel_app") / "main.py").read_bytes())
        arguments = ["start_server", f"--app={app}", f"--studies={studies}", f"--host={host}", f"--port={port}"]
        for key, path in {"supports": supports, "config": config}.items():
            if path:
                arguments += ["--conf", key, str(path.resolve())]
        launcher = Main(loglevel=logging.WARNING)  # otherwise it lists every argument first
        launcher.action_start_server(launcher.args_parser().parse_args(arguments))

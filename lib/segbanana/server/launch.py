"""Start MONAI Label with our app, from wherever SegBanana is installed."""

import ipaddress
import logging
import re
import socket
import ssl
import tempfile
from dataclasses import dataclass
from importlib import resources
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from segbanana.datasets.dataset_json import read_dataset_json
from segbanana.datasets.folder import read_supports
from segbanana.errors import InputError, SegBananaError
from segbanana.server.policy import Policy
from segbanana.training.budget import DEFAULT_MINUTES


@dataclass(frozen=True)
class Launch:
    studies: str
    """A folder, or a DICOMweb URL."""
    host: str
    port: int
    supports: Path | None = None
    config: Path | None = None
    engines: tuple[str, ...] = ()
    max_cost: float | None = None
    origins: tuple[str, ...] = ()
    certificate: Path | None = None
    key: Path | None = None
    auto_train: bool = True
    train_minutes: float = DEFAULT_MINUTES

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.certificate else 'http'}://{host}:{self.port}"

    def check(self) -> None:
        """Find now what MONAI Label would report much later, and as a traceback."""
        self._check_studies()
        Policy.of(self.config, self.engines, self.max_cost, self.auto_train, self.train_minutes)
        for origin in self.origins:
            web_origin(origin)
        if self.supports:
            read_supports(self.supports)
        if self.certificate or self.key:
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.certificate or "", self.key, password="")
            except OSError as error:
                raise InputError(
                    f"--tls-cert {self.certificate} and --tls-key {self.key} cannot be used ({error.strerror}). "
                    "Give a PEM certificate and its unencrypted key."
                ) from error
        if find_spec("monailabel") is None:
            raise SegBananaError(
                'MONAI Label is not installed. In a clone of SegBanana, on Python 3.11 or 3.12: pip install ".[server]"'
            )
        try:
            family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
            socket.create_server((self.host, self.port), family=family).close()
        except OSError as error:
            cause = str(error.strerror).partition(" (while")[0]
            raise InputError(f"Cannot listen on {self.url}: {cause}. Choose another --port or --host.") from error

    def warning(self) -> str | None:
        from monailabel.config import settings

        if is_loopback(self.host):
            return None
        if not settings.MONAI_LABEL_AUTH_ENABLE:
            return f"there is no login, so whoever can reach {self.url} can read and change the studies."
        return None if self.certificate else "passwords and scans cross the network unencrypted. Give --tls-cert."

    def serve(self) -> None:
        """In this process, so that stopping it stops the server."""
        from monailabel.main import Main

        # MONAI Label writes into its app's folder, which therefore cannot be the installed one.
        with tempfile.TemporaryDirectory(prefix="segbanana-app-", ignore_cleanup_errors=True) as app:
            main = resources.files("segbanana.monailabel_app") / "main.py"
            (Path(app) / "main.py").write_bytes(main.read_bytes())
            options = {"app": app, "studies": self.studies, "host": self.host, "port": self.port}
            options |= {"ssl_certfile": self.certificate, "ssl_keyfile": self.key}
            arguments = ["start_server", *(f"--{key}={value}" for key, value in options.items() if value)]
            conf = {
                "supports": self.supports and self.supports.resolve(),
                "config": self.config,
                "engines": ",".join(self.engines) or None,
                "max_cost": self.max_cost,
                "origins": ",".join(self.origins) or None,
                "auto_train": str(self.auto_train).lower(),
                "train_minutes": self.train_minutes,
            }
            for key, value in conf.items():
                arguments += [] if value is None else ["--conf", key, str(value)]
            launcher = Main(loglevel=logging.WARNING)  # otherwise it lists every argument first
            launcher.action_start_server(launcher.args_parser().parse_args(arguments))

    def _check_studies(self) -> None:
        if is_url(self.studies):
            if urlsplit(self.studies).username:
                raise InputError(
                    "--studies has a login in its URL, which would be logged. "
                    "Put it in MONAI_LABEL_DATASTORE_USERNAME and MONAI_LABEL_DATASTORE_PASSWORD."
                )
        elif not self.studies or not Path(self.studies).is_dir():
            raise InputError(f"{self.studies} is not a folder. Give --studies the folder of scans, or a DICOMweb URL.")
        elif Path(self.studies, "images").is_dir() and any(Path(self.studies).glob("labels/*.*")):
            raise InputError(
                f"{self.studies} is a folder of labelled cases. Give it as --supports, and the scans as --studies."
            )
        elif (table := Path(self.studies, "dataset.json")).exists():
            read_dataset_json(table)


def is_url(studies: str) -> bool:
    return studies.startswith(("http://", "https://"))


def web_origin(text: str) -> str:
    """As a browser sends it."""
    if not re.fullmatch(r"https?://[\w.:\[\]-]+", origin := text.lower().rstrip("/")):
        raise InputError(f"--allow-origin {text}: expected a scheme and a host, such as https://viewer.example.")
    return origin


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"

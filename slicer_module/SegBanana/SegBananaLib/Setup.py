"""Build the private environment. It runs on a thread, and a step that was cut short is simply done again."""

from __future__ import annotations

import contextlib
import json
import os
import platform
import shutil
import sys
import tarfile
import threading
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from .Errors import Cancelled, LargeDownload, SegBananaError
from .Installation import IS_WINDOWS, MODULE, Installation, system
from .Packages import UV, pipSettings, uvEnvironment
from .Process import Process

PYTHONS = ">=3.11,<3.13"
"""What MONAI Label runs on."""
BUNDLE = "segbanana-offline.tar"
NEEDED_BYTES = 4 << 30
OFFER = (
    "This downloads about 1 GB, and takes under 3 GB in {folder}. With an NVIDIA GPU, expect 4 GB and 8 GB.\n\n"
    "It fetches Python, the server's packages, PyTorch and four open models. Slicer is not changed. No scan is sent."
)
NETWORK = "Check the network, or set a proxy under Server. Then try again: what has arrived is kept."


class Setup:
    def __init__(
        self,
        installation: Installation,
        variables: Mapping[str, str],
        report: Callable[[str, float], None],
        cancelled: threading.Event,
        proxy: str = "",
    ) -> None:
        """`variables` are those from before Slicer started: its own would break any other Python."""
        self._own, self._report, self._cancelled = installation, report, cancelled
        self._downloads = installation.folder / "downloads"
        self._uv = installation.folder / "uv" / "bin" / ("uv.exe" if IS_WINDOWS else "uv")
        # On Windows and macOS, getproxies gives the system's.
        found = {"http": proxy, "https": proxy} if proxy else urllib.request.getproxies()
        self._proxies = {f"{key}_proxy": found[key] for key in ("http", "https") if key in found}
        self._proxies.update({key.upper(): value for key, value in self._proxies.items()})
        self._variables = {
            **{key: value for key, value in variables.items() if key not in ("PYTHONPATH", "PYTHONHOME")},
            **self._proxies,
            "UV_CACHE_DIR": str(self._downloads / "packages"),
            "UV_PYTHON_INSTALL_DIR": str(installation.folder / "python"),
            "UV_NO_CONFIG": "1",
        }

    def install(self, offline: Path | None = None, allowLarge: bool = False) -> None:
        own = self._own
        if own.source is None:
            raise SegBananaError("This copy of the module holds no server. Install the extension, or name a Python.")
        with self._writing():
            own.folder.mkdir(parents=True, exist_ok=True)
            if not own.python.exists() and shutil.disk_usage(own.folder).free < NEEDED_BYTES:
                raise SegBananaError(f"The disk of {own.folder} has under 4 GB free. Make room, and try again.")
            if offline:
                self._unpack(offline / BUNDLE)
            else:
                self._fetch(allowLarge)
            own.receipt.unlink(missing_ok=True)
            self._step("Installing the server", 0.45)
            options = ["--no-deps", "--offline"] if offline else ["--excludes", MODULE / "Resources" / "unused.txt"]
            self._must(self._pip(f"{own.source}[server]", "--reinstall-package", "segbanana", *options))
            self._step("Fetching the models", 0.7)
            if not (offline or own.config.exists()):
                hub = {**self._variables, "HF_HUB_CACHE": str(self._downloads / "models")}
                self._must(self._run(own.python, "-m", "segbanana", "download", own.models, variables=hub))
            self._step("Trying the server", 0.85)
            sample = self._run(own.python, "-m", "segbanana", "demo", "--study", "-o", own.sample)
            self._must(sample, "Remove SegBanana under Server, and set it up again.")
            version = self._run(
                own.python, "-c", "import monailabel, sys, torch; print('%d.%d' % sys.version_info[:2])"
            )
            self._must(version, "Remove SegBanana under Server, and set it up again.")
            own.note(version.said(1))
            shutil.rmtree(self._downloads, ignore_errors=True)

    def save(self, folder: Path) -> Path:
        """One file, since a memory stick keeps neither links nor the right to run a program."""
        own, part = self._own, folder / f"{BUNDLE}.part"
        if own.state != "ready":
            raise SegBananaError("Set SegBanana up on this computer first.")

        def portable(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
            self._check()
            return None if member.issym() and Path(member.linkname).is_absolute() else member

        self._step("Saving the server", 0.5)
        with self._writing():
            try:
                with tarfile.open(part, "w") as bundle:
                    for name in ("installed.json", "uv", "python", "environment", "models"):
                        if (own.folder / name).exists():
                            bundle.add(own.folder / name, name, filter=portable)
                return part.replace(folder / BUNDLE)
            finally:
                part.unlink(missing_ok=True)

    def _fetch(self, allowLarge: bool) -> None:
        own, pip = self._own, [sys.executable, "-m", "pip"]
        inSlicer = {**os.environ, **self._proxies}
        self._step("Fetching the installer", 0.02)
        listing = self._run(*pip, "config", "list", variables=inSlicer)
        self._variables = uvEnvironment(pipSettings(listing.said(1000)), self._variables)
        if not self._uv.exists():
            self._must(self._run(*pip, "install", "--upgrade", "--target", self._uv.parents[1], UV, variables=inSlicer))
        self._step("Fetching Python", 0.08)
        if not own.python.exists():
            venv = [self._uv, "venv", "--clear", own.environment, "--python"]
            # Under Rosetta, Slicer takes an Apple chip for Intel's, and PyTorch has no build for that.
            wanted = "cpython-3.12-macos-aarch64" if "ARM64" in platform.version() else "3.12"
            if self._run(*venv, wanted, "--managed-python").status:
                self._must(self._run(*venv, PYTHONS, "--no-python-downloads"))
        # It comes first, or the next step would take the package index's, which on Linux is for NVIDIA's GPUs.
        self._step("Fetching PyTorch", 0.15)
        has = self._run(self._uv, "pip", "show", "--python", own.python, "torch").status == 0
        has = has or self._pip("torch", "--torch-backend=auto").status == 0
        has = has or self._pip("torch", "--no-deps", "--no-index").status == 0  # from pip's find-links
        if not (has or allowLarge or sys.platform != "linux"):
            raise LargeDownload("PyTorch's own site cannot be reached. The other build takes 3 GB more to download.")

    def _unpack(self, path: Path) -> None:
        own = self._own
        self._step("Unpacking the server", 0.1)
        try:
            with tarfile.open(path) as bundle:
                receipt = bundle.extractfile("installed.json")
                noted = json.load(receipt) if receipt else {}
                if noted["system"] != system():
                    raise SegBananaError(f"{path} is for {noted['system']}. Save one on a computer like this one.")
                own.remove()
                for member in bundle:
                    self._check()
                    if member.name != "installed.json":
                        bundle.extract(member, own.folder)
        except (FileNotFoundError, tarfile.TarError, KeyError, ValueError):
            raise SegBananaError(f"{path} is missing or incomplete. Save it again on a connected computer.") from None
        venv = [self._uv, "venv", "--allow-existing", "--offline", own.environment, "--python", noted["python"]]
        self._must(self._run(*venv), f"Install Python {noted['python']} on this computer, and try again.")

    def _pip(self, *arguments: object) -> Process:
        return self._run(self._uv, "pip", "install", "--python", self._own.python, *arguments)

    def _run(self, *command: object, variables: Mapping[str, str] | None = None) -> Process:
        self._check()
        process = Process(command, variables or self._variables, self._own.folder / "setup.log")
        try:
            while process.status is None:
                self._check(0.1)
        finally:
            process.stop()
        return process

    def _must(self, process: Process, remedy: str = NETWORK) -> None:
        if process.status:
            raise SegBananaError(f"{self._stage} failed. {remedy}\n\n{process.said()}")

    def _step(self, stage: str, fraction: float) -> None:
        self._stage = stage
        self._report(stage, fraction)

    def _check(self, seconds: float = 0) -> None:
        if self._cancelled.wait(seconds):
            raise Cancelled

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        with _ALONE:  # a cancelled set-up may still be ending its process
            try:
                yield
            except OSError as error:
                where = error.filename or self._own.folder
                raise SegBananaError(f"Cannot write {where}: {error.strerror}. Check its free space.") from None


_ALONE = threading.Lock()

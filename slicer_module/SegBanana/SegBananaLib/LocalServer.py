"""`segbanana serve` as a child process, in a Python environment outside Slicer."""

from __future__ import annotations

import atexit
import contextlib
import socket
import tempfile
import threading
import time
from collections.abc import Mapping
from pathlib import Path

from .Errors import Cancelled, SegBananaError
from .Process import Process

START_S = 600.0
INTERPRETERS = ("bin/python", "Scripts/python.exe", "python.exe", "python")


class LocalServer:
    def __init__(
        self, environment: str, studies: str, supports: str, variables: Mapping[str, str], config: Path | None = None
    ) -> None:
        python = _interpreter(environment)
        self.studies = _folder(studies, "the scans")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        command = [python, "-m", "segbanana", "serve", f"--studies={self.studies}", f"--port={self._port}"]
        if supports.strip():
            command.append(f"--supports={_folder(supports, 'labelled cases')}")
        command += [f"--config={config}"] * bool(config)
        self._scratch = tempfile.TemporaryDirectory(prefix="segbanana-server-")
        self._process = Process(command, variables, Path(self._scratch.name, "server.log"))
        atexit.register(self.stop)  # for scripts that end without `close`

    @property
    def isRunning(self) -> bool:
        return self._process.status is None

    def waitUntilListening(self, cancelled: threading.Event) -> None:
        deadline = time.monotonic() + START_S
        while self.isRunning and time.monotonic() < deadline:
            if cancelled.wait(0.25):
                raise Cancelled
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._port), timeout=1):
                return
        lastWords = self._process.said()
        if "No module named segbanana" in lastWords:
            raise SegBananaError("SegBanana is not installed in that Python environment. Choose the one that has it.")
        raise SegBananaError(f"The server did not start. It said:\n{lastWords}")

    def stop(self) -> None:
        self._process.stop()
        with contextlib.suppress(OSError):
            self._scratch.cleanup()


def _interpreter(environment: str) -> str:
    # Not resolved: a virtual environment's python is a link to one outside it.
    path = Path(environment.strip()).expanduser().absolute()
    for candidate in (path, *(path / name for name in INTERPRETERS)) if environment.strip() else ():
        if candidate.is_file():
            return str(candidate)
    raise SegBananaError(f'"{environment}" holds no Python. Choose the environment in which SegBanana is installed.')


def _folder(text: str, contents: str) -> Path:
    path = Path(text.strip()).expanduser()
    if not (text.strip() and path.is_dir()):
        raise SegBananaError(f'"{text}" is not a folder. Choose the folder that holds {contents}.')
    return path.resolve()

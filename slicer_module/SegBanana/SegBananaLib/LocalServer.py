"""`segbanana serve` as a child process, in a Python environment outside Slicer."""

from __future__ import annotations

import atexit
import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from pathlib import Path

from .Errors import Cancelled, SegBananaError

START_S = 600.0
STOP_S = 5.0
INTERPRETERS = ("bin/python", "Scripts/python.exe", "python.exe", "python")


class LocalServer:
    def __init__(self, environment: str, studies: str, supports: str, variables: Mapping[str, str]) -> None:
        python = _interpreter(environment)
        self.studies = _folder(studies, "the scans")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        command = [python, "-m", "segbanana", "serve", f"--studies={self.studies}", f"--port={self._port}"]
        if supports.strip():
            command.append(f"--supports={_folder(supports, 'labelled cases')}")
        # An empty working folder, where nothing shadows the package; and a log file, since an unread pipe fills up.
        self._scratch = tempfile.TemporaryDirectory(prefix="segbanana-server-")
        self._log = Path(self._scratch.name, "server.log")
        try:
            with self._log.open("wb") as log:
                self._process = subprocess.Popen(
                    command,
                    cwd=self._scratch.name,
                    env={**variables, "PYTHONIOENCODING": "utf-8"},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                    creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                )
        except OSError as error:
            self._scratch.cleanup()
            raise SegBananaError(f"Cannot run {python}: {error.strerror}. Choose another environment.") from None
        atexit.register(self.stop)  # for scripts that end without `close`

    @property
    def isRunning(self) -> bool:
        return self._process.poll() is None

    def waitUntilListening(self, cancelled: threading.Event) -> None:
        deadline = time.monotonic() + START_S
        while self.isRunning and time.monotonic() < deadline:
            if cancelled.wait(0.25):
                raise Cancelled
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._port), timeout=1):
                return
        lastWords = "\n".join(self._log.read_text("utf-8", "replace").strip().splitlines()[-4:])
        if "No module named segbanana" in lastWords:
            raise SegBananaError("SegBanana is not installed in that Python environment. Choose the one that has it.")
        raise SegBananaError(f"The server did not start. It said:\n{lastWords}")

    def stop(self) -> None:
        """End the server and its children. Takes STOP_S seconds if it will not go."""
        if self.isRunning:
            if sys.platform == "win32":
                # There, an environment's python.exe only launches the real one.
                command = ["taskkill", "/F", "/T", "/PID", str(self._process.pid)]
                subprocess.run(command, capture_output=True, creationflags=subprocess.CREATE_NO_WINDOW)
            else:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self._process.pid, signal.SIGTERM)
                    try:
                        self._process.wait(STOP_S)
                    except subprocess.TimeoutExpired:
                        os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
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

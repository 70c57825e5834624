"""A child process with its log, in a Python environment outside Slicer."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from .Errors import SegBananaError

STOP_S = 5.0


class Process:
    def __init__(self, command: Sequence[object], variables: Mapping[str, str], log: Path) -> None:
        """It works in the log's folder, where nothing may shadow a package. An unread pipe would fill up."""
        self._log = log
        try:
            with log.open("wb") as output:
                self._process = subprocess.Popen(
                    [str(each) for each in command],
                    cwd=log.parent,
                    env={**variables, "PYTHONIOENCODING": "utf-8"},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                    creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                )
        except OSError as error:
            raise SegBananaError(f"Cannot run {command[0]}: {error.strerror}.") from None

    @property
    def status(self) -> int | None:
        """None while it runs."""
        return self._process.poll()

    def said(self, lines: int = 4) -> str:
        return "\n".join(self._log.read_text("utf-8", "replace").strip().splitlines()[-lines:])

    def stop(self) -> None:
        """End it and its children. Takes STOP_S seconds if it will not go."""
        if self.status is not None:
            return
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

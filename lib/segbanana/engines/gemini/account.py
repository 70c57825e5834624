"""One cost cap for many runs, in any processes and on any machines that share a folder."""

import json
import math
import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from segbanana.atomic import atomic_path
from segbanana.errors import InputError

VERSION = 1
_POLL_S = 0.1
_CURRENT: ContextVar["Account | None"] = ContextVar("account", default=None)


class Account:
    """A call is charged in full before it is sent and corrected after, so a killed process hides no cost."""

    def __init__(self, folder: Path, cap_usd: float) -> None:
        self.cap_usd, self._folder, self._file = cap_usd, folder, folder / "spent.json"
        self._calls: list[BaseFileLock] = []
        """A lock for each call in flight. The system frees those of a dead process, so nobody waits for it."""
        self._threads = threading.Lock()

    @staticmethod
    def current() -> "Account | None":
        return _CURRENT.get()

    @contextmanager
    def charged(self) -> Iterator[None]:
        """For every run that this thread starts within the block."""
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)

    def spent(self) -> float:
        """With the most that unanswered calls can have cost."""
        with self._locked():
            return self._stored()

    def _stored(self) -> float:
        try:
            stored = json.loads(self._file.read_bytes())
            if stored["version"] == VERSION and math.isfinite(stored["usd"]):
                return float(stored["usd"])
        except FileNotFoundError:
            return 0.0
        except (ValueError, LookupError, TypeError):
            pass
        raise InputError(
            f"{self._file.name} in the batch's state is damaged or from a later version, so the cap could not hold.\n"
            "Delete it to count the cost from zero."
        )

    def reserve(self, usd: float) -> bool:
        """False if it does not fit, even once the calls in flight have given back what they did not use."""
        while True:
            with self._locked():
                if (total := self._stored() + usd) <= self.cap_usd:
                    call = FileLock(self._folder / f"{uuid.uuid4().hex}.call", thread_local=False)
                    self._store(total)
                    call.acquire()
                    self._calls.append(call)
                    return True
                if not any(map(_is_held, self._folder.glob("*.call"))):
                    return False
            time.sleep(_POLL_S)

    def settle(self, reserved: float, usd: float) -> None:
        with self._locked():
            call = self._calls.pop()
            call.release()
            with suppress(OSError):
                Path(call.lock_file).unlink()
            self._store(max(self._stored() - reserved + usd, 0))

    @contextmanager
    def shared(self, name: str) -> Iterator[Path]:
        """A file that no other run uses within the block."""
        with self._locked():
            yield self._folder / name

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._threads, FileLock(self._folder / "spent.lock"):
            yield

    def _store(self, usd: float) -> None:
        with atomic_path(self._file) as temporary, temporary.open("w", encoding="utf-8") as file:
            json.dump({"version": VERSION, "usd": usd}, file)
            file.flush()
            os.fsync(file.fileno())


def _is_held(path: Path) -> bool:
    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True

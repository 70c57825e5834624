"""Long work that leaves Slicer responsive.

A task is a generator. Its body runs on the main thread, where it may touch the scene. Each function that it yields runs
on a thread, where it must not; the generator then goes on with that function's result, or its exception.
"""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import Future
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import qt
import slicer

from .Errors import Cancelled, SegBananaError

Steps = Generator[Callable[[], Any], Any, Any]
TICK_MS = 20
GIL_PAUSE_S = 0.005


@dataclass(frozen=True)
class Progress:
    stage: str
    fraction: float | None = None
    secondsLeft: float | None = None


class Task:
    def __init__(self, stage: str, steps: Callable[[Task], Steps]) -> None:
        self.progress = Progress(stage)
        self.cancelled = threading.Event()
        self.done = False
        self.result: Any = None
        self.error: SegBananaError | None = None
        self.warning = ""
        """What the user should know, though the task succeeded."""
        self._listeners: list[Callable[[Task], None]] = []
        self._steps = steps(self)
        self._future: Future[Any] = Future()
        pump().tasks.append(self)
        self._advance(lambda: next(self._steps))

    def report(self, stage: str, fraction: float | None = None, secondsLeft: float | None = None) -> None:
        """Safe from any thread."""
        self.progress = Progress(stage, fraction, secondsLeft)

    def listen(self, listener: Callable[[Task], None]) -> None:
        """Call the listener on the main thread: now, as the work goes on, and once when it is done."""
        self._listeners.append(listener)
        listener(self)

    def cancel(self) -> None:
        """End at once, however the server behaves. The thread is left to tell it so."""
        if not self.done:
            self.cancelled.set()
            self._advance(lambda: self._steps.throw(Cancelled()))

    def wait(self) -> Any:
        """For scripts: the result, or the error raised. Slicer keeps drawing meanwhile."""
        while not self.done:
            time.sleep(GIL_PAUSE_S)
            self.poll()
            slicer.app.processEvents()
        if self.error:
            raise self.error
        return self.result

    def poll(self) -> None:
        if self.done:
            return
        future = self._future
        if not future.done():
            self._notify()
        elif error := future.exception():
            self._advance(lambda: self._steps.throw(error))
        else:
            self._advance(lambda: self._steps.send(future.result()))

    def _advance(self, resume: Callable[[], Callable[[], Any]]) -> None:
        # Pending from here on, since a step that spins the event loop re-enters `poll`.
        self._future = Future()
        try:
            inBackground(resume(), self._future)
            return
        except StopIteration as end:
            self.result = end.value
        except SegBananaError as error:
            self.error = error
        except Exception as error:
            logging.exception("SegBanana: %s", self.progress.stage)
            self.error = SegBananaError(f"{self.progress.stage} failed: {type(error).__name__}: {error}")
        self.done = True
        self._notify()
        self._listeners.clear()

    def _notify(self) -> None:
        for listener in list(self._listeners):
            listener(self)


class _Pump:
    """Drives the tasks, and lets threads run for as long as there are any. One may outlive its task, as at Cancel."""

    def __init__(self) -> None:
        self.threads: list[threading.Thread] = []
        self.tasks: list[Task] = []
        self.timer = qt.QTimer()
        self.timer.timeout.connect(lambda: self.tick())

    def tick(self) -> None:
        # PythonQt's idle event loop keeps the GIL. Without this pause the threads would hardly run.
        time.sleep(GIL_PAUSE_S)
        self.threads = [each for each in self.threads if each.is_alive()]
        for task in list(self.tasks):
            task.poll()
        self.tasks = [each for each in self.tasks if not each.done]
        if not (self.threads or self.tasks):
            self.timer.stop()


@lru_cache(maxsize=1)
def pump() -> _Pump:
    return _Pump()


def inBackground(function: Callable[[], Any], future: Future[Any]) -> None:
    """Call this on the main thread."""

    def work() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    # A daemon, so that a stalled server cannot keep Slicer from closing.
    thread = threading.Thread(target=work, name="SegBanana", daemon=True)
    thread.start()
    pump().threads.append(thread)
    pump().timer.start(TICK_MS)

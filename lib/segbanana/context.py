"""What a caller shares with a running job: progress and cancellation."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from segbanana.errors import Cancelled


@dataclass(frozen=True)
class Progress:
    """The current stage in plain words, and the share of the whole run that is done."""

    stage: str
    fraction: float


@dataclass
class RunContext:
    """Pass one to a run to follow it, or to cancel it from another thread."""

    on_progress: Callable[[Progress], None] | None = None
    _cancelled: threading.Event = field(default_factory=threading.Event, init=False, repr=False)

    def cancel(self) -> None:
        """Make the run raise `Cancelled` at its next step."""
        self._cancelled.set()

    def check(self) -> None:
        if self._cancelled.is_set():
            raise Cancelled("The run was cancelled.")

    def report(self, stage: str, fraction: float) -> None:
        self.check()
        if self.on_progress:
            self.on_progress(Progress(stage, fraction))

    def span(self, start: float, end: float) -> "RunContext":
        """A context for one part of the run, whose 0 to 1 is this one's `start` to `end`."""
        part = RunContext(lambda p: self.report(p.stage, start + p.fraction * (end - start)))
        part._cancelled = self._cancelled
        return part

    def part(self, number: int, count: int, title: str) -> "RunContext":
        """One of `count` equal spans, from 0, whose stages start with `title`."""
        part = self.span(number / count, (number + 1) / count)
        if forward := part.on_progress:
            part.on_progress = lambda step: forward(Progress(title + step.stage, step.fraction))
        return part

"""What a caller shares with a running job: progress and cancellation."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from segbanana.errors import Cancelled

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Preview:
    """A label on the slice that was marked, before the slices around it are done."""

    label: str
    axis: int
    index: int
    mask: "NDArray[np.bool_]"
    """Along the file's two other axes, in their order."""


@dataclass(frozen=True)
class Progress:
    """The current stage in plain words, and the share of the whole run that is done."""

    stage: str
    fraction: float
    preview: Preview | None = None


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

    def report(self, stage: str, fraction: float, preview: Preview | None = None) -> None:
        self.check()
        if self.on_progress:
            self.on_progress(Progress(stage, fraction, preview))

    def span(self, start: float, end: float) -> "RunContext":
        """A context for one part of the run, whose 0 to 1 is this one's `start` to `end`."""
        part = RunContext(lambda p: self.report(p.stage, start + p.fraction * (end - start), p.preview))
        part._cancelled = self._cancelled
        return part

    def part(self, number: int, count: int, title: str) -> "RunContext":
        """One of `count` equal spans, from 0, whose stages start with `title`."""
        part = self.span(number / count, (number + 1) / count)
        if forward := part.on_progress:
            part.on_progress = lambda step: forward(replace(step, stage=title + step.stage))
        return part

"""A bounded queue with one worker: a run uses every core, and the models are shared."""

import logging
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from cachetools import TTLCache

from segbanana.context import Preview, Progress, RunContext
from segbanana.errors import Cancelled
from segbanana.server.replies import Refusal

MOST_WAITING = 16
MOST_KEPT = 500
BYTES_A_JOB = 4 << 20
"""A larger result counts as several jobs."""
KEPT_SECONDS = 3600
_IDLE_SECONDS = 60
_ASK_SECONDS = 0.5
_ESTIMATE_AFTER = 0.05
"""The share of a run that must have been timed before its rest is estimated."""

State = Literal["queued", "running", "done", "failed", "cancelled"]
Work = Callable[[RunContext], Any]


@dataclass(eq=False)
class Job:
    owner: str
    work: Work | None
    session: str = ""
    yields: bool = False
    """Background work: it waits for every other job, and is cancelled when one arrives."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    state: State = "queued"
    progress: Progress = field(default_factory=lambda: Progress("Waiting", 0))
    seconds_left: int | None = None
    preview: dict[str, Any] | None = None
    result: Any = None
    error: Refusal | None = None
    context: RunContext = field(default_factory=RunContext)
    ended: threading.Event = field(default_factory=threading.Event)


class Jobs:
    def __init__(
        self,
        explain: Callable[[Exception], Refusal],
        sweep: Callable[[], None] = lambda: None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`sweep` runs on the worker between jobs and while it is idle, to drop what has expired."""
        self._explain, self._sweep, self._clock = explain, sweep, clock
        self._changed = threading.Condition()
        self._waiting: list[Job] = []
        self._running: Job | None = None
        self._chores: dict[str, Work] = {}
        self._chore: Job | None = None
        self._at_once = set[str]()
        self._resuming = set[str]()
        self._ended: TTLCache[str, Job] = TTLCache(MOST_KEPT, KEPT_SECONDS, clock, _weight)
        threading.Thread(target=self._serve, name="segbanana-jobs", daemon=True).start()

    def submit(self, job: Job) -> Job:
        with self._changed:
            if len(self._waiting) >= MOST_WAITING and not job.yields:
                message = f"The server is busy: {len(self._waiting)} jobs are waiting. Try again in a minute."
                raise Refusal(429, message, {"Retry-After": "60"})
            self._waiting = sorted([*self._waiting, job], key=lambda each: each.yields)
            if self._running and self._running.yields and not job.yields:
                self._running.context.cancel()
            if self._chore:
                self._chore.context.cancel()
            self._changed.notify()
        return job

    def when_idle(self, work: Work, name: str = "", *, at_once: bool = False, resumes: bool = False) -> None:
        """Do this once no job has come for a while, in place of earlier work of that name. Every job interrupts it.

        With `at_once`, it goes before other such work, and its first start waits only for the queue to empty.
        If it also `resumes`, so does each later start.
        """
        with self._changed:
            self._chores[name] = work
            if at_once:
                self._chores = {name: work} | self._chores
                self._at_once.add(name)
                self._resuming.update([name] * resumes)
                if self._chore:
                    self._chore.context.cancel()
                self._changed.notify()

    def wait(self, job: Job, is_abandoned: Callable[[], bool] = lambda: False) -> Any:
        """The job's result, which is then forgotten. Raises Cancelled, or the Refusal that it failed with."""
        while not job.ended.wait(_ASK_SECONDS):
            if is_abandoned():
                logging.getLogger(__name__).info("Its client has gone, so a job is cancelled.")
                self.cancel(job)
        with self._changed:
            self._ended.pop(job.id, None)
        if job.state != "done":
            raise job.error or Cancelled("The run was cancelled.")
        return job.result

    @property
    def is_busy(self) -> bool:
        with self._changed:
            return bool(self._active())

    def find(self, id: str, owner: str) -> Job:
        with self._changed:
            job = next((each for each in self._active() if each.id == id), None) or self._ended.get(id)
        if job is None or job.owner != owner:
            raise Refusal(404, "There is no such job. It has expired, or the server was restarted. Run it again.")
        return job

    def cancel(self, job: Job) -> None:
        with self._changed:
            job.context.cancel()
            if job in self._waiting:
                self._waiting.remove(job)
                self._end(job, "cancelled")

    def describe(self, job: Job) -> dict[str, Any]:
        with self._changed:
            return {
                "job": job.id,
                "session": job.session,
                "state": job.state,
                "stage": job.progress.stage,
                "fraction": round(job.progress.fraction, 3),
                "seconds_left": job.seconds_left,
                "preview": job.preview,
                "ahead": self._active().index(job) if job.state == "queued" else 0,
                "error": str(job.error) if job.error else None,
                "candidates": list(job.error.candidates) if job.error else [],
            }

    def _active(self) -> list[Job]:
        return [self._running, *self._waiting] if self._running else self._waiting

    def _serve(self) -> None:
        while True:
            self._sweep()
            with self._changed:
                self._ended.expire()
                self._changed.wait_for(lambda: self._waiting or self._at_once, _IDLE_SECONDS)
                if self._waiting:
                    job = self._running = self._waiting.pop(0)
                elif self._chores:
                    name = min(self._chores, key=lambda each: each not in self._at_once)
                    self._at_once.discard(name)
                    job = self._chore = Job("", work := self._chores.pop(name))
                else:
                    continue
                job.state, job.progress = "running", Progress("Reading the scan", 0)
            state = self._run(job)
            with self._changed:
                if job is self._running:
                    self._running = None
                    self._end(job, state)
                else:
                    self._chore = None
                    if state == "cancelled":
                        self._chores.setdefault(name, work)
                        self._at_once |= {name} & self._resuming

    def _run(self, job: Job) -> State:
        first: list[tuple[float, float]] = []

        def follow(progress: Progress) -> None:
            job.progress = Progress(progress.stage, max(progress.fraction, job.progress.fraction))
            job.preview = _described(progress.preview) if progress.preview else job.preview
            # Timed from the first step forward, so that loading the models does not count.
            if not first and progress.fraction > 0:
                first.append((self._clock(), progress.fraction))
            elif first and (done := job.progress.fraction - first[0][1]) >= _ESTIMATE_AFTER:
                job.seconds_left = round((self._clock() - first[0][0]) * (1 - job.progress.fraction) / done)

        job.context.on_progress = follow
        try:
            assert job.work
            job.result = job.work(job.context)
        except Cancelled:
            return "cancelled"
        except Exception as error:
            job.error = self._explain(error)
            return "failed"
        return "done"

    def _end(self, job: Job, state: State) -> None:
        job.progress = Progress(state.capitalize(), 1 if state == "done" else job.progress.fraction)
        job.state, job.seconds_left = state, None
        job.work = job.context.on_progress = None  # they hold the job's uploads
        self._ended[job.id] = job
        job.ended.set()


def _weight(job: Job) -> int:
    return min(1 + getattr(job.result, "nbytes", 0) // BYTES_A_JOB, MOST_KEPT // 2)


def _described(preview: Preview) -> dict[str, Any]:
    pixels = preview.mask.ravel()
    edges = np.flatnonzero(np.diff(pixels, prepend=False, append=False)).reshape(-1, 2)
    return {
        "label": preview.label,
        "axis": preview.axis,
        "index": preview.index,
        "shape": preview.mask.shape,
        "runs": edges.tolist(),
    }

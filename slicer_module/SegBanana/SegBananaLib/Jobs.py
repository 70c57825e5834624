"""Send one job to the server, follow it, and fetch what it made."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .Changes import changedLabels
from .Connection import Connection, Thread
from .Labels import Label
from .Nrrd import decodeLabels
from .Record import Record
from .Task import Steps, Task


@dataclass(frozen=True)
class Outcome:
    labels: list[Label]
    report: dict[str, Any]
    route: str


def perform(
    task: Task,
    connection: Connection,
    record: Record,
    thread: Thread,
    request: Mapping[str, Any],
    files: Mapping[str, bytes],
) -> Steps:
    """Returns an `Outcome`."""
    client, grid = connection.client, record.grid

    def start(**scan: str) -> dict[str, Any]:
        task.report("Starting")
        session = {"session": thread.session} if thread.session else {}
        job = client.startJob({**request, **scan, **session}, files)
        thread.session, thread.scan = job["session"], scan
        # Followed on the same thread, so that a job which starts just after Cancel is cancelled too.
        client.follow(job, task.report, task.cancelled)
        return job

    study = connection.caseOf(record)
    if study and study["sameOrder"]:
        job = yield lambda: start(case=study["id"])
    else:
        job = yield from connection.withUpload(task, record, lambda volume: start(volume=volume))
    task.report("Fetching the result")
    route, since, earlier = f"/jobs/{job['job']}", {"since": thread.job}, thread.labels

    def fetch() -> Outcome:
        report = client.call("GET", route + "/report")
        if connection.isCurrent:
            return Outcome(changedLabels(client.call("GET", route + "/changes", params=since), earlier), report, route)
        return Outcome(decodeLabels(client.download(route + "/segmentation"), grid), report, route)

    outcome = yield fetch
    thread.job, thread.labels = job["job"], outcome.labels
    connection.prepare({**thread.scan, "session": thread.session})
    return outcome

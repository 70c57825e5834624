"""Batch inference in the server's own queue, where it shares the loaded models and gives way to people."""

import threading
import uuid
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from segbanana.errors import Cancelled, InputError
from segbanana.server.jobs import Job
from segbanana.server.predictions import worst_quality
from segbanana.server.service import Run, Service
from segbanana.server.task import MODEL, SegmentTask


class Batch:
    """Its status has the keys of MONAI Label's background tasks."""

    def __init__(self, service: Service, params: Mapping[str, Any]) -> None:
        self._service, self._order = service, SegmentTask(service).order(params)
        # An interrupted hosted run would be paid for twice.
        self._yields = not service.policy.chosen(self._order.engine, self._order.max_cost).is_hosted
        self._cases = _cases(service, params.get("images", "all"), params.get("max_batch_size") or 0)
        self._id, self._started, self._ended = str(uuid.uuid4()), _now(), ""
        self._results: dict[str, dict[str, Any]] = {}
        self._stopped = threading.Event()
        self._job: Job | None = None

    @property
    def is_running(self) -> bool:
        return not self._ended

    def status(self) -> dict[str, Any]:
        results = dict(self._results)
        failed = bool(results) and all("error" in result for result in results.values())
        state = "RUNNING" if self.is_running else "STOPPED" if self._stopped.is_set() else "ERROR" if failed else "DONE"
        times = {"start_ts": self._started, "end_ts": self._ended}
        return {"id": self._id, "status": state, **times, "total": len(self._cases), "result": results}

    def stop(self) -> None:
        self._stopped.set()
        if self._job:
            self._service.jobs.cancel(self._job)

    def run(self) -> dict[str, dict[str, Any]]:
        """Each case's `quality`, or its `error`: one bad scan does not end the batch."""
        for case in self._cases:
            while case not in self._results and not self._stopped.is_set():
                try:
                    with suppress(Cancelled):  # it gave way, and its session carries on afterwards
                        self._results[case] = {"quality": self._predict(case)}
                except Exception as error:
                    if (refusal := self._service.explain(error)).status == 429:
                        self._stopped.wait(5)
                    else:
                        self._results[case] = {"error": str(refusal)}
        self._ended = _now()
        return self._results

    def _predict(self, case: str) -> float:
        service = self._service
        run = Run(self._order, service.study.image(case), case)
        self._job = service.start(run, "", lambda result: result, session="batch", yields=self._yields)
        if self._stopped.is_set():
            service.jobs.cancel(self._job)
        result, self._job = service.jobs.wait(self._job), None
        service.predictions.store(case, result, MODEL)
        return worst_quality(result.report)


def _cases(service: Service, images: object, most: object) -> list[str]:
    datastore = service.study.datastore
    datastore.sync()
    if isinstance(images, list) and all(isinstance(case, str) for case in images):
        cases = images
    elif images in ("all", "labeled", "unlabeled"):
        choices = {"all": datastore.list_images, "labeled": datastore.get_labeled_images}
        cases = sorted(choices.get(str(images), datastore.get_unlabeled_images)())
    else:
        raise InputError("images must be all, labeled, unlabeled or a list of case ids.")
    if not isinstance(most, int) or most < 0:
        raise InputError("max_batch_size must be a whole number, or 0 for no limit.")
    return cases[: most or None]


def _now() -> str:
    return f"{datetime.now():%Y-%m-%d %H:%M:%S}"

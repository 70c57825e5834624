"""What the server can say of a submitted label: how it came about, and whether it looks wrong."""

import threading
from collections import defaultdict

from cachetools import LRUCache

from segbanana.context import RunContext
from segbanana.datasets.case import Origin
from segbanana.imaging.identity import masks_id, scan_id
from segbanana.imaging.segmentation import Segmentation
from segbanana.imaging.volume import Volume
from segbanana.report.schema import Report
from segbanana.server.jobs import Jobs
from segbanana.server.study import Study
from segbanana.session.result import Result
from segbanana.session.vetting import Vetting
from segbanana.settings import Settings

WAIT_SECONDS = 15
STILL_CHECKING = "The label is stored, and is still being checked. Any doubt will be shown with your next result."
_MOST_REMEMBERED = 10_000


class Reviews:
    def __init__(self, study: Study, jobs: Jobs, settings: Settings) -> None:
        self._study, self._jobs, self._settings = study, jobs, settings
        self._unguided: LRUCache[tuple[str, str], set[str]] = LRUCache(_MOST_REMEMBERED)
        self._untold = defaultdict[str, list[str]](list)
        self._found: LRUCache[str, list[str]] = LRUCache(_MOST_REMEMBERED)
        self._lock = threading.Lock()

    def ran(self, user: str, result: Result) -> None:
        with self._lock:
            made = self._unguided.setdefault((user, scan_id(result.volume.voxels)), set())
            made.update([] if result.report["provenance"].get("guided") else [masks_id(result.segmentation)])

    def origin(self, user: str, volume: Volume, label: Segmentation, stored: Report | None) -> Origin:
        """`stored` is the prediction that the case opens with."""
        with self._lock:
            made = self._unguided.get((user, scan_id(volume.voxels)))
        if made is None and stored is None:
            return "drawn"
        return (
            "unchanged"
            if masks_id(label) in {*(made or ()), stored and stored["provenance"].get("masks")}
            else "corrected"
        )

    def doubts(self, user: str, case: str) -> list[str]:
        """Of the case's label as it is now. The check gives way to every job, and nobody waits long for it."""
        supports, ended = self._study.supports(), threading.Event()
        with self._lock:
            self._found.pop(case, None)
        own = next((each for each in supports.cases if each.id == case), None)
        if not own or not (vetting := Vetting(own, supports, self._settings)).labels:
            return self.untold(user)

        def work(context: RunContext) -> None:
            doubts = vetting.doubts(context)
            with self._lock:
                self._found[case] = doubts
                self._untold[user] += [f"{each} Look at them, and submit again if so." for each in doubts]
            ended.set()

        self._jobs.when_idle(work, f"check {case}", at_once=True, resumes=True)
        late = [STILL_CHECKING] * (not ended.wait(0 if self._jobs.is_busy else WAIT_SECONDS))
        return [*self.untold(user), *late]

    def found(self, case: str) -> list[str] | None:
        """By the check of the last submission. None if that has not ended, or was before this server started."""
        with self._lock:
            return self._found.get(case)

    def untold(self, user: str) -> list[str]:
        with self._lock:
            return self._untold.pop(user, [])

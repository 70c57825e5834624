"""What every route shares: the study, its model, the queue, and the sessions that are kept for refining."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cachetools import TTLCache

from segbanana.context import RunContext
from segbanana.datasets.support_set import SupportSet
from segbanana.engines.choice import choose_engine
from segbanana.errors import InputError
from segbanana.imaging.identity import scan_id
from segbanana.imaging.io import read_volume
from segbanana.imaging.slicing import Slicing
from segbanana.imaging.volume import Volume
from segbanana.language.task import UnclearTarget
from segbanana.server.holds import Holds
from segbanana.server.jobs import Job, Jobs
from segbanana.server.learning.scoring import applicable
from segbanana.server.learning.trainer import Trainer
from segbanana.server.messages import InitialIs, Order
from segbanana.server.naming import conformed
from segbanana.server.policy import Policy
from segbanana.server.predictions import Predictions
from segbanana.server.replies import Refusal, as_refusal, without_paths
from segbanana.server.reviews import Reviews
from segbanana.server.sources import Upload, Volumes
from segbanana.server.study import Study
from segbanana.session.calibrating import LEAST_SUPPORTS, calibrate_like
from segbanana.session.checking import Checking
from segbanana.session.outputs import file_hash
from segbanana.session.preparing import prepare
from segbanana.session.request import read_drawn
from segbanana.session.result import Result
from segbanana.session.scene import choose_plane
from segbanana.session.session import Session

MOST_SESSIONS = 4
"""Each holds a scan and its features in memory."""
SESSION_SECONDS = 3600


@dataclass(frozen=True)
class Run:
    order: Order
    scan: Path | Upload
    case: str | None = None
    drawn: Upload | None = None
    check: Callable[[Volume], None] = lambda _: None
    """May refuse the scan before any time is spent on it."""
    initial: Upload | None = None
    initial_is: InitialIs | None = None


@dataclass(frozen=True)
class _Kept:
    scan: object
    terms: object
    session: Session


class Service:
    def __init__(self, study: Study, policy: Policy) -> None:
        self.study, self.policy = study, policy
        self.predictions, self.holds, self.volumes = Predictions(study), Holds(), Volumes()
        self._sessions: TTLCache[tuple[str, str], _Kept] = TTLCache(MOST_SESSIONS, SESSION_SECONDS)  # the worker's own
        self.jobs = Jobs(self.explain, self._expire)
        self.reviews = Reviews(study, self.jobs, policy.settings)
        self.trainer = Trainer(study, policy, self.jobs)

    def explain(self, error: Exception) -> Refusal:
        return as_refusal(error, self.study.folders)

    def start(
        self, run: Run, owner: str, finish: Callable[[Result], Any], *, session: str = "", yields: bool = False
    ) -> Job:
        """Queue a run, whose job's result is what `finish` makes of it. A later run may refine a named session."""
        self.policy.chosen(run.order.engine, run.order.max_cost)
        return self.jobs.submit(
            Job(owner, lambda context: finish(self._segment(run, owner, session, context)), session, yields)
        )

    def prepare(self, scan: Path | Upload, owner: str, name: str) -> None:
        """Get ready for a mark, in the named session if it has run on this scan. Any job interrupts that."""

        def work(context: RunContext) -> None:
            path, kept = scan.path if isinstance(scan, Upload) else scan, self._sessions.get((owner, name))
            if kept and kept.scan == _stamp(path):
                kept.session.prepare(context)
            else:
                prepare(path, settings=self.policy.chosen(None, None), context=context)

        self.jobs.when_idle(work, "prepare", at_once=True)

    def hold(self, case: str, user: str) -> None:
        """A second reader keeps nobody from the case."""
        if self.study.datastore.second.reader(case) != user:
            self.holds.hold(case, user)

    def next_case(self, user: str) -> str | None:
        self.study.datastore.sync()
        self.study.adopt()
        second = self.study.datastore.second
        own = second.cases_of(user)
        if unread := [case for case in own if not second.history.versions(case)]:
            return unread[0]
        cases = [case for case in self.predictions.most_doubtful_first() if case not in own]
        while case := self.holds.take(cases, user):
            try:
                read_volume(self.study.image(case))
                return case
            except InputError as error:  # one damaged scan must not stop everyone
                self.explain(error)
                self.holds.release(case, user)
                cases.remove(case)
        return None

    def _segment(self, run: Run, owner: str, name: str, context: RunContext) -> Result:
        order, path = run.order, run.scan.path if isinstance(run.scan, Upload) else run.scan
        settings = self.policy.chosen(order.engine, order.max_cost)
        scan, kept = _stamp(path), self._sessions.get((owner, name))
        volume = kept.session.volume if kept and kept.scan == scan else read_volume(path)
        run.check(volume)
        context.report("Reading the supports", 0)
        supports = self.study.supports(volume, run.case)
        self.trainer.consider()  # a label that was copied in comes to light here
        in_use = self.trainer.store.in_use
        model, unsuited = applicable(in_use.model, volume, supports)
        is_learnt = model and scan_id(volume.voxels) in {case.scan for case in model.manifest.labelled}
        if is_learnt and self.study.datastore.second.cases_of(owner):  # it would show them the first reader's label
            model = None
        files = run.drawn and run.drawn.path, self._initial(run, owner)
        drawn, initial = (
            conformed(read_drawn(each, volume, supports.labels, order.labels or ()), supports.labels) if each else None
            for each in files
        )
        if run.initial_is == "mine":
            supports, model = SupportSet(labels=supports.labels), None
        # By its name, so that "auto" and the plane that it comes to share a session.
        scope: dict[str, Any] = order.scope | {"plane": choose_plane(order.plane, volume, drawn, supports.cases, model)}
        terms = (
            scope,
            settings,
            [case.digest for case in supports.cases],
            supports.labels,
            model and model.provenance,
            scope["target"] and self._skills_stamp(),
            files[1] and file_hash(files[1]),
            run.initial_is,
        )

        if initial and run.initial_is == "checked":
            if not supports.cases:
                raise InputError("A check needs other labelled cases to go by. Submit one first.")
            given = {"supports": supports, "model": model, "settings": settings, "plane": scope["plane"]}
            result = Checking(volume, labelmap=initial, **given).run(context)
        elif kept and (kept.scan, kept.terms) == (scan, terms):
            self._sessions[owner, name] = kept  # starts its time afresh
            result = kept.session.refine(drawn=drawn, **order.guidance, replace=True, context=context)
        else:
            try:
                arguments = {"settings": settings, "skills": self.study.skills, **scope, **order.guidance}
                session = Session(volume, supports=supports, model=model, initial=initial, drawn=drawn, **arguments)
            except UnclearTarget as question:
                self.study.lessons.questioned(owner, volume, scope["target"], question)
                raise
            if name:
                self._sessions[owner, name] = _Kept(scan, terms, session)
            result = session.run(context)
        self.study.lessons.ran(owner, result)
        if not (run.initial and run.initial_is):  # those masks are the user's own
            self.reviews.ran(owner, result)
        is_calibratable = choose_engine(settings).calibratable and settings.cache_gb and not model
        if len(supports.cases) >= LEAST_SUPPORTS and is_calibratable:
            slicing = Slicing.of(volume.grid, scope["plane"])
            self.jobs.when_idle(lambda idle: calibrate_like(supports, slicing, settings=settings, context=idle))
        report = result.report.copy()
        warnings = [*report["warnings"], *in_use.warnings, *unsuited, *self.reviews.untold(owner)]
        report["warnings"] = [without_paths(warning, self.study.folders) for warning in warnings]
        return replace(result, report=report)

    def _initial(self, run: Run, owner: str) -> Path | None:
        if run.initial_is != "prediction":
            return run.initial.path if run.initial else None
        is_hidden = not run.case or run.case in self.study.datastore.second.cases_of(owner)
        return (
            self.predictions.file(run.case)
            if run.case and not is_hidden and self.predictions.report(run.case)
            else None
        )

    def _skills_stamp(self) -> list[int]:
        """A kept session must not outlive the skill that it was resolved by."""
        return [path.stat().st_mtime_ns for path in self.study.skills if path.exists()]

    def _expire(self) -> None:
        self._sessions.expire()
        self.volumes.expire()


def _stamp(scan: Path) -> tuple[Path, int, int]:
    status = scan.stat()
    return scan, status.st_size, status.st_mtime_ns

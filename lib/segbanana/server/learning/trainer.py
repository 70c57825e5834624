"""Train in the queue's idle time, and keep the new model only if it is no worse.

Every attempt starts from what is on disk, so a user's job, Stop and a kill are all the same to it.
"""

import logging
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from segbanana.cache import content_key
from segbanana.context import Progress, RunContext
from segbanana.datasets.case import SupportCase
from segbanana.datasets.support_set import SupportSet
from segbanana.errors import Cancelled, InputError
from segbanana.models.fitted.folder import FittedModel, read_model, write_model
from segbanana.server.datastore import OWN_FOLDER
from segbanana.server.jobs import Jobs
from segbanana.server.learning.scoring import dice_by_label, mean_dice
from segbanana.server.learning.split import choose_held_out, divided, seen_scans, unlabelled_scans
from segbanana.server.learning.store import Kept, ModelStore, Score, Training
from segbanana.server.policy import Policy
from segbanana.server.replies import Refusal, as_refusal, without_paths
from segbanana.server.study import Study
from segbanana.settings import OFFLINE_ENGINE
from segbanana.training.training import train

logger = logging.getLogger(__name__)

TRAINED_AT = 0.9
"""For the progress bar. The rest is the comparison."""
LEAST_MINUTES = 0.001
"""For a checkpoint that has used up its time, and has only to be finished."""
PAUSED = "Waiting until the server is idle"
_CHORE = "training"


class Trainer:
    def __init__(self, study: Study, policy: Policy, jobs: Jobs) -> None:
        self._study, self._policy, self._jobs = study, policy, jobs
        self._settings = policy.chosen(OFFLINE_ENGINE, None)
        self.store = ModelStore(study.datastore.folder / OWN_FOLDER / "models")
        self.progress = Progress(PAUSED, 0)
        self.obstacle: str | None = None
        """Why the server, when it last looked, could not start by itself."""
        self._changed = threading.Condition()
        self._context = RunContext()

    @property
    def running(self) -> Training | None:
        """Also while it gives way to jobs."""
        training = self.store.state.training
        is_wanted = training and training.status == "RUNNING" and (training.asked or self._policy.auto_train)
        return training if is_wanted else None

    def consider(self) -> None:
        """Once idle, go on with a training, or start one if the labels have changed."""
        if self._policy.auto_train or self.running:
            self._jobs.when_idle(self._attempt, _CHORE)

    def start(self, minutes: float | None) -> None:
        """At once. One that was stopped, or that the server began, goes on, to last `minutes` in all."""
        supports = self._supports()
        with self._changed:
            if self.running and self.running.asked:
                raise Refusal(429, "Training is running. Wait for it, or stop it with DELETE /train/.")
            self._begin(supports, asked=True, minutes=minutes or self._policy.train_minutes)
        self._jobs.when_idle(self._attempt, _CHORE, at_once=True)

    def wait(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self.running)

    def stop(self) -> None:
        with self._changed:
            if self.running:
                self._context.cancel()
                self._end("STOPPED", "Stopped. The next training goes on from here.")

    def go_back(self) -> None:
        """To the model before the one in use, or else to none."""
        with self._changed:
            self.store.check()
            state, kept = self.store.state, self.store.in_use.previous
            if not state.kept:
                raise Refusal(409, "The server has no model to go back from. Jobs use the supports alone.")
            self._context.cancel()
            if state.training and state.training.can_go_on:  # it began from the model that is dropped
                self._end(
                    "DONE", "Given up, because the server went back from the model that it began with.", kept=kept
                )
            else:
                self.store.change(kept=kept)

    def _supports(self) -> SupportSet:
        return self._study.supports().limited(1, "A job")  # a job's scan is one file

    def _begin(self, supports: SupportSet, **terms: Any) -> None:
        self.store.check()
        last, labels = self.store.state.training, _fingerprint(supports)
        if last and last.can_go_on and divided(supports, last.held_out)[1]:
            training = last.model_copy(update={"status": "RUNNING", "ended": None, "outcome": None, **terms})
        else:
            held_out = choose_held_out(supports, self.store.in_use.model, last.held_out if last else ())
            number = last.number + 1 if last else 1
            training = Training(number=number, started=_now(), labels=labels, held_out=held_out, **terms)
            self.progress = Progress(PAUSED, 0)
        self.store.change(training=training, tried=labels)
        self.obstacle = None

    def _update(self, changes: dict[str, Any], **state: Any) -> None:
        assert self.store.state.training
        self.store.change(training=self.store.state.training.model_copy(update=changes), **state)

    def _end(self, status: str, outcome: str, **state: Any) -> None:
        logger.info("Training: %s", outcome)
        self._update({"status": status, "ended": _now(), "outcome": outcome}, **state)
        self._changed.notify_all()

    @contextmanager
    def _changing(self, context: RunContext) -> Iterator[None]:
        """An attempt that was stopped must not change what came after it."""
        with self._changed:
            context.check()
            yield

    def _attempt(self, context: RunContext) -> None:
        with self._changed:
            self._context = context
        try:
            supports = self._supports()
            if training := self._due(supports, context):
                self._make(training, supports, context)
                self.consider()  # labels may have come meanwhile
        except Cancelled:
            raise
        except Exception as error:
            reason = str(as_refusal(error, self._study.folders))
            with self._changing(context):
                if self.running:
                    self._end("ERROR", reason)
                else:
                    self.obstacle = reason
        finally:
            self.progress = replace(self.progress, stage=PAUSED)

    def _due(self, supports: SupportSet, context: RunContext) -> Training | None:
        with self._changing(context):
            if training := self.running:
                self._begin(supports, asked=training.asked, minutes=training.minutes)
            elif self._policy.auto_train and _fingerprint(supports) != self.store.state.tried:
                self._begin(supports, asked=False, minutes=self._policy.train_minutes)
            return self.running

    def _make(self, training: Training, supports: SupportSet, context: RunContext) -> None:
        def show(progress: Progress) -> None:
            self.progress = progress

        context.on_progress, old = show, self.store.in_use
        lessons, _ = divided(supports, training.held_out)
        new = self._fit(training, lessons, old.model, context.span(0, TRAINED_AT))
        _, tests = divided(supports, set(training.held_out) - seen_scans(new) - seen_scans(old.model))
        scores = self._compare(training, tests, lessons, (new, old.model), context.span(TRAINED_AT, 1))
        if not any(score.new for score in scores):
            raise Refusal(409, "No held-out case is left to test the new model on. Submit more labels.")
        ours, theirs = mean_dice(x.new for x in scores), mean_dice(x.old for x in scores)
        rival = old.kept.name if old.kept else None
        figures = (
            f"its Dice on {', '.join(score.case for score in scores)} is {ours:.3f}, "
            f"against {theirs:.3f} with {rival or 'the supports alone'}."
        )
        with self._changing(context):
            if ours < theirs:
                self._end("DONE", f"The new model was not kept: {figures}", tried=training.labels)
                return
            checksum = self.store.checksum(training.name)
            kept = Kept(name=training.name, time=_now(), checksum=checksum, replaced=rival, scores=tuple(scores))
            both = (old.kept, kept) if old.kept else (kept,)
            self._end("DONE", f"Jobs now use {kept.name}: {figures}", tried=training.labels, kept=both)

    def _fit(
        self, training: Training, lessons: SupportSet, old: FittedModel | None, context: RunContext
    ) -> FittedModel:
        """The checkpoint itself says how much of the time is spent."""
        folder, spent = self.store.folder / training.name, 0.0
        try:
            checkpoint = read_model(folder)
        except InputError:  # none yet, or a damaged one
            shutil.rmtree(folder, ignore_errors=True)
            if old:
                write_model(folder, replace(old, manifest=old.manifest.model_copy(update={"finished": False})))
        else:
            if checkpoint.manifest.finished:
                return checkpoint
            spent = max(checkpoint.manifest.seconds - (old.manifest.seconds if old else 0), 0) / 60
        try:
            trained = train(
                lessons,
                output=folder,
                unlabelled=unlabelled_scans(self._study, training.held_out),
                minutes=max(training.minutes - spent, LEAST_MINUTES),
                seed=training.number,
                settings=self._settings,
                context=context.span(min(spent / training.minutes, 1), 1),
            )
        finally:
            with self._changed:  # a training that was given up still leaves its checkpoint
                self.store.tidy()
        warnings = tuple(without_paths(warning, self._study.folders) for warning in trained.warnings)
        with self._changing(context):
            self._update({"warnings": warnings})
        return read_model(folder)

    def _compare(
        self,
        training: Training,
        tests: Sequence[SupportCase],
        supports: SupportSet,
        models: tuple[FittedModel, FittedModel | None],
        context: RunContext,
    ) -> list[Score]:
        """Each case is noted as it is done, so that a busy server still comes to the end."""
        scores = dict(training.scores)
        for n, case in enumerate(tests):
            if case.digest not in scores:
                part = context.part(n, len(tests), f"Testing on {case.id}: ")
                new, old = (
                    dice_by_label(case, supports, model, self._settings, part.span(k / 2, (k + 1) / 2))
                    for k, model in enumerate(models)
                )
                scores[case.digest] = Score(case=case.id, new=new, old=old)
                with self._changing(context):
                    self._update({"scores": dict(scores)})
        return [scores[case.digest] for case in tests]


def _fingerprint(supports: SupportSet) -> str:
    return content_key(sorted(case.digest for case in supports.cases))


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")

"""`evaluate --train`: a model for each set of supports, which never sees a patient that it is tested on."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from segbanana.cache import SCRATCH_PREFIX
from segbanana.context import RunContext
from segbanana.datasets.case import SupportCase
from segbanana.datasets.support_set import SupportSet
from segbanana.errors import InputError
from segbanana.evaluation.folds import Fold, Plan
from segbanana.evaluation.running import Outcome
from segbanana.imaging.identity import scan_id
from segbanana.models.fitted.folder import FittedModel, read_model
from segbanana.settings import Settings
from segbanana.training.budget import DEFAULT_MINUTES
from segbanana.training.pseudo_labels import Unlabelled
from segbanana.training.training import train

MOST_FOLDS = 5
TRAINED_AT = 0.9
"""For the progress bar."""


@dataclass(frozen=True)
class Trial:
    """What one model learns from, and the folds that test it. They all have the same supports."""

    folds: tuple[Fold, ...]
    unlabelled: tuple[Unlabelled, ...]
    withheld: tuple[str, ...]
    """The unlabelled scans of the patients that it is tested on."""

    @property
    def trains(self) -> bool:
        return bool(self.folds[0].labels)


def plan_trials(
    plan: Plan, supports: SupportSet, unlabelled: Sequence[Unlabelled], patients: Mapping[str, str]
) -> list[Trial]:
    """`patients` is by the name of a case or of an unlabelled scan. Each of those scans is read once."""
    groups: dict[tuple[SupportCase, ...], list[Fold]] = {}
    for fold in plan.folds:
        if (count := 1 + len(fold.query.volume.others)) != supports.channel_count:
            raise InputError(
                f"--train needs the same channels in every case, but the supports have {supports.channel_count} "
                f"and {fold.query.id} has {count}. Pick one with --channel."
            )
        groups.setdefault(fold.supports.cases, []).append(fold)
    ids: dict[str, str] = {}
    for name, read in unlabelled:
        with suppress(InputError):  # training warns of it, and leaves it out
            ids[name] = scan_id(read().voxels)
    trials = []
    for seen, folds in groups.items():
        unseen = [*(fold.query for fold in folds), *(case for case in supports.cases if case not in seen)]
        scans = {scan_id(case.volume.voxels) for case in unseen}
        # A scan with a test case's name may be a cropped copy of it.
        names = {case.id for case in unseen} | {name for name, scan in ids.items() if scan in scans}
        barred = {patients[name] for name in names if name in patients}
        withheld = tuple(name for name, _ in unlabelled if name in names or patients.get(name) in barred)
        trials.append(Trial(tuple(folds), tuple(scan for scan in unlabelled if scan[0] not in withheld), withheld))
    return trials


@dataclass(frozen=True)
class Training:
    trials: Sequence[Trial]
    minutes: float | None
    steps: int | None
    seed: int
    model_alone: bool
    _models: list[dict[str, Any]] = field(default_factory=list, init=False)

    def announcement(self) -> str:
        count, minutes = sum(trial.trains for trial in self.trials), self.minutes or DEFAULT_MINUTES
        took = (
            f"{count * self.steps:,} steps in all. The time left is shown once it has begun"
            if self.steps
            else f"about {count * minutes:g} min in all, and the test cases are segmented besides"
        )
        return f"{count} model{' is' if count == 1 else 's are'} to be trained. That takes {took}."

    def run(
        self, plan: Plan, settings: Settings, context: RunContext, run_folds: Callable[..., Iterator[Outcome]]
    ) -> Iterator[Outcome]:
        """`run_folds` is that of `running`, with its options."""
        for number, trial in enumerate(self.trials):
            part = context.part(number, len(self.trials), f"Model {number + 1} of {len(self.trials)}: ")
            model, warnings = self._trained(trial, settings, part.span(0, TRAINED_AT)) if trial.trains else (None, ())
            own, rest = replace(plan, folds=trial.folds), part.span(TRAINED_AT, 1)
            for outcome in run_folds(own, settings, context=rest, model=model, model_alone=self.model_alone):
                yield replace(outcome, warnings=tuple(dict.fromkeys((*warnings, *outcome.warnings))))

    def record(self) -> dict[str, Any]:
        minutes = None if self.steps else self.minutes or DEFAULT_MINUTES
        budget = {"minutes": minutes, "steps": self.steps, "seed": self.seed}
        return budget | {"model_alone": self.model_alone, "models": self._models}

    def _trained(self, trial: Trial, settings: Settings, context: RunContext) -> tuple[FittedModel, Sequence[str]]:
        with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX) as folder:
            trained = train(
                trial.folds[0].supports,
                output=folder,
                unlabelled=trial.unlabelled,
                minutes=self.minutes,
                steps=self.steps,
                seed=self.seed,
                settings=settings,
                context=context,
            )
            model = replace(read_model(Path(folder)), name=f"fold {len(self._models) + 1}")
        cases = {
            "labelled": [case.id for case in model.manifest.labelled],
            "unlabelled": [case.id for case in model.manifest.cases if not case.digest],
            "withheld": list(trial.withheld),
            "tested_on": [fold.query.id for fold in trial.folds],
        }
        self._models.append(model.provenance | cases)
        return model, trained.warnings

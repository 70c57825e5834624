"""Segment a few supports from the others, so that the critic learns what its signals are worth on this task."""

import os
from pathlib import Path

import numpy as np

from segbanana.context import RunContext
from segbanana.errors import InputError
from segbanana.imaging.segmentation import dice
from segbanana.imaging.slicing import Slicing
from segbanana.pipeline.calibration import SIGNALS, Calibration, Trial, Trials
from segbanana.pipeline.result import Result
from segbanana.pipeline.scene import choose_plane
from segbanana.pipeline.session import Session
from segbanana.settings import Settings
from segbanana.supports.case import SupportCase
from segbanana.supports.folder import read_supports
from segbanana.supports.support_set import SupportSet

LEAST_SUPPORTS = 3
FEWEST_FOLDS, MOST_FOLDS, ENOUGH_SAMPLES = 3, 12, 40
"""Three volumes are enough. A 2D image gives one sample a label, so more of them are tried."""


def calibrate(
    supports: str | os.PathLike[str] | SupportSet,
    *,
    plane: str = "auto",
    channel: int | None = None,
    settings: Settings | None = None,
    context: RunContext | None = None,
) -> list[str]:
    """Returns the labels whose quality is calibrated from now on. Trials that are cached are not run again."""
    settings, context = (settings or Settings()).changed(engine="local"), context or RunContext()
    cases = supports if isinstance(supports, SupportSet) else read_supports(Path(supports), channel=channel)
    if len(cases.cases) < LEAST_SUPPORTS:
        raise InputError(f"Calibrating needs {LEAST_SUPPORTS} labelled cases, and there are {len(cases.cases)}.")
    if not settings.cache_gb:
        raise InputError("A calibration is kept in the cache, but the setting cache_gb is 0. Raise it.")
    store, trials, waiting = Trials(settings), list[Trial](), []
    for case in sorted(cases.cases, key=lambda case: case.digest):
        others = SupportSet(tuple(other for other in cases.cases if other is not case), cases.labels)
        axis = Slicing.of(case.volume.grid, choose_plane(plane, case.volume, None, others.cases)).axis
        digests = [other.digest for other in others.cases]
        if (trial := store.get(case.digest, axis, digests)) is not None:
            trials.append(trial)
        elif case.digest not in digests and _can_be_tried(case, others, axis):
            waiting.append((case, others, axis, digests))
    for case, others, axis, digests in waiting:
        samples = sum(len(rows) for trial in trials for rows in trial.values())
        if len(trials) >= MOST_FOLDS or (len(trials) >= FEWEST_FOLDS and samples >= ENOUGH_SAMPLES):
            break
        folds = min(MOST_FOLDS if min(case.volume.grid.shape) == 1 else FEWEST_FOLDS, len(cases.cases))
        part = context.span(min(len(trials) / folds, 1), min((len(trials) + 1) / folds, 1))
        trials.append(trial_of(Session(case.volume, supports=others, plane=plane, settings=settings).run(part), case))
        store.put(case.digest, axis, digests, trials[-1])
    return list(Calibration.fit(trials).offsets)


def _can_be_tried(case: SupportCase, others: SupportSet, axis: int) -> bool:
    shown = {name for other in others.cases for name in other.coverage if other.segmentation.masks[name].count}
    return any(name in shown and known.axis in (None, axis) for name, known in case.coverage.items())


def trial_of(result: Result, case: SupportCase) -> Trial:
    """Slices that were marked wrongly count too, with a Dice of 0."""
    axis, trial = result.report["slice_axis"], {}
    for name, known in case.coverage.items():
        if name in result.segmentation.masks and known.axis in (None, axis):
            found, truth = (np.moveaxis(each.segmentation.masks[name].full(), axis, 0) for each in (result, case))
            rows = [
                [*step["signals"], dice(found[step["slice"]], truth[step["slice"]])]
                for step in result.report["trace"]
                if (step["step"], step["labels"]) == ("RATE", [name])
                and (known.axis is None or step["slice"] in known.slices)
            ]
            trial[name] = np.array(rows, dtype=float).reshape(-1, len(SIGNALS) + 1)
    return trial

"""Segment a few supports from the others, so that the critic learns what its signals are worth on this task."""

import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from segbanana.cache import cache_folder
from segbanana.context import RunContext
from segbanana.datasets.case import SupportCase
from segbanana.datasets.folder import read_supports
from segbanana.datasets.support_set import SupportSet
from segbanana.errors import InputError, SegBananaError
from segbanana.imaging.identity import is_same_scan, scan_id
from segbanana.imaging.slicing import Plane, Slicing
from segbanana.quality.calibration import LEAST_SAMPLES, SIGNALS, Calibration, FoldStore, RatedFold, respelled
from segbanana.report.summary import ENOUGH_CASES
from segbanana.session.held_out import held_out_of
from segbanana.session.result import Result
from segbanana.session.scene import choose_plane, stacked
from segbanana.session.session import Session
from segbanana.session.trajectories.fitting import calibrate_from
from segbanana.session.trajectories.reading import fold_from
from segbanana.session.trajectories.rows import rating_rows
from segbanana.settings import Settings

LEAST_SUPPORTS = 3
FEWEST_FOLDS, MOST_FOLDS, ENOUGH_SAMPLES = ENOUGH_CASES, 12, 40
"""A 2D image gives one sample a label, so more of them are tried than of volumes."""


def calibrate(
    supports: str | os.PathLike[str] | SupportSet,
    *,
    plane: str = "auto",
    channel: int | None = None,
    settings: Settings | None = None,
    context: RunContext | None = None,
    trajectories: str | os.PathLike[str] | None = None,
    warn: Callable[[str], None] = warnings.warn,
) -> list[str]:
    """Returns the labels whose quality is calibrated from now on. Folds that are cached are not run again.

    With `trajectories`, a folder of exports, those are the folds and nothing is run.
    """
    settings = settings or Settings()
    cases = supports if isinstance(supports, SupportSet) else read_supports(Path(supports), channel=channel)
    if len(cases.cases) < LEAST_SUPPORTS and trajectories is None:
        raise InputError(f"Calibrating needs {LEAST_SUPPORTS} labelled cases, and there are {len(cases.cases)}.")
    if not settings.cache_gb:
        raise InputError("A calibration is kept in the cache, but the setting cache_gb is 0. Raise it.")
    if trajectories is not None:
        return calibrate_from(Path(trajectories), cases, settings, warn)

    def plane_of(case: SupportCase) -> Plane:
        return choose_plane(plane, case.volume, None, [other for other in cases.cases if other is not case])

    return _calibrated(cases, plane_of, settings, context or RunContext())


def calibrate_like(supports: SupportSet, query: Slicing, *, settings: Settings, context: RunContext) -> list[str]:
    """With each support sliced as in a run on `query`, whatever chose that run's plane."""
    return _calibrated(supports, lambda case: stacked(case, query).slicing.plane, settings, context)


def _calibrated(
    cases: SupportSet, plane_of: Callable[[SupportCase], Plane], settings: Settings, context: RunContext
) -> list[str]:
    settings = settings.changed(engine="local")
    store, folds, waiting = FoldStore(settings), list[RatedFold](), []
    digests = [case.digest for case in cases.cases]
    for n, case in sorted(enumerate(cases.cases), key=lambda each: each[1].digest):
        context.check()
        slicing, rest = Slicing.of(case.volume.grid, plane_of(case)), digests[:n] + digests[n + 1 :]
        if (fold := store.get(case.digest, slicing.axis, rest)) is not None:
            folds.append(respelled(fold, case.coverage))
        else:
            waiting.append((case, slicing, rest))
    if _samples(folds) + sum(slicing.shape[0] * len(case.coverage) for case, slicing, _ in waiting) < LEAST_SAMPLES:
        return []  # no fold could help

    for case, slicing, rest in waiting:
        untried = _shown(case, slicing.axis).difference(*folds)
        enough = len(folds) >= MOST_FOLDS or (len(folds) >= FEWEST_FOLDS and _samples(folds) >= ENOUGH_SAMPLES)
        if enough and not untried:
            continue
        context.check()
        others = tuple(other for other in cases.cases if not is_same_scan(other.volume, case.volume))
        wanted = untried if enough else {k for k, known in case.coverage.items() if known.axis in (None, slicing.axis)}
        if not any(wanted & _shown(other, stacked(other, slicing).slicing.axis) for other in others):
            continue
        had = [other.digest for other in others]
        if 2 * len(set(had)) < len(set(rest)):  # mostly copies of itself, so the fold would never count
            continue
        fold_count = min(MOST_FOLDS if min(case.volume.grid.shape) == 1 else FEWEST_FOLDS, len(cases.cases))
        part = context.span(min(len(folds) / fold_count, 1), min((len(folds) + 1) / fold_count, 1))
        session = Session(
            case.volume, supports=SupportSet(others, cases.labels), plane=slicing.plane, settings=settings
        )
        folds.append(keep_fold(session.run(part), case, others, settings))
        if store.get(case.digest, slicing.axis, had) is None:
            raise SegBananaError(
                f"The calibration cannot be kept in {cache_folder()}. "
                "Check that folder and its free space, or set SEGBANANA_CACHE to another."
            )
    return list(Calibration.fit(folds).offsets)


def keep_fold(result: Result, case: SupportCase, others: Sequence[SupportCase], settings: Settings) -> RatedFold:
    """`result` is the case, as the `others` segmented it."""
    fold, owners = fold_of(result, case), {scan_id(each.volume.voxels) for each in (case, *others)}
    had, axis = [other.digest for other in others], result.report["slice_axis"]
    FoldStore(settings).put(case.digest, axis, had, fold, owners, held_out_of(result, case))
    return fold


def _samples(folds: list[RatedFold]) -> int:
    return sum(len(rows) for fold in folds for rows in fold.values())


def _shown(case: SupportCase, axis: int) -> set[str]:
    masks = case.segmentation.masks
    return {name for name, known in case.coverage.items() if known.axis in (None, axis) and masks[name].inside.size}


def fold_of(result: Result, case: SupportCase) -> RatedFold:
    """A label that was looked for and not found is in it too, with no rows, so that it is not tried again."""
    axis, nothing = result.report["slice_axis"], np.empty((0, len(SIGNALS) + 1))
    tried = [k for k, known in case.coverage.items() if k in result.segmentation.masks and known.axis in (None, axis)]
    return {**dict.fromkeys(tried, nothing), **fold_from(rating_rows(result.segmentation, result.report, case))}

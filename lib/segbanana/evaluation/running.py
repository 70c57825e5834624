"""Segment each query from its supports, and score the result."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from segbanana.context import RunContext
from segbanana.errors import Cancelled, ModelError, SegBananaError
from segbanana.evaluation.audit import Estimate, slice_estimates, volume_estimates
from segbanana.evaluation.closeup import Closeup, closeup
from segbanana.evaluation.folds import Fold, Plan
from segbanana.evaluation.metrics import TOLERANCE_MM, Score, score_label
from segbanana.imaging.segmentation import Segmentation
from segbanana.imaging.slicing import Slicing, acquired_plane
from segbanana.models.fitted.folder import FittedModel
from segbanana.session.result import Result
from segbanana.session.session import Session
from segbanana.session.trajectories.writing import export_files, write_folder
from segbanana.settings import Settings


@dataclass(frozen=True)
class Outcome:
    """What is kept of one query's run: no masks, so that memory does not grow with the cohort."""

    fold: Fold
    status: Literal["complete", "partial", "failed"]
    error: str | None
    seconds: float
    scores: dict[str, Score]
    slices: dict[int, Estimate]
    volumes: dict[str, Estimate]
    calibrated: bool
    provenance: dict[str, Any]
    closeup: Closeup
    warnings: tuple[str, ...] = ()

    @property
    def dice(self) -> float:
        return sum(score.dice for score in self.scores.values()) / len(self.scores)


def run_folds(
    plan: Plan,
    settings: Settings | None = None,
    *,
    plane: str = "auto",
    tolerance_mm: float = TOLERANCE_MM,
    context: RunContext | None = None,
    exports: Path | None = None,
    model: FittedModel | None = None,
    model_alone: bool = False,
) -> Iterator[Outcome]:
    """One outcome a fold. A model that cannot be used stops them all, as it says nothing about any case."""
    context = context or RunContext()
    for number, fold in enumerate(plan.folds):
        part = context.part(number, len(plan.folds), f"Case {number + 1} of {len(plan.folds)}: ")
        started = time.monotonic()
        result: Result | str = "No other patient shows any of its labels."
        try:
            if fold.labels:
                supports = None if model_alone else fold.supports
                result = Session(
                    fold.query.volume,
                    supports=supports,
                    model=model,
                    labels=fold.labels,
                    plane=plane,
                    settings=settings,
                ).run(part)
        except (Cancelled, ModelError):
            raise
        except SegBananaError as error:
            result = " ".join(str(error).splitlines())
        except Exception as error:  # one case must not cost the others
            result = f"Unexpected {type(error).__name__}. Run segbanana segment on this case to see more."
        yield _outcome(fold, result, time.monotonic() - started, tolerance_mm)
        if exports and isinstance(result, Result):
            write_folder(exports / fold.query.id, export_files(result, fold.query), overwrite=True)


def _outcome(fold: Fold, result: Result | str, seconds: float, tolerance_mm: float) -> Outcome:
    """`result` is a message where the run failed."""
    case, grid = fold.query, fold.query.volume.grid
    if isinstance(result, str):
        nothing, axis = Segmentation(grid, (), {}), Slicing.of(grid, acquired_plane(grid) or "axial").axis
        scores = {name: score_label(nothing, case, name, axis, tolerance_mm).as_failed() for name in case.coverage}
        picture = closeup(nothing, None, case, next(iter(scores)), axis)
        return Outcome(fold, "failed", result, seconds, scores, {}, {}, False, {}, picture)
    prediction, report, axis = result.segmentation, result.report, result.report["slice_axis"]
    scores = {name: score_label(prediction, case, name, axis, tolerance_mm) for name in case.coverage}
    return Outcome(
        fold=fold,
        status="complete" if report["complete"] else "partial",
        error=None,
        seconds=seconds,
        scores=scores,
        slices=slice_estimates(prediction, report, case),
        volumes=volume_estimates(prediction, report, case),
        calibrated=report["calibrated"],
        provenance=report["provenance"],
        closeup=closeup(prediction, report, case, min(scores, key=lambda name: scores[name].dice), axis),
        warnings=tuple(report["warnings"]),
    )

"""How long a user waits for a mark's answer, through the public surface."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from statistics import median
from typing import cast

import numpy as np

import segbanana
from segbanana import Cancelled, Click, Result, RunContext, Session
from segbanana.evaluation.folds import Fold
from segbanana.imaging.segmentation import Mask
from segbanana.imaging.slicing import Slicing
from segbanana.models.features import forget_features

from ..baselines.drawn import drawing_plane
from .user import User

OPEN_SECONDS = 10


def _while_looking(prepare: Callable[[RunContext], None]) -> None:
    context = RunContext()
    timer = threading.Timer(OPEN_SECONDS, context.cancel)
    timer.start()
    with suppress(Cancelled):
        prepare(context)
    timer.cancel()


def _timed(answer: Callable[[RunContext], Result]) -> tuple[Result, tuple[float, float]]:
    """The seconds until the marked slice is shown, and until the volume is."""
    started, shown = time.monotonic(), list[float]()
    result = answer(RunContext(lambda step: shown.append(time.monotonic()) if step.preview else None))
    ended = time.monotonic()
    return result, (min(shown, default=ended) - started, ended - started)


def waits(fold: Fold, rounds: int) -> str:
    volume, truth = fold.query.volume, fold.query.segmentation.masks
    user = User(Slicing.of(volume.grid, drawing_plane(fold.query)), np.random.default_rng(0))
    session = Session(volume, supports=fold.supports)
    result, times = session.run(), dict[str, list[tuple[float, float]]]()
    _while_looking(session.prepare)
    for label in [*truth] * rounds:
        click = cast(Click, user.mark(label, result.segmentation.masks[label], truth[label]))
        result, seconds = _timed(lambda context: session.refine(clicks=[click], context=context))  # noqa: B023
        times.setdefault("A correction", []).append(seconds)
    for label, true in truth.items():
        forget_features()
        _while_looking(lambda context: segbanana.prepare(volume, context=context))
        click = cast(Click, user.mark(label, Mask.stacked({}, true.shape), true))
        _, seconds = _timed(Session(volume, clicks=[click]).run)
        times.setdefault("A first click", []).append(seconds)
    return " ".join(
        "{}: its slice in {:.2f} s (at most {:.2f}), the volume in {:.2f} s (at most {:.2f}).".format(
            title, *(summary(each) for each in zip(*seconds, strict=True) for summary in (median, max))
        )
        for title, seconds in times.items()
    )

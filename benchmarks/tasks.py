"""The public tasks, from the folder that SEGBANANA_DATA names."""

import os
from pathlib import Path

from segbanana.datasets.folder import read_supports
from segbanana.datasets.support_set import SupportSet
from segbanana.evaluation.folds import Fold, plan_folds

from .off_centre import off_centre

OFF_CENTRE = "-off-centre"


def read_task(task: str, part: str, channel: int | None = None) -> SupportSet:
    """TASK-off-centre is TASK, cropped so that position does not give the labels away."""
    if not (data := os.environ.get("SEGBANANA_DATA")):
        raise SystemExit("Set SEGBANANA_DATA to the folder of public scans.")
    if task.endswith(OFF_CENTRE):
        return off_centre(read_task(task.removesuffix(OFF_CENTRE), part, channel))
    return read_supports(Path(data, task, part), channel=channel)


def folds_of(task: str, supports_from: str | None = None, channel: int | None = None) -> tuple[Fold, ...]:
    """Each query with the supports, which may be another task's."""
    return plan_folds(read_task(supports_from or task, "supports", channel), read_task(task, "queries", channel)).folds

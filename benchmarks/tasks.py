"""The public tasks, from the folder that SEGBANANA_DATA names."""

import os
from pathlib import Path

from segbanana.datasets.folder import read_supports
from segbanana.datasets.support_set import SupportSet
from segbanana.evaluation.folds import Fold, plan_folds


def read_task(task: str, part: str) -> SupportSet:
    if not (data := os.environ.get("SEGBANANA_DATA")):
        raise SystemExit("Set SEGBANANA_DATA to the folder of public scans.")
    return read_supports(Path(data, task, part))


def folds_of(task: str, supports_from: str | None = None) -> tuple[Fold, ...]:
    """Each query with the supports, which may be another task's."""
    return plan_folds(read_task(supports_from or task, "supports"), read_task(task, "queries")).folds

"""One scan, its first masks, and a simulated user who marks each label in turn."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import numpy as np

from segbanana import RunContext, Settings
from segbanana.corrections.corrector import Corrector, Start
from segbanana.datasets.case import SupportCase
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.marks import Mark
from segbanana.imaging.segmentation import Mask, shared_voxels
from segbanana.imaging.slicing import Slicing
from segbanana.models.features import models_of
from segbanana.quality.rating import judge
from segbanana.session.scene import choose_plane, windowed

from ..critic.records import records
from ..tasks import read_task
from .user import Tool, User


@dataclass(frozen=True)
class Trial:
    start: Start
    truth: Mapping[str, Mask]
    """In the file's order."""
    marks: list[Mark] = field(default_factory=list)
    """Those that the user has made."""

    def marked(self, tools: Sequence[str], seed: int = 0) -> Iterator[tuple[str, Mapping[str, Mask]]]:
        """For each tool, one mark on every label. Yields that label, and all the masks after its mark."""
        corrector, marks, masks = Corrector(models_of(Settings()), self.start), self.marks, self.start.masks
        user = User(self.start.query.slicing, np.random.default_rng(seed))
        for tool in tools:
            for label, true in self.truth.items():
                if (
                    given := user.box(label, true)
                    if tool == "box"
                    else user.mark(label, masks[label], true, cast(Tool, tool))
                ):
                    marks.append(Mark.of(given, label, user.slicing.grid))
                    masks = corrector.corrected(marks, RunContext())[0]
                yield label, masks

    def dice(self, masks: Mapping[str, Mask]) -> dict[str, float]:
        return {k: 2 * shared_voxels(masks[k], x) / (masks[k].count + x.count) for k, x in self.truth.items()}


def from_nothing(task: str, part: str) -> Iterator[Trial]:
    for case in read_task(task, part).cases:
        slicing = Slicing.of(case.volume.grid, choose_plane("auto", case.volume, None, []))
        (query,), truth = windowed([LabelledStack.of(case, slicing)], ()), _truth(case)
        yield Trial(Start(query, {label: Mask.stacked({}, case.volume.grid.shape) for label in truth}), truth)


def from_runs(folder: Path, task: str) -> Iterator[Trial]:
    for record in records(folder, ["agent"], task):
        found = record.found
        masks = {label: mask.reordered(found.query.slicing.order.inverse) for label, mask in found.masks.items()}
        errors = {label: each.errors for label, each in judge(found, list(masks)).items() if each.errors}
        yield Trial(Start(found.query, masks, errors, supports=found.supports), _truth(record.case))


def _truth(case: SupportCase) -> dict[str, Mask]:
    return {label: mask for label, mask in case.segmentation.masks.items() if mask.count}

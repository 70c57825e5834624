"""A simulated user labels a whole study, starting with no labels: python -m benchmarks.study acdc --dice 0.92"""

import argparse
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import astuple, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

import segbanana
from segbanana import Result, Session
from segbanana.datasets.case import SupportCase
from segbanana.imaging.marks import Lasso
from segbanana.imaging.segmentation import Mask, dice
from segbanana.imaging.slicing import Slicing

from .baselines.drawn import drawing_plane, drawn_slices
from .corrections.user import User
from .tasks import read_task

LEAST_TO_MARK = 0.003
"""The Dice that a label's errors on one slice must cost, for the user to put a mark there."""
MARKS_A_SLICE, LAST = 3, 5


@dataclass
class Effort:
    marks: int = 0
    slices: int = 0
    seconds: float = 0


@dataclass
class Reader:
    """Knows one scan's reference, and works down the report's list. Arrays are [i, j, k]."""

    case: SupportCase
    image: sitk.Image
    goal: float
    effort: Effort = field(default_factory=Effort)

    def __post_init__(self) -> None:
        self.slicing, self.truth = (
            Slicing.of(self.case.volume.grid, drawing_plane(self.case)),
            self.case.segmentation.flatten(),
        )
        self.values = [label.value for label in self.case.segmentation.labels]
        self.drawn: list[int] = []

    def waited(self, work: Callable[[], Result]) -> Result:
        started = time.monotonic()
        result = work()
        self.effort.seconds += time.monotonic() - started
        return result

    def dice(self, result: Result) -> float:
        return fmean(dice(_voxels(result) == value, self.truth == value) for value in self.values)

    def first_drawing(self) -> sitk.Image:
        """The slice on which the smallest label is largest."""
        across = tuple(axis for axis in range(3) if axis != self.slicing.axis)
        return self._drawing(int(np.min([(self.truth == value).sum(across) for value in self.values], axis=0).argmax()))

    def with_slices(self, session: Session, result: Result) -> Result:
        while self.dice(result) < self.goal:
            wrong = _voxels(result) != self.truth
            index = next(n for n in _by_stake(result) if n not in self.drawn and wrong.take(n, self.slicing.axis).any())
            section, drawn = self.truth.take(index, self.slicing.axis), self._drawing(index)
            absent = {name: [index] for name, value in result.report["labels"].items() if value not in section}
            result = self.waited(lambda: session.refine(drawn=drawn if section.any() else None, absent=absent))  # noqa: B023
        return result

    def with_marks(self, session: Session, result: Result, most: int) -> Result:
        """Each is a rough lasso around the costliest error of the listed slice, or a scribble where that is thin."""
        user, marked = User(self.slicing, np.random.default_rng(0)), list[int]()
        while self.dice(result) < self.goal and self.effort.marks < most:
            found, axis = _voxels(result), self.slicing.axis
            across = tuple(n for n in range(3) if n != axis)
            costs = {
                name: ((found == value) != (self.truth == value)).sum(across) / (2 * (self.truth == value).sum())
                for name, value in result.report["labels"].items()
            }
            worth = (n for n in _by_stake(result) if max(each[n] for each in costs.values()) > LEAST_TO_MARK)
            if (index := next((n for n in worth if marked.count(n) < MARKS_A_SLICE), None)) is None:
                break
            name = max(costs, key=lambda each: costs[each][index])
            own, true = (
                Mask.crop((x == result.report["labels"][name]) & self._only(index)) for x in (found, self.truth)
            )
            mark = user.mark(name, own, true, "lasso")
            given = {"lassos" if isinstance(mark, Lasso) else "scribbles": [mark]}
            result = self.waited(lambda: session.refine(**given))  # type: ignore[arg-type]  # noqa: B023
            self.effort.marks += 1
            marked.append(index)
        return result

    def _only(self, index: int) -> NDArray[np.bool_]:
        return np.indices(self.truth.shape, sparse=True)[self.slicing.axis] == index

    def _drawing(self, index: int) -> sitk.Image:
        self.drawn.append(index)
        self.effort.slices += 1
        drawing = sitk.GetImageFromArray((self.truth * self._only(index)).T)
        drawing.CopyInformation(self.image)
        return drawing


def _voxels(result: Result) -> NDArray:
    return sitk.GetArrayFromImage(result.labelmap).T


def _by_stake(result: Result) -> list[int]:
    return [each["index"] for each in sorted(result.report["slices"], key=lambda each: -each["at_stake"])]


def filled_between(case: SupportCase, goal: float) -> float:
    """The slices that Fill between slices needs for a label, on average. They are evenly spread, with its ends."""
    from .baselines import fill_between

    truth, plane = case.segmentation, drawing_plane(case)
    for count in range(2, max(truth.grid.shape) + 1):
        drawn = drawn_slices(truth, plane, np.linspace(0, 1, count).tolist())
        found = fill_between.segment(drawn, case.volume, plane)
        if fmean(dice(found.masks[name].full(), truth.masks[name].full()) for name in found.masks) >= goal:
            break
    axis = Slicing.of(truth.grid, plane).axis
    return fmean(np.moveaxis(mask.inside, axis, 0).any(axis=(1, 2)).sum() for mask in drawn.masks.values())


def label_study(task: str, folder: Path, options: argparse.Namespace) -> None:
    source, accepted, model = Path(os.environ["SEGBANANA_DATA"], task), folder / "accepted", folder / "model"
    cases = [(part, case) for part in ("supports", "queries") for case in read_task(task, part).cases]
    for part in ("images", "labels"):
        (accepted / part).mkdir(parents=True)
    names = {label.name: label.value for label in cases[0][1].segmentation.labels}
    (accepted / "dataset.json").write_text(json.dumps({"labels": {"background": 0, **names}}))
    rows = []
    for number, (part, case) in enumerate(cases):
        (scan,) = (source / part / "images").glob(f"{case.id}.*")
        reader = Reader(case, sitk.ReadImage(scan), options.dice)
        known: dict[str, Any] = {"supports": accepted, "model": model if model.exists() else None} if number else {}
        session = Session(scan, plane=reader.slicing.plane, drawn=None if number else reader.first_drawing(), **known)
        result = first = reader.waited(session.run)
        result = reader.with_slices(session, reader.with_marks(session, result, options.marks))
        shutil.copyfile(scan, accepted / "images" / scan.name)
        sitk.WriteImage(result.labelmap, accepted / "labels" / scan.name)
        rows.append((*astuple(reader.effort), filled_between(case, options.dice)))
        print(
            f"{number + 1:2} {case.id}: Dice {reader.dice(first):.3f} to {reader.dice(result):.3f}; "
            "{} marks, {} slices, {:.0f} s of waiting; Fill between needs {:.1f} slices".format(*rows[-1]),
            flush=True,
        )
        if options.train and number + 1 in options.train:
            segbanana.train(accepted, output=model, steps=options.steps)
    for title, some in (("The first case", rows[:1]), (f"The last {LAST}", rows[-LAST:]), ("Every case", rows)):
        print(
            title + ": {:.1f} marks, {:.1f} slices, {:.0f} s; Fill between {:.1f} slices".format(*np.mean(some, axis=0))
        )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.study", description=__doc__)
    parser.add_argument("task", help="a folder in SEGBANANA_DATA. Its supports come first, and then its queries")
    parser.add_argument("--dice", type=float, required=True, help="at which a case is accepted")
    parser.add_argument("--marks", type=int, default=0, metavar="N", help="up to N marks a case, before any drawing")
    parser.add_argument("--train", type=int, nargs="*", metavar="N", help="train a model after these numbers of cases")
    parser.add_argument("--steps", type=int, default=1000, metavar="N", help="of each training")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        label_study(options.task, Path(folder), options)


if __name__ == "__main__":
    main()

"""How often a support with a wrong header is named, and a sound one: python -m benchmarks.orientation"""

import argparse
import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from segbanana import Session
from segbanana.datasets.case import SupportCase
from segbanana.datasets.orientation import orientation_warnings
from segbanana.datasets.stack import LabelledStack
from segbanana.evaluation.folds import Fold
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.grid import Grid
from segbanana.imaging.segmentation import Mask
from segbanana.imaging.slicing import Slicing
from segbanana.session.scene import choose_plane, stacked, windowed

from .tasks import folds_of, read_task
from .variants import dice_by_variant

TASKS = ("chaos", "btcv", "openkbp", "brats", "hippocampus", "acdc", "mnms")
FAULTS = {
    "on its side": [[0, -1, 0], [1, 0, 0], [0, 0, 1]],
    "upside down": [[1, 0, 0], [0, -1, 0], [0, 0, 1]],
    "half turn": [[-1, 0, 0], [0, -1, 0], [0, 0, 1]],
    "reversed": [[1, 0, 0], [0, 1, 0], [0, 0, -1]],
    "mirrored": [[-1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "axes exchanged": [[1, 0, 0], [0, 0, 1], [0, 1, 0]],
}
"""What the wrong header does to LPS."""


def misstated(case: SupportCase, fault: str) -> SupportCase:
    turn, old = np.eye(4), case.volume.grid
    turn[:3, :3] = FAULTS[fault]
    grid = Grid(old.shape, turn @ old.ijk_to_lps)
    volume, segmentation = replace(case.volume, grid=grid), replace(case.segmentation, grid=grid)
    return replace(case, volume=volume, segmentation=segmentation, digest=case.digest + fault)


def shortened(case: SupportCase, start: float) -> SupportCase:
    """A sound scan with another field of view: 60% of its length from foot to head."""
    old = case.volume.grid
    axis = Slicing.of(old, "axial").axis
    first, count = int(start * old.shape[axis]), round(0.6 * old.shape[axis])
    box = tuple(slice(first, first + count) if n == axis else slice(None) for n in range(3))
    voxels = case.volume.voxels[box]
    grid = Grid((voxels.shape[0], voxels.shape[1], voxels.shape[2]), old.ijk_to_lps)
    masks = {name: Mask.crop(mask.full()[box]) for name, mask in case.segmentation.masks.items()}
    volume, segmentation = (
        replace(case.volume, voxels=voxels, grid=grid),
        replace(case.segmentation, grid=grid, masks=masks),
    )
    return replace(case, volume=volume, segmentation=segmentation, digest=f"{case.digest}{start}")


def with_one_label(case: SupportCase) -> SupportCase:
    """Its first label, under a name that says nothing."""
    name, covered = next(iter(case.coverage.items()))
    segmentation = replace(case.segmentation, masks={"organ": case.segmentation.masks[name]})
    return replace(case, segmentation=segmentation, coverage={"organ": covered})


def named(supports: Sequence[SupportCase], query: SupportCase, seconds: list[float]) -> set[str]:
    slicing = Slicing.of(query.volume.grid, choose_plane("auto", query.volume, None, supports))
    scan = LabelledStack(None, "", query.volume, slicing, Annotation(slicing.shape))
    *stacks, scan = windowed([*(stacked(case, slicing) for case in supports), scan], [])
    started = time.process_time()
    words = set(re.split(r"[\s,()]+", " ".join(orientation_warnings(stacks, scan))))
    seconds.append(time.process_time() - started)
    return {case.id for case in supports} & words


def measure(task: str, counts: Sequence[int], one_label: bool) -> None:
    """Each case is the suspect in turn. The next is the scan, and those after it are the other supports."""
    cases = [case for part in ("supports", "queries")[: 1 + (task != "mnms")] for case in read_task(task, part).cases]
    cases = [with_one_label(case) for case in cases] if one_label else cases
    for count in counts:
        tally, seconds = Counter[str](), list[float]()
        for n, suspect in enumerate(cases):
            query, *others = (cases[n + 1 :] + cases[:n])[:count]
            sound = ([suspect, *others], query), ([shortened(suspect, 0.4 * (n % 2)), *others], query)
            for supports, scan in (*sound, ([suspect, *others], shortened(query, 0.4 * (n % 2)))):
                tally["alarms" if (supports, scan) == sound[0] else "short"] += bool(named(supports, scan, seconds))
            for fault in FAULTS:
                found = named([misstated(suspect, fault), *others], query, seconds)
                tally[fault] += suspect.id in found
                tally["bystanders"] += bool(found - {suspect.id})
        print(
            f"{task}, {count} supports, of {len(cases)}:",
            ", ".join(f"{fault} {tally[fault]}" for fault in FAULTS) + ".",
            f"False alarms {tally['alarms']}; with a shortened scan {tally['short']} of {2 * len(cases)};",
            f"beside a wrong support {tally['bystanders']} of {len(FAULTS) * len(cases)}.",
            f"Median {np.median(seconds):.2f} s.",
            flush=True,
        )


def with_first_misstated(fold: Fold, fault: str) -> Session:
    first, *others = fold.supports.cases
    cases = (misstated(first, fault) if fault in FAULTS else first, *others)
    return Session(fold.query.volume, supports=replace(fold.supports, cases=cases))


def measure_dice(task: str, queries_from: str) -> None:
    """What a wrong header on the first support costs, named or not."""
    scores = dice_by_variant(folds_of(queries_from, task), ("sound", *FAULTS), with_first_misstated)
    print(f"{task} for {queries_from}, Dice:", ", ".join(f"{fault} {dice:.3f}" for fault, dice in scores.items()))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.orientation", description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS, help="folders in SEGBANANA_DATA")
    parser.add_argument("--supports", type=int, nargs="+", default=[5, 1], metavar="N", help="supports in each run")
    parser.add_argument("--one-label", action="store_true", help="keep only the first label, and hide its name")
    parser.add_argument("--dice", metavar="TASK", help="segment this task's queries instead, with one support wrong")
    options = parser.parse_args()
    for task in options.tasks:
        if options.dice:
            measure_dice(task, options.dice)
        else:
            measure(task, options.supports, options.one_label)


if __name__ == "__main__":
    main()

"""Time and memory against slices, or against supports: python -m benchmarks.scale slices btcv --label liver"""

import argparse
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage

from segbanana import Session, segment, train
from segbanana.datasets.support_set import SupportSet
from segbanana.evaluation.folds import Fold
from segbanana.imaging.grid import Grid
from segbanana.imaging.volume import Volume

from .speed import peak_gb, timed
from .tasks import folds_of


def resampled(volume: Volume, shape: tuple[int, int, int]) -> Volume:
    steps = (np.array(volume.grid.shape) - 1) / (np.array(shape) - 1)
    voxels = ndimage.zoom(volume.voxels, np.divide(shape, volume.grid.shape), np.int16, order=1)
    return Volume(voxels, Grid(shape, volume.grid.ijk_to_lps @ np.diag([*steps, 1])), volume.name)


def against_slices(fold: Fold, labels: list[str] | None) -> None:
    timed("Caching the supports", Session(fold.query.volume, supports=fold.supports, labels=labels).run)
    for count in (150, 300):
        volume = resampled(fold.query.volume, (512, 512, count))
        timed(f"512×512×{count}", Session(volume, supports=fold.supports, labels=labels, plane="axial").run)
        print(f"Peak memory: {peak_gb():.2f} GB", flush=True)


def with_a_model(fold: Fold, labels: list[str] | None, model: Path) -> None:
    volume = resampled(fold.query.volume, (512, 512, 300))
    timed("512×512×300, with loading", lambda: Session(volume, model=model, labels=labels).run())
    print(f"Peak memory: {peak_gb():.2f} GB", flush=True)


def training(few: SupportSet) -> None:
    """Fifty cases, each a copy of one of the task's own."""
    cases = []
    for n in range(50):
        case = few.cases[n % len(few.cases)]
        volume = replace(case.volume, voxels=case.volume.voxels + n)
        cases.append(replace(case, id=f"{case.id} {n}", digest=f"{case.digest}{n}", volume=volume))
    with tempfile.TemporaryDirectory() as folder:
        timed("20 steps on 50 cases", partial(train, SupportSet.of(cases, few.labels), output=folder, steps=20))
    print(f"Peak memory: {peak_gb():.2f} GB", flush=True)


def against_supports(folds: tuple[Fold, ...], labels: list[str] | None) -> None:
    """No task has 50 supports, so each of its own stands in ten times. Every timed query is new to the models."""
    few = folds[0].supports
    copies = [replace(case, id=f"{case.id} {n}", digest=f"{case.digest}{n}") for case in few.cases for n in range(10)]
    for seed, supports in enumerate((few, SupportSet.of(copies, few.labels))):
        timed("Caching the supports", Session(folds[0].query.volume, supports=supports, labels=labels).run)
        scan = folds[1].query.volume
        noise = np.random.default_rng(seed).normal(0, 0.01 * scan.voxels.std(), scan.grid.shape)
        volume = Volume((scan.voxels + noise).astype(np.float32), scan.grid, scan.name)
        timed(f"{len(supports.cases)} supports", partial(segment, volume, supports=supports, labels=labels))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scale", description=__doc__)
    parser.add_argument("against", choices=["slices", "supports", "training"])
    parser.add_argument("task", help="a folder in SEGBANANA_DATA that holds supports/ and queries/")
    parser.add_argument("--label", action="append", help="default: all of them")
    parser.add_argument("--model", type=Path, metavar="DIR", help="against slices: this fitted model, alone")
    options = parser.parse_args()
    folds = folds_of(options.task)
    if options.against == "training":
        training(folds[0].supports)
    elif options.against == "slices" and options.model:
        with_a_model(folds[0], options.label, options.model)
    elif options.against == "slices":
        against_slices(folds[0], options.label)
    else:
        against_supports(folds, options.label)


if __name__ == "__main__":
    main()

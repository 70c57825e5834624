"""Correct the most doubted tenth of the slices, or a random tenth, and refine: python -m benchmarks.correction acdc"""

import argparse
import math
import random
from collections.abc import Callable, Sequence
from statistics import fmean

import numpy as np

from segbanana import Result, Session
from segbanana.evaluation.folds import Fold
from segbanana.evaluation.metrics import dice_by_label
from segbanana.imaging.segmentation import Mask, Segmentation
from segbanana.report.schema import SliceEntry, doubtful_slices

from .tasks import folds_of


def corrected(session: Session, truth: Segmentation, axis: int, indices: Sequence[int]) -> Result:
    """Refine, after a user has made these slices right for every label."""
    keep = np.zeros(truth.grid.shape, dtype=bool)
    np.moveaxis(keep, axis, 0)[list(indices)] = True
    masks = {name: mask.full() & keep for name, mask in truth.masks.items()}
    absent = {name: [n for n in indices if not mask.take(n, axis).any()] for name, mask in masks.items()}
    drawn = Segmentation(truth.grid, truth.labels, {name: Mask.crop(mask) for name, mask in masks.items()})
    return session.refine(drawn=drawn if any(mask.any() for mask in masks.values()) else None, absent=absent)


def gain(fold: Fold, order: Callable[[list[SliceEntry]], list[SliceEntry]]) -> float:
    """The tenth is of the slices that the report rates: a random user would not open the empty ones."""
    session, case = Session(fold.query.volume, supports=fold.supports), fold.query
    before = session.run()
    rated = [each for each in before.report["slices"] if each["quality"] is not None]
    tenth = [each["index"] for each in order(rated)[: math.ceil(len(rated) / 10)]]
    after = corrected(session, case.segmentation, before.report["slice_axis"], tenth)
    first, second = (fmean(dice_by_label(each.segmentation, case).values()) for each in (before, after))
    return second - first


def as_reported(slices: list[SliceEntry]) -> list[SliceEntry]:
    """The doubtful slices in the report's order, then the others by quality."""
    doubtful = doubtful_slices(slices)
    return doubtful + sorted((each for each in slices if each not in doubtful), key=lambda each: each["quality"] or 0)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.correction", description=__doc__)
    parser.add_argument("task", help="a folder in SEGBANANA_DATA that holds supports/ and queries/")
    parser.add_argument("--queries", type=int, metavar="N", help="only the first N queries")
    parser.add_argument("--draws", type=int, default=3, metavar="N", help="random tenths for each query")
    options = parser.parse_args()
    chance, gains = random.Random(0), []
    for fold in folds_of(options.task)[: options.queries]:
        drawn = [gain(fold, lambda slices: chance.sample(slices, len(slices))) for _ in range(options.draws)]
        gains.append((gain(fold, as_reported), fmean(drawn)))
        print(f"  {fold.query.id}: {gains[-1][0]:+.3f} doubted, {gains[-1][1]:+.3f} random", flush=True)
    doubted, by_chance = map(fmean, zip(*gains, strict=True))
    print(f"{options.task}, {len(gains)} queries: Dice {doubted:+.3f} doubted, {by_chance:+.3f} random")


if __name__ == "__main__":
    main()

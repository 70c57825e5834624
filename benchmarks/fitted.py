"""Dice with a fitted model, alone and beside the supports: python -m benchmarks.fitted acdc --steps 2000"""

import argparse
import os
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median

from segbanana import Session, train
from segbanana.datasets.support_set import SupportSet
from segbanana.evaluation.audit import Estimate, slice_estimates, volume_estimates
from segbanana.evaluation.folds import Fold
from segbanana.evaluation.metrics import dice_by_label
from segbanana.evaluation.statistics import spearman

from .speed import peak_gb
from .tasks import folds_of


def score(title: str, folds: Sequence[Fold], model: Path, supports: SupportSet | None) -> None:
    scores, seconds, errors, slices, warned = [], [], list[float](), list[Estimate](), 0
    for case in (fold.query for fold in folds):
        started = time.monotonic()
        result = Session(case.volume, model=model, supports=supports).run()
        seconds.append(time.monotonic() - started)
        scores.append(dice_by_label(result.segmentation, case))
        errors += [e.quality - e.dice for e in volume_estimates(result.segmentation, result.report, case).values()]
        slices += slice_estimates(result.segmentation, result.report, case).values()
        warned += any("does not look like" in warning for warning in result.report["warnings"])
    names = dict.fromkeys(name for each in scores for name in each)
    print(
        f"{title}: Dice {fmean(fmean(each.values()) for each in scores):.3f}",
        f"({', '.join(f'{name} {fmean(s[name] for s in scores if name in s):.2f}' for name in names)}).",
        f"By case: {' '.join(f'{fmean(each.values()):.2f}' for each in scores)}. {median(seconds):.2f} s a scan.",
        f"Critic: Spearman {spearman(slices) or float('nan'):.2f}, a label's quality is off by",
        f"{fmean(map(abs, errors)):.3f} ({fmean(errors):+.3f} on average), {warned} scans called unlike the cases.",
        flush=True,
    )


def measure(task: str, model: Path, options: argparse.Namespace) -> None:
    folds = folds_of(task, channel=options.channel)
    # Queries that are moved over are never scored, so that every number of cases faces the same patients.
    pool = (*folds[0].supports.cases, *(fold.query for fold in folds[: options.move]))
    supports = replace(folds[0].supports, cases=pool[: options.cases or len(pool)])
    folds = folds[options.move :][: options.queries]
    if not model.exists():
        unlabelled = Path(os.environ["SEGBANANA_DATA"], task, "unlabelled") if options.unlabelled else None
        started, spent = time.monotonic(), time.process_time()
        trained = train(supports, output=model, unlabelled=unlabelled, minutes=options.minutes, steps=options.steps)
        print(
            f"{task}: {trained.steps} steps on {len(supports.cases)} cases in {time.monotonic() - started:.0f} s",
            f"({time.process_time() - spent:.0f} s of CPU), peak memory {peak_gb():.1f} GB.",
            f"Expected Dice: {trained.expected_dice}",
            *trained.warnings,
            flush=True,
        )
    score(f"{task}, the model alone", folds, model, None)
    if options.both:
        score(f"{task}, the model and the supports", folds, model, supports)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.fitted", description=__doc__)
    parser.add_argument("tasks", nargs="+", help="folders in SEGBANANA_DATA that hold supports/ and queries/")
    parser.add_argument("--minutes", type=float, metavar="N")
    parser.add_argument("--steps", type=int, metavar="N")
    parser.add_argument("--unlabelled", action="store_true", help="also learn from the task's unlabelled/")
    parser.add_argument("--both", action="store_true", help="also score the model together with the supports")
    parser.add_argument("--channel", type=int, metavar="N", help="only this channel")
    parser.add_argument("--cases", type=int, metavar="N", help="learn from only the first N labelled cases")
    parser.add_argument("--move", type=int, default=0, metavar="N", help="make the first N queries labelled cases")
    parser.add_argument("--queries", type=int, metavar="N", help="score only the first N queries")
    parser.add_argument("--models", type=Path, metavar="DIR", help="keep the models here, and reuse those that are")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for task in options.tasks:
            measure(task, (options.models or Path(scratch)) / task, options)


if __name__ == "__main__":
    main()

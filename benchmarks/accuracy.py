"""Whole-volume Dice, and how well the critic knew it: python -m benchmarks.accuracy acdc chaos"""

import argparse
from statistics import fmean

from segbanana import Result, Session, calibrate
from segbanana.evaluation.audit import Estimate, slice_estimates, volume_estimates
from segbanana.evaluation.folds import Fold
from segbanana.evaluation.metrics import dice_by_label
from segbanana.evaluation.statistics import spearman

from .baselines.drawn import drawing_plane, drawn_slices
from .candidates import recorded_choices, shortfalls
from .off_centre import ellipsoid_dice
from .tasks import OFF_CENTRE, folds_of

CUT_AROUND_LABELS = ("sarcoma",)


def segment(fold: Fold, drawn: bool) -> Result:
    case = fold.query
    if drawn:
        plane = drawing_plane(case)
        return Session(case.volume, drawn=drawn_slices(case.segmentation, plane), plane=plane).run()
    return Session(case.volume, supports=fold.supports).run()


def measure(task: str, options: argparse.Namespace) -> None:
    folds = folds_of(task, options.supports, options.channel)[: options.queries]
    if options.calibrate:
        calibrate(folds[0].supports)
    scores, calibrated = [], set()
    errors: list[float] = []
    lost: list[float] = []
    slices: list[Estimate] = []
    for fold in folds:
        with recorded_choices() as choices:
            result, case = segment(fold, options.drawn), fold.query
        scores.append(dice_by_label(result.segmentation, case))
        drawn = {s["index"] for s in result.report["slices"] if "drawn" in [e["status"] for e in s["labels"].values()]}
        slices += [e for n, e in slice_estimates(result.segmentation, result.report, case).items() if n not in drawn]
        errors += [abs(e.quality - e.dice) for e in volume_estimates(result.segmentation, result.report, case).values()]
        lost += shortfalls(choices, case, result.report["slice_axis"])
        calibrated.add("calibrated" if result.report["calibrated"] else "not calibrated")
        print(f"  {case.id}:", *(f"{dice:.2f}" for dice in scores[-1].values()), *result.report["warnings"], flush=True)
    names = dict.fromkeys(name for score in scores for name in score)
    print(
        f"{task}, {len(scores)} queries: Dice {fmean(fmean(score.values()) for score in scores):.3f}",
        f"({', '.join(f'{name} {fmean(s[name] for s in scores if name in s):.3f}' for name in names)}).",
        f"Critic, {' and '.join(sorted(calibrated))}: Spearman {spearman(slices) or float('nan'):.2f},",
        f"volume estimate off by {fmean(errors):.3f}, kept candidate {fmean(lost or [0]):.3f} under the best.",
        flush=True,
    )
    if task.removesuffix(OFF_CENTRE) in CUT_AROUND_LABELS:
        print(f"A centred ellipsoid, without looking at the image: Dice {ellipsoid_dice(folds):.3f}.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("tasks", nargs="+", help="folders in SEGBANANA_DATA that hold supports/ and queries/")
    parser.add_argument("--supports", metavar="TASK", help="take another task's supports")
    parser.add_argument("--queries", type=int, metavar="N", help="only the first N queries")
    parser.add_argument("--channel", type=int, metavar="N", help="one channel alone, of a task with several")
    parser.add_argument("--drawn", action="store_true", help="three drawn slices a label in place of supports")
    parser.add_argument("--calibrate", action="store_true", help="calibrate first; the cache keeps that for later runs")
    options = parser.parse_args()
    for task in options.tasks:
        measure(task, options)


if __name__ == "__main__":
    main()

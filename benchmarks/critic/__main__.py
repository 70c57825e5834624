"""Record runs, fit the critic to them, and score it: python -m benchmarks.critic record RUNS acdc chaos"""

import argparse
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import numpy as np

from segbanana import Settings
from segbanana.imaging.segmentation import dice
from segbanana.quality import estimating
from segbanana.quality.calibration import Calibration, FoldStore
from segbanana.quality.mending import mended
from segbanana.quality.rating import rate

from .damage import UNSEEN, damaged
from .fitting import USED, Problem, samples_of
from .records import WAYS, Record, record, records
from .scoring import Scores, checked

SHIPPED, LEFT_OUT = Path("configs/critic.json"), "left-out.json"
RUNS_BY_MAKER = {"agent": ("agent", "both", "drawn"), "model": ("model",), "others": ("agent", "model")}
FOLDS = 3


def fit(folder: Path, makers: Sequence[str]) -> None:
    """Once on every task, to ship; and once without each, to score."""
    shipped = json.loads(SHIPPED.read_bytes())
    left_out = json.loads((folder / LEFT_OUT).read_bytes()) if (folder / LEFT_OUT).exists() else {}
    for maker in makers:
        runs = (x for x in records(folder, RUNS_BY_MAKER[maker]) if maker != "others" or len(x.found.wanted) > 1)
        problem = Problem([each for run in runs for each in samples_of(run, others=maker == "others")], USED[maker])
        shipped[maker] = problem.named(fitted := problem.fit())
        for task in set(problem.tasks):
            left_out.setdefault(task, {})[maker] = problem.named(problem.fit(task, fitted))
        SHIPPED.write_text(json.dumps({name: shipped[name] for name in USED if name in shipped}, indent=1) + "\n")
        (folder / LEFT_OUT).write_text(json.dumps(left_out))
        estimating.coefficients.cache_clear()  # others' masks are judged by what the earlier two believe


def by_task(folder: Path, way: str, options: argparse.Namespace) -> Iterator[tuple[str, list[Record]]]:
    """While a task is yielded, the critic has the coefficients that were fitted without it."""
    left_out = {} if options.shipped else json.loads((folder / LEFT_OUT).read_bytes())
    for task, runs in groupby(records(folder, [way]), lambda run: run.task):
        coefficients = {**estimating.coefficients(), **left_out.get(task, {})}
        if task in (options.tasks or [task]):
            with patch.object(estimating, "coefficients", return_value=coefficients):
                yield task, list(runs)[: options.queries]


def score(runs: Sequence[Record]) -> str:
    scores = Scores()
    for run in runs:
        scores.add(run.found.masks, run.truth, rate(run.found, list(run.found.masks)))
    return str(scores)


def check(runs: Sequence[Record]) -> str:
    random = np.random.default_rng(0)
    counts = Counter(each for run in runs for each in checked(run, random))
    kinds = dict.fromkeys(kind for kind, _ in counts)
    return "; ".join(f"{k} {counts[k, True]}/{counts[k, True] + counts[k, False]}" for k in kinds)


def mend(runs: Sequence[Record]) -> str:
    """What `--initial` does, with no marks, to the reference and to a damaged copy of it."""
    random, changes = np.random.default_rng(0), dict[str, list[tuple[float, float]]]()
    for run in runs:
        truth, spacing = {k: x for k, x in run.truth.items() if x.count}, np.array(run.found.query.slicing.spacing)
        kinds = random.choice([name for name, damage in UNSEEN.items() if damage], len(truth))
        spoilt = {k: damaged(truth, k, UNSEEN[kind], spacing, random)[k] for k, kind in zip(truth, kinds, strict=True)}
        for title, masks in (("sound", truth), ("damaged", spoilt)):
            for label, each in mended(run.found, masks, masks).items():
                before, after = (dice(mask.full(), truth[label].full()) for mask in (masks[label], each.mask))
                changes.setdefault(title, []).append((before, after))
    return "; ".join(
        "{} {:.3f} to {:.3f}".format(title, *np.mean(pairs, axis=0))
        + f", {sum(after < before for before, after in pairs)} of {len(pairs)} worse"
        for title, pairs in changes.items()
    )


def calibrate(runs: Sequence[Record]) -> str:
    """Each case is rated after calibrating on the next three, as `calibrate --trajectories` would."""
    settings, folds, errors = Settings(), [], list[list[float]]()
    with patch.object(FoldStore, "calibration", return_value=Calibration()):
        before = [rate(run.found, list(run.found.masks), settings) for run in runs]
    for run, ratings in zip(runs, before, strict=True):
        rows, truth = dict[str, list[list[float]]](), run.truth
        for (label, n), signals in ratings.signals.items():
            rows.setdefault(label, []).append([*signals, dice(run.found.masks[label].at(n), truth[label].at(n))])
        folds.append({label: np.array(each) for label, each in rows.items()})
    for n, run in enumerate(runs):
        with patch.object(FoldStore, "calibration", return_value=Calibration.fit((folds[n + 1 :] + folds[:n])[:FOLDS])):
            after = rate(run.found, list(run.found.masks), settings)
        for label, true in run.truth.items():
            score = dice(run.found.masks[label].full(), true.full())
            errors.append([abs((each.label_quality[label] or 0) - score) for each in (before[n], after)])
    return "error {:.3f}, and {:.3f} calibrated".format(*map(fmean, zip(*errors, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.critic", description=__doc__)
    parser.add_argument("action", choices=["record", "fit", "score", "check", "mend", "calibrate"])
    parser.add_argument("runs", type=Path, help="the folder of recorded runs")
    parser.add_argument("tasks", nargs="*", help="folders in SEGBANANA_DATA; default: all that were recorded")
    parser.add_argument("--way", choices=WAYS, default="agent", help="both is a model with the supports")
    parser.add_argument("--models", type=Path, metavar="DIR", help="a model for each task, under its name")
    parser.add_argument("--makers", nargs="+", choices=USED, default=list(USED), help="the coefficients to fit")
    parser.add_argument("--queries", type=int, metavar="N", help="only the first N queries")
    parser.add_argument("--shipped", action="store_true", help="score with the coefficients that saw every task")
    options = parser.parse_args()
    if options.action == "fit":
        fit(options.runs, options.makers)
    elif options.action == "record":
        if options.way in ("model", "both") and not options.models:
            parser.error(f"--way {options.way} needs --models")
        for task in options.tasks:
            record(options.runs, options.way, task, options.models and options.models / task, options.queries)
    else:
        action = {"score": score, "check": check, "mend": mend, "calibrate": calibrate}[options.action]
        for task, runs in by_task(options.runs, options.way, options):
            print(f"{task}: {action(runs)}", flush=True)


if __name__ == "__main__":
    main()

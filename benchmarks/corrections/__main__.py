"""Fit and score the answers to marks: python -m benchmarks.corrections score RUNS chaos --start nothing"""

import argparse
import json
import pickle
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import numpy as np

from segbanana.corrections import weights

from ..baselines.sam_video import from_clicks
from ..tasks import folds_of
from .fitting import fitted, recording
from .trials import Trial, from_nothing, from_runs
from .user import TOOLS
from .waiting import waits

SHIPPED, LEFT_OUT = Path("configs/corrections.json"), "corrections-left-out.json"
TOOL_SHARES = (0.55, 0.25, 0.13, 0.07)
"""Of `TOOLS`, in what is recorded."""
HARM_FROM = 0.005


def trials(task: str, part: str, options: argparse.Namespace) -> Iterator[tuple[int, Trial]]:
    found = from_runs(options.runs, task) if options.start == "supports" else from_nothing(task, part)
    return islice(enumerate(found), options.first, options.cases and options.first + options.cases)


def with_box(tools: Sequence[str], options: argparse.Namespace) -> list[str]:
    return ["box", *tools[1:]] if options.start == "box" else list(tools)


def record(task: str, options: argparse.Namespace) -> None:
    """Labels are started on the supports' scans. Only runs from supports are corrected on the queries'."""
    for n, trial in trials(task, "supports", options):
        tools = np.random.default_rng([options.seed, n]).choice(TOOLS, options.marks, p=TOOL_SHARES).tolist()
        with recording(task, trial.truth) as steps:
            *_, (_, masks) = trial.marked(with_box(tools, options), options.seed)
        (options.runs / f"{options.start}-{task}-{n:02}-{options.seed}.steps").write_bytes(pickle.dumps(steps))
        print(task, n, *(f"{each:.2f}" for each in trial.dice(masks).values()), flush=True)


def fit(folder: Path) -> None:
    """Once on all that was recorded, to ship; and once without each task's queries, to score."""
    # Only read what you recorded yourself: a pickle can run any code.
    files, used = (
        {path: pickle.loads(path.read_bytes()) for path in folder.glob("*.steps")},
        json.loads(SHIPPED.read_bytes()),
    )

    def without(task: str) -> dict[str, dict[str, float]]:
        return fitted([x for path in sorted(files) if not path.match(f"supports-{task}-*") for x in files[path]], used)

    tasks = {step.task for steps in files.values() for step in steps}
    (folder / LEFT_OUT).write_text(json.dumps({task: without(task) for task in tasks}))
    SHIPPED.write_text(json.dumps(without(""), indent=1) + "\n")


def score(task: str, tool: str, options: argparse.Namespace) -> str:
    left_out = {} if options.shipped else json.loads((options.runs / LEFT_OUT).read_bytes())
    curves, gains, stock = [], list[float](), []
    for n, trial in trials(task, "queries", options):
        scores = [trial.dice(trial.start.masks)]
        with patch.object(weights, "coefficients", return_value=left_out.get(task) or weights.coefficients()):
            for label, masks in trial.marked(with_box([tool] * options.marks, options), n):
                scores.append(trial.dice(masks))
                gains.append(scores[-1][label] - scores[-2][label])
        curves.append([fmean(each.values()) for each in scores[:: len(trial.truth)]])
        print(
            f"  {n}:",
            *(f"{k} {scores[len(trial.truth)][k]:.2f} to {x:.2f};" for k, x in scores[-1].items()),
            flush=True,
        )
        if options.sam:
            query = trial.start.query
            stock.append(fmean(trial.dice(from_clicks(trial.marks, query.volume, query.slicing)).values()))
    first, *_, last = curve = np.mean(curves, axis=0)
    return (
        f"Dice {' '.join(f'{each:.3f}' for each in curve)} on {len(curves)} cases; "
        f"{(last - first) / (1 - first):.0%} of the error removed; "
        f"{sum(gain < -HARM_FROM for gain in gains)} of {len(gains)} marks did harm"
    ) + (f"; stock SAM {fmean(stock):.3f}" if stock else "")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.corrections", description=__doc__)
    parser.add_argument("action", choices=["record", "fit", "score", "time"])
    parser.add_argument("runs", type=Path, help="the folder that `benchmarks.critic record` wrote")
    parser.add_argument("tasks", nargs="*", help="folders in SEGBANANA_DATA")
    parser.add_argument("--start", choices=["supports", "nothing", "box"], default="supports")
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=["click"])
    parser.add_argument("--marks", type=int, default=5, metavar="N", help="for each label")
    parser.add_argument("--first", type=int, default=0, metavar="N", help="skip so many cases")
    parser.add_argument("--cases", type=int, metavar="N")
    parser.add_argument("--sam", action="store_true", help="also give the same clicks to stock SAM 2.1")
    parser.add_argument("--shipped", action="store_true", help="score with the coefficients that saw every task")
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    options = parser.parse_args()
    if options.action == "fit":
        fit(options.runs)
    for task in options.tasks:
        if options.action == "record":
            record(task, options)
        for fold in folds_of(task)[options.first :][: options.cases] if options.action == "time" else ():
            print(f"{fold.query.id}: {waits(fold, options.marks)}", flush=True)
        for tool in options.tools if options.action == "score" else ():
            print(f"{task}, from {options.start}, {tool}: {score(task, tool, options)}", flush=True)


if __name__ == "__main__":
    main()

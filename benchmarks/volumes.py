"""The bias of volumes, and their intervals: python -m benchmarks.volumes RUNS"""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy import optimize, stats

from segbanana.imaging.held_out import HeldOut
from segbanana.imaging.segmentation import shared_voxels
from segbanana.quality import volumes
from segbanana.quality.rating import rate

from .critic.records import Record, records

Cases = Sequence[Mapping[str, HeldOut]]


def measured(run: Record) -> dict[str, HeldOut]:
    """The labels that have a true volume and a predicted one."""
    doubts, masks = rate(run.found, list(run.found.masks)).doubts, run.found.masks
    return {
        k: HeldOut(2 * shared_voxels(masks[k], x) / (masks[k].count + x.count), masks[k].count, x.count, doubts[k])
        for k, x in run.truth.items()
        if x.count and k in doubts
    }


def by_task(folder: Path, way: str) -> dict[str, Cases]:
    cases: dict[str, list[dict[str, HeldOut]]] = {}
    for run in records(folder, [way]):
        if run.found.query.slicing.shape[0] > 1:
            cases.setdefault(run.task, []).append(measured(run))
    return dict(cases)


def table(cases: Cases) -> np.ndarray:
    """A row for each of `HeldOut`'s fields."""
    return np.array([each for case in cases for each in case.values()]).T


def fitted(tasks: Sequence[Cases]) -> dict[str, float]:
    """By likelihood, with every task weighing the same."""

    def loss(values: np.ndarray) -> float:
        return -sum(
            stats.t.logpdf(np.log(true / found), volumes.FREEDOM, scale=np.exp(values[0]) * doubt ** values[1]).mean()
            for _, found, true, doubt in map(table, tasks)
        )

    log_spread, power = optimize.minimize(loss, np.array([-1.0, 1.0])).x
    return {"SPREAD": round(float(np.exp(log_spread)), 2), "POWER": round(float(power), 2)}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.volumes", description=__doc__)
    parser.add_argument("runs", type=Path, help="what `benchmarks.critic record` wrote, also with `--way folds`")
    parser.add_argument("--way", choices=["agent", "model", "both"], default="agent")
    options = parser.parse_args()
    tasks, folds = by_task(options.runs, options.way), by_task(options.runs, "folds") if options.way == "agent" else {}
    print("Fitted on every task:", fitted(list(tasks.values())))
    errors, reaches = list[float](), dict[str, list[float]]()
    for task, cases in tasks.items():
        _, found, true, doubt = table(cases)
        errors += (own := np.abs(np.log(true / found))).tolist()
        line = f"{task}: total volume {found.sum() / true.sum() - 1:+.1%}, median {np.median(found / true) - 1:+.1%}"
        line += f", mean {np.mean(found / true) - 1:+.1%}"
        with patch.dict(vars(volumes), fitted([x for name, x in tasks.items() if name != task] or [cases])):
            for title, known in (("the map alone", ()), ("with held-out supports", folds.get(task, ()))):
                reach = [np.log(volumes.VolumeErrors(known).factor(each)) for each in doubt]
                reaches.setdefault(title, []).extend(reach)
                line += f"; {title} holds {np.sum(own <= reach)} of {len(own)} within ×{np.exp(np.median(reach)):.2f}"
        print(line)
    for title, reach in reaches.items():
        held = np.mean(np.array(errors) <= reach)
        print(
            f"All, {title}: {held:.0%} of {len(errors)} held, within ×{np.exp(np.median(reach)):.2f} at the median and "
            f"×{np.exp(np.mean(reach)):.2f} on average; one fixed factor needs ×{np.exp(np.quantile(errors, held)):.2f}"
        )


if __name__ == "__main__":
    main()

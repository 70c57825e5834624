"""What each part, and each support, is worth: python -m benchmarks.ablations acdc"""

import argparse
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from segbanana import Session, Settings
from segbanana.evaluation.metrics import dice_by_label
from segbanana.settings import load_settings

from .tasks import folds_of

PARTS = ("retrieval", "critic", "state", "editing", "consistency", "memory")
VARIANTS: dict[str, tuple[Settings, int | None]] = {
    "default": (Settings(), None),
    **{f"no-{part}": (Settings(agent={part: False}), None) for part in PARTS},
    "fast": (load_settings(Path("fast")), None),
    "3-supports": (Settings(), 3),
    "1-support": (Settings(), 1),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.ablations", description=__doc__)
    parser.add_argument("task", help="a folder in SEGBANANA_DATA that holds supports/ and queries/")
    parser.add_argument("--queries", type=int, metavar="N", help="only the first N queries")
    parser.add_argument("--only", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    options = parser.parse_args()
    scores: dict[str, list[float]] = {name: [] for name in options.only}
    # Query by query, so that its features are still in memory for the next variant.
    for fold in folds_of(options.task)[: options.queries]:
        for name, found in scores.items():
            settings, count = VARIANTS[name]
            supports = replace(fold.supports, cases=fold.supports.cases[:count])
            result = Session(fold.query.volume, supports=supports, settings=settings).run()
            found.append(fmean(dice_by_label(result.segmentation, fold.query).values()))
        print(f"  {fold.query.id}:", *(f"{found[-1]:.3f}" for found in scores.values()), flush=True)
    for name, found in scores.items():
        print(f"{options.task}, {len(found)} queries, {name}: Dice {fmean(found):.3f}")


if __name__ == "__main__":
    main()

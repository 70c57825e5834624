"""What each part, and each support, is worth: python -m benchmarks.ablations acdc"""

import argparse
from dataclasses import replace
from pathlib import Path

from segbanana import Session, Settings
from segbanana.evaluation.folds import Fold
from segbanana.settings import load_settings

from .tasks import folds_of
from .variants import dice_by_variant

PARTS = ("retrieval", "critic", "state", "editing", "consistency", "memory")
VARIANTS: dict[str, tuple[Settings, int | None]] = {
    "default": (Settings(), None),
    **{f"no-{part}": (Settings(agent={part: False}), None) for part in PARTS},
    "fast": (load_settings(Path("fast")), None),
    "3-supports": (Settings(), 3),
    "1-support": (Settings(), 1),
}


def ablated(fold: Fold, variant: str) -> Session:
    settings, count = VARIANTS[variant]
    supports = replace(fold.supports, cases=fold.supports.cases[:count])
    return Session(fold.query.volume, supports=supports, settings=settings)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.ablations", description=__doc__)
    parser.add_argument("task", help="a folder in SEGBANANA_DATA that holds supports/ and queries/")
    parser.add_argument("--queries", type=int, metavar="N", help="only the first N queries")
    parser.add_argument("--only", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    options = parser.parse_args()
    folds = folds_of(options.task)[: options.queries]
    for name, dice in dice_by_variant(folds, options.only, ablated).items():
        print(f"{options.task}, {len(folds)} queries, {name}: Dice {dice:.3f}")


if __name__ == "__main__":
    main()

"""Dice of several ways to segment the same queries."""

from collections.abc import Callable, Iterable
from statistics import fmean

from segbanana import Session
from segbanana.evaluation.folds import Fold
from segbanana.evaluation.metrics import dice_by_label


def dice_by_variant(
    folds: Iterable[Fold], variants: Iterable[str], session_for: Callable[[Fold, str], Session]
) -> dict[str, float]:
    """The mean over queries. Each query's own figures are printed as it ends."""
    scores: dict[str, list[float]] = {name: [] for name in variants}
    # Query by query, so that its features are still in memory for the next variant.
    for fold in folds:
        for name, found in scores.items():
            result = session_for(fold, name).run()
            found.append(fmean(dice_by_label(result.segmentation, fold.query).values()))
        print(f"  {fold.query.id}:", *(f"{found[-1]:.3f}" for found in scores.values()), flush=True)
    return {name: fmean(found) for name, found in scores.items()}

"""What clicks are worth, the agent's own or a simulated user's: python -m benchmarks.clicks acdc"""

import argparse
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from scipy import ndimage

from segbanana import Box, Click, Session, Settings
from segbanana.agent.rewards import valid_clicks
from segbanana.evaluation.folds import Fold
from segbanana.evaluation.metrics import dice_by_label
from segbanana.imaging.segmentation import Segmentation, bounding_box
from segbanana.imaging.shapes import numbered_components

from .edits import scored_run, share
from .tasks import folds_of

MOST_CLICKS = 5


def next_click(label: str, found: Segmentation | None, truth: Segmentation) -> Click | None:
    """At the deepest voxel, in millimetres, of the largest connected miss or spill."""
    true = truth.masks[label].full()
    mask = found.masks[label].full() if found and label in found.masks else np.zeros_like(true)
    errors = []
    for positive, wrong in ((True, true & ~mask), (False, mask & ~true)):
        numbered, sizes = numbered_components(wrong)
        errors += [(sizes.max(), positive, numbered == sizes.argmax() + 1)] if sizes.size else []
    if not errors:
        return None
    _, positive, error = max(errors, key=lambda each: each[0])
    box = bounding_box(error)
    # A 2D image has no faces to be deep between. Smoothing breaks ties toward the middle.
    thin = [size == 1 for size in true.shape]
    padded = np.pad(error[box], [(0, 0) if flat else (1, 1) for flat in thin])
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(padded, truth.grid.spacing), 0.5) * padded
    at = np.array(np.unravel_index(depth.argmax(), depth.shape)) - np.logical_not(thin)
    return Click(label, tuple(int(n + side.start) for n, side in zip(at, box, strict=True)), positive)


def user_curve(fold: Fold, *, from_supports: bool) -> list[float]:
    """Whole-volume Dice before any click, then after each round of one click for every structure."""
    truth, labels = fold.query.segmentation, [k for k in fold.labels if k in fold.query.coverage]
    session = Session(fold.query.volume, supports=fold.supports) if from_supports else None
    found = [session.run().segmentation if session else None]
    for _ in range(MOST_CLICKS):
        clicks = [click for label in labels if (click := next_click(label, found[-1], truth))]
        if session:
            found.append(session.refine(clicks=clicks).segmentation)
        else:
            session = Session(fold.query.volume, clicks=clicks)
            found.append(session.run().segmentation)
    return [fmean(dice_by_label(each, fold.query).values()) if each else 0.0 for each in found]


def agent_clicks(folds: Sequence[Fold]) -> str:
    runs = [[scored_run(fold, Settings(agent={"clicking": on})) for on in (True, False)] for fold in folds]
    edits = [edit for (_, found), _ in runs for edit in found if edit.record.correction.by_clicks and edit.record.steps]
    with_clicks, without = (fmean(run[n][0] for run in runs) for n in (0, 1))
    text = f"Dice {with_clicks:.4f}, and {without:.4f} without clicks"
    if not edits:
        return f"{text}; no click was placed"
    kept = [edit.gains[edit.record.kept] for edit in edits if edit.record.kept is not None]
    return (
        f"{text}; valid clicks: {share([each for edit in edits for each in valid_clicks(edit.record, edit.truth)])}; "
        f"slice Dice gained over {len(edits)} edits: {sum(kept) / len(edits):+.3f} as kept ({len(kept)} were), "
        f"{fmean(edit.gains[-1] for edit in edits):+.3f} had the last mask been"
    )


def user_clicks(folds: Sequence[Fold], *, from_supports: bool) -> str:
    curves = []
    for fold in folds:
        curves.append(user_curve(fold, from_supports=from_supports))
        print(f"  {fold.query.id}:", *(f"{each:.3f}" for each in curves[-1]), flush=True)
    means = ", ".join(f"{each:.3f} after {n}" for n, each in enumerate(np.mean(curves, axis=0)))
    return f"Dice {means}; rounds that lost over 0.01: {share((np.diff(curves) < -0.01).ravel().tolist())}"


def user_boxes(folds: Sequence[Fold]) -> str:
    """One tight box around each structure."""
    scores = []
    for case in (fold.query for fold in folds):
        sides = {name: mask.box for name, mask in case.segmentation.masks.items() if mask.count}
        boxes = [Box(k, tuple(s.start for s in box), tuple(s.stop - 1 for s in box)) for k, box in sides.items()]
        scores.append(fmean(dice_by_label(Session(case.volume, boxes=boxes).run().segmentation, case).values()))
    return f"Dice {fmean(scores):.3f}"


WAYS = {
    "agent": agent_clicks,
    "user-boxes": user_boxes,
    "user-corrects": lambda folds: user_clicks(folds, from_supports=True),
    "user-starts": lambda folds: user_clicks(folds, from_supports=False),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.clicks", description=__doc__)
    parser.add_argument("task", help="a folder in SEGBANANA_DATA that holds supports/ and queries/")
    parser.add_argument("--queries", type=int, metavar="N", help="only the first N queries")
    parser.add_argument("--only", nargs="+", choices=WAYS, default=list(WAYS))
    options = parser.parse_args()
    folds = folds_of(options.task)[: options.queries]
    for name in options.only:
        print(f"{options.task}, {len(folds)} queries, {name}: {WAYS[name](folds)}", flush=True)


if __name__ == "__main__":
    main()

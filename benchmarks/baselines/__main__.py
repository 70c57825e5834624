"""Print a baseline's whole-volume Dice on one task: python -m benchmarks.baselines unet acdc"""

import argparse
import functools
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

from segbanana.datasets.case import SupportCase
from segbanana.datasets.folder import read_supports
from segbanana.datasets.support_set import SupportSet
from segbanana.errors import SegBananaError
from segbanana.evaluation.folds import plan_folds
from segbanana.evaluation.metrics import dice_by_label
from segbanana.imaging.segmentation import Segmentation

from .drawn import drawing_plane, drawn_slices


def prepare(supports: SupportSet, options: argparse.Namespace, scratch: Path) -> Callable[[SupportCase], Segmentation]:
    """Train or load a baseline. Each is imported only here, as they need different packages."""
    name, device = options.baseline, options.device
    if name == "nnunet":
        from . import nnunet

        return nnunet.train(supports, options.minutes, device, scratch)
    if name == "unet":
        from .unet import train

        trained = train(supports, options.steps, device)
        return lambda case: trained.segment(case.volume)
    if name == "fill-between":
        from . import fill_between

        propagate: Callable[..., Segmentation] = fill_between.segment
    else:
        from . import sam_video

        sam_video.load(device)
        propagate = functools.partial(sam_video.segment, device=device)

    def from_drawn(case: SupportCase) -> Segmentation:
        plane = drawing_plane(case)
        return propagate(drawn_slices(case.segmentation, plane), case.volume, plane)

    return from_drawn


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.baselines", description=__doc__)
    parser.add_argument("baseline", choices=["unet", "nnunet", "fill-between", "sam-video"])
    parser.add_argument("task", help="a folder in SEGBANANA_DATA that holds supports/ and queries/")
    parser.add_argument("--supports", metavar="TASK", help="train the U-Net on another task's supports")
    parser.add_argument("--queries", type=int, metavar="N", help="only the first N queries")
    parser.add_argument("--steps", type=int, default=1500, help="the U-Net's training steps")
    parser.add_argument("--minutes", type=float, default=20, help="nnU-Net's training time")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    if not (data := os.environ.get("SEGBANANA_DATA")):
        parser.error("set SEGBANANA_DATA to the folder of public scans")
    try:
        supports = read_supports(Path(data, options.supports or options.task, "supports"))
        folds = plan_folds(supports, read_supports(Path(data, options.task, "queries"))).folds[: options.queries]
    except SegBananaError as error:
        parser.error(str(error))

    started = time.monotonic()
    scratch = tempfile.TemporaryDirectory()
    segment = prepare(supports, options, Path(scratch.name))
    print(f"Ready after {time.monotonic() - started:.1f} s", flush=True)
    scores = []
    for case in (fold.query for fold in folds):
        started = time.monotonic()
        prediction = segment(case)
        seconds = time.monotonic() - started
        scores.append(dice_by_label(prediction, case))
        print(f"{case.id}: {fmean(scores[-1].values()):.3f} in {seconds:.1f} s", flush=True)
    for name in dict.fromkeys(name for score in scores for name in score):
        print(f"{name}: {fmean(score[name] for score in scores if name in score):.3f}")
    overall = fmean(fmean(score.values()) for score in scores)
    print(f"{options.baseline} on {options.task}, {len(scores)} queries: Dice {overall:.3f}")


if __name__ == "__main__":
    main()

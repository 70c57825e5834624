"""Time and memory on one query, with the supports cached: python -m benchmarks.speed chaos"""

import argparse
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path

from segbanana import Session
from segbanana.evaluation.metrics import dice_by_label
from segbanana.models.features import load_models
from segbanana.settings import load_settings

from .baselines.drawn import drawing_plane, drawn_slices
from .correction import corrected
from .tasks import folds_of


def timed(what: str, work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    print(f"{what}: {(seconds := time.monotonic() - started):.2f} s", flush=True)
    return seconds


def peak_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("task", help="a folder in SEGBANANA_DATA that holds supports/ and queries/")
    parser.add_argument("--sam", action="store_true", help="also time stock SAM 2.1, which takes minutes")
    parser.add_argument("--model", type=Path, metavar="DIR", help="also time this fitted model, alone")
    options = parser.parse_args()
    fold, other, *_ = folds_of(options.task)
    case, truth = fold.query, fold.query.segmentation
    timed(
        "Another query first, to load the models and cache the supports",
        Session(other.query.volume, supports=fold.supports).run,
    )

    session = Session(case.volume, supports=fold.supports)
    full = timed(f"A run on {case.volume.grid}", session.run)
    report = session.run().report
    shown = [each for each in report["slices"] if any(e["status"] == "predicted" for e in each["labels"].values())]
    worst = min(shown, key=lambda each: each["quality"] or 0)
    again = timed(
        "Refining after one corrected slice", lambda: corrected(session, truth, report["slice_axis"], [worst["index"]])
    )
    print(f"Refining took {again / full:.0%} of a run. Peak memory: {peak_gb():.2f} GB", flush=True)

    fast = load_settings(Path("fast"))
    load_models.cache_clear()  # or the query's features would still be in memory
    Session(other.query.volume, supports=fold.supports, settings=fast).run()
    timed("The same run with --config fast", Session(case.volume, supports=fold.supports, settings=fast).run)

    times = {"the agent": full}
    if options.model:
        Session(other.query.volume, model=options.model).run()
        times["the model"] = timed("The model alone", lambda: Session(case.volume, model=options.model).run())

    if options.sam:
        from .baselines import sam_video

        sam_video.load("cpu")
        plane, found = drawing_plane(case), []
        stock = timed(
            "Stock SAM 2.1", lambda: found.append(sam_video.segment(drawn_slices(truth, plane), case.volume, plane))
        )
        print(*(f"It took {stock / seconds:.1f} times as long as {what}." for what, seconds in times.items()))
        print(f"Its Dice from drawn slices: {dice_by_label(found[0], case)}")


if __name__ == "__main__":
    main()

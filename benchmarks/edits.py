"""How often an edit makes a mask worse, with and without verification: python -m benchmarks.edits acdc"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from segbanana import Session, Settings
from segbanana.agent.edits import Pixels
from segbanana.agent.trajectory import EditRecord, Trajectory
from segbanana.evaluation.folds import Fold
from segbanana.evaluation.metrics import dice_by_label
from segbanana.imaging.segmentation import dice
from segbanana.imaging.slicing import Slicing, plane_across

from .candidates import recorded_choices
from .tasks import folds_of

VARIANTS = {
    "default": Settings(),
    **{f"no-{part}": Settings(agent={part: False}) for part in ("verification", "refining", "editing")},
}


@dataclass(frozen=True)
class ScoredEdit:
    record: EditRecord
    truth: Pixels

    @property
    def gains(self) -> list[float]:
        """Each step's slice Dice, less that of the mask before the edit."""
        before = dice(self.record.before.unpacked(), self.truth)
        return [dice(step.mask.unpacked(), self.truth) - before for step in self.record.steps]


def scored_run(fold: Fold, settings: Settings) -> tuple[float, list[ScoredEdit]]:
    """Whole-volume Dice, and every edit beside the reference mask of its slice."""
    with recorded_choices() as choices:
        result = Session(fold.query.volume, supports=fold.supports, settings=settings).run()
    grid = fold.query.volume.grid
    order = Slicing.of(grid, plane_across(grid, result.report["slice_axis"])).order
    truth = {name: mask.reordered(order) for name, mask in fold.query.segmentation.masks.items()}
    edits = [
        ScoredEdit(edit, roi.view.crop.to_canvas(truth[label].at(state.task.index), roi.view.mask_size) > 0.5)
        for roi, state in choices
        for edit in Trajectory.of(state).edits
        if (label := edit.correction.label) in fold.query.coverage
    ]
    return fmean(dice_by_label(result.segmentation, fold.query).values()), edits


def share(flags: Sequence[bool]) -> str:
    return f"{sum(flags)} of {len(flags)}" + (f" ({fmean(flags):.0%})" if flags else "")


def describe(edits: Sequence[ScoredEdit]) -> str:
    """A mask that an edit left as it was is no edit. One by clicks counts once for each click."""
    made = [
        (gain, all(check.passed for check in step.checks), n == edit.record.kept)
        for edit in edits
        for n, (step, gain) in enumerate(zip(edit.record.steps, edit.gains, strict=True))
        if step.mask != edit.record.before
    ]
    return (
        f"worse: {share([gain < 0 for gain, _, _ in made])} made, "
        f"{share([gain < 0 for gain, passed, _ in made if passed])} shown to the critic, "
        f"{share([gain < 0 for gain, _, kept in made if kept])} kept"
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.edits", description=__doc__)
    parser.add_argument("task", help="a folder in SEGBANANA_DATA that holds supports/ and queries/")
    parser.add_argument("--queries", type=int, metavar="N", help="only the first N queries")
    parser.add_argument("--only", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    options = parser.parse_args()
    # Query by query, so that its features are still in memory for the next variant.
    runs = [[scored_run(fold, VARIANTS[k]) for k in options.only] for fold in folds_of(options.task)[: options.queries]]
    for name, found in zip(options.only, zip(*runs, strict=True), strict=True):
        score, edits = fmean(each[0] for each in found), [edit for each in found for edit in each[1]]
        print(f"{options.task}, {len(found)} queries, {name}: Dice {score:.4f}; {describe(edits)}")


if __name__ == "__main__":
    main()

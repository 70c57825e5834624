"""What the agent's own clicks are worth: python -m benchmarks.clicks acdc"""

import argparse
from collections.abc import Sequence
from statistics import fmean

from segbanana import Settings
from segbanana.agent.rewards import valid_clicks
from segbanana.evaluation.folds import Fold

from .edits import scored_run, share
from .tasks import folds_of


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


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.clicks", description=__doc__)
    parser.add_argument("task", help="a folder in SEGBANANA_DATA that holds supports/ and queries/")
    parser.add_argument("--queries", type=int, metavar="N", help="only the first N queries")
    options = parser.parse_args()
    folds = folds_of(options.task)[: options.queries]
    print(f"{options.task}, {len(folds)} queries: {agent_clicks(folds)}")


if __name__ == "__main__":
    main()

"""Requests resolved, and Dice across wordings: python -m benchmarks.wordings acdc chaos"""

import argparse
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from statistics import fmean, pstdev

from segbanana import RunContext, Session, Settings
from segbanana.imaging.segmentation import dice
from segbanana.language.skills import Bank, read_bank
from segbanana.language.task import Task
from segbanana.session.teaching import teach

from ..tasks import folds_of
from .requests import Wording, by_names, by_resolver, has_wrong_side, is_right, read_half, supports_of

Method = Callable[[Wording], Task | None]


def learned_banks() -> dict[str, Bank]:
    """From the supports, and those requests of the tuning half that the resolver misses."""
    banks = {}
    with tempfile.TemporaryDirectory() as folder:
        for each in read_half("tuning"):
            path = Path(folder, f"{each.task}.json")
            if each.answer and not is_right(each, by_resolver(each)):
                said = teach(
                    path, [each.request], sorted(each.answer), supports_of(each.task), Settings(), RunContext()
                )
                print(f"  teaching {each.task}, {each.request!r}: {said[0]}", flush=True)
            banks[each.task] = read_bank(path)
    print(f"The banks hold {sum(len(bank.skills) for bank in banks.values())} skills.")
    return banks


def score_requests(wordings: Sequence[Wording], name: str, method: Method, *, show: bool) -> None:
    missed = [(each, task) for each in wordings if not is_right(each, task := method(each))]
    print(
        f"{name}: {len(wordings) - len(missed)} of {len(wordings)} right,",
        f"{sum(task is None for _, task in missed)} needless questions,",
        f"{sum(task is not None for _, task in missed)} wrong answers,",
        f"{sum(has_wrong_side(*each) for each in missed)} on a wrong side",
        flush=True,
    )
    for each, task in missed if show else ():
        print(f"  {each.task}, {each.kind}: {each.request!r} gave {', '.join(task.labels) if task else 'a question'}")


def score_masks(
    name: str, wordings: Sequence[Wording], methods: dict[str, Method], options: argparse.Namespace
) -> None:
    folds = folds_of(name)[: options.queries]

    @cache
    def dice_of(labels: frozenset[str]) -> dict[str, float]:
        """One run for each query and set of labels. These requests name no window that the scans could take."""
        scores: dict[str, list[float]] = {label: [] for label in labels}
        for fold in folds:
            found = Session(fold.query.volume, supports=fold.supports, labels=sorted(labels)).run().segmentation
            for label in labels:
                scores[label].append(dice(found.masks[label].full(), fold.query.segmentation.masks[label].full()))
        return {label: fmean(each) for label, each in scores.items()}

    def score(wording: Wording, task: Task | None) -> float:
        """A label that is missing, or was not asked for, scores 0."""
        given = frozenset(task.labels if task else ())
        run = frozenset(folds[0].labels) if options.one_run else given
        return fmean(dice_of(run)[k] if k in given & wording.answer else 0 for k in given | wording.answer)

    answerable = [each for each in wordings if each.task == name and each.answer]
    for title, method in {**methods, "the right labels": lambda each: Task(tuple(each.answer))}.items():
        scores = [score(each, method(each)) for each in answerable]
        print(
            f"{name}, {len(scores)} wordings, {len(folds)} queries, {title}:",
            f"mean {fmean(scores):.3f}, worst {min(scores):.3f}, standard deviation {pstdev(scores):.3f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.wordings", description=__doc__)
    parser.add_argument("tasks", nargs="*", help="tasks to segment; with none, requests are only resolved")
    parser.add_argument("--half", choices=["held_out", "tuning"], default="held_out")
    parser.add_argument("--queries", type=int, default=2, metavar="N", help="only the first N queries")
    parser.add_argument(
        "--one-run", action="store_true", help="quicker: take each task's masks from a run of all labels"
    )
    options = parser.parse_args()
    wordings, banks = read_half(options.half), learned_banks()
    methods: dict[str, Method] = {
        "name matching": by_names,
        "without the bank": by_resolver,
        "with the bank": lambda each: by_resolver(each, banks.get(each.task)),
    }
    for name, method in methods.items():
        score_requests(wordings, name, method, show=method is not by_names)
    for task in options.tasks:
        score_masks(task, wordings, methods, options)


if __name__ == "__main__":
    main()

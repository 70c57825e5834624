"""Run a batch while showing its progress, and end with its exit status."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from pathlib import Path

import typer
from rich import progress as bar

from segbanana.cli.display import console, say
from segbanana.cli.failures import PARTIAL
from segbanana.cohort.batch.job import Case, Job
from segbanana.cohort.batch.overview import other_versions, write_overview
from segbanana.cohort.batch.running import run_cases, shard_of
from segbanana.cohort.batch.state import Folder
from segbanana.cohort.batch.table import Standing
from segbanana.cohort.batch.work import Outcome
from segbanana.cohort.batch.workers import Workers
from segbanana.engines.gemini.account import Account
from segbanana.errors import SegBananaError
from segbanana.imaging.io.endings import DICOM

OVERVIEW_EVERY_S = 60
DOUBTS_SHOWN = 5
_NAMED = "A DICOM SEG or RTSTRUCT holds its patient's name and id, whatever the file is called."
_STYLES = {"failed": "red", "partial": "yellow"}


def run_batch(
    job: Job,
    cases: Sequence[Case],
    shard: tuple[int, int] | None,
    warnings: Sequence[str],
    workers: AbstractContextManager[Workers],
    output: Path,
) -> None:
    own, folder, settings = shard_of(cases, shard), Folder(output), job.settings
    account = Account(folder.state, settings.max_cost) if settings.is_hosted else None
    warnings = [*warnings, *folder.strays(), *[_NAMED] * (job.ending in DICOM)]
    for warning in warnings:
        say(f"Warning: {warning}", "yellow", stderr=True)
    say(f"Cases to go through: {len(own):,}.", stderr=True)
    if account:
        say(
            f"Slices will be sent to Google. The whole batch stops at ${account.cap_usd:.2f} (--max-cost), "
            f"of which ${account.spent():.2f} is spent.",
            stderr=True,
        )
    try:
        with workers as started:
            outcomes = _followed(job, own, started, lambda: write_overview(job, cases, warnings))
    except BaseException:  # Ctrl-C too: what is finished belongs in the table
        with suppress(SegBananaError):
            write_overview(job, cases, warnings)
        raise
    _print_summary(ranked := write_overview(job, cases, warnings), folder)
    for warning in other_versions(ranked):
        say(f"Warning: {warning}", "yellow", stderr=True)
    names = {case.name for case in own}
    if stale := sum(each.state == "waiting" and each.case.name in names for each in ranked):
        say(
            f"The supports changed while the batch ran, so {stale} of its cases wait. Run it again.", "red", stderr=True
        )
    if account:
        say(f"The batch has cost ${account.spent():.2f} so far.")
    if any(outcome.capped for outcome in outcomes):
        say("The cost cap was reached. To go on, run the same command with a higher --max-cost.", "red", stderr=True)
    failures = [outcome.exit_status for outcome in outcomes if outcome.status == "failed"]
    if own and len(failures) == len(own):
        raise typer.Exit(min(failures))
    if stale or any(outcome.status in _STYLES for outcome in outcomes):
        raise typer.Exit(PARTIAL)


def _followed(job: Job, cases: Sequence[Case], workers: Workers, refresh: Callable[[], object]) -> list[Outcome]:
    """A line for each case that needed work, under a bar if this is a terminal."""
    errors, outcomes, started = console(stderr=True), list[Outcome](), time.monotonic()
    columns = bar.SpinnerColumn("line"), bar.BarColumn(), bar.MofNCompleteColumn(), bar.TimeElapsedColumn()
    display = bar.Progress(*columns, console=errors, transient=True, disable=not errors.is_interactive)
    task, refreshed, worked = display.add_task("", total=len(cases)), started, 0

    def tell(text: str, style: str = "") -> None:
        errors.print(text, style=style, soft_wrap=True)

    with display if errors.is_interactive else nullcontext():
        for case, outcome in run_cases(job, cases, workers, cache(lambda: tell("Waiting for workers."))):
            outcomes.append(outcome)
            display.advance(task)
            worked += not outcome.kept and outcome.status != "failed"
            minutes = worked and (time.monotonic() - started) / worked * (len(cases) - len(outcomes)) / 60
            left = f" About {minutes:.0f} min left." if minutes >= 1 and not outcome.kept else ""
            if outcome.note or not outcome.kept:
                line = f"[{len(outcomes)}/{len(cases)}] {case.name}: {outcome.status}. {outcome.note}".strip()
                tell(line + left, _STYLES.get(outcome.status, ""))
            if time.monotonic() - refreshed > OVERVIEW_EVERY_S:
                with suppress(SegBananaError):  # as when a spreadsheet has the table open
                    refresh()
                refreshed = time.monotonic()
    if kept := sum(outcome.kept and outcome.status == "done" and not outcome.note for outcome in outcomes):
        tell(f"{kept} of {len(cases)} were up to date.")
    return outcomes


def _print_summary(ranked: Sequence[Standing], folder: Folder) -> None:
    counts = Counter(each.state for each in ranked)
    say(f"Cases: {', '.join(f'{count} {status}' for status, count in counts.items())}.")
    if doubtful := [each.case.name for each in ranked if each.is_doubtful]:
        more = f" and {len(doubtful) - DOUBTS_SHOWN} more" if len(doubtful) > DOUBTS_SHOWN else ""
        say(f"Check first: {', '.join(doubtful[:DOUBTS_SHOWN])}{more}.")
    say(f"\nIndex  {folder.index}\nTable  {folder.table}")

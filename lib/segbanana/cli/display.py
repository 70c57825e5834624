"""What the terminal shows: progress and warnings on stderr, results on stdout."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import TextIOWrapper

from rich import progress as bar
from rich.console import Console
from rich.table import Table

from segbanana.context import Progress, RunContext
from segbanana.report.schema import Report, doubtful_slices
from segbanana.report.summary import interval_note

DOUBTS_SHOWN = 5


def console(*, stderr: bool = False) -> Console:
    """A console that prints text as it is: label and file names may look like markup."""
    stream = sys.stderr if stderr else sys.stdout
    if isinstance(stream, TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")  # a pipe on Windows cannot encode every name
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(text: str = "", style: str = "", *, stderr: bool = False) -> None:
    # Wrapping is left to the terminal, so that paths can be copied and logs searched.
    console(stderr=stderr).print(text, style=style, soft_wrap=True)


def warn_of_missing_device(wish: str) -> None:
    """Before a long run, so that nobody waits on a CPU unawares."""
    if wish in ("cuda", "mps"):  # otherwise torch need not load yet
        from segbanana.models.device import device_warnings

        for warning in device_warnings(wish):
            say(f"Warning: {warning}", "yellow", stderr=True)


@contextmanager
def progress_bar() -> Iterator[RunContext]:
    """A context that shows a bar with the time left; in a log, a line for each tenth of the run."""
    errors = console(stderr=True)
    display = bar.Progress(
        bar.SpinnerColumn("line"),
        bar.BarColumn(),
        bar.TaskProgressColumn(),
        bar.TimeRemainingColumn(compact=True),
        bar.TextColumn("left  {task.description}", markup=False),
        console=errors,
        transient=True,
        disable=not errors.is_interactive,
        speed_estimate_period=600,  # one step can outlast Rich's half minute
    )
    task = display.add_task("Starting", total=1)
    logged = -1

    def show(progress: Progress) -> None:
        nonlocal logged
        display.update(task, completed=progress.fraction, description=progress.stage)
        if display.disable and (tenth := int(progress.fraction * 10)) > logged:
            logged, left = tenth, display.tasks[0].time_remaining
            say(
                f"{progress.fraction:4.0%} {progress.stage}" + (f", about {left:.0f} s left" if left else ""),
                stderr=True,
            )

    if display.disable:
        yield RunContext(show)
    else:
        with display:
            yield RunContext(show)


def print_frames(reports: Sequence[Report]) -> None:
    """A row for each frame: its labels' volumes, or else their quality, and the slices to check."""
    _print_target(reports[0])
    names = list(dict.fromkeys(name for report in reports for name in report["labels"]))
    in_ml = any(ml is not None for report in reports for ml in report["volumes_ml"].values())
    table = Table("Frame", box=None, pad_edge=False)
    for name in names:
        table.add_column(f"{name}, {'ml' if in_ml else 'quality'}", justify="right")
    table.add_column("Slices to check first")
    for frame, report in enumerate(reports):
        numbers = report["volumes_ml"] if in_ml else report["quality"]
        doubts = ", ".join(str(entry["index"]) for entry in doubtful_slices(report["slices"])[:DOUBTS_SHOWN])
        table.add_row(str(frame), *(_number(numbers.get(name)) for name in names), doubts or "-")
    console().print(table)
    if costs := [report["usage"]["cost_usd"] for report in reports if "cost_usd" in report["usage"]]:
        say(f"\nThe calls cost ${sum(costs):.2f}.")


def _print_target(report: Report) -> None:
    """How free text was read. Exact names need no account."""
    if not (target := report.get("target")) or target["resolved_by"] == ["names"]:
        return
    task, window = target["task"], target["task"]["window"]
    labels = ", ".join(name + (f" (the patient's {side})" if side else "") for name, side in task["side"].items())
    parts = [labels, task["excluded"] and f"not {', '.join(task['excluded'])}", task["modality"]]
    say(f"Evidence   {' '.join(target['evidence'])}\nRationale  {' '.join(target['rationale'])}")
    say(f"Task       {'; '.join(map(str, filter(None, [*parts, window and f'{window[0]:g} to {window[1]:g} HU'])))}\n")


def _number(number: float | None) -> str:
    return "-" if number is None else f"{number:.{2 if number < 10 else 1}f}"


def print_report(report: Report, extra_columns: Mapping[str, Mapping[str, float]] | None = None) -> None:
    """The summary, a row for each label, and the slices to check first."""
    _print_target(report)
    say(report["summary"])
    say()
    quality = "Quality" if report["calibrated"] else "Quality\n(not calibrated)"
    columns: dict[str, Mapping[str, float | None]] = {quality: report["quality"], **(extra_columns or {})}
    if any(ml is not None for ml in report["volumes_ml"].values()):
        columns = {"Volume, ml": report["volumes_ml"], **columns}
    table = Table("Label", box=None, pad_edge=False)
    ranges = {k: " to ".join(map(_number, x)) for k, x in report.get("volume_intervals_ml", {}).items() if x}
    for title in ("Value", *columns, *["Volume's range"] * bool(ranges)):
        table.add_column(title, justify="right")
    for name, value in report["labels"].items():
        numbers = (column.get(name) for column in columns.values())
        table.add_row(name, str(value), *map(_number, numbers), *[ranges.get(name, "-")] * bool(ranges))
    console().print(table)
    if ranges:
        say(f"\n{interval_note(report)}")
    if "cost_usd" in (usage := report["usage"]):
        calls = sum(usage["calls"].values())
        say(f"\n{calls} calls cost ${usage['cost_usd']:.2f}; {usage['cached']} replies were cached.")

    findings = [each["diagnosis"] for each in report.get("findings", ())]
    _print_list("Likely errors:", [f"{n}. {each}" for n, each in enumerate(findings, 1)])
    lines = []
    for entry in doubtful_slices(report["slices"]):
        said = entry["diagnosis"].removesuffix(" Check this slice.")
        for n, each in enumerate(findings[:DOUBTS_SHOWN], 1):  # a finding spans many slices
            said = said.replace(each, f"See error {n}.")
        lines.append(f"slice {entry['index']} (quality {_number(entry['quality'])}): {said}")
    _print_list("Check first:", lines)


def _print_list(title: str, lines: Sequence[str]) -> None:
    if lines:
        say(f"\n{title}", "bold")
    for line in lines[:DOUBTS_SHOWN]:
        say(f"  {line}")
    if len(lines) > DOUBTS_SHOWN:
        say(f"  and {len(lines) - DOUBTS_SHOWN} more in the report")

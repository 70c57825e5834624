"""The steps that commands share: run a session, then save and announce its result."""

from pathlib import Path

import typer

from segbanana.cli.display import progress_bar, say
from segbanana.cli.failures import PARTIAL
from segbanana.pipeline.outputs import Outputs, check_output
from segbanana.pipeline.result import Result
from segbanana.pipeline.session import Session


def run_and_save(session: Session, output: Path, overwrite: bool, inputs: list[Path]) -> tuple[Result, Outputs]:
    # Before any model loads: nobody should wait for a result that cannot be saved.
    check_output(output, session.volume, overwrite, inputs)
    with progress_bar() as context:
        result = session.run(context)
    return result, result.save(output, overwrite)


def finish(result: Result, saved: Outputs) -> None:
    """Say what was written, and end with the status of a partial result if it is one."""
    say(f"\nLabelmap  {saved.labelmap}\nReport    {saved.html}\n          {saved.json}")
    for warning in saved.warnings:
        say(f"Warning: {warning}", "yellow", stderr=True)
    if not result.report["complete"]:
        say("The result is partial: the report says which slices failed.", "red", stderr=True)
        raise typer.Exit(PARTIAL)

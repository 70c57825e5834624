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
    if estimate := session.estimate():
        say(
            f"Slices will be sent to Google. Estimate: {estimate.image_calls} image calls, {estimate.vision_calls} "
            f"other calls, ${estimate.cost_usd:.2f}. The run stops at ${estimate.cap_usd:.2f} (--max-cost).",
            "yellow" if estimate.cost_usd > estimate.cap_usd else "",
            stderr=True,
        )
    with progress_bar() as context:
        result = session.run(context)
    return result, result.save(output, overwrite)


def finish(result: Result, saved: Outputs) -> None:
    """Say what was written, and end with the status of a partial result if it is one."""
    say(f"\nLabelmap  {saved.labelmap}\nReport    {saved.html}\n          {saved.json}")
    for warning in saved.warnings:
        say(f"Warning: {warning}", "yellow", stderr=True)
    if not result.report["complete"]:
        say("The result is partial: the report says why, and which slices failed.", "red", stderr=True)
        raise typer.Exit(PARTIAL)

"""The steps that commands share: run a session, then save and announce its result."""

import re
from collections.abc import Sequence
from pathlib import Path

import typer

from segbanana.cli.display import progress_bar, say
from segbanana.cli.failures import PARTIAL
from segbanana.imaging.io.endings import split_ending
from segbanana.imaging.volume import Volume
from segbanana.session.frames import Frames
from segbanana.session.outputs import Outputs, default_ending, frame_stems, shown_path
from segbanana.session.result import Result
from segbanana.session.trajectories.writing import check_folder
from segbanana.volume.engine import Estimate


def default_output(image: Path, volume: Volume, frames: int = 1, **chosen: object) -> Path:
    """Beside the scan, since scans in different folders often share a name.

    `chosen` says which part of the file was read, so that one part's result never replaces another's.
    """
    image = image if image.name not in ("", "..") else image.resolve()
    stem = split_ending(image.name)[0]
    parts = "".join(re.sub(r"[^\w.]+", "-", f"-{key}-{value}") for key, value in chosen.items() if value is not None)
    return image.parent / f"{stem}{parts}-labels{default_ending(image, volume, frames)}"


def run_and_save_frames(
    frames: Frames, output: Path, overwrite: bool = False, inputs: Sequence[Path] = (), *, trajectories: bool = False
) -> tuple[list[Result], list[Outputs]]:
    """`inputs` are files that the run read besides the scan and its guidance."""
    # Before any model loads: nobody should wait for a result that cannot be saved.
    frames.check_output(output, overwrite, inputs)
    exports = [Path(f"{stem}.trajectories") for stem in frame_stems(output, len(frames.volumes)) if trajectories]
    for folder in exports:
        check_folder(folder, overwrite)
    _announce(frames.estimate())
    with progress_bar() as context:
        results = frames.run(context)
    saved = frames.save(results, output, overwrite)
    for result, folder in zip(results, exports, strict=False):
        result.save_trajectories(folder, overwrite)
    if exports:
        say(f"Trajectories: {shown_path(exports[0], frames.volumes[0])}", stderr=True)
    return results, saved


def _announce(estimate: Estimate | None) -> None:
    if estimate:
        say(
            f"Slices will be sent to Google. Estimate: {estimate.image_calls} image calls, {estimate.vision_calls} "
            f"other calls, ${estimate.cost_usd:.2f}. The run stops at ${estimate.cap_usd:.2f} (--max-cost).",
            "yellow" if estimate.cost_usd > estimate.cap_usd else "",
            stderr=True,
        )


def finish_frames(results: Sequence[Result], saved: Sequence[Outputs]) -> None:
    """Say what was written, and end with the status of a partial result if it is one."""
    first = saved[0]
    labelmap, html, json = (shown_path(path, results[0].volume) for path in (first.labelmap, first.html, first.json))
    say(f"\nLabelmap  {labelmap}\nReport    {html}\n          {json}")
    if len(saved) > 1:
        say(f"          and the same for each frame up to {len(saved) - 1}")
    if first.error_map:
        say(f"Error map {shown_path(first.error_map, results[0].volume)}")
    for warning in dict.fromkeys(warning for each in saved for warning in each.warnings):
        frames = [str(frame) for frame, each in enumerate(saved) if warning in each.warnings]
        where = "" if len(frames) == len(saved) else f" (frame {', '.join(frames)})"
        say(f"Warning{where}: {warning}", "yellow", stderr=True)
    if partial := [str(frame) for frame, result in enumerate(results) if not result.report["complete"]]:
        where = f" in frame {', '.join(partial)}" if len(results) > 1 else ""
        say(f"The result is partial{where}: the report says why, and which slices failed.", "red", stderr=True)
        raise typer.Exit(PARTIAL)

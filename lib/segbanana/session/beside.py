"""What the report beside a labelmap says of it, if SegBanana wrote one there."""

import json
import os
from pathlib import Path

from segbanana.imaging.io.endings import split_ending
from segbanana.report.schema import Report


def report_beside(labelmap: object, frame: int | None) -> Report | None:
    """Also beside a correction that Slicer saved as case.seg.nrrd or case.nii.gz.seg.nrrd."""
    if not isinstance(labelmap, str | os.PathLike) or not Path(labelmap).name:
        return None
    stem = split_ending(split_ending(Path(labelmap).name)[0])[0]
    frames = [f".frame-{frame:0{digits}}" for digits in (1, 2, 3)] if frame is not None else []
    for part in ("", *frames):
        try:
            report: Report = json.loads(Path(labelmap).with_name(f"{stem}{part}.report.json").read_bytes())
            if all(isinstance(value, int) for value in report["labels"].values()) and report["provenance"]["outputs"]:
                return report
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            continue
    return None


def names_beside(labelmap: object, frame: int | None) -> dict[int, str]:
    report = report_beside(labelmap, frame)
    return {value: name for name, value in report["labels"].items()} if report else {}

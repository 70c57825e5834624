"""One scan's export, as a folder or as a ZIP file."""

import io
import json
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from segbanana.agent.trajectory import Trajectory
from segbanana.datasets.case import SupportCase
from segbanana.errors import InputError, SegBananaError
from segbanana.imaging.identity import scan_id
from segbanana.imaging.slicing import Slicing
from segbanana.imaging.view import View
from segbanana.quality.calibration import METHOD
from segbanana.session.outputs import Savable
from segbanana.session.trajectories.rows import Pictures, Row, TrajectoryRows, rating_rows

FORMAT, VERSION = "segbanana-trajectories", 1
HEAD, TRAJECTORIES, RATINGS = "export.json", "trajectories.jsonl", "ratings.jsonl"


@dataclass(frozen=True, eq=False)
class History:
    """Each time that a slice went through the loop, with the view that it was seen in."""

    slicing: Slicing
    passes: tuple[tuple[View, Trajectory], ...]


class Exportable(Savable, Protocol):
    @property
    def history(self) -> History | None: ...


def export_files(result: Exportable, truth: SupportCase | None = None) -> dict[str, bytes]:
    """By path within the export."""
    report, history, pictures = result.report, result.history, Pictures()
    if history is None:
        raise InputError("This result was not made by a run, so it has no trajectories.")
    rows = TrajectoryRows(history.slicing, truth, pictures)
    head = {
        "format": FORMAT,
        "version": VERSION,
        "image": report["image"],
        "scan": scan_id(result.volume.voxels),
        "case": truth and truth.digest,
        "plane": history.slicing.plane,
        "slice_axis": report["slice_axis"],
        "signals_version": METHOD,
        "provenance": report["provenance"],
        "agent": report["settings"]["agent"],
    }
    return {
        HEAD: (json.dumps(head, indent=1) + "\n").encode(),
        TRAJECTORIES: _lines(row for each in history.passes for row in rows.of(*each)),
        RATINGS: _lines(rating_rows(result.segmentation, report, truth)),
    } | pictures.files


def _lines(rows: Iterable[Row]) -> bytes:
    # In ASCII, since some readers take Unicode's line separators for the end of a row.
    return "".join(json.dumps(row, allow_nan=False) + "\n" for row in rows).encode()


def zipped(files: Mapping[str, bytes]) -> bytes:
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def check_folder(folder: Path, overwrite: bool) -> None:
    """Only an earlier export is ever replaced, and only if nothing else was put in it."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    if HEAD not in names or names - {HEAD, TRAJECTORIES, RATINGS, "images", ".DS_Store"}:
        raise InputError(f"{folder} holds more than exported trajectories, and is never replaced. Move it away.")
    if not overwrite:
        raise InputError(f"{folder} exists. Choose another output, or replace it with --overwrite.")


def write_folder(folder: Path, files: Mapping[str, bytes], overwrite: bool) -> None:
    """Whole or not at all."""
    try:
        check_folder(folder, overwrite)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
            new, old = Path(scratch, "new"), Path(scratch, "old")
            (new / "images").mkdir(parents=True)
            for name, content in files.items():
                (new / name).write_bytes(content)
            if folder.exists():
                folder.rename(old)
            new.rename(folder)
    except OSError as error:
        cause = error.strerror or error
        raise SegBananaError(f"{folder} could not be written: {cause}. Check the folder and its free space.") from error

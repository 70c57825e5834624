"""The three files a result is saved as, and the rule for replacing them."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from segbanana.errors import InputError, SegBananaError
from segbanana.imaging.io import check_writable_format, split_ending, write_segmentation
from segbanana.imaging.segmentation import Segmentation
from segbanana.imaging.volume import Volume
from segbanana.report.html import render_html
from segbanana.report.schema import Report
from segbanana.report.serialise import to_json, with_warnings

_REMEDY = "Choose another output, move that file away, or replace it with --overwrite."


@dataclass(frozen=True)
class Outputs:
    """Where a result was saved, and the warnings in the saved report: the run's and the writer's."""

    labelmap: Path
    json: Path
    html: Path
    warnings: tuple[str, ...] = ()


def check_output(path: Path, volume: Volume, overwrite: bool = False, inputs: Iterable[Path] = ()) -> None:
    """Raise `InputError` if saving to `path` would fail, or would destroy an input or someone's work."""
    try:
        check_writable_format(path, volume)
        if not path.parent.is_dir():
            raise InputError(f"{path}: there is no folder {path.parent}. Create it, or choose another output.")
        with _staging_folder(path.parent):
            pass  # Permission bits do not tell the whole story on network shares, so try.
        existing = [file for file in _files(path) if file.exists()]
        for file in existing:
            if file.is_dir():
                raise InputError(f"{file} is a folder. Choose another output name.")
        for source in inputs:
            _refuse_input(existing, source)
        if not overwrite:
            _refuse_others_work(path, existing)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Choose another output.") from error


def write_outputs(path: Path, volume: Volume, segmentation: Segmentation, report: Report) -> Outputs:
    """Write all three files out of sight, and only then move them into place."""
    targets = _files(path)
    try:
        with _staging_folder(path.parent) as folder:
            labelmap, html, record = (folder / target.name for target in targets)
            saved = with_warnings(report, write_segmentation(segmentation, labelmap, volume))
            html.write_text(render_html(volume, segmentation, saved), encoding="utf-8", errors="replace")
            digests = {labelmap.name: _digest(labelmap), html.name: _digest(html), record.name: _self_digest(saved)}
            saved["provenance"] = {**saved["provenance"], "outputs": digests}
            record.write_bytes(to_json(saved))
            # The record moves last: after a crash in between, the other two count as someone's work.
            _move_all(folder, targets)
    except OSError as error:
        cause = error.strerror or error
        raise SegBananaError(f"{path} could not be written: {cause}. Check the folder and its free space.") from error
    return Outputs(labelmap=targets[0], html=targets[1], json=targets[2], warnings=tuple(saved["warnings"]))


def _files(path: Path) -> tuple[Path, Path, Path]:
    stem, _ = split_ending(path.name)
    return path, path.with_name(f"{stem}.report.html"), path.with_name(f"{stem}.report.json")


@contextmanager
def _staging_folder(parent: Path) -> Iterator[Path]:
    # Not tempfile's: on Windows, files keep that folder's owner-only permissions when they move out of it.
    folder = parent / f".segbanana-{uuid.uuid4().hex[:12]}"
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _move_all(folder: Path, targets: Iterable[Path]) -> None:
    """If one file cannot be replaced, as when Windows has it open, put the others back as they were."""
    with ExitStack() as undo:
        for number, target in enumerate(targets):
            earlier = shutil.copy2(target, folder / f"earlier-{number}") if target.exists() else None
            os.replace(folder / target.name, target)
            if earlier:
                undo.callback(os.replace, earlier, target)
            else:
                undo.callback(target.unlink)
        undo.pop_all()


def _refuse_input(existing: list[Path], source: Path) -> None:
    if not source.exists():
        return
    for file in existing:
        # Of a supports folder, only these subfolders are read: results may be kept elsewhere in it.
        folders = [part.resolve() for pattern in ("images*", "labels*") for part in source.glob(pattern)]
        if file.samefile(source) or any(file.resolve().is_relative_to(folder) for folder in folders):
            raise InputError(f"{file} is an input of this run, and is never replaced. Choose another output name.")


def _refuse_others_work(path: Path, existing: list[Path]) -> None:
    ours = _files(path)
    recorded = _recorded(ours[2])
    for file in existing:
        if file.name not in recorded:
            raise InputError(f"{file} exists, and no intact report shows that SegBanana wrote it. {_REMEDY}")
        if file != ours[2] and recorded[file.name] != _digest(file):
            raise InputError(f"{file} was changed after SegBanana wrote it, and may hold corrections. {_REMEDY}")
    # case.nii.gz and case.nrrd share their reports' names.
    for name in recorded.keys() - {file.name for file in ours}:
        if (path.parent / name).exists():
            raise InputError(f"{ours[2]} is the report of {name}, which would be left without one. {_REMEDY}")


def _recorded(record: Path) -> dict[str, str]:
    """File name → SHA-256, from a JSON report; empty unless that is our own and unchanged."""
    try:
        report = json.loads(record.read_bytes())
        digests = dict(report["provenance"].pop("outputs"))
        return digests if digests[record.name] == _self_digest(report) else {}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _self_digest(report: Report) -> str:
    """A file cannot hold its own hash: this is of the report before the hashes join it."""
    return hashlib.sha256(to_json(report)).hexdigest()

"""The files a result is saved as, and the rule for replacing them."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from segbanana.errors import InputError, SegBananaError
from segbanana.imaging.error_map import ErrorMaps
from segbanana.imaging.io import check_writable_format, split_ending, write_frames
from segbanana.imaging.io.dicom.files import is_dicom
from segbanana.imaging.io.dicom.privacy import redact
from segbanana.imaging.io.endings import ERROR_MAP, PICTURES
from segbanana.imaging.io.nifti import loses_tilt
from segbanana.imaging.io.raster import Header
from segbanana.imaging.io.writing import encode_error_maps
from segbanana.imaging.segmentation import Segmentation
from segbanana.imaging.volume import Volume
from segbanana.report.html import render_html
from segbanana.report.schema import Report
from segbanana.report.serialise import to_json, with_warnings
from segbanana.session.beside import report_beside

_REMEDY = "Choose another output, move that file away, or replace it with --overwrite."


@dataclass(frozen=True)
class Outputs:
    """Where a result was saved, and the warnings in the saved report: the run's and the writer's."""

    labelmap: Path
    json: Path
    html: Path
    warnings: tuple[str, ...] = ()
    error_map: Path | None = None


class Savable(Protocol):
    """A `Result`, which saves itself and so cannot be imported here."""

    @property
    def volume(self) -> Volume: ...
    @property
    def segmentation(self) -> Segmentation: ...
    @property
    def report(self) -> Report: ...
    @property
    def errors(self) -> ErrorMaps | None: ...
    @property
    def keep(self) -> Callable[[], None] | None: ...
    @property
    def initial(self) -> Path | None: ...
    def error_percent(self) -> NDArray[np.uint8]: ...


def default_ending(image: Path, volume: Volume, frames: int = 1) -> str:
    flat = split_ending(image.name)[1] in PICTURES and volume.grid.shape[2] == frames == 1
    return ".png" if flat else ".nrrd" if loses_tilt(Header.of(volume)) else ".nii.gz"


def check_output(
    path: Path,
    volume: Volume,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
    frames: int = 1,
    own: Collection[str] = (),
    error_map: bool = False,
    initial: Path | None = None,
) -> None:
    """Raise `InputError` if saving to `path` would fail, or would destroy an input or someone's work.

    `own` are the hashes of files that the caller knows to be ours, whatever the reports say. A run may replace the
    `initial` mask that it goes on from, though that is an input.
    """
    check_writable_format(path, volume, frames=frames)
    try:
        if not path.parent.is_dir():
            raise _Refusal("{}: there is no folder {}. Create it, or choose another output.", path, path.parent)
        with _staging_folder(path):
            pass  # Permission bits do not tell the whole story on network shares, so try.
        reports = _reports(path, frames)
        files = (path, *(file for pair in reports for file in pair), *[_error_map(path)] * error_map)
        existing = [file for file in files if file.exists()]
        for file in existing:
            if file.is_dir():
                raise _Refusal("{} is a folder. Choose another output name.", file)
        recorded = _recorded_for(path) if existing else {}
        goes_on = (
            initial is not None
            and initial.exists()
            and path.exists()
            and path.name in recorded
            and path.samefile(initial)
        )
        for source in (each for each in inputs if not (goes_on and each == initial)):
            _refuse_input(existing, source, recorded)
        if not overwrite and not goes_on and path.exists() and file_hash(path) not in own:
            report = report_beside(path, volume.frame)
            if report and report["provenance"].get("corrected_in_place"):
                raise _Refusal("{} was corrected with --initial, and a new run would lose that. " + _REMEDY, path)
        if not overwrite:
            _refuse_others_work(path, existing, [record for _, record in reports], recorded, own)
    except _Refusal as refusal:
        text, *paths = refusal.args
        raise InputError(text.format(*(shown_path(each, volume) for each in paths))) from None
    except OSError as error:
        message = f"{shown_path(path, volume)} cannot be written: {error.strerror}. Choose another output."
        raise InputError(message) from _cause(error, volume)


def write_outputs(
    path: Path,
    frames: Sequence[Savable],
    announce: Callable[[dict[str, str]], None] | None = None,
    error_map: bool = False,
) -> list[Outputs]:
    """Write one labelmap and each frame's two reports out of sight, and only then move them into place.

    `announce` gets their hashes, by name, before the first one moves.
    """
    like, reports, outputs = frames[0].volume, _reports(path, len(frames)), []
    maps = [_error_map(path)] * error_map
    try:
        with _staging_folder(path) as folder:
            lost = _write_labelmap([frame.segmentation for frame in frames], folder, path, like)
            for file in maps:
                (folder / file.name).write_bytes(encode_error_maps([each.error_percent() for each in frames], like))
            labelmap = {file.name: file_hash(folder / file.name) for file in (path, *maps)}
            for frame, (html, record) in zip(frames, reports, strict=True):
                saved = with_warnings(frame.report, lost)
                if frame.initial and frame.initial.exists() and path.exists() and path.samefile(frame.initial):
                    saved["provenance"]["corrected_in_place"] = True
                page = render_html(frame.volume, frame.segmentation, saved, frame.errors)
                (folder / html.name).write_text(page, encoding="utf-8", errors="replace")
                digests = {**labelmap, html.name: file_hash(folder / html.name), record.name: _self_digest(saved)}
                saved["provenance"] = {**saved["provenance"], "outputs": digests}
                (folder / record.name).write_bytes(to_json(saved))
                outputs.append(Outputs(path, record, html, tuple(saved["warnings"]), *maps))
            pages, records = zip(*reports, strict=True)
            outdated = [file for file in _outdated(path, records) if file not in maps]
            if announce:
                announce({file.name: file_hash(folder / file.name) for file in (path, *maps, *pages, *records)})
            # The records move last: after a crash in between, the other files count as someone's work.
            _move_all(folder, (path, *maps, *pages, *records))
    except OSError as error:
        raise SegBananaError(
            f"{shown_path(path, like)} could not be written: {error.strerror or type(error).__name__}. "
            "Check the folder and its free space."
        ) from _cause(error, like)
    for file in outdated:
        with suppress(OSError):
            file.unlink()
    for keep in filter(None, (frame.keep for frame in frames)):
        keep()
    return outputs


def remove_leftovers(path: Path) -> None:
    """What a killed run was about to move to `path`. Only for a caller who knows that no other run is saving there."""
    for folder in path.parent.glob(f"{_staging_prefix(path)}*"):
        shutil.rmtree(folder, ignore_errors=True)


def shown_path(path: Path, volume: Volume) -> str:
    """For messages: without the patient's name or id, after which archives name their folders."""
    return redact(str(path), Header.of(volume).private)


class _Refusal(Exception):
    """A message with {} for each of the paths that follow it. They are redacted, and the words are not."""


def _cause(error: OSError, volume: Volume) -> OSError | None:
    """A traceback would quote the path in full."""
    return None if Header.of(volume).private else error


def frame_stems(path: Path, frames: int) -> list[Path]:
    """How the names of each frame's own files begin."""
    stem, digits = split_ending(path.name)[0], len(str(frames - 1))
    return [path.parent / (stem if frames == 1 else f"{stem}.frame-{n:0{digits}}") for n in range(frames)]


def _reports(path: Path, frames: int) -> list[tuple[Path, Path]]:
    """Each frame's HTML and JSON report."""
    return [(Path(f"{each}.report.html"), Path(f"{each}.report.json")) for each in frame_stems(path, frames)]


def _error_map(path: Path) -> Path:
    return path.with_name(split_ending(path.name)[0] + ERROR_MAP)


def _write_labelmap(segmentations: Sequence[Segmentation], folder: Path, path: Path, like: Volume) -> list[str]:
    """Into the staging `folder`, whose name would mean nothing in an error."""
    try:
        return write_frames(segmentations, folder / path.name, like)
    except SegBananaError as error:
        raise type(error)(str(error).replace(shown_path(folder / path.name, like), shown_path(path, like))) from None


def _staging_prefix(path: Path) -> str:
    return f".segbanana-{hashlib.sha256(os.fsencode(split_ending(path.name)[0])).hexdigest()[:12]}-"


@contextmanager
def _staging_folder(path: Path) -> Iterator[Path]:
    # Not tempfile's: on Windows, files keep that folder's owner-only permissions when they move out of it.
    folder = path.with_name(_staging_prefix(path) + uuid.uuid4().hex[:8])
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


def _refuse_input(existing: list[Path], source: Path, recorded: Mapping[str, str]) -> None:
    if not existing or not source.exists():
        return
    # Of a supports folder, only these parts are read: results may be kept elsewhere in it.
    parts = [part for pattern in ("images*", "labels*", "masks") for part in source.glob(pattern)]
    parts += [masks.parent for masks in source.glob("*/segmentations")]
    for file in existing:
        places = file.resolve(), file.parent.resolve() / file.name  # either end of a link
        is_read = file.samefile(source) or any(x.is_relative_to(part.resolve()) for x in places for part in parts)
        if not is_read and any(place.is_relative_to(source.resolve()) for place in places):
            # DICOM is read at any depth, and MONAI Label keeps its scans beside labels/.
            in_datastore = (source / "labels/final").is_dir() and file.parent.samefile(source)
            is_scan = is_dicom(file) or (in_datastore and split_ending(file.name)[1])
            is_read = bool(is_scan) and recorded.get(file.name) != file_hash(file)
        if is_read:
            raise _Refusal("{} is an input of this run, and is never replaced. Choose another output name.", file)


def _refuse_others_work(
    path: Path, existing: list[Path], records: list[Path], recorded: Mapping[str, str], own: Collection[str]
) -> None:
    def is_unclaimed(file: Path) -> bool:
        return file.exists() and not (own and file_hash(file) in own)

    for record in records:
        # case.nii.gz and case.nrrd share their reports' names.
        for name in _recorded(record):
            if (
                name not in (path.name, _error_map(path).name)
                and split_ending(name)[1]
                and is_unclaimed(path.parent / name)
            ):
                raise _Refusal("{} is the report of {}, which would be left without one. " + _REMEDY, record, name)
    for file in filter(is_unclaimed, existing):
        if file.name not in recorded:
            raise _Refusal("{} exists, and no intact report shows that SegBanana wrote it. " + _REMEDY, file)
        if file not in records and recorded[file.name] != file_hash(file):
            raise _Refusal("{} was changed after SegBanana wrote it, and may hold corrections. " + _REMEDY, file)


def _records_beside(path: Path) -> list[Path]:
    """The JSON reports of earlier runs to this name, whatever their number of frames."""
    pattern = re.compile(rf"{re.escape(split_ending(path.name)[0])}\.frame-\d+\.report\.json")
    return [_reports(path, 1)[0][1], *sorted(file for file in path.parent.iterdir() if pattern.fullmatch(file.name))]


def _recorded_for(path: Path) -> dict[str, str]:
    return {name: digest for record in _records_beside(path) for name, digest in _recorded(record).items()}


def _outdated(path: Path, records: Sequence[Path]) -> list[Path]:
    """Our own unchanged files on the labelmap that is about to go: its error map, and reports outside `records`."""
    errors = _error_map(path)
    files = [errors] if errors.is_file() and _recorded_for(path).get(errors.name) == file_hash(errors) else []
    for record in _records_beside(path):
        if record not in records and path.name in (digests := _recorded(record)):
            html = record.with_suffix(".html")
            files += [record, html] if html.is_file() and digests.get(html.name) == file_hash(html) else [record]
    return files


def _recorded(record: Path) -> dict[str, str]:
    """File name → SHA-256, from a JSON report; empty unless that is our own and unchanged."""
    try:
        report = json.loads(record.read_bytes())
        digests = dict(report["provenance"].pop("outputs"))
        return digests if digests[record.name] == _self_digest(report) else {}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}


def file_hash(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _self_digest(report: Report) -> str:
    """A file cannot hold its own hash: this is of the report before the hashes join it."""
    return hashlib.sha256(to_json(report)).hexdigest()

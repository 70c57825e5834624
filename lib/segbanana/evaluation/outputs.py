"""The files that an evaluation or a comparison is saved as."""

import json
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

from segbanana.atomic import atomic_path
from segbanana.errors import InputError, SegBananaError
from segbanana.evaluation.agreement import Compared
from segbanana.evaluation.page import render_comparison, render_page
from segbanana.evaluation.running import Outcome
from segbanana.evaluation.summary import Record
from segbanana.evaluation.table import groups_to_csv, to_csv

NAMES = ("evaluation.html", "evaluation.csv", "evaluation.json", "evaluation-groups.csv")
"""The last is written only by a fairness audit."""
COMPARISON = ("comparison.html", "comparison.csv", "comparison.json")


def prepare_folder(
    folder: Path, overwrite: bool, case_folders: Iterable[Path], inputs: Iterable[Path], names: Sequence[str] = NAMES
) -> None:
    """Make the folder. Raises InputError now, rather than after hours of work, if it cannot take the results."""
    read = [part for each in case_folders for name in ("images*", "labels*", "masks") for part in each.glob(name)]
    inputs = [path.resolve() for path in inputs]
    try:
        if any(folder.resolve().is_relative_to(part.resolve()) for part in read):
            raise InputError(f"{folder} is among the scans or labels that are read. Choose another output folder.")
        for path in (folder / name for name in names):
            if path.is_dir() or path.resolve() in inputs:
                raise InputError(f"{path} is a folder or an input, and is never replaced. Choose another output.")
            if path.exists() and not overwrite:
                raise InputError(f"{path} exists. Choose another output folder, or replace it with --overwrite.")
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}. Choose another output folder.") from error


def write_evaluation(folder: Path, record: Record, outcomes: Sequence[Outcome]) -> list[Path]:
    audit = [groups_to_csv(record)] if "fairness" in record else []
    return _write(folder, NAMES, render_page(record, outcomes), record, audit)


def write_comparison(folder: Path, record: Record, cases: Sequence[Compared]) -> list[Path]:
    return _write(folder, COMPARISON, render_comparison(record, cases), record, [])


def _write(folder: Path, names: Sequence[str], page: str, record: Record, more: Sequence[bytes]) -> list[Path]:
    """No file is replaced until all are written."""
    text = json.dumps(record, indent=1, ensure_ascii=False, allow_nan=False) + "\n"
    contents = (page.encode(errors="replace"), to_csv(record), text.encode(errors="backslashreplace"), *more)
    paths = [folder / name for name in names[: len(contents)]]
    try:
        with ExitStack() as files:
            for path, content in zip(paths, contents, strict=True):
                files.enter_context(atomic_path(path)).write_bytes(content)
        for name in names[len(contents) :]:  # an earlier audit's groups would pass for this evaluation's
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        cause = error.strerror or error
        raise SegBananaError(f"{folder} could not be written: {cause}. Check the folder and its free space.") from error
    return paths

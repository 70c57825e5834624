"""The files that a check is saved as: its reports, without a labelmap."""

import json
from collections.abc import Sequence
from pathlib import Path

from segbanana.atomic import atomic_path
from segbanana.errors import Flag, InputError, SegBananaError
from segbanana.imaging.io.endings import ERROR_MAP, split_ending
from segbanana.imaging.io.writing import encode_error_maps
from segbanana.report.html import render_html
from segbanana.report.serialise import to_json, with_warnings
from segbanana.session.outputs import file_hash
from segbanana.session.result import Result


def report_files(path: Path, error_map: bool) -> list[Path]:
    """The JSON report, which `path` names, then the page, and perhaps the error map."""
    if path.suffix.lower() != ".json":
        raise InputError(f"{path}: a check writes a report, and no labelmap. End the name in .json.")
    return [path, path.with_suffix(".html"), *[path.with_name(path.stem + ERROR_MAP)] * error_map]


def check_report_files(path: Path, error_map: bool, overwrite: bool, inputs: Sequence[Path]) -> None:
    """Only an earlier check's own files are replaced. A run's report is what shows its labelmap to be unchanged."""
    files, own = report_files(path, error_map), _written_by_a_check(path)
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}. Create it, or choose another output.")
    for each in inputs:
        # Such a report would make a batch take the file for a result, and leave it out.
        if path.resolve() == each.resolve().with_name(f"{split_ending(each.name)[0]}.report.json"):
            raise InputError(f"{path} is the name for a run's own report on {each.name}. Choose another name.")
    for file in filter(Path.exists, files):
        is_input = any(
            file.resolve() == each.resolve() or file.resolve() == each.resolve() / file.name for each in inputs
        )
        if file.is_dir() or (is_input and file not in own):
            raise InputError(f"{file} is a folder or an input of this run, and is never replaced. Choose another name.")
        if file not in own and not overwrite:
            raise InputError(
                f"{file} exists, and no check wrote it as it is. Choose another name, or give ",
                Flag("--overwrite"),
                ".",
            )


def write_report_files(result: Result, path: Path, error_map: bool) -> list[Path]:
    report, (_, *others) = with_warnings(result.report, ()), report_files(path, error_map)
    contents = [render_html(result.volume, result.segmentation, report, result.errors).encode(errors="replace")]
    contents += [encode_error_maps([result.error_percent()], result.volume)] if error_map else []
    try:
        outdated = _written_by_a_check(path) - {path, *others}
        for file, content in zip(others, contents, strict=True):
            with atomic_path(file) as temporary:
                temporary.write_bytes(content)
        report["provenance"]["outputs"] = {file.name: file_hash(file) for file in others}
        with atomic_path(path) as temporary:
            temporary.write_bytes(to_json(report))
        for file in outdated:
            file.unlink()
    except OSError as error:
        raise SegBananaError(
            f"{path} could not be written: {error.strerror}. Check the folder and its free space."
        ) from error
    return [path, *others]


def _written_by_a_check(path: Path) -> set[Path]:
    """The report, and those of its other files that are unchanged."""
    try:
        provenance = json.loads(path.read_bytes())["provenance"]
        hashes = dict(provenance["outputs"]) if provenance["checked"] else {}
    except (OSError, ValueError, LookupError, TypeError):
        return set()
    others = [file for file in report_files(path, error_map=True)[1:] if file.is_file()]
    # A batch's check has a labelmap too, and its report vouches for that.
    is_alone = hashes and hashes.keys() <= {file.name for file in report_files(path, error_map=True)[1:]}
    return {path, *(file for file in others if hashes.get(file.name) == file_hash(file))} if is_alone else set()

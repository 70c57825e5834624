"""The cases of a folder or a case table."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from segbanana.cohort.batch.job import Case, Options
from segbanana.cohort.batch.naming import (
    Entry,
    case_key,
    dicom_header,
    exists,
    holds_dicom,
    names_of,
    numbered,
    shown_name,
)
from segbanana.datasets.dataset_json import declared_channels
from segbanana.datasets.unlabelled import NOT_SCANS, images_folder, is_mask
from segbanana.errors import InputError
from segbanana.imaging.io import split_ending
from segbanana.imaging.io.channel_files import by_case
from segbanana.tables import read_table

COLUMNS = ("case", "image", "drawn", "series", "frame", "absent", "click", "box")
_NOTHING = re.compile(r"na|n/a|#n/a|nan|null|none|-", re.IGNORECASE)
_REMARK = re.compile(r"#.*|((grand |sub)?totals?|sum|mean|average|count)\b[^/\\]*", re.IGNORECASE)
_UNIT = re.compile(
    r"[(\[].*[)\]]|[-–—:|`~ ]+|```\w*|"
    r"units?|[mcµ]?[mlsg][23²³]?|kg|hu|%|y(ea)?rs?|days|voxels?|px|index|id|path|file|text",
    re.IGNORECASE,
)
"""A cell of a row of units or types under the header, or a line of Markdown."""


def list_cases(
    source: Path,
    options_of: Callable[[Mapping[str, str]], Options],
    drawn: Path | None = None,
    others: Collection[Path] = (),
    channels: int = 1,
) -> tuple[list[Case], list[str]]:
    """The cases, and warnings. `options_of` reads a row's cells, and `others` are folders that hold no case.

    If a case may have several `channels`, a folder's CASE_0000, CASE_0001 and so on are one case.
    """
    if not source.exists():
        raise InputError(f"{source}: no such folder or table. Check the path.")
    if source.is_file() and (split_ending(source.name)[1] or holds_dicom(source)):
        raise InputError("That is one scan. Give a folder of scans or a CSV table, or use `segbanana segment`.")
    try:
        entries, warnings = _folder_entries(source, others, channels) if source.is_dir() else _table_entries(source)
        if not entries:
            remedy = "Give the folder that holds the files or DICOM folders, or a table of their paths."
            raise InputError(f"{source}: it lists no scan. {remedy}")
        names = names_of(entries, source)
        shown = [shown_name(name, entry.image) for name, entry in zip(names, entries, strict=True)]
        if drawn:
            _add_drawn(entries, list(zip(names, shown, strict=True)), drawn)
    except OSError as error:  # without its file, which may be named after a patient
        raise InputError(f"{source}: cannot read all of it ({error.strerror}). Check who owns it.") from None
    if hidden := sum(name != given for name, given in zip(shown, names, strict=True)):
        warnings.append(
            f"The names of {hidden} of the cases could give a patient away, and were replaced. "
            "`segbanana import` makes pseudonyms with a key."
        )
    cases = []
    for name, entry in zip(numbered(shown), entries, strict=True):
        try:
            options, fault = options_of(entry.cells), None if entry.image else "its image cell is empty. Fill it in."
        except InputError as error:
            options, fault = Options(), str(error)
        image, fault = entry.image or Path(), fault and f"{entry.place}: {fault}"
        cases.append(Case(name=name, source=entry.place, image=image, drawn=entry.drawn, options=options, fault=fault))
    return cases, warnings


def _folder_entries(source: Path, others: Collection[Path], channels: int) -> tuple[list[Entry], list[str]]:
    folder = images_folder(source)
    entries, skipped, loose = [], [], Counter[str]()
    # By the names themselves: Windows would order paths in another way, and shards must agree.
    paths = sorted((path for path in folder.iterdir() if not path.name.startswith(".")), key=lambda path: path.name)
    cases = by_case(paths, max(channels, declared_channels(source)))
    further, warnings = cases.keys() - (joined := by_case(paths, 2)).keys(), []
    if further and folder.name in ("imagesTr", "imagesTs"):
        cases = joined
    elif further:
        warnings.append(
            "Files that end in _0000, _0001 and so on were taken for separate cases. If they are the channels of one, "
            "give --channel 0, or name the channels in a dataset.json."
        )
    for place, path in enumerate(paths, 1):
        ending = split_ending(path.name)[1]
        if path.name in NOT_SCANS or path.resolve() in others or path.name.upper() == "DICOMDIR":
            continue
        if path not in cases or (path.is_file() and is_mask(path)):
            continue
        if holds_dicom(path):
            loose[dicom_header(path)[1] if path.is_file() else ""] += 1
        elif path.is_dir() or not ending:
            skipped += [str(place)] * path.is_dir()
            continue
        entries.append(Entry(f"item {place} of the folder", path.absolute(), stem=cases[path]))
    if any(count > 1 for series, count in loose.items() if series):
        raise InputError(
            "The folder holds the files of a DICOM series itself, and each would be taken for a scan.\n"
            "Give the folder above it, or sort the files with `segbanana import`."
        )
    warning = f"Folders without DICOM files were left out: item {', '.join(skipped[:10])}, in order of name."
    return entries, warnings + [warning] * bool(skipped)


def _table_entries(path: Path) -> tuple[list[Entry], list[str]]:
    table = read_table(path, ["image"])
    places = {name: table.column(name) for name in COLUMNS if table.has(name)}
    entries, warnings = [], []
    for row in table.rows:
        cells = {name: row.cells[at] for name, at in places.items()}
        cells = {name: cell for name, cell in cells.items() if name == "case" or not _NOTHING.fullmatch(cell)}
        image, drawn = (_beside(path, cells[name]) if cells.get(name) else None for name in ("image", "drawn"))
        filled = list(filter(None, row.cells))
        is_remark = _REMARK.fullmatch(filled[0]) or all(map(_UNIT.fullmatch, filled))
        if is_remark and not (image and (split_ending(image.name)[1] or exists(image))):
            warnings.append(f"Line {row.line} of the table names no scan, and was left out.")
            continue
        # A column of whole numbers with a gap in it comes out of pandas as 3.0.
        cells |= {name: re.sub(r"^(\d+)[.,]0+$", r"\1", cells.get(name, "")) for name in ("series", "frame")}
        entries.append(Entry(f"line {row.line} of the table", image, {k: v for k, v in cells.items() if v}, drawn))
    return entries, warnings


def _beside(table: Path, text: str) -> Path:
    """A table from Windows has backslashes, and one from macOS may spell accents apart from their letters."""
    text = str(Path.home()) + text[1:] if text[:2] in ("~/", "~\\") else text
    forms = (text, *(unicodedata.normalize(form, text.replace("\\", "/")) for form in ("NFC", "NFD")))
    paths = [table.absolute().parent / form for form in forms]
    return next(filter(exists, paths), paths[1])


def _add_drawn(entries: list[Entry], names: list[tuple[str, str]], drawn: Path) -> None:
    """From a folder, each case takes the labelmap with its name, hidden or shown. A file serves every case."""
    if not drawn.exists():
        raise InputError(f"{drawn}: no such labelmap or folder. Check the path.")
    files: dict[str, list[Path]] = {}
    for file in drawn.iterdir() if drawn.is_dir() else ():
        if split_ending(file.name)[1] or file.is_dir():
            files.setdefault(case_key(split_ending(file.name)[0]), []).append(file)
    ways = [(*both, *[f"{entry.stem}_0000"] * bool(entry.stem)) for entry, both in zip(entries, names, strict=True)]
    found = [next((files[key] for key in map(case_key, each) if key in files), []) for each in ways]
    found = found if drawn.is_dir() else [[drawn]] * len(names)
    if not any(found):
        raise InputError(f"{drawn}: no labelmap in it has a case's name. Name each as its scan, or use a case table.")
    for entry, matches in zip(entries, found, strict=True):
        if len(matches) > 1 and not entry.drawn:
            raise InputError(f"{drawn}: it has {len(matches)} labelmaps for {entry.place}. Keep one.")
        entry.drawn = entry.drawn or (matches[0].absolute() if matches else None)

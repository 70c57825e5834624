"""Name a batch's cases: each apart from the others, the same on every run, and giving no patient away."""

import unicodedata
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from segbanana.cache import content_key
from segbanana.errors import InputError
from segbanana.imaging.io import split_ending
from segbanana.imaging.io.dicom.files import dicom_files, quietly, read_dataset
from segbanana.imaging.io.dicom.privacy import identifiers, redact
from segbanana.imaging.io.raster import Unusable

_HEADERS_TRIED = 20


@dataclass
class Entry:
    place: str
    image: Path | None
    cells: Mapping[str, str] = field(default_factory=dict)
    drawn: Path | None = None
    stem: str | None = None
    """The case's, where the image is only its first channel."""


def names_of(entries: list[Entry], source: Path) -> list[str]:
    """Scans that share a name take their folders' names too, and then their endings."""
    given: dict[str, str] = {}
    for entry in entries:
        if (name := entry.cells.get("case")) and (
            first := given.setdefault(case_key(name), entry.place)
        ) != entry.place:
            raise InputError(f"{source}: {first} and {entry.place} have the same case. Rename one, or remove it.")
    names = [_name(entry, 0) for entry in entries]
    for folders, whole in ((1, False), (2, False), (3, False), (0, True)):
        longer = [_name(entry, folders, whole) for entry in entries]
        ways = Counter(old for old, _ in set(zip(map(case_key, names), map(case_key, longer), strict=True)))
        names = [new if ways[case_key(old)] > 1 else old for old, new in zip(names, longer, strict=True)]
    return names


def _name(entry: Entry, folders: int, whole: bool = False) -> str:
    if entry.image is None or "case" in entry.cells:
        return unicodedata.normalize("NFC", entry.cells.get("case", entry.place))
    *above, last = entry.image.parts[-1 - folders :]
    chosen = [f"{key}-{entry.cells[key]}" for key in ("series", "frame") if key in entry.cells]
    name = "-".join([*above, last.replace(".", "-") if whole else entry.stem or split_ending(last)[0] or last, *chosen])
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode())


def numbered(names: list[str]) -> list[str]:
    """For what is still alike, such as two copies of one DICOM series."""
    taken, result = set(), []
    for name in names:
        free = next(x for n in range(len(names) + 1) if case_key(x := f"{name} ({n + 1})" if n else name) not in taken)
        taken.add(case_key(free))
        result.append(free)
    return result


def case_key(name: str) -> str:
    """Windows and macOS take names that differ in capitals for one file."""
    return unicodedata.normalize("NFC", name).casefold()


def shown_name(name: str, image: Path | None) -> str:
    """A stand-in is made from the series' UID, and not from a place in the list, which a new case would shift."""
    if image is None or not exists(image) or not (image.is_dir() or holds_dicom(image)):
        return name
    private, series = dicom_header(image)
    if series and redact(name, private) == name:
        return name
    return f"dicom-{content_key(series, name)[:10]}"


def dicom_header(path: Path) -> tuple[frozenset[str], str]:
    """The patient's names and ids and the series' UID, from the first intact file; empty if there is none."""
    with suppress(OSError, Unusable):
        for file in islice(dicom_files(path), _HEADERS_TRIED):
            with quietly(), suppress(Exception):  # the case's own run explains the damage
                dataset = read_dataset(file, partial=True)
                return identifiers(dataset), str(dataset.SeriesInstanceUID)
    return frozenset(), ""


def holds_dicom(path: Path) -> bool:
    try:
        return next(dicom_files(path), None) is not None
    except (OSError, Unusable):
        return True  # as a case, it fails with the reason


def exists(path: Path) -> bool:
    with suppress(OSError):  # a name that is too long, or a closed folder
        return path.exists()
    return False

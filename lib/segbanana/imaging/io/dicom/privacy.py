"""Keep patients' names and ids out of messages. Archives often name folders, files and series after them."""

import re
import unicodedata
from collections.abc import Iterable, MutableSequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from segbanana.imaging.io.dicom.files import dicom_files, quietly, read_dataset

_SHORTEST = 2
_UNMISTAKABLE = 5
"""From this length on, an identifier is hidden even inside a longer word."""
_NAMES = ("PatientName", "OtherPatientNames", "PatientBirthName")
_IDS = ("PatientID", "OtherPatientIDs", "AccessionNumber", "PatientBirthDate")
_SPELLED_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ß": "ss", "ø": "oe", "å": "aa", "æ": "ae"})


def identifiers(dataset: Any) -> frozenset[str]:
    """With the forms that people and file systems give them: without accents, or an id's number alone."""
    names = [part for name in _values(dataset, _NAMES) for part in re.split(r"[\^=,\s]+", name)]
    names += [part for name in names for part in re.split(r"[-'_.]", name) if len(part) > _SHORTEST and part.isalpha()]
    parts = [form for name in names for form in ((name,) if name.isascii() else _spellings(name))]
    ids = _values(dataset, _IDS)
    ids += [id for item in dataset.get("OtherPatientIDsSequence") or () for id in _values(item, ["PatientID"])]
    ids += [number for id in ids if len(number := re.sub(r"\D", "", id).lstrip("0")) >= _UNMISTAKABLE]
    # An id such as 12 names nobody, and would blot out the numbers of files.
    return frozenset(word for word in (*parts, *ids) if len(word) >= _SHORTEST + 2 * word.isdigit())


def _values(dataset: Any, keywords: Iterable[str]) -> list[str]:
    found = (value for keyword in keywords if (value := dataset.get(keyword)))
    return [str(x).strip() for value in found for x in (value if isinstance(value, MutableSequence) else [value])]


def _spellings(name: str) -> set[str]:
    apart = unicodedata.normalize("NFD", name)  # as macOS stores it
    return {name, apart, re.sub("[\u0300-\u036f]", "", apart), name.lower().translate(_SPELLED_OUT)}


def identifiers_in(path: Path, most_files: int | None = None) -> frozenset[str]:
    """Those in the readable DICOM files at `path`."""
    found: set[str] = set()
    with suppress(Exception):  # this serves to word another error, and must not replace it
        for file in islice(dicom_files(path), most_files):
            with quietly(), suppress(Exception):
                found |= identifiers(read_dataset(file, partial=True))
    return frozenset(found)


def redact(text: str, private: Iterable[str]) -> str:
    # A whole archive has thousands, and compiling a pattern for each is slow.
    folded = text.upper().casefold()
    for word in sorted((x for x in private if x.upper().casefold() in folded), key=lambda word: (-len(word), word)):
        pattern = re.escape(word)
        if len(word) < _UNMISTAKABLE:
            pattern = rf"(?<!\d){pattern}(?!\d)" if word.isdigit() else rf"(?<![a-z]){pattern}(?![a-z])"
        text = re.sub(pattern, "***", text, flags=re.IGNORECASE)
    return text

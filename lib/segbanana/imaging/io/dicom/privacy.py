"""Keep patients' names and ids out of messages. Archives often name folders, files and series after them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from segbanana.imaging.io.dicom.files import dicom_files, quietly, read_dataset

_SHORTEST = 2
_UNMISTAKABLE = 5
"""From this length on, an identifier is hidden even inside a longer word."""


def identifiers(dataset: Any) -> frozenset[str]:
    parts = re.split(r"[\^=,\s]+", str(dataset.get("PatientName") or ""))
    ids = [str(dataset.get(keyword) or "").strip() for keyword in ("PatientID", "AccessionNumber")]
    # An id such as 12 names nobody, and would blot out the numbers of files.
    return frozenset(word for word in (*parts, *ids) if len(word) >= _SHORTEST + 2 * word.isdigit())


def identifiers_in(path: Path, most_files: int | None = None) -> frozenset[str]:
    """Those in the readable DICOM files at `path`."""
    found: set[str] = set()
    with suppress(Exception):  # this serves to word another error, and must not replace it
        for file in islice(dicom_files(path), most_files):
            with quietly(), suppress(Exception):
                found |= identifiers(read_dataset(file, partial=True))
    return frozenset(found)


def redact(text: str, private: Iterable[str]) -> str:
    for word in sorted(private, key=lambda word: (-len(word), word)):
        pattern = re.escape(word)
        if len(word) < _UNMISTAKABLE:
            pattern = rf"(?<!\d){pattern}(?!\d)" if word.isdigit() else rf"(?<![a-z]){pattern}(?![a-z])"
        text = re.sub(pattern, "***", text, flags=re.IGNORECASE)
    return text

"""The file beside a labelmap that says which of its slices were labelled."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from segbanana.atomic import atomic_path
from segbanana.datasets.case import Coverage
from segbanana.datasets.json_file import read_json_object
from segbanana.errors import InputError
from segbanana.imaging.io import split_ending
from segbanana.imaging.labels import name_key

VERSION = 1


def coverage_path(label: Path) -> Path:
    return label.with_name(f"{split_ending(label.name)[0]}.coverage.json")


def read_coverage(path: Path) -> dict[str, Coverage]:
    """Coverage by label name. Raises InputError for another version or a malformed entry."""
    content = read_json_object(path)
    if content.get("version") != VERSION:
        raise InputError(
            f'{path}: expected "version": {VERSION}, got {json.dumps(content.get("version"))}. '
            "Correct it, or upgrade SegBanana if a newer one wrote the file."
        )
    if not isinstance(labels := content.get("labels"), dict):
        raise InputError(f'{path}: it has no "labels" table. Write "labels": {{"liver": "all"}}.')
    if len({name_key(name) for name in labels} - {""}) < len(labels):
        raise InputError(f"{path}: a label's name is blank, or is given twice in different spellings. Keep one.")
    return {name: _entry(entry, name, path) for name, entry in labels.items()}


def _entry(entry: Any, name: str, path: Path) -> Coverage:
    if entry == "all":
        return Coverage()
    match entry:
        case {"axis": axis, "slices": [*slices], **others} if not others:
            if all(type(n) is int and n >= 0 for n in (axis, *slices)) and axis < 3:
                return Coverage(axis, frozenset(slices))
    raise InputError(
        f'{path}: the entry for "{name}" is malformed. '
        'Write "all", or {"axis": 2, "slices": [10, 11]} with axis 0, 1 or 2 and slices counted from 0.'
    )


def write_coverage(path: Path, coverage: Mapping[str, Coverage]) -> None:
    labels = {
        name: "all" if known.axis is None else {"axis": int(known.axis), "slices": sorted(map(int, known.slices))}
        for name, known in coverage.items()
    }
    with atomic_path(path) as temporary:
        temporary.write_bytes(json.dumps({"version": VERSION, "labels": labels}, ensure_ascii=False).encode() + b"\n")

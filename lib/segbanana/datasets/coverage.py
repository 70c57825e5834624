"""The file beside a labelmap that says which of its slices were labelled, and how."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from segbanana.atomic import atomic_path
from segbanana.datasets.case import Coverage, Origin
from segbanana.datasets.json_file import read_json_object
from segbanana.errors import InputError
from segbanana.imaging.io import split_ending
from segbanana.imaging.labels import name_key

VERSION = 1


class _Slices(BaseModel, strict=True, extra="forbid"):
    axis: int = Field(ge=0, le=2)
    slices: list[NonNegativeInt]


class _File(BaseModel):
    version: Literal[1]
    labels: dict[str, Literal["all"] | _Slices]


class Review(BaseModel):
    origin: Origin | None = None
    accepted: bool = False
    """Whether `segbanana accept` wrote the label."""


def read_review(label: Path) -> Review:
    try:
        return Review.model_validate_json(coverage_path(label).read_bytes())
    except (OSError, ValidationError):  # reading the coverage explains a damaged file
        return Review()


def coverage_path(label: Path) -> Path:
    return label.with_name(f"{split_ending(label.name)[0]}.coverage.json")


def read_coverage(path: Path) -> dict[str, Coverage]:
    """Coverage by label name. Raises InputError for another version or a malformed entry."""
    content = read_json_object(path)
    try:
        labels = _File.model_validate(content).labels
    except ValidationError as error:
        raise InputError(f"{path}: {_explain(error.errors()[0]['loc'], content)}") from None
    if len({name_key(name) for name in labels} - {""}) < len(labels):
        raise InputError(f"{path}: a label's name is blank, or is given twice in different spellings. Keep one.")
    return {name: Coverage() if x == "all" else Coverage(x.axis, frozenset(x.slices)) for name, x in labels.items()}


def _explain(place: tuple[int | str, ...], content: dict[str, Any]) -> str:
    match place:
        case ("labels", name, *_):
            return (
                f'the entry for "{name}" is malformed. '
                'Write "all", or {"axis": 2, "slices": [10, 11]} with axis 0, 1 or 2 and slices counted from 0.'
            )
        case ("labels",):
            return 'it has no "labels" table. Write "labels": {"liver": "all"}.'
    return (
        f'expected "version": {VERSION}, got {json.dumps(content.get("version"))}. '
        "Correct it, or upgrade SegBanana if a newer one wrote the file."
    )


def coverage_entries(coverage: Mapping[str, Coverage]) -> dict[str, Any]:
    return {
        name: "all" if known.axis is None else {"axis": int(known.axis), "slices": sorted(map(int, known.slices))}
        for name, known in coverage.items()
    }


def write_coverage(
    path: Path, coverage: Mapping[str, Coverage], origin: Origin | None = None, *, accepted: bool = False
) -> None:
    labels = coverage_entries(coverage)
    review = Review(origin=origin, accepted=accepted).model_dump(exclude_defaults=True)
    with atomic_path(path) as temporary:
        temporary.write_bytes(
            json.dumps({"version": VERSION, "labels": labels, **review}, ensure_ascii=False).encode() + b"\n"
        )

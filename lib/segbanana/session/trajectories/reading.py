"""Read exports back, as folds for the calibrator."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from segbanana.datasets.json_file import read_json_object
from segbanana.errors import InputError
from segbanana.quality.calibration import SIGNALS, RatedFold
from segbanana.session.trajectories.writing import FORMAT, HEAD, RATINGS, VERSION

Fraction = Annotated[float, Field(ge=0, le=1)]
Hash = Annotated[str, Field(pattern="^[0-9a-f]+$")]
Model = TypeVar("Model", bound=BaseModel)


class _Provenance(BaseModel):
    engine: str
    supports: dict[str, str]


class Head(BaseModel):
    scan: Hash
    case: Hash | None
    plane: Literal["axial", "coronal", "sagittal"]
    signals_version: int
    provenance: _Provenance
    agent: dict[str, Any]


class _Signals(BaseModel):
    agreement: Fraction
    sharpness: Fraction
    size: Fraction


class _Rating(BaseModel):
    label: str
    signals: _Signals
    dice: Fraction | None


@dataclass(frozen=True, eq=False)
class Export:
    folder: Path
    head: Head
    fold: RatedFold


def read_exports(folder: Path) -> list[Export]:
    """Every export in a folder, at any depth. Hidden folders hold what a killed run left half written."""
    exports = []
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        head = read_json_object(path := Path(parent, HEAD)) if HEAD in files else {}
        if head.get("format") != FORMAT:
            continue
        if head.get("version") != VERSION:
            raise InputError(f"{path}: its version is {head.get('version')}, and not {VERSION}. Update SegBanana.")
        exports.append(Export(path.parent, _parsed(Head, head, path), fold_from(_ratings(path.with_name(RATINGS)))))
    if not exports:
        raise InputError(f"{folder} holds no exported trajectories. Make them with segbanana evaluate --trajectories.")
    return exports


def fold_from(ratings: Iterable[Mapping[str, Any]]) -> RatedFold:
    rows: dict[str, list[list[float]]] = {}
    for rating in ratings:
        if rating["dice"] is not None:
            rows.setdefault(rating["label"], []).append([*(rating["signals"][k] for k in SIGNALS), rating["dice"]])
    return {label: np.array(found, dtype=float) for label, found in rows.items()}


def _ratings(path: Path) -> Iterator[dict[str, Any]]:
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} cannot be read as text in UTF-8. Export it again.") from error
    for number, line in enumerate(lines, start=1):
        if line.strip():
            yield _parsed(_Rating, line, f"{path}, line {number}").model_dump()


def _parsed(model: type[Model], content: str | Mapping[str, Any], where: object) -> Model:
    try:
        return model.model_validate_json(content) if isinstance(content, str) else model.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        key = "".join(f"{part}: " for part in fault["loc"])
        raise InputError(f"{where}: {key}{fault['msg']}. Mend it, or export it again.") from error

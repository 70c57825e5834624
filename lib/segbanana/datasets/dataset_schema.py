"""The forms that each entry of a dataset.json may take."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, OnErrorOmit, ValidationError, field_validator

from segbanana.datasets.json_file import read_json_object
from segbanana.errors import InputError
from segbanana.imaging.io.limits import MOST_LABELS

EXAMPLE = 'Write "labels": {"0": "background", "1": "liver"}.'


def tidy(text: str) -> str:
    """Without the no-break spaces and NULs that spreadsheets and fixed-width exports leave."""
    return " ".join(text.replace("\0", " ").split())


def whole(entry: Any) -> int | None:
    """Stricter than pydantic's int, to which a label called "+1" or "1_2" is a number."""
    match = re.fullmatch(r"(\d{1,9})(\.0)?", str(entry).strip())
    return int(match[1]) if match else None


def _folded(entry: Any) -> Any:
    return {key.casefold(): value for key, value in entry.items()} if isinstance(entry, dict) else entry


def _from_hex(entry: Any) -> Any:
    match = isinstance(entry, str) and re.fullmatch(r"#?([0-9a-fA-F]{6})", tidy(entry))
    return list(bytes.fromhex(match[1])) if match else entry


_Whole = Annotated[int, BeforeValidator(whole)]
_Byte = Annotated[int, Field(strict=True, ge=0, le=255)]
_FileName = Annotated[str, AfterValidator(lambda path: re.split(r"[/\\]", path)[-1])]


class _TrainingPair(BaseModel):
    image: _FileName
    label: _FileName


class _Case(BaseModel, extra="forbid"):
    series: Annotated[str, BeforeValidator(lambda entry: tidy(str(entry)))] | None = None
    channel: _Whole | None = None
    frame: _Whole | None = None


class DatasetFile(BaseModel):
    """Other tools add keys of their own, and give these other forms, so what is not understood is passed over."""

    labels: dict[str, Any] = Field(max_length=MOST_LABELS + 1)
    """Values to names, names to values, or names to regions."""
    regions_class_order: Any = None
    modality: tuple[str | None, ...] = ()
    training: list[OnErrorOmit[_TrainingPair]] = []
    colours: dict[str, Annotated[tuple[_Byte, _Byte, _Byte], BeforeValidator(_from_hex)]] = {}
    cases: dict[str, Annotated[_Case, BeforeValidator(_folded)]] = {}

    @field_validator("modality", mode="before")
    @classmethod
    def _by_channel(cls, declared: Any) -> list[str | None]:
        if isinstance(declared, dict):
            declared = [declared.get(str(channel)) for channel in range(sum(map(str.isdigit, declared)))]
        listed = declared if isinstance(declared, list) else [declared]
        return [tidy(text) or None if isinstance(text, str) else None for text in listed]

    @field_validator("training", mode="before")
    @classmethod
    def _if_list(cls, entry: Any) -> Any:
        return entry if isinstance(entry, list) else []

    @field_validator("colours", "cases", mode="before")
    @classmethod
    def _if_table(cls, entry: Any) -> Any:
        return entry if isinstance(entry, dict) else {}


def read_dataset_file(path: Path, *, needs_labels: bool = True) -> DatasetFile:
    content = _folded(read_json_object(path))
    # A .seg.nrrd or DICOM SEG brings its own names, so the file may be there only to choose frames.
    content.setdefault("labels", {} if "cases" in content or not needs_labels else None)
    content["modality"] = content.get("modality") or content.get("channel_names") or []
    content["colours"] = content.get("colours") or content.get("colors")
    try:
        return DatasetFile.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{path}: {_explain(error.errors()[0], content)}") from None


def _explain(error: Any, content: dict[str, Any]) -> str:
    match error["loc"]:
        case ("labels",) if error["type"] == "too_long":
            return f"it has {len(content['labels']):,} labels, and the limit is {MOST_LABELS:,}. Keep fewer."
        case ("colours", name, *_):
            return f'the colour of "{name}" is malformed. Write "#ff8000" or [255, 128, 0].'
        case ("cases", case, *_):
            return (
                f'an entry under "cases" is malformed: {content["cases"].get(case)!r}. '
                'It may hold "series", and "frame" and "channel" as whole numbers from 0.'
            )
    return f'it has no "labels" table of values and names. {EXAMPLE}'

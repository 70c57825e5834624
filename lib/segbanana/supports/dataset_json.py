"""dataset.json, as the Medical Segmentation Decathlon and nnU-Net write it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from segbanana.errors import InputError
from segbanana.imaging.labels import Label, name_key
from segbanana.supports.json_file import read_json_object

_EXAMPLE = 'Write "labels": {"0": "background", "1": "liver"}.'


@dataclass(frozen=True)
class Dataset:
    names: Mapping[int, str] = field(default_factory=dict)
    """By value, rising, without the background."""
    modality: str | None = None
    images_by_label: Mapping[str, str] = field(default_factory=dict)
    """File names, from the Decathlon's list of training pairs."""
    ignored: str | None = None
    """The name of nnU-Net's label for voxels that nobody labelled."""

    @property
    def labels(self) -> tuple[Label, ...]:
        return tuple(Label(name, value) for value, name in self.names.items() if name != self.ignored)


def read_dataset_json(path: Path) -> Dataset:
    """Raises InputError where the label table is missing or ambiguous."""
    content = {key.casefold(): value for key, value in read_json_object(path).items()}
    names = _names(content.get("labels"), path)
    modality = content.get("modality") or content.get("channel_names")
    if isinstance(modality, dict):
        modality = modality.get("0")
    elif isinstance(modality, list):
        modality = modality[0]
    training = content.get("training")
    pairs = {
        _file_name(pair["label"]): _file_name(pair["image"])
        for pair in (training if isinstance(training, list) else ())
        if isinstance(pair, dict) and isinstance(pair.get("label"), str) and isinstance(pair.get("image"), str)
    }
    modality = _tidy(modality) or None if isinstance(modality, str) else None
    return Dataset(names, modality, pairs, "ignore" if "ignore" in names.values() else None)


def _tidy(text: str) -> str:
    """Without the no-break spaces and NULs that spreadsheets and fixed-width exports leave."""
    return " ".join(text.replace("\0", " ").split())


def _file_name(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]


def _names(table: Any, path: Path) -> dict[int, str]:
    if not isinstance(table, dict):
        raise InputError(f'{path}: it has no "labels" table of values and names. {_EXAMPLE}')
    names: dict[int, str] = {}
    for key, entry in table.items():
        if isinstance(entry, list) and len(entry) > 1:
            raise InputError(f'{path}: "{key}" is a region of several values. Give each value a name of its own.')
        if isinstance(entry, list) and entry:
            entry = entry[0]
        # The Decathlon maps values to names, and nnU-Net names to values.
        value, name = (_whole(key), entry) if isinstance(entry, str) else (None, None)
        if value is None:
            value, name = _whole(entry), key
        if value is None or not name or not name_key(name := _tidy(name)):
            raise InputError(f'{path}: "{key}": {entry!r} is not a name and a whole number from 0. {_EXAMPLE}')
        if names.setdefault(value, name) != name:
            raise InputError(f'{path}: the value {value} is both "{names[value]}" and "{name}". Keep one.')
        if value and name_key(name) == "background":
            raise InputError(f"{path}: the background is {value}, but must be 0. Renumber the labelmaps.")
    return {value: names[value] for value in sorted(names) if value}


def _whole(entry: Any) -> int | None:
    match = re.fullmatch(r"(\d{1,9})(\.0)?", str(entry).strip())
    return int(match[1]) if match else None

"""dataset.json, as the Medical Segmentation Decathlon and nnU-Net write it."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from segbanana.datasets.json_file import read_json_object
from segbanana.errors import InputError
from segbanana.imaging.io import split_ending
from segbanana.imaging.io.choice import Choice
from segbanana.imaging.io.limits import MOST_LABELS
from segbanana.imaging.labels import Colour, Label, name_key

_EXAMPLE = 'Write "labels": {"0": "background", "1": "liver"}.'


@dataclass(frozen=True)
class Dataset:
    names: Mapping[int, str] = field(default_factory=dict)
    """By value, rising, without the background."""
    modalities: tuple[str | None, ...] = ()
    """By channel."""
    images_by_label: Mapping[str, str] = field(default_factory=dict)
    """File names, from the Decathlon's list of training pairs."""
    ignored: str | None = None
    """The name of nnU-Net's label for voxels that nobody labelled."""
    regions: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """The stored values that make up each label, where nnU-Net's table has regions. `names` is then for output."""
    colours: Mapping[Colour, str] = field(default_factory=dict)
    choices: Mapping[str, Choice] = field(default_factory=dict)
    """By case."""

    @property
    def labels(self) -> tuple[Label, ...]:
        colours = {name_key(name): colour for colour, name in self.colours.items()}
        named = ((name, value) for value, name in self.names.items() if name != self.ignored)
        return tuple(Label(name, value, colours.get(name_key(name))) for name, value in named)

    def choice(self, case: str, channel: int | None) -> Choice:
        """The case's own channel, else the run's, else the first of those declared."""
        own = self.choices.get(case, Choice(of_support=True))
        channels = (own.channel, channel, 0 if len(self.modalities) > 1 else None)
        return replace(own, channel=next((n for n in channels if n is not None), None))

    def modality(self, channel: int | None) -> str | None:
        return dict(enumerate(self.modalities)).get((channel or 0) if len(self.modalities) > 1 else 0)


def read_dataset_json(path: Path) -> Dataset:
    """Raises InputError where the label table is missing or ambiguous."""
    content = {key.casefold(): value for key, value in read_json_object(path).items()}
    # A .seg.nrrd or DICOM SEG brings its own names, so the file may be there only to choose frames.
    if not isinstance(table := content.get("labels", {} if "cases" in content else None), dict):
        raise InputError(f'{path}: it has no "labels" table of values and names. {_EXAMPLE}')
    if len(table) > MOST_LABELS + 1:
        raise InputError(f"{path}: it has {len(table):,} labels, and the limit is {MOST_LABELS:,}. Keep fewer.")
    if regions := _regions(table, path):
        table = _output_table(regions, content.get("regions_class_order"), path)
    names = _names(table, path)
    declared = content.get("modality") or content.get("channel_names") or []
    if isinstance(declared, dict):
        declared = [declared.get(str(channel)) for channel in range(sum(map(str.isdigit, declared)))]
    listed = declared if isinstance(declared, list) else [declared]
    modalities = tuple(_tidy(text) or None if isinstance(text, str) else None for text in listed)
    training = content.get("training")
    pairs = {
        _file_name(pair["label"]): _file_name(pair["image"])
        for pair in (training if isinstance(training, list) else ())
        if isinstance(pair, dict) and isinstance(pair.get("label"), str) and isinstance(pair.get("image"), str)
    }
    ignored = "ignore" if "ignore" in names.values() else None
    colours = _colours(content.get("colours") or content.get("colors") or {}, path)
    return Dataset(names, modalities, pairs, ignored, regions, colours, _choices(content.get("cases"), path))


def _regions(table: dict[str, Any], path: Path) -> dict[str, tuple[int, ...]]:
    if not any(isinstance(entry, list) and len(entry) > 1 for entry in table.values()):
        return {}
    regions = {}
    for name, entry in table.items():
        values = [_whole(value) for value in (entry if isinstance(entry, list) else [entry])]
        if values == [0]:
            continue
        if not values or not all(values):
            raise InputError(f'{path}: the region "{name}" is not a list of whole numbers from 1, such as [1, 2].')
        regions[_tidy(name)] = tuple(value for value in values if value)
    return regions


def _output_table(regions: Mapping[str, Any], order: Any, path: Path) -> dict[str, Any]:
    """Each region gets the value that nnU-Net would write for it."""
    names = [name for name in regions if name != "ignore"]
    if order is None:
        order = list(range(1, len(names) + 1))
    if not isinstance(order, list) or len(order) != len(names) or not all(map(_whole, order)):
        raise InputError(f'{path}: "regions_class_order" must list one value from 1 for each of {len(names)} regions.')
    table = dict(zip(names, order, strict=True))
    return table | ({"ignore": max(_whole(value) or 0 for value in order) + 1} if "ignore" in regions else {})


def _colours(table: Any, path: Path) -> dict[Colour, str]:
    colours: dict[Colour, str] = {}
    for name, text in table.items() if isinstance(table, dict) else ():
        match = re.fullmatch(r"#?([0-9a-fA-F]{6})", _tidy(text) if isinstance(text, str) else "")
        is_rgb = isinstance(text, list) and len(text) == 3 and all(type(n) is int and 0 <= n < 256 for n in text)
        if not (match or is_rgb):
            raise InputError(f'{path}: the colour of "{name}" is malformed. Write "#ff8000" or [255, 128, 0].')
        red, green, blue = bytes.fromhex(match[1]) if match else text
        if colours.setdefault((red, green, blue), _tidy(name)) != _tidy(name):
            raise InputError(f'{path}: "{name}" has the colour of "{colours[red, green, blue]}". Give each its own.')
    return colours


def _choices(table: Any, path: Path) -> dict[str, Choice]:
    choices = {}
    for case, entry in table.items() if isinstance(table, dict) else ():
        given = {key.casefold(): value for key, value in entry.items()} if isinstance(entry, dict) else {"": None}
        series = given.pop("series", None)
        numbers = {key: _whole(value) for key, value in given.items()}
        if numbers.keys() - {"frame", "channel"} or None in numbers.values():
            raise InputError(
                f'{path}: an entry under "cases" is malformed: {entry!r}. '
                'It may hold "series", and "frame" and "channel" as whole numbers from 0.'
            )
        series = None if series is None else _tidy(str(series))
        choice = Choice(series, numbers.get("channel"), numbers.get("frame"), of_support=True)
        choices[unicodedata.normalize("NFC", split_ending(_tidy(case))[0])] = choice
    return choices


def _tidy(text: str) -> str:
    """Without the no-break spaces and NULs that spreadsheets and fixed-width exports leave."""
    return " ".join(text.replace("\0", " ").split())


def _file_name(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]


def _names(table: dict[str, Any], path: Path) -> dict[int, str]:
    names: dict[int, str] = {}
    for key, entry in table.items():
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

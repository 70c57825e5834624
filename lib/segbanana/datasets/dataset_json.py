"""dataset.json, as the Medical Segmentation Decathlon and nnU-Net write it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from segbanana.datasets.dataset_schema import EXAMPLE, read_dataset_file, tidy, whole
from segbanana.errors import InputError
from segbanana.imaging.io.choice import Choice
from segbanana.imaging.io.endings import stem_of
from segbanana.imaging.labels import Colour, Label, name_key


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
        return replace(
            own,
            channel=next((n for n in channels if n is not None), None),
            unless_colour=not self.is_chosen(case, channel),
        )

    def is_chosen(self, case: str, channel: int | None) -> bool:
        """Whether one channel of the case was asked for. Otherwise all are read."""
        return channel is not None or self.choices.get(case, Choice()).channel is not None

    def modality(self, channel: int | None) -> str | None:
        return dict(enumerate(self.modalities)).get((channel or 0) if len(self.modalities) > 1 else 0)


def read_dataset_json(path: Path) -> Dataset:
    """Raises InputError where the label table is missing or ambiguous."""
    file = read_dataset_file(path)
    regions = _regions(file.labels, path)
    names = _names(_output_table(regions, file.regions_class_order, path) if regions else file.labels, path)
    pairs = {pair.label: pair.image for pair in file.training}
    ignored = "ignore" if "ignore" in names.values() else None
    choices = {
        stem_of(tidy(case)): Choice(entry.series, entry.channel, entry.frame, of_support=True)
        for case, entry in file.cases.items()
    }
    return Dataset(names, file.modality, pairs, ignored, regions, _names_by_colour(file.colours, path), choices)


def declared_channels(folder: Path) -> int:
    """How many a dataset.json in the folder names, even one without labels; 0 if there is none."""
    try:
        return len(read_dataset_file(folder / "dataset.json", needs_labels=False).modality)
    except (InputError, OSError):  # beside scans without labels it is only a hint
        return 0


def _regions(table: dict[str, Any], path: Path) -> dict[str, tuple[int, ...]]:
    if not any(isinstance(entry, list) and len(entry) > 1 for entry in table.values()):
        return {}
    regions = {}
    for name, entry in table.items():
        values = [whole(value) for value in (entry if isinstance(entry, list) else [entry])]
        if values == [0]:
            continue
        if not values or not all(values):
            raise InputError(f'{path}: the region "{name}" is not a list of whole numbers from 1, such as [1, 2].')
        regions[tidy(name)] = tuple(value for value in values if value)
    return regions


def _output_table(regions: Mapping[str, Any], order: Any, path: Path) -> dict[str, Any]:
    """Each region gets the value that nnU-Net would write for it."""
    names = [name for name in regions if name != "ignore"]
    if order is None:
        order = list(range(1, len(names) + 1))
    if not isinstance(order, list) or len(order) != len(names) or not all(map(whole, order)):
        raise InputError(f'{path}: "regions_class_order" must list one value from 1 for each of {len(names)} regions.')
    table = dict(zip(names, order, strict=True))
    return table | ({"ignore": max(whole(value) or 0 for value in order) + 1} if "ignore" in regions else {})


def _names_by_colour(table: Mapping[str, Colour], path: Path) -> dict[Colour, str]:
    names: dict[Colour, str] = {}
    for name, colour in table.items():
        if names.setdefault(colour, tidy(name)) != tidy(name):
            raise InputError(f'{path}: "{name}" has the colour of "{names[colour]}". Give each its own.')
    return names


def _names(table: dict[str, Any], path: Path) -> dict[int, str]:
    names: dict[int, str] = {}
    for key, entry in table.items():
        if isinstance(entry, list) and entry:
            entry = entry[0]
        # The Decathlon maps values to names, and nnU-Net names to values.
        value, name = (whole(key), entry) if isinstance(entry, str) else (None, None)
        if value is None:
            value, name = whole(entry), key
        if value is None or not name or not name_key(name := tidy(name)):
            raise InputError(f'{path}: "{key}": {entry!r} is not a name and a whole number from 0. {EXAMPLE}')
        if names.setdefault(value, name) != name:
            raise InputError(f'{path}: the value {value} is both "{names[value]}" and "{name}". Keep one.')
        if value and name_key(name) == "background":
            raise InputError(f"{path}: the background is {value}, but must be 0. Renumber the labelmaps.")
    return {value: names[value] for value in sorted(names) if value}

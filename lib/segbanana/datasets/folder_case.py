"""One case of a supports folder, with all that the folder's tables say about it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from segbanana.datasets.case import SupportCase
from segbanana.datasets.case_reading import read_case
from segbanana.datasets.case_store import CaseSource, stamp_of
from segbanana.datasets.coverage import coverage_path
from segbanana.datasets.dataset_json import Dataset
from segbanana.datasets.datastore import Datastore
from segbanana.datasets.layout import Pair
from segbanana.errors import InputError
from segbanana.imaging.io.channel_files import channel_files
from segbanana.imaging.io.channels import read_channels
from segbanana.imaging.io.choice import Choice
from segbanana.imaging.io.dicom.files import visible_files
from segbanana.imaging.io.dicom.privacy import identifiers_in, redact
from segbanana.imaging.io.endings import stem_of
from segbanana.imaging.labels import Colour


@dataclass(frozen=True)
class FolderCase(CaseSource):
    choice: Choice
    regions: Mapping[str, tuple[int, ...]]
    colours: Mapping[Colour, str]
    channels: int = 1
    files: tuple[Path, ...] = ()
    """One a channel, where they are not all in the pair's image."""

    @classmethod
    def of(cls, pair: Pair, dataset: Dataset, datastore: Datastore, channel: int | None) -> "FolderCase":
        choice, own_names = dataset.choice(pair.stem, channel), datastore.names.get(pair.stem)
        names, regions = (own_names, {}) if own_names else (dataset.names, dataset.regions)
        case = cls(pair, names, dataset.modality(choice.channel), dataset.ignored, choice, regions, dataset.colours)
        if dataset.is_chosen(pair.stem, channel):
            return case
        count = max(len(dataset.modalities), 1)
        # With a labelmap each, scan_0000 and scan_0001 are two cases.
        files = channel_files(pair.image, count) if stem_of(pair.image.name) == f"{pair.stem}_0000" else {}
        if not files:
            return replace(case, choice=replace(choice, channel=None), channels=count)
        count = max(count, max(files) + 1)
        return replace(case, choice=replace(choice, channel=None), channels=count, files=tuple(files.values()))

    def read(self) -> SupportCase:
        try:
            return read_case(
                self.pair.id,
                read_channels(self.pair.image, self.channels, self.choice, beside=bool(self.files))[0],
                self.pair.label,
                self.names,
                modality=self.modality,
                ignored=self.ignored,
                regions=self.regions,
                colours=self.colours,
            )
        except InputError as error:
            raise DamagedCase(self, str(error)) from error.__cause__

    def stamp(self) -> Hashable:
        tables = self.choice, tuple(self.regions.items()), tuple(self.colours.items())
        channels = self.channels, *map(stamp_of, self.files[1:])
        return super().stamp(), tables, channels, _members(self.pair.image), _members(self.pair.label)


class DamagedCase(Exception):
    def __init__(self, source: FolderCase, message: str) -> None:
        self.source, self._private = source, identifiers_in(source.pair.image, most_files=1)
        sidecar = str(coverage_path(source.pair.label))
        super().__init__(message.replace(sidecar, redact(sidecar, self._private)))

    def as_warning(self) -> str:
        """Without a path, since warnings reach reports and a server's clients."""
        pair, cause = self.source.pair, " ".join(str(self).splitlines())
        for path in (coverage_path(pair.label), pair.label, pair.image):
            cause = cause.replace(redact(str(path), self._private), redact(path.name, self._private))
        return f"Support {pair.id} was left out. {cause}"


def _members(path: Path) -> Hashable:
    try:
        return tuple(map(stamp_of, visible_files(path))) if path.is_dir() else ()
    except OSError as error:  # reading the case explains it
        return error.errno

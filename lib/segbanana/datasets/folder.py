"""Read a folder of labelled cases."""

import functools
import os
from pathlib import Path

from segbanana.datasets.case import SupportCase
from segbanana.datasets.case_reading import read_case
from segbanana.datasets.case_store import CaseStore
from segbanana.datasets.dataset_json import Dataset, read_dataset_json
from segbanana.datasets.datastore import INDEX_NAME, Datastore, read_datastore
from segbanana.datasets.folder_case import DamagedCase, FolderCase
from segbanana.datasets.layout import find_pairs
from segbanana.datasets.support_set import SupportSet
from segbanana.errors import InputError

__all__ = ["SupportSet", "read_case", "read_supports"]


def read_supports(
    folder: str | os.PathLike[str], *, channel: int | None = None, skip_damaged: bool = False
) -> SupportSet:
    """Every labelled case in a plain, Decathlon, nnU-Net, MONAI Label or TotalSegmentator folder.

    `channel` picks one from the cases that have several. Without it, all are read.
    Cases whose files are unchanged since the last call are not read again, and their arrays are read-only.
    Raises InputError where there is no case, or where one is unusable, unless `skip_damaged` makes that a warning.
    """
    folder = Path(folder)
    try:
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder. Give the folder that holds images/ and labels/.")
        table, index = folder / "dataset.json", folder / INDEX_NAME
        dataset = read_dataset_json(table) if table.exists() else Dataset()
        datastore = read_datastore(index) if index.exists() else Datastore()
        pairs, warnings = find_pairs(folder, dataset, datastore, channel, skip_damaged=skip_damaged)
    except OSError as error:
        raise InputError(f"{folder}: cannot read it ({error.strerror}). Check who owns it.") from error
    if strangers := dataset.choices.keys() - {pair.stem for pair in pairs}:
        warnings.append(f'{len(strangers)} of the entries under "cases" in dataset.json match no labelmap\'s name.')
    sources = [FolderCase.of(pair, dataset, datastore, channel) for pair in pairs]
    names = dataset.modalities if channel is None else (dataset.modality(channel),)
    supports = SupportSet.of(_read(folder, sources, warnings, skip_damaged), dataset.labels, warnings, names)
    if not supports.cases:
        raise InputError(f"{folder}: every labelmap in it is empty. Label at least one case.")
    return supports


def _read(folder: Path, sources: list[FolderCase], warnings: list[str], skip_damaged: bool) -> list[SupportCase]:
    while True:
        try:
            return _store(folder.resolve()).read(sources)  # which keeps the cases that it has read so far
        except DamagedCase as error:
            sources = [source for source in sources if source is not error.source]
            if not (skip_damaged and sources):
                raise InputError(str(error)) from error.__cause__
            warnings.append(error.as_warning())


@functools.lru_cache(maxsize=3)
def _store(folder: Path) -> CaseStore:
    return CaseStore()

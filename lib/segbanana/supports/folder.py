"""Read a folder of labelled cases."""

import functools
import os
from pathlib import Path

from segbanana.errors import InputError
from segbanana.supports.case_reading import read_case
from segbanana.supports.case_store import CaseSource, CaseStore
from segbanana.supports.dataset_json import Dataset, read_dataset_json
from segbanana.supports.datastore import INDEX_NAME, Datastore, read_datastore
from segbanana.supports.layout import find_pairs
from segbanana.supports.support_set import SupportSet

__all__ = ["SupportSet", "read_case", "read_supports"]


def read_supports(folder: str | os.PathLike[str]) -> SupportSet:
    """Every labelled case in a plain, Decathlon, nnU-Net or MONAI Label folder.

    Cases whose files are unchanged since the last call are not read again, and their arrays are read-only.
    Raises InputError where there is no case, or where one is unusable.
    """
    folder = Path(folder)
    try:
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder. Give the folder that holds images/ and labels/.")
        table, index = folder / "dataset.json", folder / INDEX_NAME
        dataset = read_dataset_json(table) if table.exists() else Dataset()
        datastore = read_datastore(index) if index.exists() else Datastore()
        pairs, warnings = find_pairs(folder, dataset, datastore)
    except OSError as error:
        raise InputError(f"{folder}: cannot read it ({error.strerror}). Check who owns it.") from error
    cases = _store(folder.resolve()).read(
        [
            CaseSource(pair, datastore.names.get(pair.id) or dataset.names, dataset.modality, dataset.ignored)
            for pair in pairs
        ]
    )
    supports = SupportSet.of(cases, dataset.labels, warnings)
    if not supports.cases:
        raise InputError(f"{folder}: every labelmap in it is empty. Label at least one case.")
    return supports


@functools.lru_cache(maxsize=3)
def _store(folder: Path) -> CaseStore:
    return CaseStore()

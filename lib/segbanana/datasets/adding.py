"""Add a labelled case to a supports folder or to a server's study, in the layout that it has."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from segbanana.atomic import atomic_path
from segbanana.datasets.case import SupportCase
from segbanana.datasets.coverage import coverage_path, write_coverage
from segbanana.datasets.dataset_json import Dataset, read_dataset_json
from segbanana.datasets.dataset_schema import whole
from segbanana.datasets.datastore import FINAL_LABELS, INDEX_NAME
from segbanana.datasets.json_file import read_json_object
from segbanana.datasets.layout import files_by_stem
from segbanana.errors import InputError
from segbanana.imaging.io import segments, split_ending, write_segmentation
from segbanana.imaging.io.endings import NIFTI, NRRD
from segbanana.imaging.io.raster import Header
from segbanana.imaging.labels import Label, name_key


@dataclass(frozen=True)
class Places:
    """Where a folder keeps its cases. They need not exist yet."""

    folder: Path
    images: Path
    labels: Path

    @classmethod
    def of(cls, folder: Path, scan: Path) -> "Places":
        """A folder that has the scan itself in it is a study, as a server keeps one."""
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file. Give --supports a folder, which need not exist yet.")
        images = folder / "images" if (folder / "images").is_dir() else folder
        if (folder / FINAL_LABELS).is_dir() or (folder / INDEX_NAME).exists():
            return cls(folder, images, folder / FINAL_LABELS)
        for pair in (("images", "labels"), ("images", "masks"), ("imagesTr", "labelsTr")):
            if all((folder / name).is_dir() for name in pair):
                return cls(folder, folder / pair[0], folder / pair[1])
        if any(folder.glob("[!.]*/segmentations")):
            raise InputError(f"{folder} has a folder for each case, and cannot be added to. Choose another folder.")
        if scan.resolve().parent == folder.resolve():
            return cls(folder, folder, folder / FINAL_LABELS)
        return cls(folder, folder / "images", folder / "labels")

    @property
    def is_study(self) -> bool:
        return self.labels == self.folder / FINAL_LABELS

    @property
    def table(self) -> Path:
        return self.folder / "dataset.json"

    @property
    def dataset(self) -> Dataset:
        return read_dataset_json(self.table) if self.table.exists() else Dataset()

    def labelmaps(self) -> dict[str, list[Path]]:
        return files_by_stem(self.labels) if self.labels.is_dir() else {}

    def scans(self) -> dict[str, list[Path]]:
        return files_by_stem(self.images) if self.images.is_dir() else {}


def add_case(places: Places, case: SupportCase, scan: Mapping[str, Path | bytes]) -> tuple[Path, Path | None]:
    """`scan` has the files to put among the images, by name. Returns the labelmap, and where an earlier one went.

    The labelmap comes last, so a case that was cut short counts for nothing.
    """
    earlier = places.labelmaps().get(case.id, [])
    ending = _ending(places, case)
    for folder in (places.images, places.labels):
        folder.mkdir(parents=True, exist_ok=True)
    for name, content in scan.items():
        with atomic_path(places.images / name) as temporary:
            temporary.write_bytes(content) if isinstance(content, bytes) else shutil.copyfile(content, temporary)
    path = places.labels / f"{case.id}{ending}"
    with atomic_path(path) as temporary:
        if places.is_study:  # MONAI Label knows no ".seg.nrrd", but the names are in the header all the same
            temporary.write_bytes(segments.encode(case.segmentation))
        else:
            write_segmentation(case.segmentation, temporary, case.volume)
        if not places.is_study and not places.dataset.regions and (places.table.exists() or not places.labelmaps()):
            _name_labels(places.table, case.segmentation.labels)
        kept = _put_aside(places, [*earlier, coverage_path(path)]) if earlier else None
        write_coverage(coverage_path(path), case.coverage, case.origin, accepted=True)
    return path, kept


def _ending(places: Places, case: SupportCase) -> str:
    """That of the other labelmaps, if it loses nothing."""
    if places.is_study:
        return ".nrrd"
    others = [split_ending(files[0].name)[1] for files in places.labelmaps().values()]
    usual = others[0] if others else ".nii.gz" if case.volume.grid.physical or case.volume.grid.shape[2] > 1 else ".png"
    is_named = not places.dataset.regions and (places.table.exists() or not others)
    holds_it = usual in (*NIFTI, *NRRD[:2], ".mha") or (usual == ".png" and not case.volume.grid.physical)
    loses = case.segmentation.hidden_by_flattening() or Header.of(case.volume).rival
    return usual if is_named and holds_it and not loses else ".seg.nrrd"


def _name_labels(table: Path, labels: Sequence[Label]) -> None:
    """In the table's own form, and with all else that it holds."""
    content = read_json_object(table) if table.exists() else {}
    known = {name_key(name) for name in read_dataset_json(table).names.values()} if content else set()
    if new := [label for label in labels if name_key(label.name) not in known]:
        entries = content.setdefault(next((key for key in content if key.casefold() == "labels"), "labels"), {})
        by_value = all(whole(key) is not None and isinstance(entry, str) for key, entry in entries.items())
        entries |= {} if entries else {"0": "background"}
        entries |= {str(x.value): x.name for x in new} if by_value else {x.name: x.value for x in new}
        with atomic_path(table) as temporary:
            temporary.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def _put_aside(places: Places, files: Sequence[Path]) -> Path:
    parent = places.folder / ("segbanana/replaced" if places.is_study else "replaced")
    (folder := parent / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}").mkdir(parents=True)
    for file in filter(Path.exists, files):
        file.rename(folder / file.name)
    return folder

"""Find the series in a PACS export, from headers alone and one study at a time, so that memory stays flat."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from segbanana.cache import content_key
from segbanana.cohort.structure_sets import StructureSet
from segbanana.imaging.io.dicom.files import is_dicom, quietly, read_dataset
from segbanana.imaging.io.dicom.planes import Plane, planes_of
from segbanana.imaging.io.dicom.privacy import identifiers
from segbanana.imaging.io.dicom.series import is_scan
from segbanana.imaging.io.dicom.stacks import Stack, stacks_of

_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
_FACTS = {
    "patient_id": "PatientID",
    "issuer": "IssuerOfPatientID",
    "patient_name": "PatientName",
    "birth_date": "PatientBirthDate",
    "accession": "AccessionNumber",
    "study_date": "StudyDate",
    "study_uid": "StudyInstanceUID",
}


@dataclass(repr=False)
class Study:
    patient: tuple[str, ...]
    """What tells this patient from others."""
    facts: dict[str, str]
    """For the key alone."""
    files: list[str] = field(default_factory=list)


@dataclass(frozen=True, repr=False)
class Series:
    stack: Stack
    marks: frozenset[str]
    """By any of these it is known again, even if more of its files have arrived."""
    damaged: bool
    notes: tuple[str, ...]


@dataclass(repr=False)
class Export:
    studies: list[Study] = field(default_factory=list)
    """In order of date."""
    private: set[str] = field(default_factory=set)
    """Of all its patients: a description may have been copied from another's scan."""
    unreadable: list[Path] = field(default_factory=list)
    """Files and folders that cannot be given to any series. It grows as `series_of` reads on."""
    structure_sets: list[StructureSet] = field(default_factory=list)
    others: int = 0
    """Files that are no DICOM images."""

    @classmethod
    def of(cls, source: Path, on_file: Callable[[], None]) -> "Export":
        export, studies = cls(), dict[tuple[str, ...], Study]()
        for path in export._files(source):
            on_file()
            try:
                with quietly():
                    dataset = read_dataset(path, partial=True) if is_dicom(path) else None
                    export.private |= identifiers(dataset or {})
                    if dataset and dataset.get("Modality") == "RTSTRUCT":
                        export.structure_sets.append(StructureSet.of(path, dataset))
                        continue
                    if dataset is None or not is_scan(dataset):
                        export.others += 1
                        continue
                    facts = {name: str(dataset.get(keyword) or "").strip() for name, keyword in _FACTS.items()}
            except Exception:  # its message may quote the header
                export.unreadable.append(path)
                continue
            patient = _patient(facts, dataset, path)
            studies.setdefault((*patient, facts["study_uid"]), Study(patient, facts)).files.append(str(path))
        export.studies = sorted(studies.values(), key=lambda study: study.facts["study_date"])
        return export

    def series_of(self, study: Study) -> list[Series]:
        planes, damaged, burnt_in = list[Plane](), dict[str, Path](), set[str]()
        with quietly():
            for path in map(Path, study.files):
                uid = str(path)
                try:
                    # A file that ends before its pixels stays in its series, which then fails as a whole.
                    dataset = read_dataset(path, partial=True)
                    uid = str(dataset.get("SeriesInstanceUID") or "")
                    planes += planes_of(path, dataset)
                    burnt_in |= {uid} if dataset.get("BurnedInAnnotation") == "YES" else set()
                except Exception:
                    damaged[uid] = path
            stacks = stacks_of(planes)
        placed = {plane.instance.series_uid for plane in planes}
        self.unreadable += [path for uid, path in damaged.items() if uid not in placed]
        doubtful, found, seen = {path.parent for path in self.unreadable}, [], Counter[tuple]()
        for stack in sorted(stacks, key=lambda stack: (stack.first.series_number, stack.first.acquisition)):
            uids, first = {plane.instance.series_uid for plane in stack.planes}, stack.planes[0]
            # One series may hold several stacks, which differ in their plane or else in their acquisition.
            parts = [(uid, first.size, (first.steps.round(2) + 0.0).tobytes()) for uid in uids]
            seen.update(parts)
            marks = frozenset(mark(study.patient, study.facts["study_uid"], part, seen[part]) for part in parts)
            notes = ["its header says that text is burnt into the pixels."] if uids & burnt_in else []
            if any(plane.instance.path.parent in doubtful for plane in stack.planes):
                notes.append("a file beside its own is unreadable, so a slice may be missing.")
            found.append(Series(stack, marks, not uids.isdisjoint(damaged), tuple(notes)))
        return found

    def _files(self, source: Path) -> Iterator[Path]:
        def failed(error: OSError) -> None:
            self.unreadable.append(Path(error.filename))

        seen = set()
        for parent, folders, names in os.walk(source, onerror=failed, followlinks=True):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            if (real := os.path.realpath(parent)) in seen:
                folders.clear()
                continue
            seen.add(real)
            yield from (Path(parent, x) for x in sorted(names) if not x.startswith(".") and x.upper() != "DICOMDIR")


def mark(*parts: object) -> str:
    """A hash that starts with a letter, so that no spreadsheet takes it for a number."""
    return f"x{content_key(*parts)[:20]}"


def matches(stack: Stack, modalities: Sequence[str], descriptions: Sequence[str]) -> bool:
    """Any of the modalities, and any of the descriptions as a part of its own. Capitals do not count."""
    own = {plane.instance.description.casefold() for plane in stack.planes}
    wanted = [" ".join(text.casefold().split()) for text in descriptions]
    by_description = not wanted or any(text in description for text in wanted for description in own)
    return by_description and (not modalities or stack.first.modality.upper() in map(str.upper, modalities))


def is_scout_or_screenshot(stack: Stack, study: Sequence[Series]) -> bool:
    """A picture without geometry may also be a scan, such as a radiograph or an ultrasound frame."""
    first, has_tomogram = stack.first, not all(each.stack.is_scout_or_screenshot for each in study)
    is_capture = first.modality in ("CT", "MR", "PT") or (has_tomogram and first.sop_class.startswith(_CAPTURE))
    return "LOCALIZER" in first.image_type or (stack.is_scout_or_screenshot and is_capture)


def _patient(facts: dict[str, str], dataset: Any, path: Path) -> tuple[str, ...]:
    if facts["patient_id"]:
        return "id", facts["issuer"], facts["patient_id"]
    if name := facts["patient_name"].strip("^ ").casefold():
        return "name", name, facts["birth_date"]
    return "study", facts["study_uid"] or str(dataset.get("SeriesInstanceUID") or path.parent.resolve())

"""Fill a study folder from a PACS export. No outcome names a patient or a source file."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from segbanana.atomic import atomic_path
from segbanana.cohort.conversion import ENDINGS, convert
from segbanana.cohort.export import Export, Series, Study, is_scout_or_screenshot, mark, matches
from segbanana.cohort.pseudonyms import SCHEMA, GrowingTable, Key
from segbanana.cohort.structure_sets import StructureSet, as_labelmap
from segbanana.datasets.datastore import FINAL_LABELS
from segbanana.errors import InputError
from segbanana.imaging.io import read_volume
from segbanana.imaging.io.dicom.privacy import redact
from segbanana.imaging.io.dicom.stacks import Stack
from segbanana.imaging.io.opening import decoding
from segbanana.imaging.io.raster import Unusable

TABLE_NAME = "cases.csv"


@dataclass(frozen=True)
class Outcome:
    name: str
    """The case; where there is none, the patient."""
    series: str
    status: Literal["listed", "left out", "imported", "kept", "failed"]
    notes: tuple[str, ...] = ()


def check_places(source: Path, folder: Path, key: Path) -> None:
    if key.resolve().is_relative_to(folder.resolve()):
        raise InputError("The key names the patients, so it cannot be inside the study folder. Give another --key.")
    if source.resolve().is_relative_to(folder.resolve()):
        raise InputError("The DICOM files name the patients, so they cannot be inside the study folder. Change -o.")
    if not key.resolve().parent.is_dir() and not folder.resolve().is_relative_to(key.resolve().parent):
        raise InputError("--key is in a folder that does not exist. Create it, or check the path.")


class Importer:
    """Lists the series. Inside `writing`, it converts them too."""

    def __init__(self, export: Export, modalities: Sequence[str] = (), descriptions: Sequence[str] = ()) -> None:
        self._export, self._filters = export, (modalities, descriptions)
        self.matched: set[StructureSet] = set()
        self._study: _StudyFolder | None = None
        self._people: dict[tuple[str, ...], set[tuple[str, str]]] = {}
        for study in export.studies:
            person = study.facts["patient_name"].strip("^ ").casefold(), study.facts["birth_date"]
            self._people.setdefault(study.patient, set()).add(person)
        self._numbers = {patient: number for number, patient in enumerate(self._people, 1)}

    @contextmanager
    def writing(self, folder: Path, key: Path) -> Iterator[None]:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{key.resolve()}.lock", timeout=0), FileLock(folder / ".import.lock", timeout=0):
                self._study = _StudyFolder(folder, key, self._export.private)
                yield
        except Timeout:
            raise InputError("Another import is using this study folder or its key. Wait for it to end.") from None
        except OSError as error:
            raise InputError(
                f"The study folder or the key cannot be written ({error.strerror}).\n"
                "Check their free space, close any spreadsheet that has them open, and run the same command again."
            ) from None

    def of_study(self, study: Study) -> Iterator[Outcome]:
        try:
            found = self._export.series_of(study)
        except Exception:  # headers that make no sense together
            self._export.unreadable.append(Path(study.files[0]).parent)
            return
        for series in found:
            stack, patient = series.stack, f"patient {self._numbers[study.patient]}"
            description = redact(stack.first.description, self._export.private)
            frames = max(map(len, stack.slices))
            size = "×".join(map(str, (*stack.planes[0].size, len(stack.slices)))) + f", {frames} frames" * (frames > 1)
            modality = stack.first.modality if stack.first.modality.isalpha() else ""
            shown = " ".join(filter(None, (modality, description and f'"{description}"', size)))
            if len(self._people[study.patient]) > 1:
                note = "its patient id comes with several names or birth dates, which were taken for one patient."
                series = replace(series, notes=(*series.notes, note))
            drawn = sorted((x for x in self._export.structure_sets if x.is_of(stack)), key=lambda each: each.made)
            self.matched.update(drawn)
            shown += ", with an RTSTRUCT" * bool(drawn)
            if not matches(stack, *self._filters):
                yield Outcome(patient, shown, "left out")
            elif is_scout_or_screenshot(stack, found):
                yield Outcome(patient, shown, "left out", ("it is a scout or a screenshot.",))
            elif self._study is None:
                yield Outcome(patient, shown, "listed", series.notes)
            else:
                row = {"modality": modality, "description": description, "slices": "", "frames": frames}
                outcome = self._study.add(study, series, shown, {name: str(cell) for name, cell in row.items()})
                yield self._study.label(outcome, stack, drawn) if drawn and outcome.status != "failed" else outcome

    def unreadable(self) -> Iterator[Outcome]:
        """After the last study."""
        for number, path in enumerate(self._export.unreadable, 1):
            name = self._study.key.unreadable(path) if self._study else f"file {number}"
            yield Outcome(name, "", "failed", ("it cannot be read, or its header is damaged. Copy it again.",))
        if self._study:
            self._study.key.save()


class _StudyFolder:
    def __init__(self, folder: Path, key: Path, private: set[str]) -> None:
        self._folder, self._private, self.key = folder, private, Key(key)
        self._table = GrowingTable(folder / TABLE_NAME, ("patient", "checksum"))
        self._rows = {row["case"]: row for row in self._table.rows}
        if lost := [case for case, row in self._rows.items() if row["checksum"] and case not in self.key.cases]:
            raise InputError(
                f"The study has {len(lost)} cases that this key does not list, and would get them a second time.\n"
                "Give the key that it was imported with as --key."
            )

    def add(self, study: Study, series: Series, shown: str, cells: dict[str, str]) -> Outcome:
        case = self.key.case(study, series)
        self.key.save()
        row, planes = self._rows.get(case, {}), series.stack.planes
        checksum = mark(case, sorted((plane.instance.uid, plane.index) for plane in planes))
        if any((self._folder / f"{case}{ending}").exists() for ending in ENDINGS):
            if row.get("checksum") in (None, "", checksum):
                return Outcome(case, shown, "kept")
            note = "its DICOM files are not those that were imported. To import it again, delete its scan and labels."
            return Outcome(case, shown, "failed", (note,))
        try:
            if series.damaged:
                raise Unusable("one of its files has a damaged header. Copy or export the series again.")
            with decoding():
                content, ending, slices, warnings = convert(series.stack)
        except Unusable as error:
            cause = str(error).replace(f" {error.quoted} ", " *** ") if error.quoted else str(error)
            return Outcome(case, shown, "failed", (redact(cause, series.stack.first.private),))
        notes = (*series.notes, *warnings)
        if not row:
            self._table.rows.append(row := self._rows.setdefault(case, {}))
        row |= {"case": case, "patient": self.key.patient(study), "image": case + ending, **cells}
        row |= {"slices": str(slices), "warnings": " ".join(notes), "checksum": checksum, "schema": SCHEMA}
        # The scan comes last: once it is there, the case is done.
        with atomic_path(self._folder / row["image"]) as temporary:
            with temporary.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            self._table.save()
        return Outcome(case, shown, "imported", notes)

    def label(self, outcome: Outcome, stack: Stack, drawn: Sequence[StructureSet]) -> Outcome:
        """From the last of them. No label is replaced, and none that was deleted comes back."""
        row, labels = self._rows.get(outcome.name, {}), self._folder / FINAL_LABELS
        if row.get("labels") or not row.get("image") or any(labels.glob(f"{outcome.name}.*")):
            return outcome
        try:
            content, notes = as_labelmap(drawn[-1], stack, read_volume(self._folder / row["image"]).grid, self._private)
        except (InputError, Unusable) as error:
            cause = str(error).replace(str(drawn[-1].path), "").replace(redact(str(drawn[-1].path), self._private), "")
            cause = redact(cause.replace(str(self._folder), "").lstrip(": "), self._private)
            return replace(outcome, status="failed", notes=(*outcome.notes, f"its RTSTRUCT was not imported: {cause}"))
        notes += [f"it has {len(drawn)} RTSTRUCTs, and the newest was taken."] * (len(drawn) > 1)
        labels.mkdir(parents=True, exist_ok=True)
        with atomic_path(labels / f"{outcome.name}.nrrd") as temporary:
            temporary.write_bytes(content)
        row["labels"] = f"{FINAL_LABELS}/{outcome.name}.nrrd"
        self._table.save()
        return replace(outcome, notes=(*outcome.notes, *notes))

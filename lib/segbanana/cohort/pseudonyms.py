"""The key: which patient and series each pseudonym stands for. Pseudonyms are random, so only the key tells."""

import os
import re
import secrets
import shutil
from pathlib import Path

from segbanana.atomic import atomic_path
from segbanana.cohort.export import Series, Study, mark
from segbanana.errors import InputError
from segbanana.tables import csv_bytes, read_table

SCHEMA = "1"
_LETTERS = "23456789bcdfghjkmnpqrstvwxz"
"""No vowels, so that no pseudonym spells a name."""


class GrowingTable:
    """A CSV table of cases that keeps every row and column that it finds, the user's own too."""

    def __init__(self, path: Path, required: tuple[str, ...], *, secret: bool = False) -> None:
        self.path, self._secret = path.resolve(), secret
        self.rows: list[dict[str, str]] = []
        if path.exists():
            table = read_table(path, ("case", *required))
            names = [name or f"column {n + 1}" for n, name in enumerate(table.columns)]
            for name in ("case", *required):
                names[table.column(name)] = name
            if len(set(names)) < len(names):
                raise InputError(f"{path}: two of its columns have the same name. Rename one.")
            self.rows = [dict(zip(names, row.cells, strict=True)) for row in table.rows]
            if any(re.fullmatch(r"[2-9]([.,]0*)?", row.get("schema", "")) for row in self.rows):
                raise InputError(f"{path}: its schema is later than {SCHEMA}. Upgrade SegBanana.")

    def save(self) -> None:
        """Whole, and on the disk before anything that relies on it."""
        with atomic_path(self.path) as temporary:
            temporary.touch(0o600 if self._secret else 0o666)
            with temporary.open("wb") as file:
                # A header's padding would make it unreadable.
                file.write(csv_bytes(self.rows, keep_signs=True).replace(b"\0", b""))
                file.flush()
                os.fsync(file.fileno())
            if self.path.exists():
                shutil.copymode(self.path, temporary)


class Key:
    """Rows are only ever added. They are found again by hashes, since a spreadsheet strips the zeros off an id."""

    def __init__(self, path: Path) -> None:
        self._table = GrowingTable(path, ("patient", "patient_hash", "series_hashes"), secret=True)
        self._saved = len(self._table.rows)
        self._patients = {row["patient_hash"]: row["patient"] for row in self._table.rows if row["patient"]}
        self._by_mark = {each: row["case"] for row in self._table.rows for each in row["series_hashes"].split()}
        self.cases = {row["case"] for row in self._table.rows}

    def patient(self, study: Study) -> str:
        known = mark(study.patient)
        while known not in self._patients:
            name = "p" + "".join(secrets.choice(_LETTERS) for _ in range(7))
            if name not in self._patients.values():
                self._patients[known] = name
        return self._patients[known]

    def case(self, study: Study, series: Series) -> str:
        if known := [self._by_mark[each] for each in series.marks if each in self._by_mark]:
            return min(known)
        patient, instances = self.patient(study), [plane.instance for plane in series.stack.planes]
        facts = {
            "series_uid": " ".join(dict.fromkeys(each.series_uid for each in instances)),
            "description": series.stack.first.description,
            "source": os.path.commonpath({each.path.parent.absolute() for each in instances}),
            "patient_hash": mark(study.patient),
        }
        return self._added(patient, series.marks, {"patient": patient, **study.facts, **facts})

    def unreadable(self, path: Path) -> str:
        """A name for messages, since a path may name a patient in ways that no header shows."""
        known = mark(str(path.absolute()))
        facts = {"patient": "", "source": str(path.absolute()), "patient_hash": ""}
        return self._by_mark.get(known) or self._added("unreadable", frozenset([known]), facts)

    def save(self) -> None:
        if len(self._table.rows) > self._saved:
            self._table.save()
            self._saved = len(self._table.rows)

    def _added(self, prefix: str, marks: frozenset[str], facts: dict[str, str]) -> str:
        names = (f"{prefix}_{number:02}" for number in range(1, len(self.cases) + 2))
        case = next(name for name in names if name not in self.cases)
        self._table.rows.append({"case": case, **facts, "series_hashes": " ".join(sorted(marks)), "schema": SCHEMA})
        self._by_mark |= dict.fromkeys(marks, case)
        self.cases.add(case)
        return case

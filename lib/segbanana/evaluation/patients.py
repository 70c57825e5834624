"""Tell which cases belong to one patient."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from segbanana.errors import InputError
from segbanana.imaging.io import split_ending
from segbanana.pipeline.trials import fingerprint
from segbanana.supports.case import SupportCase


def patients_by_pattern(pattern: str, cases: Iterable[str]) -> dict[str, str]:
    """The pattern's first group, or else its whole match, in each case's name."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise InputError(f"--patient-pattern {pattern}: {error}. Give a regular expression, such as ^[^_]+") from None
    patients = {}
    for case in cases:
        match = compiled.search(case)
        if not (patient := match and match[min(compiled.groups, 1)]):
            raise InputError(f"--patient-pattern {pattern} finds no patient in {case}. Widen it, or use --patients.")
        patients[case] = patient
    return patients


def read_patients(path: Path, cases: Iterable[str]) -> dict[str, str]:
    """From a CSV table with the columns `case` and `patient`. Every case must be in it: a typo would leak labels."""
    try:
        content = path.read_bytes()
        lines = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig").splitlines()
        delimiter = max(",;\t", key="".join(lines[:1]).count)
        header, *rows = [[cell.strip() for cell in row] for row in csv.reader(lines or [""], delimiter=delimiter)]
    except OSError as error:
        raise InputError(f"{path}: cannot read it ({error.strerror}). Check the path.") from error
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path}: it is not a CSV table in UTF-8. Save it as one.") from error
    header = [name.casefold() for name in header]
    if not {"case", "patient"} <= set(header):
        raise InputError(f"{path}: its first line must name the columns. Start it with case,patient")
    cases, patients = list(cases), dict[str, str]()
    for row in (dict(zip(header, row, strict=False)) for row in rows):
        if (case := row.get("case")) and (patient := row.get("patient")):
            case = case if case in cases else split_ending(case)[0]
            if patients.setdefault(case, patient) != patient:
                raise InputError(f"{path}: {case} belongs to both {patients[case]} and {patient}. Keep one.")
    if missing := [case for case in cases if case not in patients]:
        raise InputError(f"{path}: it gives no patient for {missing[0]}. List every case.")
    return patients


def group_by_patient(cases: Sequence[SupportCase], patients: Mapping[str, str]) -> dict[SupportCase, str]:
    """A name for each case's patient, unique to that patient. Copies of one scan always share it."""
    groups, first = DisjointSet(cases), dict[tuple[str, str], SupportCase]()
    for case in cases:
        groups.merge(case, first.setdefault(("scan", fingerprint(case.volume)), case))
        if case.id in patients:
            groups.merge(case, first.setdefault(("patient", patients[case.id]), case))
    names: dict[SupportCase, str] = {}
    taken: set[str] = set()
    for case in cases:
        if groups[case] not in names:
            name = patients.get(case.id, case.id)
            while name in taken:
                name += "+"
            names[groups[case]] = name
            taken.add(name)
    return {case: names[groups[case]] for case in cases}

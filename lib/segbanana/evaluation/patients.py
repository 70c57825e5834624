"""Tell which cases belong to one patient."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from segbanana.datasets.case import SupportCase
from segbanana.errors import InputError
from segbanana.evaluation.case_table import column_by_case
from segbanana.imaging.identity import is_same_scan, scan_id
from segbanana.tables import read_table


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
    cases = list(cases)
    patients = column_by_case(read_table(path, ("case", "patient"), ragged=True), "patient", cases)
    if missing := [case for case in cases if not patients.get(case)]:
        raise InputError(f"{path}: it gives no patient for {missing[0]}. List every case.")
    return patients


def group_by_patient(cases: Sequence[SupportCase], patients: Mapping[str, str]) -> dict[SupportCase, str]:
    """A name for each case's patient, unique to that patient. Copies of one scan always share it."""
    groups, first = DisjointSet(cases), dict[str, SupportCase]()
    alike: dict[str, list[SupportCase]] = {}
    for case in cases:
        earlier = alike.setdefault(scan_id(case.volume.voxels), [])
        groups.merge(case, next((other for other in earlier if is_same_scan(other.volume, case.volume)), case))
        earlier.append(case)
        if case.id in patients:
            groups.merge(case, first.setdefault(patients[case.id], case))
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

"""Decide what supports each query, and which of its labels are scored."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from segbanana.datasets.case import SupportCase
from segbanana.datasets.support_set import SupportSet
from segbanana.errors import InputError
from segbanana.evaluation.patients import group_by_patient
from segbanana.language.names import exact_label


@dataclass(frozen=True)
class Fold:
    query: SupportCase
    """Its coverage holds only the labels that are scored."""
    patient: str
    supports: SupportSet
    """Of other patients."""
    labels: tuple[str, ...]
    """What the run is asked for. The query has no say in it, since that would tell the run what is there."""


@dataclass(frozen=True)
class Plan:
    folds: tuple[Fold, ...]
    leave_one_out: bool
    labels: tuple[str, ...]
    warnings: tuple[str, ...]


def plan_folds(
    supports: SupportSet,
    queries: SupportSet | None = None,
    *,
    patients: Mapping[str, str] | None = None,
    labels: Sequence[str] = (),
    most_groups: int | None = None,
) -> Plan:
    """Without `queries`, each support is one in turn. `patients` is by case id.

    With `most_groups`, the patients are then dealt into so many groups, and only the other groups support a case.
    """
    offered = shown_labels(supports.cases, [label.name for label in supports.labels])
    asked = list(dict.fromkeys(exact_label(name, offered, "--label") for name in labels)) or offered
    cases = supports.cases if queries is None else SupportSet.of(queries.cases, supports.labels).cases
    patient = group_by_patient(list(dict.fromkeys((*cases, *supports.cases))), patients or {})
    everyone = list(dict.fromkeys(patient.values()))
    groups = min(most_groups, len(everyone)) if most_groups and queries is None else len(everyone)
    group = {name: number % groups for number, name in enumerate(everyone)}
    whose = "other patient" if groups == len(everyone) else "patient of another fold"
    warnings = [*supports.warnings, *(queries.warnings if queries else ())]
    if not labels and (strangers := {name for case in cases for name in case.coverage} - set(offered)):
        warnings.append(f"No support shows {', '.join(sorted(strangers))}, so it was not scored.")

    folds = []
    for case in cases:
        scored = {n: case.coverage[n] for n in asked if n in case.coverage}
        scored = {name: known for name, known in scored.items() if known.axis is None or known.slices}
        if not scored:
            warnings.append(f"{case.id} is labelled for none of the labels that are scored, and was left out.")
            continue
        others = tuple(other for other in supports.cases if group[patient[other]] != group[patient[case]])
        if not others:
            raise InputError(
                f"Every support is {case.id} itself or a scan of its patient, so nothing can support it.\n"
                "Label a case of another patient, or give other patients' cases as --queries."
            )
        shown = shown_labels(others, asked)
        if unsupported := [name for name in scored if name not in shown]:
            warnings.append(f"No {whose} shows {', '.join(unsupported)}, so {case.id} cannot have it found.")
        if queries is not None and len(others) < len(supports.cases):
            warnings.append(f"The patient of {case.id} is among the supports too. Those cases did not support it.")
        if any(other.id == case.id for other in others):
            warnings.append(
                f"A support is also called {case.id}, but is another scan, and was used. "
                "If both are of one patient, say so with --patients or --patient-pattern."
            )
        query = replace(case, coverage=scored)
        folds.append(Fold(query, patient[case], replace(supports, cases=others, warnings=()), tuple(shown)))
    if not folds:
        raise InputError(f"No query is labelled for {', '.join(asked)}. Name the labels alike in both dataset.json.")
    scored_labels = tuple(name for name in asked if any(name in fold.query.coverage for fold in folds))
    leave_one_out = queries is None and groups == len(everyone)
    return Plan(tuple(folds), leave_one_out, scored_labels, tuple(dict.fromkeys(warnings)))


def shown_labels(cases: Iterable[SupportCase], names: Iterable[str]) -> list[str]:
    shown = {name for case in cases for name in case.coverage if case.segmentation.masks[name].inside.size}
    return [name for name in names if name in shown]

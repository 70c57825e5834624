"""The fairness audit: do results differ between groups of patients?"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from segbanana.evaluation.comparisons import chi_squared, cliffs_delta, kruskal_wallis, proportion
from segbanana.evaluation.groups import MISSING, Split
from segbanana.evaluation.running import Outcome
from segbanana.evaluation.statistics import Statistic, mean

SMALL_GROUP = 20
LEAST_EXPECTED = 5
_SCORES = ("dice", "iou")


@dataclass(frozen=True)
class CaseResult:
    case: str
    patient: str
    success: bool
    dice: float
    iou: float

    @classmethod
    def of(cls, outcome: Outcome, success_dice: float = 0) -> "CaseResult":
        """A success ran to its end, gave a mask for every label that is there, and reached `success_dice`."""
        scores = outcome.scores.values()
        success = outcome.status == "complete" and not any(s.missed for s in scores) and outcome.dice >= success_dice
        return cls(outcome.fold.query.id, outcome.fold.patient, success, outcome.dice, fmean(s.iou for s in scores))


def compare_groups(split: Split, results: Sequence[CaseResult]) -> dict[str, Any]:
    """Each patient is one observation: the mean of their cases, and a success only if all of them are."""
    members: dict[str, dict[str, list[CaseResult]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        members[split.groups[result.case]][result.patient].append(result)
    compared = [name for name in split.order if name in members]
    reference = max(compared, key=lambda name: len(members[name]), default=None)
    successes = {name: [all(r.success for r in cases) for cases in each.values()] for name, each in members.items()}
    scores = {
        key: {
            name: [fmean(getattr(r, key) for r in cases) for cases in each.values()] for name, each in members.items()
        }
        for key in _SCORES
    }

    def group(name: str) -> dict[str, Any]:
        record = {
            "name": name,
            "patients": len(members[name]),
            "cases": sum(map(len, members[name].values())),
            "successes": sum(successes[name]),
            "success_rate": proportion(sum(successes[name]), len(members[name])),
        }
        for key, values in scores.items():
            record[key] = mean(zip(members[name], values[name], strict=True))
            record[f"{key}_delta"] = (
                Statistic(value=None, interval=None, n=0)
                if reference is None or name == reference
                else cliffs_delta(values[name], values[reference])
            )
        return record

    tests = {"success": chi_squared([successes[name] for name in compared])}
    tests |= {key: kruskal_wallis([values[name] for name in compared]) for key, values in scores.items()}
    patients = {name: list(members[name]) for name in compared}
    return {
        "reference": reference,
        "groups": [group(name) for name in (*compared, MISSING) if name in members],
        "tests": tests,
        "warnings": [*split.warnings, *_cautions(patients, len(members.get(MISSING, ())), tests["success"])],
    }


def describe_tests(tests: dict[str, Any]) -> list[str]:
    """A line for each test, for the terminal and the page."""

    def p(value: float) -> str:
        return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"

    lines = []
    for key, title, statistic, name in (
        ("success", "Success", "chi2", "χ²"),
        ("dice", "Dice", "h", "Kruskal–Wallis H"),
        ("iou", "IoU", "h", "Kruskal–Wallis H"),
    ):
        if (test := tests[key])["p"] is None:
            lines.append(f"{title}: no test, as there is one group or every patient fared alike.")
            continue
        exact = f"; Fisher's exact {p(test['fisher_p'])}" if test.get("fisher_p") is not None else ""
        lines.append(f"{title}: {name} = {test[statistic]:.1f}, df = {test['df']}, {p(test['p'])}{exact}.")
    return lines


def _cautions(patients: dict[str, list[str]], missing: int, success: dict[str, Any]) -> list[str]:
    cautions = []
    if len(patients) < 2:
        found = f"Only the group {next(iter(patients))} has patients" if patients else "No case has a value"
        cautions.append(f"{found}, so nothing is compared.")
    elif small := [f"{name} ({len(each)})" for name, each in patients.items() if len(each) < SMALL_GROUP]:
        cautions.append(
            f"Groups of fewer than {SMALL_GROUP} patients: {', '.join(small)}. "
            "Their figures are rough, and finding no difference does not show that there is none."
        )
    if success["p"] is not None and success["least_expected"] < LEAST_EXPECTED:
        remedy = "Join small groups." if success["fisher_p"] is None else "Use Fisher's exact p."
        cautions.append(f"χ² is unreliable, as an expected count is only {success['least_expected']:.1f}. {remedy}")
    if shared := sum(n > 1 for n in Counter(patient for each in patients.values() for patient in each).values()):
        cautions.append(
            f"Patients with cases in several groups: {shared}. They count once in each, "
            "although the tests take the groups to be independent."
        )
    if missing and patients:
        cautions.append(f"Patients without a value: {missing}. They are shown as {MISSING}, and left out of the tests.")
    return cautions

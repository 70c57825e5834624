"""The evaluation as one JSON record. Scripts depend on its keys: add, never rename or remove."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from segbanana import __version__
from segbanana.evaluation.audit import Estimate
from segbanana.evaluation.fairness import CaseResult, compare_groups
from segbanana.evaluation.folds import Plan
from segbanana.evaluation.groups import Split
from segbanana.evaluation.metrics import Score
from segbanana.evaluation.running import Outcome
from segbanana.evaluation.statistics import icc, limits_of_agreement, mean, spearman_with_interval
from segbanana.settings import Settings

SCHEMA = 1
_AVERAGED = ("dice", "iou", "hd95_mm", "surface_dice")
_SIGNED = ("volume_error_ml", "volume_error_percent")
Record = dict[str, Any]


def summarise(plan: Plan, outcomes: Sequence[Outcome], settings: Settings, tolerance_mm: float) -> Record:
    warnings = [*plan.warnings, *_run_warnings(plan, outcomes)]
    if stopped := len(outcomes) < len(plan.folds):
        warnings.append(f"The evaluation stopped after {len(outcomes)} of {len(plan.folds)} cases.")
    return {
        "schema": SCHEMA,
        "complete": not stopped and all(outcome.status == "complete" for outcome in outcomes),
        "leave_one_out": plan.leave_one_out,
        "tolerance_mm": tolerance_mm,
        "warnings": warnings,
        "overall": overall_record([(o.fold.patient, o.scores) for o in outcomes]),
        "labels": {
            k: label_record([(o.fold.patient, o.scores[k]) for o in outcomes if k in o.scores]) for k in plan.labels
        },
        "critic": _critic(outcomes),
        "cases": [_case(outcome) for outcome in outcomes],
        "provenance": {
            "version": __version__,
            "engine": settings.engine,
            "models": {name: rev for o in outcomes for name, rev in o.provenance.get("models", {}).items()},
            "supports": {case.id: case.digest for fold in plan.folds for case in fold.supports.cases},
            "queries": {fold.query.id: fold.query.digest for fold in plan.folds},
        },
        # A model's folder is a path on this machine; provenance names the models.
        "settings": settings.model_dump(exclude={"models"}),
    }


def with_fairness(record: Record, outcomes: Sequence[Outcome], splits: Sequence[Split], success_dice: float) -> Record:
    if not splits:
        return record
    results = [CaseResult.of(outcome, success_dice) for outcome in outcomes]
    ita = {case: angle for split in splits for case, angle in split.ita.items()}
    cases = [
        case
        | {"success": result.success, "groups": {split.name: split.groups[result.case] for split in splits}}
        | ({"ita": ita[result.case]} if ita else {})
        for case, result in zip(record["cases"], results, strict=True)
    ]
    compared = {split.name: compare_groups(split, results) for split in splits}
    return record | {"cases": cases, "fairness": {"success_dice": success_dice, "splits": compared}}


def _run_warnings(plan: Plan, outcomes: Sequence[Outcome]) -> list[str]:
    """Each once, after the cases that it concerns."""
    cases: dict[str, list[str]] = defaultdict(list)
    for outcome in outcomes:
        for warning in outcome.warnings:
            cases[warning].append(outcome.fold.query.id)
    return [f"{', '.join(ids)}: {text}" for text, ids in cases.items() if not any(text in w for w in plan.warnings)]


def overall_record(cases: Sequence[tuple[str, Mapping[str, Score]]]) -> Record:
    """From each case's patient and scores: averaged over labels, and then over cases."""

    def over_labels(scores: Mapping[str, Score], key: str) -> float | None:
        values = [value for score in scores.values() if (value := getattr(score, key)) is not None]
        return sum(values) / len(values) if values else None

    return {key: mean((patient, over_labels(scores, key)) for patient, scores in cases) for key in _AVERAGED}


def label_record(scores: Sequence[tuple[str, Score]]) -> Record:
    """From each case's patient and score."""
    record: Record = {key: mean((patient, getattr(s, key)) for patient, s in scores) for key in _AVERAGED + _SIGNED}
    for key in _SIGNED:
        record[key]["limits_of_agreement"] = limits_of_agreement(getattr(score, key) for _, score in scores)
    volumes = [(score.reference_ml, score.predicted_ml) for _, score in scores]
    record["icc"] = icc([(ours, theirs) for ours, theirs in volumes if ours is not None and theirs is not None])
    # Each empty slice is one observation, so that a case weighs by how many it has.
    rate = mean(
        (patient, float(n < (score.false_positive_slices or 0)))
        for patient, score in scores
        for n in range(score.empty_slices or 0)
    )
    return {"cases": len(scores), "missed": sum(s.missed for _, s in scores), **record, "false_positive_rate": rate}


def _critic(outcomes: Sequence[Outcome]) -> Record:
    slices: dict[str, list[Estimate]] = defaultdict(list)
    for outcome in outcomes:
        slices[outcome.fold.patient] += outcome.slices.values()
    errors = [(o.fold.patient, each.quality - each.dice) for o in outcomes for each in o.volumes.values()]
    answered = [outcome for outcome in outcomes if outcome.status != "failed"]
    return {
        "calibrated": bool(answered) and all(outcome.calibrated for outcome in answered),
        "slice_spearman": spearman_with_interval(list(slices.values())),
        "volume_estimate_error": mean((patient, abs(error)) for patient, error in errors),
        "volume_estimate_bias": mean(errors),
    }


def _case(outcome: Outcome) -> Record:
    quality = {name: estimate.quality for name, estimate in outcome.volumes.items()}
    return {
        "case": outcome.fold.query.id,
        "patient": outcome.fold.patient,
        "status": outcome.status,
        "error": outcome.error,
        "seconds": round(outcome.seconds, 1),
        "supports": [case.id for case in outcome.fold.supports.cases],
        "dice": outcome.dice,
        "labels": {name: {**asdict(score), "quality": quality.get(name)} for name, score in outcome.scores.items()},
        "slices": [{"index": index, **asdict(estimate)} for index, estimate in outcome.slices.items()],
    }

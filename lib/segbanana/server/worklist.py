"""The whole study at a glance: where each case stands, and its volumes."""

from typing import Any

from segbanana.errors import InputError
from segbanana.imaging.io import read_segmentation, read_volume
from segbanana.report.measurements import STUDY_COLUMNS, STUDY_SCHEMA, Row, flag_outliers, label_rows
from segbanana.server.service import Service

PARTLY = "Only some slices are labelled, so the volume is not known."


def worklist(service: Service, user: str) -> list[dict[str, Any]]:
    """Unlabelled cases first, in the order that review gains most. It reads no scan, so clients may poll it."""
    datastore, predictions = service.study.datastore, service.predictions
    held, own = datastore.json()["objects"], datastore.second.cases_of(user)
    unread = [case for case in own if case in held and not datastore.second.history.versions(case)]
    unlabelled, entries = dict.fromkeys([*unread, *predictions.most_doubtful_first()]), []
    for case in [*unlabelled, *sorted(held.keys() - unlabelled)]:
        is_open, is_blind = case in unlabelled, case in own
        quality = predictions.quality(case, held[case]["image"]["info"]) if is_open and not is_blind else None
        author = None if is_open else user if is_blind else held[case]["labels"]["final"]["info"].get("user")
        entries.append(
            {
                "case": case,
                "state": "labelled" if not is_open else "new" if quality is None else "predicted",
                "quality": quality,
                "held_by": None if is_blind else service.holds.holder(case),
                "author": author,
                "doubts": None if is_blind else service.reviews.found(case),
            }
        )
    return entries


def table(service: Service, user: str) -> list[Row]:
    """With a batch's columns. A second reader gets no number of their cases."""
    datastore, rows = service.study.datastore, []
    for case in sorted(set(datastore.list_images()) - set(datastore.second.cases_of(user))):
        try:
            own = _labelled(service, case) or _predicted(service, case) or [{"status": "waiting"}]
        except InputError as error:
            own = [{"status": "failed", "note": str(service.explain(error))}]
        rows += [dict.fromkeys(STUDY_COLUMNS) | row | {"case": case, "schema": STUDY_SCHEMA} for row in own]
    flag_outliers(rows)
    return rows or [dict.fromkeys(STUDY_COLUMNS)]


def _labelled(service: Service, case: str) -> list[Row]:
    study = service.study
    if not study.datastore.get_label_uri(case, "final"):
        return []
    version = study.datastore.versions(case)[-1]
    made = {"made_by": "model" if version.origin == "unchanged" else "person", "review": version.origin or "drawn"}
    made["status"] = "done" if version.origin == "unchanged" else "corrected"
    rows = label_rows(case, read_volume(study.image(case)), study.read_label(case, version))
    coverage = version.coverage or {row["label"]: "all" for row in rows if row["voxels"]}
    partly = {"volume_ml": None, "note": PARTLY}
    return [
        row | made | ({} if coverage[row["label"]] == "all" else partly) for row in rows if row["label"] in coverage
    ]


def _predicted(service: Service, case: str) -> list[Row]:
    if not (report := service.predictions.report(case)):
        return []
    volume, rows = read_volume(service.study.image(case)), []
    for row in label_rows(case, volume, read_segmentation(service.predictions.file(case), volume)):
        row |= {"status": "done" if report["complete"] else "partial", "made_by": "model"}
        row |= {"quality": report["quality"].get(row["label"]), "calibrated": report["calibrated"]}
        if ends := report.get("volume_intervals_ml", {}).get(row["label"]):  # an earlier release stored none
            row |= {"volume_low_ml": ends[0], "volume_high_ml": ends[1]}
            row["held_out_cases"] = report["held_out_cases"].get(row["label"])
        rows.append(row)
    return rows

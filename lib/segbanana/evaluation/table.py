"""The scores, and the fairness audit's groups, as CSV."""

from segbanana.evaluation.summary import Record
from segbanana.tables import csv_bytes


def to_csv(record: Record) -> bytes:
    """One row a case and label."""
    return csv_bytes(
        {key: case[key] for key in ("case", "patient")}
        | {"label": name, "status": case["status"], **scores, "error": case["error"], "schema": record["schema"]}
        | {key: case[key] for key in ("success", "ita") if key in case}
        | {f"by {split}": group for split, group in case.get("groups", {}).items()}
        for case in record["cases"]
        for name, scores in (case["labels"] or {None: {}}).items()
    )


def groups_to_csv(record: Record) -> bytes:
    """One row a group. The tests, which are of the whole split, repeat on each of its rows."""
    rows = []
    for name, split in record["fairness"]["splits"].items():
        for group in split["groups"]:
            row = {"by": name, "group": group["name"], "reference": split["reference"]}
            row |= {key: group[key] for key in ("patients", "cases", "successes")}
            for key in ("success_rate", "dice", "iou", "dice_delta", "iou_delta"):
                low, high = group[key]["interval"] or (None, None)
                row |= {key: group[key]["value"], f"{key}_low": low, f"{key}_high": high}
            row |= {f"{of}_{key}": value for of, test in split["tests"].items() for key, value in test.items()}
            rows.append(row | {"warnings": " ".join(split["warnings"]), "schema": record["schema"]})
    return csv_bytes(rows)

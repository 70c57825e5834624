"""The scores as CSV that a spreadsheet can open safely."""

import csv
import io
import re
from typing import Any

from segbanana.evaluation.summary import Record

# After a semicolon or a line break too: where the comma is the decimal sign, a spreadsheet splits cells there.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def to_csv(record: Record) -> bytes:
    """One row a case and label."""
    rows = [
        {key: case[key] for key in ("case", "patient")}
        | {"label": name, "status": case["status"], **scores, "error": case["error"], "schema": record["schema"]}
        for case in record["cases"]
        for name, scores in case["labels"].items()
    ]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)
    # Excel reads UTF-8 only after a byte order mark.
    return text.getvalue().encode("utf-8-sig", errors="backslashreplace")


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return _FORMULA.sub(r"\1'", value)
    return round(value, 6) if isinstance(value, float) else value

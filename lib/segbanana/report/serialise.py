"""The report as strict JSON."""

import json
from collections.abc import Iterable

from segbanana.report.schema import Report


def with_warnings(report: Report, warnings: Iterable[str]) -> Report:
    """A copy in plain JSON types, with the warnings it does not hold yet. NaN, which JSON lacks, becomes null."""
    copy: Report = json.loads(json.dumps(report, default=lambda value: value.tolist()), parse_constant=lambda _: None)
    copy["warnings"] = list(dict.fromkeys([*copy["warnings"], *warnings]))
    return copy


def to_json(report: Report) -> bytes:
    # A file name that is not valid Unicode becomes a JSON escape.
    return (json.dumps(report, indent=1, ensure_ascii=False, allow_nan=False) + "\n").encode(errors="backslashreplace")

"""Rewrite a correction from every earlier failure (Med-Banana's refiner), as far as types can say it."""

from collections.abc import Sequence
from dataclasses import replace

from segbanana.agent.edits import Edit
from segbanana.agent.task import Correction, Region

WIDER, NARROWER = 1.5, 0.6
CLICKABLE = ("add", "remove", "boundary")
"""SAM knows nothing of rings and holes."""


def rewritten(correction: Correction, failures: Sequence[Edit], *, may_click: bool) -> Correction:
    """Whatever any failure damaged is to be kept. Failures of this same kind of edit also change how it is made."""
    damaged = [fault.region for edit in failures for fault in edit.faults if fault.region]
    keep = [*correction.keep, *(region for edit in failures for region in edit.correction.keep), *damaged]
    alike = [edit for edit in failures if edit.correction.kind == correction.kind]
    region = correction.region
    for edit in alike:
        names = {fault.name for fault in edit.faults}
        if region and names:
            region = _scaled(region, WIDER if names == {"changed"} else NARROWER)
    # The way that has failed less often. In a tie, the controller's choice stands.
    clicked = sum(edit.correction.by_clicks for edit in alike)
    by_clicks = correction.by_clicks if 2 * clicked == len(alike) else 2 * clicked < len(alike)
    by_clicks = by_clicks and may_click and (correction.by_clicks or correction.kind in CLICKABLE)
    return replace(correction, region=region, keep=tuple(dict.fromkeys(keep)), by_clicks=by_clicks)


def _scaled(region: Region, factor: float) -> Region:
    top, left, bottom, right = region
    down, across = (factor - 1) * (bottom - top) / 2, (factor - 1) * (right - left) / 2
    return max(top - down, 0), max(left - across, 0), min(bottom + down, 1), min(right + across, 1)

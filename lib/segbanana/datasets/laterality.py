"""Check a support's header against what its labels' names say of left and right. It needs no other scan."""

import re

import numpy as np

from segbanana.datasets.sketch import Sketch
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.labels import name_key

_SIDES = {"left": 1, "lt": 1, "l": 1, "right": -1, "rt": -1, "r": -1}
"""As the sign of LPS's first axis."""
_UNPAIRED = re.compile(r"ventric|atri|cardi|heart|coronary|cusp|sinus|bundle|liver|hepat|portal|gastric|colon|^lobe$")
"""Parts of one organ. The left one need not lie to the left of the right one."""
_LATERAL = {("kidney", 1): 1, ("kidney", -1): -1, ("lung", 1): 1, ("lung", -1): -1, ("spleen", 0): 1, ("liver", 0): -1}
"""Organs that lie well to one side of the trunk, by name and named side."""
APART_MM = 10
OFF_CENTRE_MM = 30
TRUNK_MM = 250
"""In a narrower scan, the middle of the body need not be the midline."""
CROSSED, IN_LINE = 0.5, 0.2
"""As shares of a pair's distance: the left one is over CROSSED to the right, or under IN_LINE to the left."""


def misplaced_side(stack: LabelledStack, sketch: Sketch) -> str | None:
    """Words for a label that lies on the wrong side, if most of those with a side do."""
    # In patient coordinates, so that this holds for oblique stacks too.
    to_lps = stack.slicing.order.apply_to_grid(stack.volume.grid).directions
    named = {_parsed(name): name for name in sketch.labels}
    places = {key: to_lps @ (sketch.labels[name].centre - sketch.body_centre) for key, name in named.items()}
    is_trunk = np.linalg.norm(to_lps[0] * sketch.body_size) > TRUNK_MM
    findings: list[str | None] = []
    for (organ, side), name in named.items():
        if side and (organ, -side) in named and not _UNPAIRED.search(organ):
            apart = places[organ, side] - places[organ, -side]
            if side == 1 and (distance := np.linalg.norm(apart)) > APART_MM:
                where = "to the patient's right of" if apart[0] < -CROSSED * distance else "in line with"
                findings.append(f"{name} {where} {named[organ, -1]}" if apart[0] < IN_LINE * distance else None)
        elif is_trunk and (organ, side) in _LATERAL and abs(offset := places[organ, side][0]) > OFF_CENTRE_MM:
            wrong = offset * _LATERAL[organ, side] < 0
            findings.append(f"{name} on the patient's {'left' if offset > 0 else 'right'}" if wrong else None)
    faults = [finding for finding in findings if finding]
    return faults[0] if len(faults) > len(findings) / 2 else None


def _parsed(name: str) -> tuple[str, int]:
    """`Parotid_L` and `left parotid` are both ("parotid", 1)."""
    words = re.findall(r"\w+", name_key(name))
    sides = {_SIDES[word] for word in words if word in _SIDES}
    if len(sides) != 1:
        return " ".join(words), 0
    return " ".join(word for word in words if word not in _SIDES), sides.pop()

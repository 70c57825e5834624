"""The standard code and colour of a label that has a known name."""

import tomllib
from dataclasses import dataclass, replace
from functools import cache
from importlib import resources
from typing import NamedTuple

from segbanana.imaging.labels import Colour, Label, name_key


class Code(NamedTuple):
    """Of SNOMED CT."""

    value: str
    meaning: str


TISSUE, LEFT, RIGHT = Code("85756007", "Tissue"), Code("7771000", "Left"), Code("24028007", "Right")
_CATEGORIES = {
    "anatomy": Code("123037004", "Anatomical Structure"),
    "findings": Code("49755003", "Morphologically Altered Structure"),
}
_SIDES = dict.fromkeys(("left", "lt", "l"), LEFT) | dict.fromkeys(("right", "rt", "r"), RIGHT)
_LEFT_SHADE = 0.7
"""Slicer's table gives both sides one colour, which would hide a swap."""


@dataclass(frozen=True)
class Term:
    category: Code
    type: Code
    colour: Colour
    side: Code | None = None

    @property
    def slicer_entry(self) -> str:
        """The value of a segment's TerminologyEntry tag."""
        codes = [f"SCT^{x.value}^{x.meaning}" if x else "^^" for x in (self.category, self.type, self.side)]
        context = "Segmentation category and type - DICOM master list"
        return "~".join([context, *codes, "Anatomic codes - DICOM master list", "^^", "^^"])


def term_of(name: str) -> Term | None:
    words, terms = name_key(name).split(), _terms()
    if whole := terms.get(" ".join(words)):
        return whole
    sides = [_SIDES[word] for word in words if word in _SIDES]
    term = terms.get(" ".join(word for word in words if word not in _SIDES))
    return replace(term, side=sides[0]) if term and len(sides) == 1 else None


def standard_colour(label: Label) -> Colour:
    """For viewers. A colour that the user chose comes first."""
    if label.colour or not (term := term_of(label.name)):
        return label.display_colour
    red, green, blue = (round(part * (_LEFT_SHADE if term.side == LEFT else 1)) for part in term.colour)
    return red, green, blue


@cache
def _terms() -> dict[str, Term]:
    table = tomllib.loads(resources.files("segbanana.configs").joinpath("terminology.toml").read_text("utf-8"))
    return {
        each: Term(category, Code(code, meaning), tuple(colour))
        for kind, category in _CATEGORIES.items()
        for name, (code, meaning, colour, *others) in table[kind].items()
        for each in (name, *others)
    }

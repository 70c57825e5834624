"""The modality and the window that a request names, held against the scan."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from segbanana.imaging.volume import Volume
from segbanana.imaging.windowing import Window, is_hounsfield
from segbanana.language.offer import plain_lexicon
from segbanana.language.task import UnclearTarget, quoted
from segbanana.language.vocabulary import vocabulary

_DICOM = {"CR": "XR", "DX": "XR", "MG": "XR"}
_NUMBERS = (
    r"\b(?:window\s+)?(?:ww?|width)\s*[:=]?\s*(?P<w>\d+)[\s,/]*(?:wl|wc|l|c|level)\s*[:=]?\s*(?P<l>[-−]?\d+)\b"
    r"|\b(?:window|w/l)\s*[:=]?\s*(?P<w2>\d+)\s*/\s*(?P<l2>[-−]?\d+)\b"
)
_NEGATED = re.compile(r"\b(?:not?|never|without|except|avoid)\b(?:\s+(?:in|on|use|using|with|an?|the))*\s*$", re.I)


@dataclass(frozen=True)
class Scan:
    """What is known of the scan without a look at its anatomy."""

    modality: str | None = None
    is_hounsfield: bool = False
    hint: str = ""
    """The modality in the supports' own words."""
    evidence: tuple[str, ...] = ()

    @classmethod
    def of(cls, volume: Volume, declared: Sequence[str | None] = ()) -> "Scan":
        """`declared` is the modality of each support."""
        hounsfield, hints = is_hounsfield(volume), sorted({each for each in declared if each})
        of_supports = {_code(hint) for hint in hints}
        if stated := volume.modality and _code(volume.modality):
            modality, source = stated, f"The header says {stated}."
        elif hounsfield:
            modality, source = "CT", "The intensities are Hounsfield units, so it is CT."
        elif len(of_supports) == 1 and (shared := of_supports.pop()):
            modality, source = shared, f"The header gives no modality; the supports are {shared}."
        else:
            modality, source = None, "The modality is not known."
        sides = "gives the patient's sides" if volume.grid.physical else "gives no orientation"
        size = "×".join(map(str, volume.grid.shape))
        return cls(modality, hounsfield, " ".join(hints), (source, f"The scan has {size} voxels, and {sides}."))

    def checked_modality(self, named: Sequence[str]) -> str | None:
        if named and self.modality and self.modality not in named:
            raise UnclearTarget(
                f"it speaks of {named[0]}, but this scan is {self.modality}. Check the scan.", (), "scan"
            )
        return self.modality or next(iter(named), None)


def _code(modality: str) -> str | None:
    code = _DICOM.get(modality.upper(), modality.upper())
    named = [token.value for token in plain_lexicon().read(modality, mend=False) if token.kind == "modality"]
    codes = {each.value for each in vocabulary().meanings.values() if each.kind == "modality"}
    return code if code in codes else next(iter(named), None)


def take_window(request: str, scan: Scan) -> tuple[str, Window | None]:
    """The request with blanks in place of the window that it names, and that window."""
    presets = vocabulary().windows
    names = "|".join(name.replace(" ", r"[\s-]") for name in presets)
    pattern = rf"(?:\b(?:use|using)\s+(?:an?\s+|the\s+)?)?(?:\b(?P<name>{names})[\s-]+window(?:s|ing)?\b|{_NUMBERS})"
    found = []
    for match in re.finditer(pattern, request, re.IGNORECASE):
        # In "lung and bone windows", the lung is no structure.
        if _NEGATED.search(before := request[: match.start()]) or (
            match[0].lower().endswith("s") and re.search(rf"\b(?:{names})\s*(?:and|&|/)\s*$", before, re.IGNORECASE)
        ):
            raise UnclearTarget("name the one window to use.", (), "scan")
        if match["name"]:
            width, level = presets[" ".join(match["name"].casefold().replace("-", " ").split())]
        else:
            width, level = int(match["w"] or match["w2"]), int((match["l"] or match["l2"]).replace("−", "-"))
        found.append(Window(level - width / 2, level + width / 2))
    rest = re.sub(pattern, lambda match: " " * len(match[0]), request, flags=re.IGNORECASE)
    if re.search(r"\bwindow", rest, re.IGNORECASE) or len(set(found)) > 1 or any(w.high <= w.low for w in found):
        raise UnclearTarget(f"name one window, as W400 L40 or one of: {', '.join(presets)}.", (), "scan")
    if found and not scan.is_hounsfield:
        problem = f"the window in {quoted(request)} is in Hounsfield units, and this scan is not. Leave it out."
        raise UnclearTarget(problem, (), "scan")
    return rest, next(iter(found), None)

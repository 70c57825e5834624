"""A region where a mask is likely to be wrong, and the sentence that tells a radiologist of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from segbanana.imaging.segmentation import Mask
from segbanana.imaging.shapes import Side
from segbanana.imaging.slicing import Slicing
from segbanana.imaging.volume import Volume
from segbanana.report.schema import FindingEntry

Lack = Literal["missing_region", "maybe_missed", "gap", "expected_here", "border", "swapped"]
Code = Literal[Lack, "excess_region", "overshoot", "island", "misplaced"]
PROBABLY_FROM = 0.7
_SENTENCES: dict[Code, tuple[str, str]] = {
    "missing_region": ("{Label} may reach further{towards}{on}", "{Label} probably reaches further{towards}{on}"),
    "maybe_missed": ("{Label} may go on into {slices}{beside}", "{Label} probably goes on into {slices}{beside}"),
    "gap": ("{Label} may be missing{on}{beside}", "{Label} is probably missing{on}{beside}"),
    # Never "probably there": nothing here can know of surgery.
    "expected_here": ("{Label} is not marked, but is expected{on}{beside}",) * 2,
    "border": (
        "The border between {label} and {other} is doubtful{on}, where {label} may need to reach further",
        "The border between {label} and {other} is probably off{on}, where {label} should reach further",
    ),
    "swapped": ("What is marked as {other}{on} may be {label}", "What is marked as {other}{on} is probably {label}"),
    "excess_region": ("{Label} may reach too far{towards}{on}", "{Label} probably reaches too far{towards}{on}"),
    "overshoot": ("{Label} may not belong on {slices}{beside}", "{Label} probably does not belong on {slices}{beside}"),
    "island": (
        "A separate piece of {label}{towards}{on} may not belong",
        "A separate piece of {label}{towards}{on} probably does not belong",
    ),
    "misplaced": ("Most of the mask of {label} may be wrong", "Most of the mask of {label} is probably wrong"),
}
_RELATIONS = {
    "the patient's front": "anterior to",
    "the patient's back": "posterior to",
    "the patient's upper side": "superior to",
    "the patient's lower side": "inferior to",
    "the image's top": "above",
    "the image's bottom": "below",
    "the image's left": "left of",
    "the image's right": "right of",
}


@dataclass(frozen=True, eq=False)
class Suspect:
    label: str
    code: Code
    region: Mask
    """In the stack's order."""
    chance: float
    """That a voxel of it is wrong."""
    at_stake: float
    """The Dice that it is expected to cost its label."""
    other: str | None = None
    """The label across the border, or else the one that `side` is counted from."""
    side: Side | None = None

    @property
    def is_missing(self) -> bool:
        return self.code in get_args(Lack)

    @property
    def slices(self) -> range:
        return range(self.region.box[0].start, self.region.box[0].stop)

    @property
    def main_slice(self) -> int:
        return self.slices[int(np.count_nonzero(self.region.inside, axis=(1, 2)).argmax())]


def finding_entry(suspect: Suspect, volume: Volume, slicing: Slicing, renamed: Mapping[str, str]) -> FindingEntry:
    region, main = suspect.region.reordered(slicing.order.inverse), slicing.renumber(suspect.main_slice)
    voxels = np.argwhere(np.take(region.inside, [main - region.box[slicing.axis].start], slicing.axis))
    middle = voxels[np.square(voxels - voxels.mean(axis=0)).sum(axis=1).argmin()] + [s.start for s in region.box]
    middle[slicing.axis] = main
    along, millilitres = region.box[slicing.axis], volume.millilitres(region)
    label, other = (name and renamed.get(name, name) for name in (suspect.label, suspect.other))
    size = f"{_round(millilitres)} ml" if millilitres else f"{_round(region.count)} pixels"
    if slicing.shape[0] == 1:
        slices = "this image"
    else:
        slices = f"slice {main}" if along.stop - along.start == 1 else f"slices {along.start} to {along.stop - 1}"
    side = suspect.side and dict(zip(("top", "bottom", "left", "right"), slicing.sides, strict=True))[suspect.side]
    sentence = _SENTENCES[suspect.code][suspect.chance >= PROBABLY_FROM].format(
        Label=capital(str(label)),
        label=label,
        other=other,
        slices=slices,
        on=f" on {slices}" * (slicing.shape[0] > 1),
        towards=f" towards {side}" if side else "",
        beside=_beside(side, other) if side and other else "",
    )
    return FindingEntry(
        label=str(label),
        code=suspect.code,
        other=other if suspect.code in ("border", "swapped") else None,
        slices=[along.start, along.stop - 1],
        ijk=middle.tolist(),
        volume_ml=millilitres and round(millilitres, 3),
        chance=round(suspect.chance, 2),
        at_stake=round(suspect.at_stake, 4),
        diagnosis=f"{sentence}: about {size}.",
    )


def _beside(side: str, other: str) -> str:
    return f", {_RELATIONS[side]} {other}" if side in _RELATIONS else f", beside {other} towards {side}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _round(number: float) -> str:
    """An estimate deserves one digit, or two from 10 on."""
    return np.format_float_positional(number, 1 if number < 10 else 2, fractional=False, trim="-")

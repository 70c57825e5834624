"""Put the queries of a fairness audit into groups, by a table's column or by skin tone, before any is segmented."""

import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median, quantiles

from segbanana.errors import InputError
from segbanana.evaluation.case_table import column_by_case
from segbanana.evaluation.folds import Fold
from segbanana.evaluation.skin_tone import LIGHT_ABOVE, skin_colour
from segbanana.tables import Table

MISSING = "(missing)"
SKIN_TONE = "skin tone (ITA)"
MOST_NUMBERS = 12
MOST_GROUPS = 50
_BLANKS = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", MISSING}
# A comma before three digits may be a decimal sign or part a thousand.
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+|\d+,(?!\d{3}$)\d+)([eE][+-]?\d{1,2})?")


@dataclass(frozen=True)
class Split:
    name: str
    groups: Mapping[str, str]
    """By case id."""
    order: Sequence[str]
    """Of the groups other than MISSING."""
    warnings: Sequence[str] = ()
    ita: Mapping[str, float | None] = field(default_factory=dict)


def split_by_column(table: Table, wish: str, cases: Sequence[str]) -> Split:
    """`wish` is a column, or for numbers a column and where to cut it, as in `age:40,65`."""
    column, _, cuts = (wish, "", "") if table.has(wish) or ":" not in wish else wish.rpartition(":")
    name = table.columns[table.column(column)]
    cells = column_by_case(table, name, cases)
    if unlisted := [case for case in cases if case not in cells]:
        raise InputError(f"{table.path}: it has no row for {unlisted[0]}. List every case; a cell may be empty.")
    known = {case: " ".join(cell.split()) for case, cell in cells.items() if cell.casefold() not in _BLANKS}
    numbers = {case: number for case, cell in known.items() if (number := _number(cell)) is not None}
    if column != wish:
        if words := [case for case in known if case not in numbers]:
            raise InputError(
                f'{table.path}: the {name} of {words[0]} is "{known[words[0]]}", which cannot be cut as a number. '
                "Write it as in 1234.5, or leave it empty."
            )
        groups, order = _cut(numbers, cuts, wish)
    else:
        groups, order = _as_written(known, numbers if len(numbers) == len(known) else {})
        # Numbers that seldom repeat are measurements, not codes.
        if len(set(numbers.values())) > min(MOST_NUMBERS, max(5, len(cases) / 2)):
            thirds = ",".join(dict.fromkeys(f"{cut:.3g}" for cut in quantiles(numbers.values(), n=3)))
            raise InputError(
                f"{table.path}: {name} holds {len(set(numbers.values()))} different numbers, too many for groups.\n"
                f'Say where to cut them, such as --by "{name}:{thirds}" for thirds.'
            )
    if len(order) > MOST_GROUPS:
        raise InputError(f"{table.path}: {name} makes {len(order)} groups. Join them into {MOST_GROUPS} or fewer.")
    return Split(name, {case: groups.get(case, MISSING) for case in cases}, order)


def split_by_skin_tone(folds: Sequence[Fold]) -> Split:
    """A patient has one tone: the median over their pictures."""
    colours = {fold.query.id: skin_colour(fold.query) for fold in folds}
    angles: dict[str, list[float]] = {fold.patient: [] for fold in folds}
    for fold in folds:
        if colour := colours[fold.query.id]:
            angles[fold.patient].append(colour.ita)
    tones = {patient: "light" if median(each) > LIGHT_ABOVE else "dark" for patient, each in angles.items() if each}
    warnings = []
    if hidden := [case for case, colour in colours.items() if not colour]:
        warnings.append(f"Too little skin shows around the lesion in {_some(hidden)}.")
    if tinted := [case for case, colour in colours.items() if colour and colour.is_tinted]:
        warnings.append(f"The skin is grey, pink or blue in {_some(tinted)}, where the angle says more of the camera.")
    groups = {fold.query.id: tones.get(fold.patient, MISSING) for fold in folds}
    ita = {case: colour.ita if colour else None for case, colour in colours.items()}
    return Split(SKIN_TONE, groups, ("light", "dark"), warnings, ita)


def _as_written(cells: Mapping[str, str], numbers: Mapping[str, float]) -> tuple[dict[str, str], list[str]]:
    """`F` is `f` and `3` is `3.0`, under the first spelling."""
    keys = {case: (numbers.get(case, 0), "" if numbers else cell.casefold()) for case, cell in cells.items()}
    spellings = {keys[case]: cell for case, cell in reversed(list(cells.items()))}
    return {case: spellings[key] for case, key in keys.items()}, [spellings[key] for key in sorted(spellings)]


def _cut(numbers: Mapping[str, float], text: str, wish: str) -> tuple[dict[str, str], list[str]]:
    words = [word.strip() for word in text.split(",")]
    cuts = [cut for word in words if (cut := _number(word)) is not None]
    if len(cuts) < len(words) or cuts != sorted(set(cuts)):
        raise InputError(f"--by {wish}: expected rising numbers after the colon, such as age:40,65.")
    order = [f"under {words[0]}", *(f"{a} to under {b}" for a, b in pairwise(words)), f"{words[-1]} and over"]
    return {case: order[bisect_right(cuts, number)] for case, number in numbers.items()}, order


def _number(text: str) -> float | None:
    text = text.replace("−", "-")
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def _some(cases: Sequence[str]) -> str:
    return ", ".join(cases[:5]) + (f" and {len(cases) - 5} more" if len(cases) > 5 else "")

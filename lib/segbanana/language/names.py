"""Match typed names to the labels on offer."""

import difflib
import re
from collections.abc import Sequence

from segbanana.errors import Flag, InputError
from segbanana.imaging.labels import name_key

MOST_LISTED = 12


def exact_label(name: str, offered: Sequence[str], option: str) -> str:
    by_key = {name_key(label): label for label in offered}
    if name_key(name) in by_key:
        return by_key[name_key(name)]
    nearest_first = sorted(
        offered, key=lambda label: -difflib.SequenceMatcher(None, name_key(name), name_key(label)).ratio()
    )
    listed = ", ".join(nearest_first[:MOST_LISTED]) + (", …" if len(offered) > MOST_LISTED else "")
    raise InputError(
        Flag(option), f': no support, model or drawn slice has a label "{name}".\nThe labels on offer are: {listed}.'
    )


def labels_in(target: str, offered: Sequence[str]) -> list[str]:
    """The labels of a list such as "liver, spleen and left kidney". A name may itself hold "and" or a comma."""
    pieces = re.split(r"(\s*[,;&]\s*(?:and\s+)?|\s+and\s+)", target.strip(), flags=re.IGNORECASE)
    keys, start = {name_key(label) for label in offered}, 0
    found: list[str] = []
    while start < len(pieces):
        spans = ["".join(pieces[start:stop]) for stop in range(len(pieces), start, -2)]
        longest = next((n for n, text in enumerate(spans) if name_key(text) in keys), len(spans) - 1)
        if spans[longest] or not found:
            found.append(exact_label(spans[longest], offered, "--target"))
        start = len(pieces) - 2 * longest + 1
    return list(dict.fromkeys(found))

"""Options that commands share, and the parsing of their values."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from segbanana.errors import InputError

Config = Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML file of settings.")]
Supports = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A folder of labelled cases: images/, labels/ and dataset.json.")
]

_RANGE = re.compile(r"\s*(\d{1,6})\s*(?:[-–]\s*(\d{1,6})\s*)?")


def parse_slices(text: str) -> tuple[int, int]:
    """FIRST-LAST, both included, or one index."""
    if found := _parse_range(text):
        return found
    raise InputError(f"--slices {text}: expected FIRST-LAST, counted from 0 with the lower first, such as 10-24.")


def parse_absent(texts: Iterable[str]) -> dict[str, list[int]]:
    """NAME:FIRST-LAST values, as each name's slices. A name may hold colons."""
    absent: dict[str, set[int]] = {}
    for text in texts:
        name, _, indices = text.rpartition(":")
        found = _parse_range(indices)
        if not name.strip() or not found:
            raise InputError(f"--absent {text}: expected NAME:FIRST-LAST with the lower first, such as liver:0-12.")
        absent.setdefault(name.strip(), set()).update(range(found[0], found[1] + 1))
    return {name: sorted(indices) for name, indices in absent.items()}


def _parse_range(text: str) -> tuple[int, int] | None:
    if not (match := _RANGE.fullmatch(text)):
        return None
    first, last = int(match[1]), int(match[2] or match[1])
    return (first, last) if first <= last else None

"""Labels as they travel to and from the server."""

from __future__ import annotations

import unicodedata
from dataclasses import dataclass

from .Mask import Mask


@dataclass(frozen=True)
class Label:
    name: str
    value: int
    colour: tuple[float, ...]
    """Red, green and blue, from 0 to 1."""
    mask: Mask
    terminology: str = ""
    """As Slicer tags a segment with it."""


def nameKey(name: str) -> str:
    """As on the server, case, spaces, underscores and hyphens do not tell names apart."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").replace("-", " ").split())

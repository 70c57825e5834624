"""The words of configs/anatomy.toml and configs/wording.toml, ready to look up."""

import re
import tomllib
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

SIDES = ("left", "right")
Spelling = tuple[str, ...]

# A capital starts a word, as in SpinalCord; but not in OARs. A vertebra's level, such as L1, is one word.
_WORD = re.compile(
    r"(?<![^\W_])[CTLSctls]\d{1,2}w?(?![^\W_])|\d+(?:st|nd|rd|th)?|[A-Z]{2,}s(?![a-z])"
    r"|[A-Z]+(?![^\W\d_A-Z])(?:['’][A-Za-z]+)?"
    r"|[A-Z]?[^\W\d_A-Z]+(?:['’][a-z]+)?|(?<![^\s(])[-–—−]+|!(?=\w)|[^\w\s'’\"“”\u2018\-–!*]|\n"
)


class Meaning(NamedTuple):
    kind: str
    """`side`, `structure`, `finding`, `part`, `position`, `region`, `group`, `short`, or a key of wording.toml."""
    value: str = ""
    plural: bool = False


def split(text: str) -> Iterator[tuple[str, int, int]]:
    """Each word or mark in lower case, and where it starts and ends."""
    for match in _WORD.finditer(text):
        word = unicodedata.normalize("NFKC", match[0]).casefold()
        yield re.sub(r"['’](?:s$)?|(?<=\d)(?:st|nd|rd|th)$", "", word), *match.span()


def spelling(text: str) -> Spelling:
    return tuple(word for word, _, _ in split(text))


@dataclass
class Vocabulary:
    meanings: dict[Spelling, Meaning] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)
    """Of each canonical term."""
    region_of: dict[str, str] = field(default_factory=dict)
    members: dict[str, frozenset[str]] = field(default_factory=dict)
    contains: Mapping[str, list[str]] = field(default_factory=dict)
    paired: frozenset[str] = frozenset()
    lopsided: frozenset[str] = frozenset()
    same: Mapping[str, str] = field(default_factory=dict)
    wholes: Mapping[str, list[str]] = field(default_factory=dict)
    descriptions: Mapping[str, str] = field(default_factory=dict)
    windows: Mapping[str, list[int]] = field(default_factory=dict)

    def add(self, kind: str, term: str, others: str) -> None:
        self.kinds[term] = kind
        for name in (term, *listed(others)):
            self.meanings[spelling(name)] = Meaning(kind, term)


def listed(text: str) -> list[str]:
    return [name for each in text.split(",") if (name := each.strip())]


@cache
def vocabulary() -> Vocabulary:
    anatomy, wording, known = _read("anatomy"), _read("wording"), Vocabulary()
    for kind, words in wording["words"].items():
        known.meanings |= {spelling(word): Meaning(kind, word) for word in listed(words)}
    for kind, table in (("count", wording["counts"]), ("short", anatomy["short"])):
        known.meanings |= {spelling(word): Meaning(kind, str(value)) for word, value in table.items()}
    for modality, names in wording["modalities"].items():
        known.meanings |= {spelling(name): Meaning("modality", modality) for name in listed(names)}
    tables = [("side", wording["sides"]), *((kind, anatomy[f"{kind}s"]) for kind in ("finding", "part", "position"))]
    for region, structures in anatomy["structures"].items():
        tables.append(("structure", structures))
        known.region_of |= dict.fromkeys(structures if region != "anywhere" else (), region)
    tables.append(("region", {f"in the {region}": names for region, names in anatomy["regions"].items()}))
    for kind, table in tables:
        for term, others in table.items():
            known.add(kind, term, others)
    structures = frozenset(term for term, kind in known.kinds.items() if kind == "structure")
    for term, group in anatomy["groups"].items():
        known.add("group", term, group["names"])
        known.members[term] = structures if group["members"] == "*" else frozenset(listed(group["members"]))
    known.meanings |= {(word,): Meaning(known.kinds[term], term, True) for word, term in anatomy["plurals"].items()}
    known.meanings |= {spelling(name): Meaning("group", "organ", True) for name in ("organs at risk", "viscera")}
    known.paired, known.windows = frozenset(listed(anatomy["paired"])), wording["windows"]
    known.lopsided = frozenset(listed(anatomy["lopsided"]))
    known.same, known.wholes, known.descriptions = anatomy["same"], anatomy["wholes"], anatomy["descriptions"]
    known.contains = {whole: listed(pieces) for whole, pieces in anatomy["contains"].items()}
    return known


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads(resources.files("segbanana.configs").joinpath(f"{name}.toml").read_text("utf-8"))

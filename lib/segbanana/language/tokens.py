"""From text to words with meanings: synonyms, abbreviations, plurals and misspellings."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from segbanana.language.spelling import edit_distance, nearest
from segbanana.language.vocabulary import SIDES, Meaning, Spelling, split, vocabulary

NOUNS = ("structure", "finding", "group", "own", "label")
"""`own` is a word that only a label's name has; `label` is a whole name."""
TERMS = (*NOUNS, "side", "part", "position", "region", "number")
LONGEST_PHRASE, SHORTEST_CLIPPED = 12, 4
_MARKS = {".": "stop", ":": "stop", "?": "stop", "\n": "comma", ",": "comma", ";": "comma"}
_MARKS |= dict.fromkeys("()[]", "bracket")
_MEASUREMENT = re.compile(
    r"\d+(?:[.,]\d+)?(?:\s*[x×]\s*\d+(?:[.,]\d+)?)*[\s-]*(?:%|(?:[cm]m|ml|cc|hu|gy|y/o|yo|years?)\b)|(?<=rads)\s*\d\w?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Token:
    kind: str
    value: str
    start: int
    end: int
    plural: bool = False
    mended: bool = False
    """Read as a misspelled, clipped or run-together word."""
    adjective: bool = False


class Lexicon:
    """The vocabulary, with the words of the labels on offer."""

    def __init__(self, own: Mapping[Spelling, Meaning] | None = None) -> None:
        self._meanings = {**vocabulary().meanings, **(own or {})}
        self._joined = {"".join(key): each for key, each in self._meanings.items() if each.kind in (*NOUNS, "short")}
        self._mendable = self._joined | {
            key[0]: each for key, each in self._meanings.items() if len(key) == 1 and each.kind in ("part", "position")
        }
        self._delicate = [
            key[0] for key, each in self._meanings.items() if len(key) == 1 and each.kind in ("not", "unwanted")
        ]

    def read(self, text: str, *, mend: bool = True) -> list[Token]:
        words = list(split(_MEASUREMENT.sub(lambda match: " " * len(match[0]), text) if mend else text))
        tokens: list[Token] = []
        while words:
            count, meanings, mended = self._first([word for word, _, _ in words[:LONGEST_PHRASE]], mend)
            start, end = words[0][1], words[count - 1][2]
            # The full stop of "rt." or "post." ends no sentence.
            clipped = tokens and tokens[-1].kind in ("side", "position") and tokens[-1].end == start
            if not (words[0][0] == "." and clipped and start - tokens[-1].start < len(tokens[-1].value)):
                adjective = words[count - 1][0].endswith(("ic", "al", "ar", "ary"))
                tokens += [
                    Token(kind, value, start, end, plural, mended, adjective and value != words[0][0])
                    for kind, value, plural in self._written_out(meanings)
                ]
            del words[:count]
        return tokens

    def _written_out(self, meanings: Sequence[Meaning]) -> Iterator[Meaning]:
        for meaning in meanings:
            if meaning.kind == "short":
                yield from (Meaning(t.kind, t.value, meaning.plural) for t in self.read(meaning.value, mend=False))
            else:
                yield meaning

    def _first(self, words: Sequence[str], mend: bool) -> tuple[int, list[Meaning], bool]:
        """How many words the first term takes, what it means, and whether it was mended."""
        for count in range(len(words), 0, -1):
            if meaning := self._exactly(words[:count]):
                # "gall blader" is no bladder, nor "spinal chord" a spine.
                longer = mend and count == 1 and meaning.kind in TERMS and self._mended_pair(words)
                return (2, [longer], True) if longer else (count, [meaning], False)
        word = words[0]
        if re.fullmatch(r"\d+|[ctls]\d+", word):
            return 1, [Meaning("number", word.lstrip("0") or "0")], False
        if not word.isalnum():
            return 1, [Meaning(_MARKS.get(word, "symbol"), word)], False
        if mend and (meaning := self._mended_pair(words)):
            return 2, [meaning], True
        meanings = self._mended(word) if mend else []
        return 1, meanings or [Meaning("unknown", word)], bool(meanings)

    def _exactly(self, words: Sequence[str]) -> Meaning | None:
        if meaning := self._meanings.get(tuple(words)):
            return meaning
        if len(words) == 1 and (meaning := self._joined.get(words[0])):
            return meaning
        for singular in _singulars(words[-1]):
            meaning = self._meanings.get((*words[:-1], singular))
            if meaning and meaning.kind in (*NOUNS, "part", "short"):
                return meaning._replace(plural=True)
        return None

    def _mended_pair(self, words: Sequence[str]) -> Meaning | None:
        if len(words) < 2 or not all(word.isalpha() and len(word) > 2 for word in words[:2]):
            return None
        if all(self._exactly([word]) for word in words[:2]):
            return None
        return _only([self._joined[word] for word in nearest(words[0] + words[1], self._joined)])

    def _mended(self, word: str) -> list[Meaning]:
        if word.endswith(("ectomy", "ectomies")):
            return [Meaning("surgery", word)]
        if re.fullmatch(r".{4,}omas?", word):
            return [Meaning("finding", word.removesuffix("s"), word.endswith("s"))]
        if any(edit_distance(word, side) <= 1 for side in SIDES) or nearest(word, self._delicate):
            return [Meaning("unsure", word)]
        for typed in (word, *_singulars(word)):
            if found := nearest(typed, self._mendable):
                meaning = _only([self._mendable[each] for each in found])
                plural = word.endswith("s") and not found[0].endswith("s")
                return [meaning._replace(plural=meaning.plural or plural)] if meaning else []
        for side in (*SIDES, "lt", "rt"):
            if word.startswith(side) and (rest := self._exactly([word.removeprefix(side)])) and rest.kind in NOUNS:
                return [self._meanings[side,], rest]
        longer = [each._replace(plural=False) for name, each in self._joined.items() if name.startswith(word)]
        meaning = _only([each for each in longer if each.kind != "short"]) if len(word) >= SHORTEST_CLIPPED else None
        return [meaning] if meaning and meaning.kind in ("structure", "own") else []


def _singulars(word: str) -> list[str]:
    endings = (("s", ""), ("es", ""), ("ies", "y"))
    return [word.removesuffix(old) + new for old, new in endings if word.endswith(old) and len(word) > len(old) + 2]


def _only(meanings: Sequence[Meaning]) -> Meaning | None:
    """A word that lies as near to two terms, such as "ilaum", is neither."""
    return min(meanings) if len({each.value for each in meanings}) == 1 else None


def as_terms(tokens: Sequence[Token]) -> list[Token]:
    """For a label's name, in which every word but "the" and its like counts."""
    kept = [
        token for token in tokens if token.kind not in ("glue", "bracket", "comma", "stop", "symbol", "all", "both")
    ]
    return [token if token.kind in (*TERMS, "and") else replace(token, kind="own") for token in kept]

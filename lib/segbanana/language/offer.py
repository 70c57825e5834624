"""The labels on offer, read with the vocabulary, and those of them that a set of terms names."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache

from segbanana.imaging.labels import name_key
from segbanana.language.phrases import Phrase, completed
from segbanana.language.task import UnclearTarget
from segbanana.language.tokens import TERMS, Lexicon, Token, as_terms
from segbanana.language.vocabulary import SIDES, Meaning, listed, spelling, vocabulary

Terms = frozenset[str]
LIKE_A_LESION = frozenset({"tumor", "nodule", "nevus", "melanoma"})
"""What a label called "lesion" is taken to show."""


@dataclass(frozen=True)
class Entry:
    """A label; or one of the structures of a label such as "portal and splenic vein"."""

    label: str
    terms: Terms
    side: str | None

    @property
    def is_paired(self) -> bool:
        return bool(self.terms & vocabulary().paired)


def terms_of(tokens: Iterable[Token]) -> Terms:
    """With any side among them."""
    terms = frozenset(token.value for token in tokens if token.kind in (*TERMS, "unknown"))
    for longer, shorter in _rules():
        if longer <= terms:
            terms = terms - longer | shorter
    # "parotid gland" says no more than "parotid". The bone of "femur bone" goes too, but not that of "bone tumor".
    return terms - {group for group, members in vocabulary().members.items() if members & terms}


@cache
def plain_lexicon() -> Lexicon:
    return Lexicon()


@cache
def _rules() -> list[tuple[Terms, Terms]]:
    def read(text: str) -> Terms:
        return frozenset(token.value for token in plain_lexicon().read(text, mend=False))

    return [(read(longer), read(shorter)) for longer, shorter in vocabulary().same.items()]


def entries_of(label: str) -> list[Entry]:
    pieces = [Phrase()]
    for token in as_terms(plain_lexicon().read(label, mend=False)):
        if token.kind == "and":
            pieces.append(Phrase(after=[token]))
        else:
            pieces[-1].tokens.append(token)
    read = [terms_of(piece.tokens) for piece in completed([piece for piece in pieces if piece.tokens])]
    sides = [[side for side in SIDES if side in terms] for terms in read]
    return [
        Entry(label, terms - set(SIDES), side[0] if len(side) == 1 else None)
        for terms, side in zip(read, sides, strict=True)
    ] or [Entry(label, frozenset({name_key(label)}), None)]


class Offer:
    def __init__(self, labels: Sequence[str], hint: str = "") -> None:
        """`hint` is what the supports call their modality, which may name an organ: "infrared retina"."""
        self.labels = list(labels)
        self.entries = [entry for label in labels for entry in entries_of(label)]
        own = {}
        for label in labels:
            tokens = plain_lexicon().read(label, mend=False)
            for token in tokens:
                if token.kind in ("unknown", "describes", "filler", "affirms", "modality", "count"):
                    own[spelling(label[token.start : token.end])] = Meaning("own", token.value)
            if len(tokens) > 1 and any(each.kind not in (*TERMS, "unknown", "glue", "describes") for each in tokens):
                own[spelling(label)] = Meaning("label", label)  # its "and" or its "without" is no grammar
        self.lexicon = Lexicon(own)
        kinds, terms = vocabulary().kinds, {term for entry in self.entries for term in entry.terms}
        regions = {vocabulary().region_of[term] for term in terms & vocabulary().region_of.keys()}
        self._region = {f"in the {region}" for region in regions if len(regions) == 1}
        organs = {term for term in terms | terms_of(self.lexicon.read(hint)) if kinds.get(term) == "structure"}
        self._only_organ = organs if len(organs) == 1 else set()

    def nearest_first(self, text: str, terms: Terms = frozenset()) -> list[str]:
        def closeness(label: str) -> tuple[int, float]:
            shared = max(len(entry.terms & terms) for entry in self.entries if entry.label == label)
            return shared, SequenceMatcher(None, name_key(text)[:100], name_key(label)).ratio()

        return sorted(self.labels, key=closeness, reverse=True)

    def named(self, terms: Terms, side: str | None, plural: bool, said: str) -> list[Entry]:
        """Empty if nothing on offer fits. An entry without a side may come back for a `side`: it holds both.

        Raises UnclearTarget where there is a choice.
        """
        broader = terms - LIKE_A_LESION | {"lesion"} if terms & LIKE_A_LESION else terms
        for asked in dict.fromkeys((terms, terms - self._region, broader)):
            # Beside "liver", the label "tumor" is a liver tumor.
            for each in filter(None, (asked, asked - self._only_organ if _has_head(asked) else asked)):
                if found := self._named(each, side, plural, said):
                    return found
        return []

    def _named(self, terms: Terms, side: str | None, plural: bool, said: str) -> list[Entry]:
        if found := self._sided([entry for entry in self.entries if entry.terms == terms], side, plural, said):
            if len({(entry.terms, entry.side) for entry in found}) == len(found):
                return found
            raise UnclearTarget(f"{said} fits several labels. Name one exactly.", _labels(found), "ambiguous")
        if found := self._whole(terms, side, plural, said):
            return found
        fitting = [entry for entry in self.entries if _fits(terms, entry.terms, plural)]
        if side:  # "the left ribs" does not ask for half of the sternum
            fitting = [entry for entry in fitting if entry.side or entry.is_paired]
        if len({entry.terms for entry in fitting}) > 1 and not plural:
            fitting = [entry for entry in fitting if not side or entry.side in (side, None)]
            if len({entry.terms for entry in fitting}) > 1:
                raise UnclearTarget(f"{said} fits several labels. Say which.", _labels(fitting), "ambiguous")
        kinds = dict.fromkeys(entry.terms for entry in fitting)
        each = [[entry for entry in fitting if entry.terms == kind] for kind in kinds]
        if plural and not side and len(kinds) > 1:
            return fitting
        return [entry for alike in each for entry in self._sided(alike, side, plural, said)]

    def _sided(self, entries: Sequence[Entry], side: str | None, plural: bool, said: str) -> list[Entry]:
        unsided = [entry for entry in entries if entry.side is None]
        if side:
            own_words = [each for each in unsided if not each.terms & vocabulary().kinds.keys()]
            both = [each for each in unsided if each.is_paired or each in own_words]
            return [entry for entry in entries if entry.side == side] or both
        if unsided or not entries:
            return unsided
        if plural and len({entry.side for entry in entries}) == len(SIDES):
            return list(entries)
        problem = "asks for both sides, and only one is on offer" if plural else "does not say which side"
        raise UnclearTarget(f"{said} {problem}. Name the patient's side.", _labels(entries), "side")

    def _whole(self, terms: Terms, side: str | None, plural: bool, said: str) -> list[Entry]:
        found: dict[str | None, list[Entry]] = {}
        for name, ways in vocabulary().wholes.items():
            (whole,) = entries_of(name)
            if whole.terms != terms or (side and whole.side not in (side, None)):
                continue
            for pieces in ([entries_of(piece)[0] for piece in listed(way)] for way in ways):
                offered = [[entry for entry in self.entries if entry.terms == piece.terms] for piece in pieces]
                parts = [
                    self._sided(entries, piece.side or whole.side or side, plural, said)
                    for piece, entries in zip(pieces, offered, strict=True)
                    if all(offered)
                ]
                if parts and all(parts):
                    found[whole.side] = [entry for part in parts for entry in part]
        entries = [entry for each in found.values() for entry in each]
        if entries and not side and None not in found and not (plural and len(found) == len(SIDES)):
            raise UnclearTarget(f"{said} does not say which side. Name the patient's side.", _labels(entries), "side")
        return entries


def _labels(entries: Iterable[Entry]) -> list[str]:
    return list(dict.fromkeys(entry.label for entry in entries))


def kind_of(term: str) -> str:
    is_number = term.lstrip("ctls").isdigit()
    return vocabulary().kinds.get(term, "number" if is_number else "finding" if term.endswith("oma") else "own")


def _has_head(terms: Terms) -> bool:
    """Whether they name a kind of thing that any organ may have."""
    return any(kind_of(term) in ("finding", "group", "part") for term in terms)


def _fits(asked: Terms, label: Terms, plural: bool) -> bool:
    """Whether a label whose name says more is still what was asked for: "lesion" and "skin lesion"."""
    members, covered = vocabulary().members, set[str]()
    if asked == {"organ"}:
        return not any(kind_of(term) == "finding" or term == "lesion" for term in label)
    for term in asked:
        if not (matching := label & {term, *members.get(term, ())}):
            return False
        covered |= matching
    allowed = {"position", "number"} if plural or asked & members.keys() else set()
    if _has_head(asked) or all(kind_of(term) == "number" for term in asked):
        allowed.add("structure")
    return all(kind_of(term) in allowed for term in label - covered)

"""Phrases that are clear on their own, but of which one may limit another."""

from collections.abc import Sequence
from itertools import permutations

from segbanana.language.naming import Naming
from segbanana.language.phrases import Phrase
from segbanana.language.task import quoted
from segbanana.language.tokens import TERMS

Named = tuple[Phrase, Naming]
_WORDS = (*TERMS, "unknown")


def doubt_between(named: Sequence[Named], phrases: Sequence[Phrase], request: str) -> str | None:
    """Why their labels cannot simply be added up. `phrases` also holds those that name nothing."""
    for one, other in permutations(named, 2):
        said = quoted(other[0].text(request))
        if _side_may_reach(one, other):
            return f"{said} may or may not be limited to a side. Give each structure its side, or say both."
        if _may_narrow(one, other, phrases) or _is_set_against(one, other):
            return f"{said} may be wanted, or only {quoted(one[0].text(request))}. Name only what you want."
    wanted = [(phrase, naming) for phrase, naming in named if not phrase.negated]
    asked = {piece for phrase, naming in wanted if _is_ordered(phrase, phrases) for piece in naming.pieces}
    for phrase, naming in wanted:
        if asked and not asked >= set(naming.pieces):
            return f"{quoted(phrase.text(request))} may or may not be wanted. Name only what you want."
    return None


def _is_ordered(phrase: Phrase, phrases: Sequence[Phrase]) -> bool:
    """Unlike the right kidney in "The right kidney is normal. Segment the left", whichever comes first."""
    if phrase.stated and not phrase.follows("ask", "and"):
        return False
    return any(each.follows("ask") and not each.follows("and") for each in phrases if _start(each) <= _start(phrase))


def _start(phrase: Phrase) -> int:
    return phrase.tokens[0].start


def _side_may_reach(sided: Named, other: Named) -> bool:
    """Forwards, as in "left ribs and lung"; or backwards, as in "kidneys and adrenals, not the left"."""
    (phrase, naming), (plain, its_naming) = sided, other
    has_sides = any(entry.is_paired or entry.side for entry in its_naming.entries)
    if not phrase.of("side") or not has_sides or plain.of("side", "both", "all") or plain.sentence != phrase.sentence:
        return False
    if len({entry.side for entry in its_naming.entries}) == 1 and its_naming.entries[0].side:
        return False
    trails = max(phrase.of(*_WORDS), key=lambda token: (token.start, token.kind != "side")).kind == "side"
    if _start(plain) > _start(phrase):
        return not trails and plain.negated == phrase.negated
    is_its_noun = {token.value for token in plain.of(*_WORDS)} <= {token.value for token in phrase.of(*_WORDS)}
    return trails and not is_its_noun and naming.source != "names"


def _may_narrow(later: Named, earlier: Named, phrases: Sequence[Phrase]) -> bool:
    """ "lungs, upper lobes only" and "LV (myocardium)", but not "all organs including the liver"."""
    (phrase, naming), (first, its_naming) = later, earlier
    ours, theirs = set(naming.pieces), set(its_naming.pieces)
    if phrase.negated or first.negated or phrase.follows("and") or _start(phrase) <= _start(first) or ours >= theirs:
        return False
    adjacent = not any(_start(first) < _start(each) < _start(phrase) for each in phrases)
    return bool(ours & theirs) or (adjacent and any(token.value in ("(", "[", ":") for token in phrase.after))


def _is_set_against(bare: Named, commented: Named) -> bool:
    """ "left kidney. The right kidney is normal", but not "The left kidney and the right kidney are normal"."""
    (phrase, naming), (other, its_naming) = bare, commented
    if phrase.negated or other.negated or max(phrase, other, key=_start).follows("and"):
        return False
    twins = {entry.terms for entry in naming.entries} == {entry.terms for entry in its_naming.entries}
    is_bare = not (phrase.stated or phrase.of("describes"))
    return twins and is_bare and other.stated and set(naming.pieces) != set(its_naming.pieces)

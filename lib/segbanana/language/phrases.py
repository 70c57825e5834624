"""The grammar of a request: its phrases, each with its side and whether it is wanted."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from segbanana.language.task import UnclearTarget, quoted
from segbanana.language.tokens import NOUNS, TERMS, Token

_CONTENT = (*TERMS, "unknown", "everything", "all", "both", "count", "describes", "surgery", "modality")
_EXTENT = re.compile(r"\b\d+\s*[cm]m\s+(?:of|margin|expansion)\b|(?:\+|\bplus|\bby)\s*[\d.]+\s*[cm]m\b", re.IGNORECASE)
_EXCEPTS = ("except", "except for", "apart from", "aside from", "other than", "save for", "with the exception of")
_BREAKS = ("and", "or", "comma", "bracket", "stop", "but", "not", "ask", "remark", "purpose", "that", "unwanted")


@dataclass
class Phrase:
    tokens: list[Token] = field(default_factory=list)
    after: list[Token] = field(default_factory=list)
    """The conjunctions, verbs and marks between the phrase before and this one."""
    sentence: int = 0
    negated: bool = False
    inherits: bool = False
    """Negated only because the phrase before is, as the spleen in "not the liver and spleen"."""
    remark: str = ""
    """`remark` or `purpose`, where it only comments on an earlier phrase."""
    described: bool = False
    """A description, as "the organ that stores urine"."""
    own: int | None = None
    """How many of the tokens were typed here. The others are borrowed from a neighbour."""
    affirmed: str = ""
    """The "too" or "yes" that follows it."""
    stated: bool = False
    """Something is said of it, as in "the left is small"."""

    def of(self, *kinds: str) -> list[Token]:
        return [token for token in self.tokens if token.kind in kinds]

    def follows(self, *kinds: str) -> bool:
        return any(token.kind in kinds for token in self.after)

    def text(self, request: str) -> str:
        typed = self.tokens[: self.own]
        borrowed = dict.fromkeys(request[each.start : each.end] for each in self.tokens[len(typed) :])
        return " ".join([request[typed[0].start : typed[-1].end], *borrowed])

    @property
    def names_something(self) -> bool:
        return bool(self.of(*TERMS, "everything", "all"))

    @property
    def plural(self) -> bool:
        return bool(self.of("all", "both", "count")) or any(token.plural for token in self.tokens)


def phrases_of(request: str, tokens: Sequence[Token]) -> list[Phrase]:
    """Raises UnclearTarget where a side or a negation could be read in two ways."""
    if extent := _EXTENT.search(request):
        raise UnclearTarget(f"{quoted(extent[0])} asks for more or less than a label. Name whole labels.")
    phrases = _cut(request, tokens)
    _mark_remarks(phrases)
    _mark_negation(request, phrases)
    phrases = [each for each in phrases if each.tokens and not each.of("surgery")]
    for phrase in phrases[1:]:
        # "kidneys, the left is small" may only comment on them.
        if phrase.stated and not phrase.negated and {token.kind for token in phrase.of(*TERMS, "unknown")} == {"side"}:
            raise UnclearTarget(f"{quoted(phrase.text(request))} may or may not limit it to a side. Say which.")
    for number, (phrase, following) in enumerate(pairwise(phrases)):
        if following.follows("or") and phrase.of(*TERMS) and not (following.negated or following.remark):
            raise UnclearTarget('"or" leaves the choice open. Name what you want.')
        # "both kidney and spleen" is not both kidneys, but "liver, both kidneys and spleen" is.
        inside = number and phrases[number - 1].of(*NOUNS) and any(token.plural for token in phrase.tokens)
        if following.follows("and") and not following.negated and not inside:
            phrase.tokens = [token for token in phrase.tokens if token.kind != "both"] or phrase.tokens
    return completed(phrases)


def _cut(request: str, tokens: Sequence[Token]) -> list[Phrase]:
    """The last phrase may hold nothing but what it comes `after`."""
    phrases = [Phrase()]
    for token in tokens:
        last, typed = phrases[-1], quoted(request[token.start : token.end])
        if token.kind == "symbol":
            # A dash between spaces is a comma. Any other symbol may be meant as "not".
            spaced = token.value in "-–—" and request[token.end : token.end + 1].isspace()
            token = replace(token, kind="comma" if spaced else "unsure")
        in_remark = last.follows("remark", "purpose") and len(phrases) > 1
        if last.described and token.kind not in ("stop", "comma", "and", "but"):
            if token.kind in ("side", "not", "unwanted", "unsure"):
                raise UnclearTarget(f"{typed} in a description could be read in two ways. Name the structure.")
            last.tokens.append(replace(token, kind="description"))
        elif token.kind == "unsure" or (token.kind == "near" and not in_remark):
            raise UnclearTarget(f"{typed} leaves open what, or which side, is meant. Name it, with the patient's side.")
        elif token.kind == "that" and last.tokens and len(last.of("group")) == len(last.of(*NOUNS)) == 1:
            last.described = True
        elif token.kind in _BREAKS:
            if last.tokens:
                last.stated = token.kind == "remark"
                phrases.append(last := Phrase(sentence=last.sentence))
            last.after.append(token)
            last.sentence += token.kind == "stop"
        elif token.kind == "affirms":
            answers = not last.tokens and [each.value for each in last.after] == [":"]  # "liver: yes"
            phrases[-2:][0 if answers else -1].affirmed = token.value
        elif token.kind == "side" and _is_idiom(request, token, last):
            raise UnclearTarget(f"{typed} may not be a side here. Put the side before the structure.")
        elif token.kind in _CONTENT:
            last.tokens.append(token)
    return phrases


def _is_idiom(request: str, side: Token, phrase: Phrase) -> bool:
    """ "get the kidney right", "only the kidneys left"."""
    verbs = {"right": ("get",), "left": ("only", "just")}[side.value]
    if not phrase.of(*NOUNS) or not any(token.value in verbs for token in phrase.after):
        return False
    return request[phrase.tokens[-1].end : side.end].casefold().lstrip() == side.value


def _mark_remarks(phrases: Sequence[Phrase]) -> None:
    subject, remark = False, ""
    for phrase in phrases:
        opened = False
        for token in phrase.after:
            if token.kind == "stop":
                subject, remark, opened = False, "", False
            elif token.kind == "ask" and not (opened and remark == "purpose"):
                remark, opened = "", False
            elif token.kind in ("remark", "purpose", "that") and subject:
                remark, opened = "purpose" if "purpose" in (token.kind, opened and remark) else "remark", True
        # "The liver is large and the spleen is small" has a second subject.
        if not opened and phrase.of(*NOUNS, "side") and not phrase.follows("or"):
            remark = ""
        phrase.remark, subject = remark, subject or (phrase.names_something and not phrase.of("surgery"))


def _mark_negation(request: str, phrases: Sequence[Phrase]) -> None:
    before: list[Phrase] = []
    for phrase, following in zip(phrases, [*phrases[1:], Phrase()], strict=True):
        pending: Token | None = None
        running = bool(before) and before[-1].negated
        for token in (*phrase.after, *([] if phrase.tokens else [Token("stop", "", 0, 0)])):
            ends = token.kind in ("stop", "comma", "bracket", "but", "and")
            if token.kind == "unwanted" or (pending and ends and token.value != ":"):  # "spleen: no"
                if token.kind == "unwanted" and pending:
                    raise UnclearTarget("two negations meet. Name what you want.")
                _negate_backwards(request, pending or token, before, phrase)
                pending, running = None, False
            elif token.kind == "not":
                if pending and token.value != "no":
                    raise UnclearTarget("two negations meet. Name what you want.")
                pending = token
            elif token.kind in ("stop", "but", "ask") or (token.kind == "bracket" and token.value in ")]"):
                running = False
            elif token.kind == "purpose":
                running = running and not before[-1].names_something  # "don't bother to segment"
        if before and before[-1].negated and not before[-1].of(*TERMS, "describes", "surgery"):
            # "don't bother to segment the liver": the negation has not met its noun yet.
            running = running or not phrase.follows("stop", "comma", "but")
        # "Everything but the liver", but "small but normal" and "not this but that".
        excepts = phrase.follows("but") and not pending and not phrase.follows("ask", "and") and bool(before)
        excepts = excepts and before[-1].plural | bool(before[-1].of("everything")) and not before[-1].negated
        if excepts and phrase.names_something and not _is_exception(phrase, following):
            raise UnclearTarget(f'{quoted(phrase.text(request))} may be wanted or ruled out. Say "except" or "only".')
        # "spleen no liver yes" and "The kidneys are normal except the left".
        if ((pending or running) and phrase.affirmed == "yes") or _limits_a_description(pending, before):
            raise UnclearTarget(f"{quoted(phrase.text(request))} may be wanted or ruled out. Name what you want.")
        if pending and running and pending.value not in ("nor", "no", "not") and not phrase.follows("comma", "and"):
            raise UnclearTarget("two negations meet. Name what you want.")
        phrase.negated = bool(pending or running or excepts)
        phrase.inherits = running and not pending and not phrase.follows("or")
        if phrase.negated and phrase.of("modality") and not phrase.of(*TERMS):
            phrase.tokens = [token for token in phrase.tokens if token.kind != "modality"]
        before.append(phrase)


def _is_exception(phrase: Phrase, following: Phrase) -> bool:
    """Unlike "kidneys but left only", "kidneys but the liver too" and "kidneys, though the left is small"."""
    goes_on = phrase.stated or phrase.affirmed or any(token.kind == "ask" for token in following.after[:1])
    return any(token.value == "but" for token in phrase.after) and not (goes_on or phrase.of("describes"))


def _limits_a_description(negation: Token | None, before: Sequence[Phrase]) -> bool:
    described = any(token.kind == "describes" for each in before[-1:] for token in each.tokens[-1:])
    return bool(negation and described and negation.value in _EXCEPTS)


def _negate_backwards(request: str, token: Token, before: Sequence[Phrase], phrase: Phrase) -> None:
    """ "liver and spleen are not needed": back to the last comma, bracket or "but"."""
    reached = []
    for earlier in reversed(before):
        reached.append(earlier)
        if not earlier.follows("and", "or", "remark") or earlier.follows("comma", "stop", "bracket", "but"):
            break
    apart = ("but", "and", *(("comma",) if token.kind == "not" else ()))  # "left, no, right" corrects itself
    stray = any(each.kind in apart and each.start < token.start for each in phrase.after)
    if stray or not any(each.names_something for each in reached) or any(each.negated for each in reached):
        raise UnclearTarget(f"it is unclear what {quoted(request[token.start : token.end])} rules out. Name it.")
    for earlier in reached:
        earlier.negated = True


def completed(phrases: Sequence[Phrase]) -> list[Phrase]:
    """Give its noun to a phrase that lacks one: "left and right kidney", "kidney, left", "ribs, not the fourth"."""
    whole: list[Phrase] = []
    for number, phrase in enumerate(phrases):
        terms, phrase.own = phrase.of(*TERMS), len(phrase.tokens)
        if terms and terms[-1].adjective and terms[-1].kind == "structure":  # "hepatic and portal veins"
            following = [token for each in phrases[number + 1 :] for token in each.of(*TERMS)]
            head = next((token for token in following if token.kind in ("group", "finding", "part")), None)
            phrase = replace(
                phrase, tokens=[*phrase.tokens, *([head] if head and _listed(phrases, number, head) else [])]
            )
        if not terms or phrase.of(*NOUNS, "everything", "unknown") or (phrase.remark and not phrase.negated):
            whole.append(phrase)
            continue
        kinds = {token.kind for token in terms}
        last = next((each for each in reversed(whole) if each.of(*NOUNS, "unknown") and not each.remark), None)
        if shared := _shared(terms[0], phrase, phrases[number + 1 :]):
            phrase = replace(phrase, tokens=[*phrase.tokens, *shared])
        elif last and phrase.sentence - last.sentence <= any(token.value == ":" for token in phrase.after):
            alike = phrase.negated == last.negated or phrase.inherits
            if alike and "part" not in kinds and not last.of(*kinds) and not phrase.follows("and"):
                last.tokens += terms
                continue
            if not alike or "part" not in kinds:
                kept = [token for token in last.of(*TERMS, "unknown") if token.kind not in kinds]
                phrase = replace(phrase, tokens=[*phrase.tokens, *kept])
        whole.append(phrase)
    return whole


def _listed(phrases: Sequence[Phrase], number: int, head: Token) -> bool:
    """Whether only "and" and commas lie between a phrase and the one that holds `head`."""
    for each in phrases[number + 1 :]:
        if any(token.kind not in ("and", "comma") for token in each.after):
            break
        if head in each.tokens:
            return True
    return False


def _shared(first: Token, phrase: Phrase, following: Sequence[Phrase]) -> list[Token]:
    """What the next phrase with a noun holds after its own counterpart of `first`."""
    for each in following:
        if not each.follows("and", "comma") or each.follows("stop", "not") or each.negated != phrase.negated:
            break
        terms = each.of(*TERMS, "unknown")
        if each.of(*NOUNS, "unknown"):
            parallel = each.follows("and") and (terms[0].kind == "side") == (first.kind == "side")
            return terms[1:] if parallel else []
    return []

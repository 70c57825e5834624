"""Which labels one phrase names: by a skill, by the vocabulary, by the text model, or as Gemini read it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from segbanana.imaging.labels import name_key
from segbanana.language.embedding import Embedding
from segbanana.language.offer import Entry, Offer, entries_of, kind_of, terms_of
from segbanana.language.phrases import Phrase
from segbanana.language.skills import Bank, Skill
from segbanana.language.task import Reason, UnclearTarget, quoted
from segbanana.language.tokens import NOUNS, TERMS
from segbanana.language.vocabulary import SIDES, vocabulary

SAME_WORDING = 0.9
"""The cosine from which a phrase is a skill's alias in other words."""
Piece = tuple[Entry, str | None]
"""An entry, or one side of an entry that holds both."""


@dataclass(frozen=True)
class Naming:
    entries: tuple[Entry, ...]
    side: str | None = None
    """As the request states it."""
    source: str = "vocabulary"
    how: str = ""
    skill: str = ""

    @property
    def pieces(self) -> list[Piece]:
        return [
            (entry, half)
            for entry in self.entries
            for half in ([None] if entry.side else [self.side] if self.side else SIDES)
        ]


def stated_side(phrase: Phrase, request: str) -> str | None:
    sides = {token.value for token in phrase.of("side")}
    if len(sides) > 1:
        raise UnclearTarget(f"{quoted(phrase.text(request))} names both sides. Put a comma between structures.")
    return next(iter(sides), None)


def alias_of(phrase: Phrase, request: str) -> str:
    """A phrase as a skill's trigger: without its side, which no skill may decide."""
    tokens = phrase.of(*TERMS, "unknown", "description", "describes")
    spans = dict.fromkeys((token.start, token.end) for token in tokens if token.kind != "side")
    return name_key(" ".join(request[start:end] for start, end in spans))


@dataclass(frozen=True)
class Namer:
    request: str
    offer: Offer
    bank: Bank
    embedding: Embedding | None

    def name(self, phrase: Phrase) -> Naming:
        """Raises UnclearTarget."""
        try:
            naming = self.by_vocabulary(phrase)
        except UnclearTarget as question:
            if question.reason not in ("side", "wording") and (
                found := self._by_skill(phrase, loosely=True) or self._by_model(phrase)
            ):
                return found
            raise self._with_stale_skill(phrase, question) from None
        # A site's own use of a word wins over the vocabulary's, but never over a label's name.
        return naming if naming.source == "names" else self._by_skill(phrase, loosely=False) or naming

    def by_vocabulary(self, phrase: Phrase) -> Naming:
        offer, text = self.offer, phrase.text(self.request)
        said, terms = quoted(text), terms_of(phrase.tokens)
        if phrase.of("label") and len(terms) == 1:
            text = phrase.of("label")[0].value
        if exact := [entry for entry in offer.entries if name_key(entry.label) == name_key(text)]:
            return Naming(tuple(exact), source="names")
        stated_side(phrase, self.request)
        side, terms = next((side for side in SIDES if side in terms), None), terms - set(SIDES)
        if phrase.of("unknown") or phrase.described:
            raise UnclearTarget(f"{said} is not understood. Name a label.", offer.nearest_first(text, terms), "unknown")
        if not terms and phrase.of("everything", "all"):
            entries = [entry for entry in offer.entries if not side or entry.side == side]
        else:
            entries = offer.named(terms, side, phrase.plural or bool(phrase.of("everything")), said)
        if not entries:
            related = any(entry.terms & terms for entry in offer.entries) or not phrase.of("structure", "finding")
            reason: Reason = "part" if related else "absent"
            raise UnclearTarget(f"{said} is not among the labels on offer.", offer.nearest_first(text, terms), reason)
        labels = list(dict.fromkeys(entry.label for entry in entries))
        if any(int(count.value) != len(labels) for count in phrase.of("count")) and len(labels) > 1:
            raise UnclearTarget(f"{said} fits {len(labels)} labels. Name them.", labels, "ambiguous")
        if not phrase.of("structure", "finding", "own", "label") and self._may_mean_others(phrase, entries, side):
            problem = f"{said} does not say which of them. Name them."
            raise UnclearTarget(problem, offer.nearest_first(text, terms), "ambiguous")
        mended = [f"{quoted(self.request[t.start : t.end])} as {t.value}" for t in phrase.tokens if t.mended]
        return Naming(tuple(entries), side, how=f"reading {', '.join(mended)}" if mended else "")

    def _with_stale_skill(self, phrase: Phrase, question: UnclearTarget) -> UnclearTarget:
        """Names the cause, where a skill's label was mistyped or has been renamed since."""
        alias, known = alias_of(phrase, self.request), set(map(name_key, self.offer.labels))
        for skill in self.bank.skills if question.reason == "unknown" else ():
            lacking = [label for label in skill.labels if name_key(label) not in known]
            if lacking and skill.is_used and skill.answers_to(alias):
                problem = f"by a skill, {quoted(alias)} means {quoted(lacking[0])}, which is not on offer."
                return UnclearTarget(problem, question.candidates, question.reason)
        return question

    def _may_mean_others(self, phrase: Phrase, entries: Sequence[Entry], side: str | None) -> bool:
        """For a mere group: names do not say which are "enlarged organs", "paired organs" or "left-sided organs"."""
        if side and terms_of(phrase.tokens) <= {side, "organ"}:
            unsided = [entry for entry in self.offer.entries if not entry.side and entry not in entries]
            if any(entry.is_paired or entry.terms & vocabulary().lopsided for entry in unsided):
                return True
        in_pairs = any(token.value not in ("all", "every", "each") for token in phrase.of("all", "both"))
        if in_pairs and len(entries) > len(SIDES) and not all(entry.side or entry.is_paired for entry in entries):
            return True
        return bool(phrase.of("describes")) and len({entry.terms for entry in entries}) > 1

    def as_labels(
        self, phrase: Phrase, names: Sequence[str], *, new: bool = False, exact: bool = True
    ) -> Naming | None:
        """`names` are someone else's answer, so the side is still the request's. `new` allows any name.

        They may stand for both sides only if they are the answer to these `exact` words.
        """
        side, said = stated_side(phrase, self.request), quoted(phrase.text(self.request))
        known = {name_key(label): label for label in self.offer.labels}
        given = [entry for name in names for entry in entries_of(known.get(name_key(name), name))]
        found: list[Entry] = []
        for entry in given:
            if side and entry.side not in (side, None) and not entry.is_paired:
                raise UnclearTarget(f"{said} was read as {entry.label}, the other side.", self.offer.labels, "side")
            both = exact and {other.side for other in given if other.terms == entry.terms} >= set(SIDES)
            if not (entry.is_paired or side) and name_key(entry.label) in known:
                found.append(entry)
            elif offered := self.offer.named(entry.terms, side, phrase.plural or both, said):
                found += offered
            elif new:
                found += _new_entries(entry, side, phrase.plural or both, said)
            else:
                return None
        return Naming(tuple(dict.fromkeys(found)), side) if found else None

    def _by_skill(self, phrase: Phrase, *, loosely: bool) -> Naming | None:
        if not (alias := alias_of(phrase, self.request)):
            return None
        usable = self.bank.model_copy(update={"skills": [each for each in self.bank.skills if each.is_used]})
        found: list[tuple[Skill, str]] = [
            (skill, own)
            for skill in usable.skills
            for own in skill.aliases
            if self._triggers(phrase, alias, own, skill, loosely)
        ]
        if not found and loosely and self.embedding and phrase.of("unknown", "description"):
            near = usable.retrieve(alias, self.embedding.similarities)
            found = [(s, own) for s, own, score in near if score >= SAME_WORDING and self._agrees(phrase, own)]
        # "niere" is one edit from "nieren", and must not get both sides from it.
        named = [
            (naming, own)
            for skill, own in found
            if (naming := self.as_labels(phrase, skill.labels, exact=self._triggers(phrase, alias, own, skill, False)))
        ]
        if len({frozenset(naming.entries) for naming, _ in named}) > 1:
            labels = dict.fromkeys(entry.label for naming, _ in named for entry in naming.entries)
            raise UnclearTarget(f"the skills disagree on {quoted(alias)}. Remove one.", list(labels), "ambiguous")
        for naming, own in named:
            return replace(naming, source="skill", how=f"by the skill {quoted(own)}", skill=own)
        return None

    def _triggers(self, phrase: Phrase, alias: str, own: str, skill: Skill, loosely: bool) -> bool:
        # An alias that was typed into the file may hold "the", or capitals.
        if alias == alias_of(Phrase(self.offer.lexicon.read(own)), own) or alias == name_key(own):
            sides = {token.value for token in self.offer.lexicon.read(own) if token.kind == "side"}
            return not sides or sides == {token.value for token in phrase.of("side")}
        return loosely and skill.model_copy(update={"aliases": [own]}).answers_to(alias) and self._agrees(phrase, own)

    def _agrees(self, phrase: Phrase, alias: str) -> bool:
        """ "upper pole" and "lower pole" embed alike, so the known terms must be the same."""
        words = (alias_of(phrase, self.request), alias)
        ours, theirs = ({t.value for t in self.offer.lexicon.read(each) if t.kind in TERMS} for each in words)
        return ours == theirs

    def _by_model(self, phrase: Phrase) -> Naming | None:
        unknown, nouns = phrase.of("unknown"), phrase.of(*NOUNS)
        if not self.embedding or not (unknown or phrase.described):
            return None
        if nouns and not phrase.described:
            # A word after the noun is the head of the phrase, as in "liver sarcoid".
            if not all(each.end <= nouns[-1].start and self.embedding.only_describes(each.value) for each in unknown):
                return None
            naming = self.by_vocabulary(replace(phrase, tokens=[t for t in phrase.tokens if t.kind != "unknown"]))
            words = ", ".join(quoted(each.value) for each in unknown)
            return replace(naming, source="text model", how=f"taking {words} as a mere description")
        text = phrase.text(self.request) if phrase.described else alias_of(phrase, self.request)
        if phrase.of("part", "position", "number") or not (
            nearest := self.embedding.structure(text, described=phrase.described)
        ):
            return None
        term, similarity = nearest
        found = self.as_labels(phrase, [term]) if kind_of(term) in ("structure", "group") else None
        return found and replace(found, source="text model", how=f"as it is most like {term} (cosine {similarity:.2f})")


def _new_entries(entry: Entry, side: str | None, plural: bool, said: str) -> list[Entry]:
    """For an engine that needs no example. The name gets the request's side, and no other."""
    bare = " ".join(word for word in entry.label.split() if word.casefold() not in SIDES)
    if entry.side and entries_of(bare)[0].side:  # the side hides in an abbreviation
        bare = " ".join(sorted(entry.terms))
    if side or (plural and (entry.is_paired or entry.side)):
        return [Entry(f"{each} {bare}", entry.terms, each) for each in ([side] if side else SIDES)]
    if entry.is_paired or entry.side:
        raise UnclearTarget(f"{said} does not say which side.", [f"{each} {bare}" for each in SIDES], "side")
    return [entry]

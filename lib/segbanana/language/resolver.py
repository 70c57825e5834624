"""From free text to a task. Where it could mean two things, it raises UnclearTarget rather than choose."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from segbanana.language.embedding import Embedding
from segbanana.language.naming import Namer, Naming, Piece, alias_of, stated_side
from segbanana.language.offer import Entry, Offer, terms_of
from segbanana.language.phrases import Phrase, phrases_of
from segbanana.language.reach import doubt_between
from segbanana.language.remarks import passed_over
from segbanana.language.skills import Bank, read_bank
from segbanana.language.task import Resolution, Task, UnclearTarget, quoted
from segbanana.language.tokens import NOUNS, TERMS
from segbanana.language.viewing import Scan, take_window
from segbanana.language.vocabulary import SIDES, vocabulary

LONGEST_REQUEST = 2000


@dataclass(frozen=True)
class Opinion:
    """A hosted model's reading of one phrase."""

    names: Sequence[str]
    side: str | None
    wanted: bool


class Resolver:
    """One request. Its grammar is checked when it is made."""

    def __init__(
        self, request: str, labels: Sequence[str], scan: Scan, bank: Bank | None = None, text: Embedding | None = None
    ) -> None:
        if len(request) > LONGEST_REQUEST:
            raise UnclearTarget(f"it is longer than {LONGEST_REQUEST} characters. Keep the sentence that matters.")
        self.request, self.offer, self._scan = request, Offer(labels, scan.hint), scan
        self.namer = Namer(request, self.offer, bank or read_bank(), text)
        try:
            rest, self._window = take_window(request, scan)
            self._all = phrases_of(request, self.offer.lexicon.read(rest))
            named = [token.value for each in self._all if not each.negated for token in each.of("modality")]
            self._modality = scan.checked_modality(named)
            self.phrases = [each for number, each in enumerate(self._all) if self._is_asked(number)]
            """Those that ask for something, or rule it out."""
            for phrase in self.phrases:
                stated_side(phrase, request)
        except UnclearTarget as question:
            raise UnclearTarget(question.problem, self.offer.nearest_first(request), question.reason) from None

    def resolve(self, opinions: Mapping[int, Opinion] | None = None, *, hosted: bool = False) -> Resolution:
        """`opinions` are by the index in `phrases`. With `hosted`, a structure need not be on offer."""
        named = [
            (phrase, naming)
            for number, phrase in enumerate(self.phrases)
            if (naming := self._name(phrase, (opinions or {}).get(number), hosted))
        ]
        wanted = {piece: None for phrase, naming in named if not phrase.negated for piece in naming.pieces}
        positives = [phrase for phrase, _ in named if not phrase.negated]
        if len(positives) > 1 and any(not each.of(*TERMS, "unknown") for each in positives):
            raise self._question("it asks for everything, and for more. Say what to leave out.")
        if doubt := doubt_between(named, self._all, self.request):
            raise self._question(doubt)
        excluded: list[str] = []
        for phrase, naming in named:
            if phrase.negated:
                if phrase.inherits and not wanted.keys() & set(naming.pieces) and wanted:
                    raise self._question(f"{self._said(phrase)} may be wanted or ruled out. Put what you want first.")
                wanted = {piece: None for piece in wanted if piece not in naming.pieces}
                excluded += [entry.label for entry in naming.entries]
        for phrase in self._unnamed(named):
            gone = self._among(phrase, [entry for entry, _ in wanted])
            wanted = {piece: None for piece in wanted if piece[0] not in gone}
            excluded += [entry.label for entry in gone]
        if not wanted:
            raise self._question("it names nothing to segment. Name what you want.")
        task = self._task(list(wanted), excluded)
        rationale = [self._explained(phrase, naming) for phrase, naming in named]
        rationale += [f"{self._said(each)} is left out." for each in self._unnamed(named)]
        rationale += passed_over(self._all, self.phrases, task, self.namer)
        rationale += [
            f"{label} holds both sides, so its {task.sides[label]} one is kept by position. The critic judges both."
            for label in task.halved
        ]
        if self._window:
            rationale.append(f"The window is {self._window.low:g} to {self._window.high:g} HU, as asked.")
        evidence = (*self._scan.evidence, f"The labels on offer are: {', '.join(self.offer.labels) or 'none'}.")
        sources = dict.fromkeys("vocabulary" if naming.source == "names" else naming.source for _, naming in named)
        skills = dict.fromkeys(naming.skill for _, naming in named if naming.skill)
        return Resolution(task, evidence, tuple(rationale), tuple(sources), tuple(skills))

    def _is_asked(self, number: int) -> bool:
        """Unknown words are a structure if they stand in a list, or alone. Before a verb or a colon they introduce."""
        phrase, following = self._all[number], self._all[number + 1 : number + 2]
        if phrase.remark:
            return phrase.negated and bool(phrase.of(*NOUNS))
        if phrase.of(*TERMS, "everything") or not phrase.of("unknown"):
            return phrase.names_something
        others = [each for each in self._all if each.names_something and not each.remark]
        introduces = any(
            each.follows("purpose", "remark", "ask") and not each.follows("and", "comma") for each in following
        )
        return not others or (any(each.sentence == phrase.sentence for each in others) and not introduces)

    def _name(self, phrase: Phrase, opinion: Opinion | None, hosted: bool) -> Naming | None:
        """None for something that is ruled out and was never on offer."""
        said = self._said(phrase)
        if opinion and opinion.wanted == phrase.negated:
            raise self._question(f"Gemini and the rules disagree on whether {said} is wanted. Say it more simply.")
        if opinion and opinion.side not in (side := stated_side(phrase, self.request), None) and side:
            raise self._question(f"Gemini and the rules disagree on the side of {said}. Say it more simply.")
        try:
            naming = self.namer.name(phrase)
        except UnclearTarget as question:
            if hosted and question.reason in ("unknown", "part", "absent") and not phrase.negated:
                names = opinion.names if opinion else [alias_of(phrase, self.request)]
                if found := self.namer.as_labels(phrase, names, new=True):
                    return replace(found, source="gemini", how="as Gemini read it")
            if phrase.negated and self._is_nothing_to_remove(phrase, question):
                return None
            raise
        second = opinion and opinion.names and self.namer.as_labels(phrase, opinion.names, new=True)
        if second and not set(second.entries) & set(naming.entries):
            labels = [entry.label for entry in (*naming.entries, *second.entries)]
            raise UnclearTarget(f"Gemini and the vocabulary read {said} differently.", labels, "ambiguous")
        return naming

    def _is_nothing_to_remove(self, phrase: Phrase, question: UnclearTarget) -> bool:
        """ "liver without its tumour" cannot be done. "Fatty liver without tumour" only says that there is none."""
        if phrase.inherits and not phrase.remark:
            return False
        if _is_finding(phrase):
            reports = any(each.remark or each.of("describes") for each in self._all)
            return reports or any(token.value == "no" for token in phrase.after)
        return question.reason == "absent"

    def _among(self, phrase: Phrase, wanted: Sequence[Entry]) -> list[Entry]:
        """Those of a hosted engine's new names that a phrase rules out. A mask cannot lose a mere piece."""
        terms, side = terms_of(phrase.tokens) - set(SIDES), stated_side(phrase, self.request)
        for entry in () if _is_finding(phrase) else wanted:
            inside = {*entry.terms, *(piece for term in entry.terms for piece in vocabulary().contains.get(term, ()))}
            if terms & inside and (terms != entry.terms or bool(side) != bool(entry.side)):
                raise self._question(f"{self._said(phrase)} cannot be taken out of {entry.label}. Name what you want.")
        return [entry for entry in wanted if (entry.terms, entry.side) == (terms, side)]

    def _unnamed(self, named: Sequence[tuple[Phrase, Naming]]) -> list[Phrase]:
        return [each for each in self.phrases if not any(each is phrase for phrase, _ in named)]

    def _task(self, wanted: Sequence[Piece], excluded: Sequence[str]) -> Task:
        labels = list(dict.fromkeys(entry.label for entry, _ in wanted))
        sides, halved = {}, []
        for label in labels:
            entries = {entry for entry, _ in wanted if entry.label == label}
            halves = [{half for each, half in wanted if each == entry} for entry in entries]
            whole = {entry for entry in self.offer.entries if entry.label == label} or entries
            if entries != whole or any(each != halves[0] for each in halves):
                raise UnclearTarget(f"it names a part of the label {label}. Name all of it.", [label], "part")
            if len(halves[0]) == 1 and (half := halves[0].pop()):
                sides[label] = half
                halved.append(label)
            elif len(named := {entry.side for entry in entries}) == 1 and (side := named.pop()):
                sides[label] = side
        left_out = tuple(label for label in dict.fromkeys(excluded) if label not in labels)
        return Task(tuple(labels), left_out, sides, tuple(halved), self._modality, self._window)

    def _explained(self, phrase: Phrase, naming: Naming) -> str:
        half = f"the {naming.side} side of " if naming.side else ""
        labels = ", ".join(dict.fromkeys(("" if entry.side else half) + entry.label for entry in naming.entries))
        verb = "rules out" if phrase.negated else "means"
        return f"{self._said(phrase)} {verb} {labels}{', ' if naming.how else ''}{naming.how}."

    def _said(self, phrase: Phrase) -> str:
        return quoted(phrase.text(self.request))

    def _question(self, problem: str) -> UnclearTarget:
        return UnclearTarget(problem, self.offer.nearest_first(self.request))


def _is_finding(phrase: Phrase) -> bool:
    """Also the "wall thickening" of a remark, which names a part only to describe it."""
    lesion = any(token.value == "lesion" for token in phrase.tokens)
    return bool(lesion or phrase.of("finding") or (phrase.remark and phrase.of("describes")))

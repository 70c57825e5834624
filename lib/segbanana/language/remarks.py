"""The phrases of a request that ask for nothing, such as the rest of a sentence from a report."""

from collections.abc import Sequence

from segbanana.language.naming import Namer
from segbanana.language.phrases import Phrase
from segbanana.language.task import Task, UnclearTarget, quoted
from segbanana.language.tokens import NOUNS, TERMS


def passed_over(phrases: Sequence[Phrase], asked: Sequence[Phrase], task: Task, namer: Namer) -> list[str]:
    """A line for the rationale. Raises UnclearTarget if a remark may be asking for more, or for less."""
    remarks = [each for each in phrases if not any(each is phrase for phrase in asked)]
    several = sum(not each.negated for each in asked) > 1
    for phrase in remarks:
        if doubt := _doubt(phrase, task, namer, several):
            problem = f"{quoted(phrase.text(namer.request))} {doubt}. Name only what you want."
            raise UnclearTarget(problem, namer.offer.nearest_first(namer.request))
    passed = [quoted(each.text(namer.request)) for each in remarks if each.of(*TERMS, "unknown")]
    return [f"Taken as remarks: {', '.join(passed)}."] if passed else []


def _doubt(phrase: Phrase, task: Task, namer: Namer, several: bool) -> str | None:
    sides, unknown = {token.value for token in phrase.of("side")}, phrase.of("unknown")
    if sides and (len(sides) > 1 or sides != set(task.sides.values())):
        return "may or may not limit it to a side"
    if phrase.of("number") and any(token.value == "to" for token in phrase.after):
        return "may end a range, whose labels must be listed"
    if phrase.of(*NOUNS):
        try:
            more = not {entry.label for entry in namer.by_vocabulary(phrase).entries} <= set(task.labels)
        except UnclearTarget as question:
            more = phrase.remark != "purpose" or question.reason == "side"
        if more:
            return "may or may not be wanted"
    if unknown and several and phrase.remark == "remark":
        return "may rule something out"
    text = namer.embedding
    if text and any(text.may_matter(word.value, as_structure=not phrase.remark) for word in unknown):
        return "is not understood"
    return None

"""What one episode, a wording and the labels that it meant, teaches the skill bank."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from segbanana.language.embedding import Embedding
from segbanana.language.naming import alias_of
from segbanana.language.phrases import Phrase
from segbanana.language.resolver import Resolver
from segbanana.language.skills import GOOD_DICE, LONGEST_ALIAS, Bank, Skill, read_bank
from segbanana.language.task import Resolution, UnclearTarget
from segbanana.language.viewing import Scan


@dataclass(frozen=True)
class Episode:
    request: str
    offered: Sequence[str]
    scan: Scan
    meant: Sequence[str]
    dice: Callable[[Sequence[str]], float]
    """Of the masks of some labels, against a person's labels of what was meant."""
    source: str
    """The supports or the submitted case that hold those labels."""
    trusted: bool = True


def learn(bank: Bank, episode: Episode, text: Embedding | None = None) -> str:
    """Change the bank, and say what happened."""
    raw, now = _answer(episode, read_bank(), text), _answer(episode, bank, text)
    if _is_meant(now, episode) and now and not now.skills:
        return "It is understood without a skill."
    if now and now.skills and not _is_meant(now, episode):
        loss = max(episode.dice(episode.meant) - episode.dice(now.task.labels), 0)
        for alias in now.skills:
            bank.score(alias, -loss, episode.source, f"it gave other labels, and lost {loss:.2f}")
    if _is_meant(raw, episode):
        return "It is understood without a skill."
    alone = ((each, Bank(version=1, skills=[each])) for each in _skills_to_try(episode))
    if not (skill := next((each for each, only in alone if _is_meant(_answer(episode, only, text), episode)), None)):
        return "Nothing was learned: a skill renames one phrase, and never settles a side or a negation."
    good, bare = episode.dice(episode.meant), episode.dice(raw.task.labels) if raw else 0
    if good < GOOD_DICE or good <= bare:
        return f"Nothing was learned: Dice is {good:.2f}, and must reach {GOOD_DICE} and beat the bare request."
    audit = f"Dice {good:.2f}, against {bare:.2f} without it"
    learned = {"gain": round(good - bare, 3), "trusted": episode.trusted, "source": episode.source, "audit": audit}
    bank.credit(skill.model_copy(update=learned))
    return f"Learned that {skill.aliases[0]} means {', '.join(skill.labels)}: {audit}."


def why_unused(wording: str, meant: Sequence[str], offered: Sequence[str], bank: Bank) -> str | None:
    """What a wording gets, if that is not its skill's labels: a skill renames one phrase, and settles no side."""
    try:
        labels = Resolver(wording, offered, Scan(), bank).resolve().task.labels
    except UnclearTarget as question:
        return f"gets a question: {question.problem}"
    return None if set(labels) == set(meant) else f"means {', '.join(labels)}."


def _answer(episode: Episode, bank: Bank, text: Embedding | None) -> Resolution | None:
    try:
        return Resolver(episode.request, episode.offered, episode.scan, bank, text).resolve()
    except UnclearTarget:
        return None


def _is_meant(resolution: Resolution | None, episode: Episode) -> bool:
    return resolution is not None and set(resolution.task.labels) == set(episode.meant)


def _skills_to_try(episode: Episode) -> Iterator[Skill]:
    """For each phrase: it means what the others leave over."""
    try:
        resolver = Resolver(episode.request, episode.offered, episode.scan)
    except UnclearTarget:
        return
    phrases = [phrase for phrase in resolver.phrases if not phrase.negated]
    for phrase in phrases:
        others: set[str] = set()
        for other in (each for each in phrases if each is not phrase):
            with suppress(UnclearTarget):
                others |= {entry.label for entry in resolver.namer.by_vocabulary(other).entries}
        alias, labels = alias_of(phrase, episode.request), [name for name in episode.meant if name not in others]
        if labels and 0 < len(alias) <= LONGEST_ALIAS:
            yield Skill(aliases=[alias], labels=labels, kind=_kind(phrase, alias))


def _kind(phrase: Phrase, alias: str) -> str:
    if phrase.described:
        return "description"
    if not phrase.of("unknown"):
        return "local use"
    return "abbreviation" if len(alias) <= 4 else "other name"

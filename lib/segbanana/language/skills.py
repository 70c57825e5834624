"""The skill bank: wordings that the vocabulary lacks, and the labels that they turned out to mean."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from segbanana.atomic import atomic_path
from segbanana.datasets.json_file import read_json_object
from segbanana.errors import InputError
from segbanana.imaging.labels import name_key
from segbanana.language.spelling import nearest

VERSION, FILE_NAME = 1, "skills.json"
GOOD_DICE, LOSS_WEIGHT = 0.5, 1.5
MOST_SKILLS, MOST_ALIASES, RETRIEVED = 200, 20, 3
LOCK_SECONDS, LONGEST_ALIAS = 30, 200
BY_HAND = "by hand"
_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=LONGEST_ALIAS)]


class Skill(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    aliases: list[_Text] = Field(min_length=1)
    """The trigger."""
    labels: list[_Text] = Field(min_length=1)
    """The action: segment these."""
    kind: str = BY_HAND
    trusted: bool = True
    """False while only one submitted case speaks for it."""
    gain: float = Field(default=0.0, ge=0)
    loss: float = Field(default=0.0, ge=0)
    source: str = ""
    """The supports or the case that last scored it. The same one does not count twice in a row."""
    audit: str = ""

    @property
    def utility(self) -> float:
        return self.gain - LOSS_WEIGHT * self.loss

    @property
    def is_used(self) -> bool:
        return self.trusted and self.utility >= 0

    def means(self, labels: Sequence[str]) -> bool:
        return set(map(name_key, self.labels)) == set(map(name_key, labels))

    def answers_to(self, alias: str) -> bool:
        """But for case, word order or a typo. A number must be the same."""
        own = [_key(each) for each in self.aliases]
        return _key(alias) in own or (not any(map(str.isdigit, alias)) and bool(nearest(_key(alias), own)))


def _key(alias: str) -> str:
    return " ".join(sorted(name_key(alias).split())) or alias


class Bank(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    version: Literal[1]
    skills: list[Skill]

    def retrieve(
        self, alias: str, similarities: Callable[[str, Sequence[str]], list[float]]
    ) -> list[tuple[Skill, str, float]]:
        """The nearest skills, each with its nearest alias and their similarity."""
        pairs = [(skill, each) for skill in self.skills for each in skill.aliases]
        scores = similarities(alias, [each for _, each in pairs]) if pairs else []
        best: dict[int, tuple[Skill, str, float]] = {}
        for (skill, each), score in sorted(zip(pairs, scores, strict=True), key=lambda x: (-x[1], -x[0][0].utility)):
            best.setdefault(id(skill), (skill, each, score))
        return list(best.values())[:RETRIEVED]

    def credit(self, new: Skill) -> None:
        """Add a skill, or merge it with its near duplicates. One with the same trigger and other labels loses."""
        alike = [skill for skill in self.skills if any(map(skill.answers_to, new.aliases))]
        for rival in (skill for skill in alike if not skill.means(new.labels) and skill.source != new.source):
            rival.loss = round(rival.loss + new.gain, 3)
        twins = [skill for skill in alike if skill.means(new.labels)]
        merged = [*sorted(twins, key=lambda skill: skill.kind != BY_HAND), new]
        repeated = any(twin.source == new.source for twin in twins)
        aliases = {_key(alias): alias for skill in merged for alias in skill.aliases}
        whole = Skill(
            aliases=list(aliases.values())[: max([MOST_ALIASES, *(len(skill.aliases) for skill in twins)])],
            labels=merged[0].labels,
            kind=merged[0].kind,
            trusted=any(skill.trusted or skill.source != new.source for skill in merged),
            gain=round(sum(skill.gain for skill in (twins if repeated else merged)), 3),
            loss=round(sum(skill.loss for skill in merged), 3),
            source=new.source,
            audit=new.audit,
        )
        self.skills = [*(skill for skill in self.skills if not any(skill is twin for twin in twins)), whole]
        self.prune()

    def score(self, alias: str, change: float, source: str, audit: str) -> None:
        """Count a gain, or if negative a loss, for the skill that was used under this alias."""
        for skill in (
            skill for skill in self.skills if alias in skill.aliases and (change < 0 or skill.source != source)
        ):
            skill.gain, skill.loss = round(skill.gain + max(change, 0), 3), round(skill.loss + max(-change, 0), 3)
            skill.source, skill.audit = source, audit
        self.prune()

    def remove(self, alias: str) -> bool:
        """Whether any skill had it."""
        before = sum(len(skill.aliases) for skill in self.skills)
        for skill in self.skills:
            skill.aliases = [each for each in skill.aliases if _key(each) != _key(alias)]
        self.skills = [skill for skill in self.skills if skill.aliases]
        return sum(len(skill.aliases) for skill in self.skills) < before

    def prune(self) -> None:
        """Drop skills that did more harm than good, then the least useful beyond the cap. What people wrote stays."""
        written = [skill for skill in self.skills if skill.kind == BY_HAND]
        learned = [skill for skill in self.skills if skill.kind != BY_HAND and skill.utility >= 0]
        learned.sort(key=lambda skill: (skill.trusted, skill.utility), reverse=True)
        kept = set(map(id, (*written, *learned[: max(MOST_SKILLS - len(written), 0)])))
        self.skills = [skill for skill in self.skills if id(skill) in kept]


def read_bank(*paths: Path) -> Bank:
    """The skills of all these files. One that does not exist has none."""
    skills = []
    for path in (path for path in paths if path.exists()):
        content = read_json_object(path)
        if isinstance(version := content.get("version"), int) and version > VERSION:
            raise InputError(f"{path}: it has version {version}, from a newer SegBanana. Upgrade to read it.")
        try:
            skills += Bank.model_validate(content).skills
        except ValidationError as error:
            fault = error.errors()[0]
            where = " ".join(f"no. {part + 1}," if isinstance(part, int) else part for part in fault["loc"])
            raise InputError(
                f"{path}: {where.rstrip(',')}: {fault['msg']}.\nMend that, or move the file away. It was not changed."
            ) from None
    return Bank(version=1, skills=skills)


@contextmanager
def editing(path: Path) -> Iterator[Bank]:
    """The bank as it is on disk, which is saved if the block changes it. Other writers wait; readers need not."""
    path = path.resolve()  # a link to a shared bank stays one
    try:
        with FileLock(path.with_name(f".{path.name}.lock"), LOCK_SECONDS):
            bank = read_bank(path)
            before = bank.model_dump()
            yield bank
            if bank.model_dump() != before:
                with atomic_path(path) as temporary:
                    text = json.dumps(bank.model_dump(), indent=2, ensure_ascii=False) + "\n"
                    temporary.write_bytes(text.encode(errors="backslashreplace"))
    except Timeout:
        raise InputError(f"{path}: another program has held it for {LOCK_SECONDS} s. Try again.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot write it ({error.strerror}). Name another file with --skills.") from error

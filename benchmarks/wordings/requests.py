"""The requests, and three ways to resolve one."""

import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from segbanana import InputError, Settings
from segbanana.datasets.support_set import SupportSet
from segbanana.language.embedding import Embedding
from segbanana.language.names import labels_in
from segbanana.language.resolver import Resolver
from segbanana.language.skills import Bank
from segbanana.language.task import Task
from segbanana.language.viewing import Scan

from ..tasks import read_task

TEXT = Embedding(Settings().models.text)


@dataclass(frozen=True)
class Wording:
    task: str
    kind: str
    request: str
    answer: frozenset[str]
    """Empty where the right response is a question."""


def read_half(name: str) -> list[Wording]:
    with Path(__file__).with_name(f"{name}.tsv").open(encoding="utf-8", newline="") as file:
        return [
            Wording(row["task"], row["kind"], row["request"], frozenset(row["answer"].split("|")) - {"?"})
            for row in csv.DictReader(file, delimiter="\t")
        ]


@cache
def supports_of(task: str) -> SupportSet:
    return read_task(task, "supports")


@cache
def _setting(task: str) -> tuple[list[str], Scan]:
    supports = supports_of(task)
    scan = Scan.of(supports.cases[0].volume, [case.modality for case in supports.cases])
    return [label.name for label in supports.labels], scan


def by_names(wording: Wording) -> Task | None:
    try:
        return Task(tuple(labels_in(wording.request, _setting(wording.task)[0])))
    except InputError:
        return None


def by_resolver(wording: Wording, bank: Bank | None = None) -> Task | None:
    """As a session does it: exact names first. None is a question."""
    try:
        return by_names(wording) or Resolver(wording.request, *_setting(wording.task), bank, TEXT).resolve().task
    except InputError:
        return None


def is_right(wording: Wording, task: Task | None) -> bool:
    return set(task.labels if task else ()) == wording.answer and not (task and task.halved)


def has_wrong_side(wording: Wording, task: Task | None) -> bool:
    """Any label of one side that was not asked for."""
    extra = set(task.labels) - wording.answer if task else set()
    return any({"left", "right"} & set(label.split()) for label in extra) or bool(task and task.halved)

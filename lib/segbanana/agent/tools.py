"""The tools' protocols. Each takes a sequence of requests and answers each with a result or a `Failure`.

A tool raises only to end the whole run, as for a cancelled job or a bad key.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from segbanana.agent.state import Critique, State
from segbanana.agent.task import Candidate, Correction, Decision, Example, Failure, Masks, Task

SupportSets = tuple[tuple[Example, ...], ...]
"""One set of examples for each candidate."""


@dataclass(frozen=True)
class RetrievalRequest:
    task: Task
    sets: int
    used: tuple[Example, ...] = ()


@dataclass(frozen=True)
class GenerateRequest:
    task: Task
    supports: SupportSets
    instruction: str = ""
    round: int = 1


@dataclass(frozen=True)
class EditRequest:
    """An editor sees the query, the mask and one correction: no supports and no history."""

    task: Task
    masks: Masks
    correction: Correction


@dataclass(frozen=True)
class CritiqueRequest:
    task: Task
    pool: tuple[Candidate, ...]
    best: Mapping[str, int]
    """Each label's best so far, as an index into `pool`."""
    first_challenger: int


class Retriever(Protocol):
    def retrieve(self, requests: Sequence[RetrievalRequest]) -> Sequence[SupportSets | Failure]: ...


class Generator(Protocol):
    def generate(self, requests: Sequence[GenerateRequest]) -> Sequence[tuple[Candidate, ...] | Failure]:
        """A candidate for each set of supports. It may add more, such as their fusion."""


class Editor(Protocol):
    def edit(self, requests: Sequence[EditRequest]) -> Sequence[Candidate | Failure]: ...


class Critic(Protocol):
    def judge(self, requests: Sequence[CritiqueRequest]) -> Sequence[Critique | Failure]: ...


class Controller(Protocol):
    def decide(self, states: Sequence[State]) -> Sequence[Decision | Failure]: ...


@dataclass(frozen=True)
class Tools:
    """An engine is a choice of these."""

    retriever: Retriever
    generator: Generator
    editor: Editor
    critic: Critic
    controller: Controller

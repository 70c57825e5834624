"""The tools' protocols. Each takes a sequence of requests and answers each with a result or a `Failure`.

A tool raises only to end the whole run, as for a cancelled job or a bad key.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from segbanana.agent.edits import Check, Draft, Edit
from segbanana.agent.state import Critique, State
from segbanana.agent.task import Candidate, Correction, Decision, Failure, Masks, PlacedClick, Stop, SupportSlice, Task

SupportSets = tuple[tuple[SupportSlice, ...], ...]
"""One set of examples for each candidate."""


@dataclass(frozen=True)
class RetrievalRequest:
    task: Task
    sets: int
    used: tuple[SupportSlice, ...] = ()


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
class ClickRequest:
    """An edit by clicks, as far as it has come."""

    task: Task
    before: Masks
    correction: Correction
    pool: tuple[Candidate, ...] = ()
    """The evidence, for a policy that measures."""
    drafts: tuple[Draft, ...] = ()

    @property
    def masks(self) -> Masks:
        return self.drafts[-1].candidate.masks if self.drafts else self.before

    @property
    def clicks(self) -> tuple[PlacedClick, ...]:
        return self.drafts[-1].clicks if self.drafts else ()


@dataclass(frozen=True)
class VerifyRequest:
    task: Task
    before: Masks
    correction: Correction
    draft: Draft


@dataclass(frozen=True)
class RefineRequest:
    task: Task
    masks: Masks
    correction: Correction
    failures: tuple[Edit, ...]
    """Every earlier edit of this label on this slice that was not kept, in order."""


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


class ClickPolicy(Protocol):
    def click(self, requests: Sequence[ClickRequest]) -> Sequence[PlacedClick | Stop | Failure]: ...


class Prompter(Protocol):
    def prompt(self, requests: Sequence[tuple[ClickRequest, PlacedClick]]) -> Sequence[Candidate | Failure]:
        """The masks after one more click."""


class Verifier(Protocol):
    def verify(self, requests: Sequence[VerifyRequest]) -> Sequence[tuple[Check, ...] | Failure]:
        """Further checks of drafts that passed those in pixels."""


class Refiner(Protocol):
    def refine(self, requests: Sequence[RefineRequest]) -> Sequence[Correction | Failure]:
        """Further changes to a correction that the rules have rewritten."""


class Critic(Protocol):
    def judge(self, requests: Sequence[CritiqueRequest]) -> Sequence[Critique | Failure]: ...


class Controller(Protocol):
    def decide(self, states: Sequence[State]) -> Sequence[Decision | Failure]: ...


@dataclass(frozen=True)
class Clicker:
    policy: ClickPolicy
    prompter: Prompter


@dataclass(frozen=True)
class Tools:
    """An engine is a choice of these."""

    retriever: Retriever
    generator: Generator
    editor: Editor
    critic: Critic
    controller: Controller
    clicker: Clicker | None = None
    verifier: Verifier | None = None
    """The loop checks every edit in pixels, with or without this."""
    refiner: Refiner | None = None

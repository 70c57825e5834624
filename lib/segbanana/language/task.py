"""What a request comes to: evidence, a rationale and a task; or a question."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from segbanana.errors import Flag, InputError
from segbanana.imaging.windowing import Window

MOST_LISTED = 12
Reason = Literal["side", "wording", "ambiguous", "unknown", "part", "absent", "scan"]
"""`part`: a piece or a relative of a label. `absent`: another structure. `scan`: the wrong modality or window."""


class UnclearTarget(InputError):
    """A target that is ambiguous, or names something that is not on offer. Nothing was segmented."""

    def __init__(
        self, problem: str | Sequence[str | Flag], candidates: Sequence[str] = (), reason: Reason = "wording"
    ) -> None:
        parts = [problem] if isinstance(problem, str) else problem
        self.problem, self.candidates, self.reason = "".join(map(str, parts)), tuple(candidates), reason
        listed = ", ".join(self.candidates[:MOST_LISTED]) + (", …" if len(self.candidates) > MOST_LISTED else "")
        super().__init__(Flag("--target"), ": ", *parts, f"\nCandidates: {listed}." if listed else "")


@dataclass(frozen=True)
class Task:
    labels: tuple[str, ...]
    excluded: tuple[str, ...] = ()
    sides: Mapping[str, str] = field(default_factory=dict)
    """The patient's side, for each label that has one."""
    halved: tuple[str, ...] = ()
    """Labels that hold both sides, of which only the one in `sides` is wanted."""
    modality: str | None = None
    window: Window | None = None
    """Only if the request names one."""


@dataclass(frozen=True)
class Resolution:
    task: Task
    evidence: tuple[str, ...] = ()
    rationale: tuple[str, ...] = ()
    sources: tuple[str, ...] = ("names",)
    """Of `names`, `vocabulary`, `text model`, `skill` and `gemini`."""
    skills: tuple[str, ...] = ()
    """The aliases of the skills that were used."""


def quoted(text: str) -> str:
    """On one line, and harmless in a terminal."""
    plain = " ".join("".join(each if each.isprintable() else " " for each in text).split())
    return f'"{plain}"'

"""What a session asks of an engine. `engines.choice` picks one, and nothing else asks which it is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

from segbanana.agent.task import Failure
from segbanana.context import RunContext
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.guidance import Guidance
from segbanana.imaging.view import DEFAULT_MASK_SIZE
from segbanana.language.resolver import Opinion
from segbanana.models.fitted.folder import FittedModel
from segbanana.settings import Settings
from segbanana.volume.segmented import Segmented


@dataclass(frozen=True)
class Scene:
    """A scan and its supports, sliced and windowed alike."""

    query: LabelledStack
    supports: Sequence[LabelledStack]
    wanted: range
    model: FittedModel | None = None
    mask_size: int = DEFAULT_MASK_SIZE
    """Pixels across an ROI's masks, unless the model calls for more."""


@dataclass(frozen=True)
class Workload:
    slices: int
    guided: Sequence[bool]
    """For each label, whether more than its name shows it."""
    reads_request: bool


@dataclass(frozen=True)
class Estimate:
    image_calls: int
    vision_calls: int
    cost_usd: float
    cap_usd: float


@dataclass(frozen=True)
class Question:
    """A free-text request, cut into phrases, with the labels on offer and what is known of the scan."""

    request: str
    phrases: Sequence[str]
    offered: Sequence[str]
    evidence: Sequence[str]


@dataclass(frozen=True)
class Answer:
    opinions: Mapping[int, Opinion]
    """By phrase, from 0."""
    evidence: str
    rationale: str
    samples: Sequence[int]
    """The slices that were looked at."""


class Reader(Protocol):
    def read(
        self, question: Question, query: LabelledStack, wanted: range, context: RunContext
    ) -> Answer | Failure: ...


class Segmenter(Protocol):
    """Segments one scan, and keeps what it needs to redo only what new guidance affects."""

    def segment(self, labels: Sequence[str], guidance: Guidance, context: RunContext) -> Segmented: ...


class Engine(Protocol):
    """One for each session. Making it loads no model, imports no torch and sends nothing."""

    description: ClassVar[str]
    """Its sentence in a paper's methods."""
    calibratable: ClassVar[bool]
    """Whether folds of the local engine tell what the signals of its masks are worth."""

    def __init__(self, settings: Settings) -> None: ...

    @property
    def reader(self) -> Reader | None:
        """Only an engine that has one can segment from words alone."""

    def needs_weights(self, *, guided: bool) -> bool:
        """Whether the frozen local models will load. `guided` is False for nothing but words or a model."""

    def check_access(self) -> None:
        """Raises InputError where credentials are missing."""

    def estimate(self, workload: Workload) -> Estimate | None:
        """None where a run costs nothing."""

    def segmenter(self, scene: Scene, context: RunContext) -> Segmenter: ...

"""What the parts of an engine share about one scan, from one run to the next."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from segbanana.context import RunContext
from segbanana.datasets.priors import Prior, prior_of
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.annotation import Annotation
from segbanana.models.fitted.manifest import LearntLabel
from segbanana.settings import AgentSettings
from segbanana.volume.roi import Roi


@dataclass(eq=False)
class Workspace:
    query: LabelledStack
    """Its annotation holds the locked slices."""
    supports: Sequence[LabelledStack]
    wanted: range
    settings: AgentSettings
    support_warnings: Sequence[str] = ()
    learnt: Mapping[str, LearntLabel] = field(default_factory=dict)
    """The labels that a fitted model knows."""
    finest_mm: float | None = None
    """The size of that model's pixels. Masks are made no coarser."""
    overlapping: Collection[str] = frozenset()
    priors: dict[str, Prior] = field(default_factory=dict)
    out_of_distribution: set[str] = field(default_factory=set)
    _changed: dict[str, set[int]] = field(default_factory=dict, init=False)

    def is_supported(self, label: str) -> bool:
        return any(case.annotation.shows(label) for case in self.supports)

    def can_find(self, label: str) -> bool:
        return label in self.learnt or self.is_supported(label)

    def prior(self, label: str) -> Prior:
        if self.is_supported(label):
            return prior_of(label, self.supports)
        return Prior(self.learnt[label].parts, self.learnt[label].spatial_weight)

    def lock(self, labels: Sequence[str], locked: Annotation) -> dict[str, set[int]]:
        """Take these as the locked slices, and return those still to be followed. They outlast a cancelled run."""
        for label in labels:
            if found := locked.differences(self.query.annotation, label):
                self._changed[label] = self._changed.get(label, set()) | found
        self.query = replace(self.query, annotation=locked)
        return self._changed

    def followed(self, labels: Collection[str]) -> None:
        self._changed = {label: slices for label, slices in self._changed.items() if label not in labels}


class Follower(Protocol):
    """Keeps a scan's ROIs in line with its locked slices. Engines differ in where their ROIs come from."""

    @property
    def rois(self) -> Sequence[Roi]: ...

    def follow(self, labels: Sequence[str], locked: Annotation, context: RunContext) -> None: ...

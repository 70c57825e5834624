"""What an engine hands back: masks, and the facts behind them. `quality` turns those facts into ratings."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from segbanana.agent.task import Finding
from segbanana.datasets.priors import Prior
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.segmentation import Mask
from segbanana.models.fitted.manifest import UsualPlace
from segbanana.volume.regularise import Regularised
from segbanana.volume.roi import Outcome, Roi

Place = tuple[str, int]
"""A label, and a slice in the stack's order."""


@dataclass(frozen=True)
class Unknown:
    """A failure left the slice unseen. It must never be reported as empty."""

    reason: str


@dataclass(frozen=True)
class Sighted:
    """The label was seen on the whole slice, but no mask came of it."""

    finding: Finding


Remark = Unknown | Sighted | Outcome
"""About a slice that the ROIs cannot speak for. An `Outcome` is that of a slice which was made to guide them."""


@dataclass(frozen=True)
class RunLog:
    """What the report says of the run itself."""

    local_models: Mapping[str, str] = field(default_factory=dict)
    """Role → name, for those that were loaded."""
    revisions: Mapping[str, str] = field(default_factory=dict)
    """Name → revision, of every model that took part."""
    device: str | None = None
    device_warnings: Sequence[str] = ()
    usage: Mapping[str, Any] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    steps: Sequence[Mapping[str, Any]] = ()
    """For the trace, after those of the ROIs."""
    cut_short: bool = False
    model: Mapping[str, Any] | None = None
    """What is said of the fitted model, if there was one."""


@dataclass(frozen=True, eq=False)
class Segmented:
    query: LabelledStack
    """Its annotation holds the locked slices: drawn and absent."""
    supports: Sequence[LabelledStack]
    """As they were aligned to the query."""
    support_warnings: Sequence[str]
    wanted: range
    masks: Mapping[str, Mask]
    """In the stack's order."""
    rois: Sequence[tuple[Roi, Regularised]]
    out_of_distribution: frozenset[str]
    """The labels whose supports do not look like this scan."""
    log: RunLog
    remarks: Mapping[Place, Remark] = field(default_factory=dict)
    guides: Sequence[Roi] = ()
    """ROIs that only guided the others."""
    priors: Mapping[str, Prior] = field(default_factory=dict)
    expected: Collection[str] = ()
    """The labels that all of a fitted model's cases have, and that no support shows."""
    places: Mapping[str, UsualPlace] = field(default_factory=dict)
    """Where the model's cases have their organs."""
    overlapping: Collection[str] = ()
    """The labels that may share voxels with others."""
    left_out: Mapping[str, Mask] = field(default_factory=dict)
    """Of a label that was asked for on one side only: the other side."""

    @property
    def is_whole(self) -> bool:
        """Whether every slice was asked for. Otherwise a label's ends and centre are not known."""
        return len(self.wanted) == self.query.slicing.shape[0]

"""All that the report says of quality, as `quality.rating` finished it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from segbanana.imaging.error_map import ErrorMaps
from segbanana.report.diagnosis import Verdict
from segbanana.report.suspects import Suspect


@dataclass(frozen=True)
class Ratings:
    """Slices are in the stack's order."""

    verdicts: Sequence[Mapping[str, Verdict]]
    slice_quality: Sequence[float | None]
    at_stake: Sequence[float]
    to_check: Collection[int]
    label_quality: Mapping[str, float | None]
    suspects: Sequence[Suspect]
    errors: ErrorMaps
    out_of_distribution: bool
    signals: Mapping[tuple[str, int], Sequence[float]] = field(default_factory=dict)
    """What was measured, for each label and slice that a calibration can learn from."""
    calibrated: bool = False
    too_small: Sequence[str] = ()
    """Labels that were drawn too thin to be followed, and so have no quality."""
    doubts: Mapping[str, float] = field(default_factory=dict)
    """For each label that was found and judged: as `Tally.doubt`, before any calibration."""

    @property
    def any_failed(self) -> bool:
        return any("failed" in verdict.codes for each in self.verdicts for verdict in each.values())

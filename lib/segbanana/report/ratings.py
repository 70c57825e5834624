"""All that the report says of quality, as `quality.rating` finished it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from segbanana.report.diagnosis import Verdict


@dataclass(frozen=True)
class Ratings:
    """Slices are in the stack's order."""

    verdicts: Sequence[Mapping[str, Verdict]]
    slice_quality: Sequence[float | None]
    at_stake: Sequence[float]
    label_quality: Mapping[str, float | None]
    signals: Mapping[tuple[str, int], Sequence[float]]
    """What was measured, for each label and slice that a calibration can learn from."""
    calibrated: bool
    too_small: Sequence[str]
    """Labels that were drawn too thin to be followed, and so have no quality."""
    out_of_distribution: bool

    @property
    def any_failed(self) -> bool:
        return any("failed" in verdict.codes for each in self.verdicts for verdict in each.values())

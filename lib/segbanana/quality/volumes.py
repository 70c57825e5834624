"""How far a predicted volume may be from the true one: by the error map, and by the errors on held-out cases."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from scipy import stats

from segbanana.imaging.held_out import HeldOut
from segbanana.imaging.labels import name_key

LEVEL = 0.9
SPREAD, POWER = 0.43, 0.84
"""From doubt to the scale of the log of a volume's error. `python -m benchmarks.volumes` fits them."""
FREEDOM = 4
"""Of Student's t: a volume is far more often badly wrong than a normal distribution would allow."""
DEFAULT_CASES = 5
"""So many cases speak for the shipped spread."""


def scale_of(doubt: float) -> float:
    return float(SPREAD * doubt**POWER)


@dataclass(frozen=True)
class VolumeErrors:
    """What is known of one way of running on one study."""

    cases: Sequence[Mapping[str, HeldOut]] = ()

    def count(self, label: str) -> int:
        return sum(name_key(label) in map(name_key, case) for case in self.cases)

    def interval(self, ml: float | None, doubt: float | None) -> list[float] | None:
        """None for a structure that was not found, or that the critic could not judge."""
        if not ml or doubt is None:
            return None
        factor = self.factor(doubt)
        return [round(ml / factor, 3), round(ml * factor, 3)]

    def factor(self, doubt: float) -> float:
        """From a volume to either end of its interval."""
        return math.exp(min(stats.t.ppf((1 + LEVEL) / 2, FREEDOM) * self._widening * scale_of(doubt), 5))

    @cached_property
    def _widening(self) -> float:
        """The likeliest factor on the scale. A case's labels err together, so each case counts once."""
        errors = [
            [math.log(x.true / x.found) / scale_of(x.doubt) for x in case.values() if x.found and x.true and x.doubt]
            for case in self.cases
        ]
        errors, square = [case for case in errors if case], 1.0
        for _ in range(20):
            weighted = sum(fmean((FREEDOM + 1) * z**2 / (FREEDOM + z**2 / square) for z in case) for case in errors)
            square = (DEFAULT_CASES + weighted) / (DEFAULT_CASES + len(errors))
        return math.sqrt(square)

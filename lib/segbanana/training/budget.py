"""How much of a run is over: by the clock, or by steps, which repeat."""

import math
import time
from dataclasses import dataclass, field
from numbers import Integral, Real

from segbanana.errors import Flag, InputError

DEFAULT_MINUTES = 10


@dataclass(eq=False)
class Budget:
    minutes: float | None = None
    steps: int | None = None
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        if self.minutes is not None and self.steps is not None:
            raise InputError(Flag("--minutes"), " and ", Flag("--steps"), " both say how long to train. Give one.")
        if self.steps is not None and not (isinstance(self.steps, Integral) and self.steps > 0):
            raise InputError(Flag("--steps"), f" is {self.steps!r}. Give a whole number from 1.")
        if self.minutes is not None and not (isinstance(self.minutes, Real) and 0 < self.minutes < math.inf):
            raise InputError(Flag("--minutes"), f" is {self.minutes!r}. Give a number above 0.")

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def done(self, steps: int) -> float:
        """From 0 to 1, and on."""
        return steps / self.steps if self.steps else self.seconds / 60 / (self.minutes or DEFAULT_MINUTES)

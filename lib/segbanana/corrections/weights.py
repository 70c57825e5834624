"""The coefficients by which signals are weighed. `python -m benchmarks.corrections fit` makes them."""

import json
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

CONSTANT = "constant"


@cache
def coefficients() -> Mapping[str, Mapping[str, float]]:
    return json.loads(files("segbanana.configs").joinpath("corrections.json").read_text("utf-8"))


def weighed(kind: str, signals: Mapping[str, Any]) -> Any:
    """Log odds: a number, or a map if some signal is one."""
    return sum(weight * (1 if name == CONSTANT else signals[name]) for name, weight in coefficients()[kind].items())

"""From a label's signals to its error map, by logistic regressions: inside the mask, outside it, and past its ends."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from segbanana.imaging.cells import Field
from segbanana.imaging.error_map import ErrorMap
from segbanana.quality.ends import carried_on, end_signals, peak_of
from segbanana.quality.evidence import Evidence
from segbanana.quality.signals import Signals
from segbanana.volume.segmented import Segmented

Coefficients = Mapping[str, Mapping[str, Mapping[str, float]]]
"""By maker, then `excess`, `missing` or `presence`, then signal. `python -m benchmarks.critic fit` makes them."""
CONSTANT, PEAK = "constant", "peak"
MISSED_WHOLE = 0.9
"""The chance that a label which was not found lies where every support has it. Too few were missed to fit this."""


@cache
def coefficients() -> Coefficients:
    return json.loads(files("segbanana.configs").joinpath("critic.json").read_text("utf-8"))


def estimated(evidence: Evidence, found: Segmented, label: str) -> ErrorMap:
    spacing, fitted = found.query.slicing.spacing, coefficients()[evidence.maker]
    signals = Signals(evidence)
    values = {k: 1 if k == CONSTANT else getattr(signals, k) for k in {*fitted["excess"], *fitted["missing"]}}
    considered = signals.considered()

    def chances(side: str) -> Field:
        odds = sum((values[name] * weight for name, weight in fitted[side].items()), np.zeros_like(evidence.marked))
        return (expit(odds) * considered).astype(np.float32)

    excess, missing = chances("excess"), chances("missing")
    presence = _presence(evidence, missing, fitted["presence"], spacing) * ~evidence.marked.any(axis=(1, 2))
    if evidence.mask.inside.size:
        missing = np.maximum(missing, carried_on(evidence, presence))
    if evidence.usual_place is not None and (evidence.is_missed or not evidence.mask.inside.size):
        missing = np.maximum(missing, MISSED_WHOLE * evidence.usual_place)
    is_open = open_slices(found, label, evidence)
    excess, missing = (each * is_open[:, None, None] for each in (excess, missing))
    return ErrorMap(evidence.mask, evidence.cells, evidence.marked, excess, missing, presence * is_open)


def _presence(
    evidence: Evidence, missing: Field, weights: Mapping[str, float], voxel_mm: tuple[float, float, float]
) -> NDArray[np.float64]:
    peak = peak_of(missing)
    if evidence.is_missed or not evidence.mask.inside.size:
        return np.maximum(expit(2 * peak), 0 if evidence.usual_levels is None else MISSED_WHOLE * evidence.usual_levels)
    values = end_signals(evidence, voxel_mm) | {PEAK: peak, CONSTANT: np.ones_like(peak)}
    return expit(sum(values[name] * weight for name, weight in weights.items()))


def open_slices(found: Segmented, label: str, evidence: Evidence) -> NDArray[np.bool_]:
    """Those of the cells on which the mask can be wrong. The user's word is final, and so is an end that they set."""
    locked, along = found.query.annotation, evidence.mask.box[0]
    absent = [n for n in locked.known.get(label, ()) if not evidence.mask.at(n).any()]
    first = max((n for n in absent if n < along.start), default=-1)
    last = min((n for n in absent if n >= along.stop), default=locked.shape[0])
    return np.array(
        [
            n in found.wanted and not locked.knows(label, n) and (first < n < last if along.stop else not absent)
            for n in evidence.cells.slices
        ]
    )


def with_odds_times(errors: ErrorMap, factor: float) -> ErrorMap:
    excess, missing = (each * factor / (1 + each * (factor - 1)) for each in (errors.excess, errors.missing))
    return replace(errors, excess=excess, missing=missing)

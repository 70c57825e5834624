"""Fit the coefficients to what a simulated user's marks met, so that flipping what is likely wrong gains the most."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, optimize
from scipy.special import expit, log_softmax, softmax

from segbanana.corrections import answering, signals, starting
from segbanana.corrections.evidence import Marked, Onward, Section
from segbanana.corrections.frames import SIZE, Frame
from segbanana.corrections.setting import Setting
from segbanana.corrections.weights import CONSTANT
from segbanana.imaging.segmentation import Mask, dice
from segbanana.imaging.shapes import joined_to, soft_dice
from segbanana.models.features import Models

PIXELS_A_STEP, RIDGE = 350, 0.002
FLAT_WEIGHT = 0.3
"""Of a 2D image."""
SHARPNESS = 15
"""How strongly the better of two outlines is preferred, for each unit of Dice."""


@dataclass(frozen=True)
class Step:
    """Some pixels of one slice, and how wrong each was; or the outlines on offer, and the Dice of each."""

    task: str
    kind: str
    signals: Mapping[str, NDArray[np.float32]]
    truth: NDArray
    weights: NDArray


@contextmanager
def recording(task: str, truth: Mapping[str, Mask]) -> Iterator[list[Step]]:
    """Gathers a `Step` whenever a mark is answered."""
    steps, random, seen = list[Step](), np.random.default_rng(0), {}
    chance_of, section_of, outlines_of = answering.chance_of, Setting.section, starting.outlines

    def true_at(setting: Setting, frame: Frame, index: int) -> NDArray:
        return truth[setting.mark.label].reordered(frame.slicing.order).at(index)

    def section(setting: Setting, frame: Frame, index: int, way: int = 1) -> Section:
        made, crop = section_of(setting, frame, index, way), frame.view.crop
        worth = frame.stride * (crop.side / SIZE) ** 2 / np.prod(crop.spacing) / truth[setting.mark.label].count
        weight = FLAT_WEIGHT if len(frame.view.stack) == 1 else 1
        seen[made] = frame.shares(true_at(setting, frame, index)), frame.shares(setting.open_at(index)), worth, weight
        return made

    def chance(evidence: Marked | Onward) -> NDArray:
        steps.extend(_sampled(task, evidence, seen, random))
        return chance_of(evidence)

    def outlines(models: Models, setting: Setting, frame: Frame, index: int) -> list[starting.Outline]:
        made, true = outlines_of(models, setting, frame, index), true_at(setting, frame, index)
        values = {name: np.array([each.signals[name] for each in made]) for name in made[0].signals}
        scores = np.array([dice(each.section, true) for each in made])
        steps.append(Step(task, "outline" if setting.mark.is_exact else "boxed outline", values, scores, np.ones(1)))
        return made

    with (
        patch.object(Setting, "section", section),
        patch.object(answering, "chance_of", chance),
        patch.object(starting, "outlines", outlines),
    ):
        yield steps


def _sampled(task: str, evidence: Marked | Onward, seen: Mapping, random: np.random.Generator) -> Iterator[Step]:
    section, kind = evidence.section, evidence.kind
    true, is_open, worth, weight = seen[section]
    side = np.minimum(1 - section.marked if section.positive else section.marked, is_open)
    wrong = ((true - section.marked) * (1 if section.positive else -1) / np.maximum(side, 1e-3)).clip(0, 1)
    # What follows from a bad beginning is not for this step to mend, so it counts for little.
    if isinstance(evidence, Onward):
        values, source = signals.of_onward(evidence), evidence.last.change > 0.25 * evidence.last.change.max()
        first = seen[evidence.first.section][0]
        weight *= 0.05 + np.average(first if section.positive else 1 - first, weights=evidence.first.change) ** 2
    else:
        values, source = signals.of_marked(evidence), evidence.guess > 0.5 if kind == "start" else evidence.seeds
        weight *= 0.03 + soft_dice(evidence.guess, true) ** 2 if kind == "start" else 1
    is_wrong = wrong * side > 0.4
    error = joined_to(ndimage.binary_dilation(source) & is_wrong, is_wrong)
    # Other errors on the slice are neither to be flipped nor to be kept.
    interest = (np.exp(-ndimage.distance_transform_edt(~(source | error)) / 4) + 0.02) * (
        (side > 0.3) & (error | ~is_wrong)
    )
    if interest.any():
        chance = np.minimum(interest * PIXELS_A_STEP / interest.sum(), 1)
        at, size = random.random(chance.shape) < chance, np.count_nonzero(source | error) * worth
        weight *= worth / (size + 0.003) ** 0.6 / max(size / 0.05, 1) ** 0.4  # or the largest errors would rule the fit
        columns = {name: np.broadcast_to(each, at.shape)[at].astype(np.float32) for name, each in values.items()}
        yield Step(task, kind, columns, wrong[at], weight * side[at] / chance[at])


def fitted(steps: Sequence[Step], used: Mapping[str, Sequence[str]]) -> dict[str, dict[str, float]]:
    """For each kind of step, a coefficient for each of its `used` signals."""
    found = {}
    for kind, names in used.items():
        own = [step for step in steps if step.kind == kind]
        loss = (_choice_loss if "outline" in kind else _pixel_loss)(own, list(names))
        best = optimize.minimize(loss, np.zeros(len(names)), jac=True, method="L-BFGS-B").x
        found[kind] = dict(zip(names, best.round(2).tolist(), strict=True))
    return found


def _design(step: Step, names: Sequence[str]) -> NDArray:
    return np.column_stack([np.ones(len(step.truth)) if name == CONSTANT else step.signals[name] for name in names])


def _pixel_loss(steps: Sequence[Step], names: Sequence[str]) -> Callable[[NDArray], tuple[float, NDArray]]:
    counts, ridge = Counter(step.task for step in steps), RIDGE * (np.array(names) != CONSTANT)
    design, wrong = np.concatenate([_design(step, names) for step in steps]), np.concatenate([x.truth for x in steps])
    weights = np.concatenate([step.weights / counts[step.task] ** 0.4 for step in steps])
    weights /= weights @ np.minimum(wrong + 0.1, 1)

    def loss(values: NDArray) -> tuple[float, NDArray]:
        odds = design @ values
        total = weights @ (np.logaddexp(0, odds) - wrong * odds) + ridge @ values**2 / 2
        return total, design.T @ (weights * (expit(odds) - wrong)) + ridge * values

    return loss


def _choice_loss(steps: Sequence[Step], names: Sequence[str]) -> Callable[[NDArray], tuple[float, NDArray]]:
    counts = Counter(step.task for step in steps)
    weights = np.array([counts[step.task] ** -0.5 for step in steps])
    rows = [
        (_design(step, names), softmax(SHARPNESS * step.truth), w)
        for step, w in zip(steps, weights / weights.sum(), strict=True)
    ]

    def loss(values: NDArray) -> tuple[float, NDArray]:
        total, slope = RIDGE * values @ values, 2 * RIDGE * values
        for design, wanted, weight in rows:
            logs = log_softmax(design @ values)
            total, slope = total - weight * wanted @ logs, slope + weight * design.T @ (np.exp(logs) - wanted)
        return total, slope

    return loss

"""How well a held-out case is segmented as a job would do it: with a model, or none, and the supports."""

from collections.abc import Iterable, Mapping
from statistics import fmean

from segbanana.context import RunContext
from segbanana.datasets.case import SupportCase
from segbanana.datasets.support_set import SupportSet
from segbanana.errors import InputError
from segbanana.imaging.labels import name_key
from segbanana.imaging.segmentation import dice
from segbanana.imaging.volume import Volume
from segbanana.models.fitted.folder import FittedModel
from segbanana.server.learning.split import shown_labels
from segbanana.session.session import Session
from segbanana.settings import Settings


def applicable(model: FittedModel | None, volume: Volume, supports: SupportSet) -> tuple[FittedModel | None, list[str]]:
    """The model if it suits this job, or else a warning. No model may stop a scan from being segmented."""
    if model is None:
        return None, []
    offered = {name_key(label.name) for label in supports.labels}
    if gone := [name for name in model.names if name_key(name) not in offered]:
        return None, [f"The server's {model.name} was not used: the study no longer has {', '.join(gone)}."]
    try:
        model.check(volume)
    except InputError as error:
        return None, [f"The server's {model.name} was not used. {str(error).splitlines()[0]}"]
    return model, []


def dice_by_label(
    case: SupportCase, supports: SupportSet, model: FittedModel | None, settings: Settings, context: RunContext
) -> dict[str, float]:
    """On the slices that the case covers, for the labels that a support shows."""
    model, _ = applicable(model, case.volume, supports)
    found = Session(case.volume, supports=supports, model=model, settings=settings).run(context).segmentation.masks
    scores = {}
    for name in sorted(case.coverage.keys() & set().union(*map(shown_labels, supports.cases))):
        covered, truth = case.coverage[name], case.segmentation.masks[name].full()
        pair = [found[name].full() if name in found else truth & False, truth]
        if covered.axis is not None:
            pair = [each.take(sorted(covered.slices), covered.axis) for each in pair]
        scores[name] = dice(*pair)
    return scores


def label_means(cases: Iterable[Mapping[str, float]]) -> dict[str, float]:
    by_label: dict[str, list[float]] = {}
    for scores in cases:
        for name, score in scores.items():
            by_label.setdefault(name, []).append(score)
    return {name: round(fmean(each), 4) for name, each in by_label.items()}


def mean_dice(cases: Iterable[Mapping[str, float]]) -> float:
    """Each label counts alike, however few cases have it."""
    return round(fmean(label_means(cases).values() or [0]), 4)

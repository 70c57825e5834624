"""Name the labelled cases that look wrong, while the network has learnt what most cases show and not yet each one."""

from collections.abc import Iterator, Sequence

from segbanana.context import RunContext
from segbanana.datasets.case import SupportCase
from segbanana.models.fitted.folder import FittedModel
from segbanana.session.checking import check
from segbanana.settings import Settings

LEAST_CASES = 3
"""Of two cases that disagree, nothing says which is the wrong one."""
LEAST_STEPS = 100
WRONG_BELOW = 0.6
"""A label's quality. A half-trained network doubts too much to be heard on anything less."""


def doubted_cases(
    cases: Sequence[SupportCase], model: FittedModel, settings: Settings, context: RunContext
) -> Iterator[str]:
    """A warning for each. Only labels that a case has on every slice are judged."""
    for case in cases:
        whole = [k for k, known in case.coverage.items() if known.axis is None and case.segmentation.masks[k].count]
        if not (labels := [name for name in whole if name in model.names]):
            continue
        report = check(
            case.volume, case.segmentation, model=model, labels=labels, settings=settings, context=context
        ).report
        poor = {name for name in labels if (report["quality"][name] or 0) < WRONG_BELOW}
        if said := [each["diagnosis"] for each in report["findings"] if each["label"] in poor]:
            yield f"The labels of {case.id} may be wrong. {' '.join(said[:2])} Look at them, and train again if so."

"""The evaluation as one HTML page: no scripts, no network, and a bounded number of pictures."""

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from segbanana.evaluation.closeup import PREDICTED, REFERENCE
from segbanana.evaluation.fairness import describe_tests
from segbanana.evaluation.plots import Plot, Point, against_dice, bland_altman
from segbanana.evaluation.running import Outcome
from segbanana.evaluation.summary import Record

WORST_CASES = 6

_TEMPLATES = Environment(
    loader=PackageLoader("segbanana.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_page(record: Record, outcomes: Sequence[Outcome]) -> str:
    ranked = sorted(outcomes, key=lambda outcome: outcome.dice)
    slices = [Point(e.quality, e.dice, f"{o.fold.query.id}, slice {n}") for o in outcomes for n, e in o.slices.items()]
    volumes = [Point(e.quality, e.dice, f"{o.fold.query.id}, {n}") for o in outcomes for n, e in o.volumes.items()]
    return _TEMPLATES.get_template("evaluation.html").render(
        record=record,
        ranked=ranked,
        describe_tests=describe_tests,
        worst=ranked[:WORST_CASES],
        outlines=(REFERENCE, PREDICTED),
        patients=len({outcome.fold.patient for outcome in outcomes}),
        slice_plot=against_dice("The slice's quality", slices),
        volume_plot=against_dice("The label's quality", volumes),
        agreement={name: plot for name in record["labels"] if (plot := _agreement(record, outcomes, name))},
    )


def _agreement(record: Record, outcomes: Sequence[Outcome], name: str) -> Plot | None:
    scores = [(outcome.fold.query.id, outcome.scores[name]) for outcome in outcomes if name in outcome.scores]
    points = [
        Point(score.reference_ml + score.volume_error_ml / 2, score.volume_error_ml, case)
        for case, score in scores
        if score.reference_ml is not None and score.volume_error_ml is not None
    ]
    error = record["labels"][name]["volume_error_ml"]
    return bland_altman(points, [error["value"], *(error["limits_of_agreement"] or ())]) if points else None

"""An evaluation or a comparison as one HTML page: no scripts, no network, and a bounded number of pictures."""

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from segbanana.evaluation.agreement import Compared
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
        agreement=_agreement(record, "SegBanana − reference"),
    )


def render_comparison(record: Record, cases: Sequence[Compared]) -> str:
    ranked = sorted((each for each in cases if not each.error), key=lambda each: each.dice or 0)
    return _TEMPLATES.get_template("comparison.html").render(
        record=record,
        ranked=ranked,
        failed=[each for each in cases if each.error],
        worst=ranked[:WORST_CASES],
        outlines=(REFERENCE, PREDICTED),
        agreement=_agreement(record, "{1} − {0}".format(*record["sets"])),
    )


def _agreement(record: Record, difference: str) -> dict[str, Plot]:
    plots = {}
    for name, label in record["labels"].items():
        scores = [(case["case"], case["labels"][name]) for case in record["cases"] if name in case["labels"]]
        points = [
            Point(score["reference_ml"] + score["volume_error_ml"] / 2, score["volume_error_ml"], case)
            for case, score in scores
            if score["volume_error_ml"] is not None
        ]
        if points:
            error = label["volume_error_ml"]
            plots[name] = bland_altman(points, [error["value"], *(error["limits_of_agreement"] or ())], difference)
    return plots

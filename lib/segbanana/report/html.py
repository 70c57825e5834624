"""The self-contained HTML report: no scripts, no network, and a bounded number of pictures."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from segbanana.imaging.error_map import ErrorMaps
from segbanana.imaging.segmentation import Segmentation
from segbanana.imaging.slicing import Plane, plane_across
from segbanana.imaging.volume import Volume
from segbanana.imaging.windowing import is_hounsfield
from segbanana.report import rows
from segbanana.report.pictures import Painter, display_window
from segbanana.report.schema import DOUBT_BELOW, Report, SliceEntry, doubtful_slices
from segbanana.report.summary import interval_note

MAX_CARDS = 16
"""Slices with a large picture: the doubtful, then those that clicks changed. The others may have a small one."""
MAX_THUMBNAILS = 48
_PLANES: tuple[Plane, ...] = ("axial", "coronal", "sagittal")

_TEMPLATES = Environment(
    loader=PackageLoader("segbanana.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_html(volume: Volume, segmentation: Segmentation, report: Report, errors: ErrorMaps | None = None) -> str:
    window = display_window(volume, segmentation)
    plane = plane_across(volume.grid, report["slice_axis"])
    painters = {name: Painter(volume, segmentation, name, window) for name in _PLANES}
    slices = report["slices"]
    single = volume.grid.shape[report["slice_axis"]] == 1

    doubtful = _to_check(slices)
    clicks = rows.clicks_by_slice(report["trace"])
    clicked = [entry for entry in slices if any(click["kept"] for click in clicks.get(entry["index"], ()))]
    cards = slices if single else [*doubtful, *(entry for entry in clicked if entry not in doubtful)][:MAX_CARDS]
    carded = {entry["index"] for entry in cards}
    telling = [entry for entry in rows.worth_a_look(slices) if entry["index"] not in carded]

    return _TEMPLATES.get_template("report.html").render(
        report=report,
        frame="" if volume.frame is None else f", frame {volume.frame}",
        grid=volume.grid,
        uneven=volume.slice_positions is not None,
        labels=segmentation.labels,
        found={name for name, mask in segmentation.masks.items() if mask.count},
        plane=plane,
        painter=painters[plane],
        errors=errors,
        overview=[] if single else painters.values(),
        single=single,
        ct_window=window if is_hounsfield(volume) else None,
        doubtful=doubtful,
        interval_note=interval_note(report),
        cards=cards,
        carded=carded,
        clicks=clicks,
        telling=telling,
        thumbnails=rows.evenly(telling, MAX_THUMBNAILS),
        grades={rows.label_grade(label) for entry in slices for label in entry["labels"].values()},
        rows=rows,
        doubt_below=DOUBT_BELOW,
    )


def _to_check(slices: list[SliceEntry]) -> list[SliceEntry]:
    """Failed slices, which may have no quality at all, and then the doubtful ones."""
    failed = [entry for entry in slices if rows.slice_grade(entry) == "failed"]
    return failed + [entry for entry in doubtful_slices(slices) if rows.slice_grade(entry) != "failed"]

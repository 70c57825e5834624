"""Check a submitted label, and make it the case's next version."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from segbanana.datasets.case import Coverage, Origin
from segbanana.datasets.case_reading import read_case
from segbanana.datasets.datastore import names_by_value
from segbanana.errors import InputError
from segbanana.imaging.identity import masks_id
from segbanana.imaging.io import read_segmentation, read_volume
from segbanana.imaging.labels import name_key
from segbanana.imaging.segmentation import Segmentation
from segbanana.server.history import Version
from segbanana.server.naming import conformed, named
from segbanana.server.replies import Refusal, without_paths
from segbanana.server.service import Service


def submit(
    service: Service,
    case: str,
    label: Path,
    author: str,
    *,
    coverage: Mapping[str, Coverage] | None = None,
    info: Mapping[str, Any] | None = None,
    base_version: int | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """`info` names the values of a plain labelmap. Stock clients send no `base_version`, and are only warned."""
    study = service.study
    volume, fixed = read_volume(study.image(case)), study.fixed_labels()
    found = read_segmentation(label, volume)
    names = names_by_value(info or {}, [each.value for each in found.labels])
    found = named(found, names or {each.value: each.name for each in fixed})
    # Read as a support will be, so that nothing is stored which the next job could not use.
    checked = read_case(case, volume, found, coverage=coverage)
    if not checked.coverage:
        raise InputError(f"{label.name} has nothing labelled, and covers nothing. Segment a structure first.")
    kept = _without_blanks(checked.segmentation, checked.coverage)
    allowed = {name_key(each.name) for each in fixed}
    if fixed and (strangers := [each.name for each in kept.labels if name_key(each.name) not in allowed]):
        raise InputError(
            f"This study has no label {', '.join(strangers)}. Rename or remove it, and submit again.\n"
            f"Its labels are: {', '.join(each.name for each in fixed)}."
        )
    warnings = [*kept.warnings]
    if unnamed := [str(each.value) for each in kept.labels if not each.named]:
        warnings.append(f"No name came with the values {', '.join(unnamed)}. Send label_info, or a .seg.nrrd.")

    with study.datastore.writing:
        stored = conformed(kept, study.supports().labels)
        spelling = {name_key(each.name): each.name for each in stored.labels}
        covered = {spelling[name_key(name)]: part for name, part in checked.coverage.items()}
        is_second = study.datastore.second.reader(case) == author
        history, versions = study.datastore.versions_for(case, author)
        origin = service.reviews.origin(author, volume, stored, None if is_second else service.predictions.report(case))
        if versions:
            origin = _after(versions[-1], study.read_label(case, versions[-1], history), stored, origin)
        if is_second:
            version = study.datastore.second.submit(case, stored, covered, author, origin)
            return {"case": case, "version": version.number, "warnings": warnings}
        if versions:
            last = versions[-1]
            news = f"{last.author} submitted version {last.number} of {case} at {last.time}"
            if base_version not in (None, last.number) and not force:
                raise Refusal(409, f"{news}, after you opened it. Look at theirs, or submit yours all the same.")
            if base_version != last.number and (force or last.author != author):
                warnings.append(f"{news}. Yours replaces it, and it stays in the history.")
        series, lost = study.datastore.export(case, stored)
        version = study.datastore.submit(case, stored, covered, author, series, origin)
        study.labels += tuple(x for x in stored.labels if x.name not in {known.name for known in study.labels})
    warnings += study.lessons.submitted(author, case, volume, stored, covered)
    service.holds.release(case, author)
    warnings += service.reviews.doubts(author, case)
    service.trainer.consider()
    notes = [without_paths(warning, study.folders) for warning in (*warnings, *lost)]
    return {"case": case, "version": version.number, "warnings": notes}


def _after(last: Version, earlier: Segmentation, label: Segmentation, origin: Origin) -> Origin:
    """Sending a label again changes nothing, and editing one that began as a result is a correction."""
    if masks_id(earlier) == masks_id(label):
        return last.origin or "drawn"
    return "corrected" if origin == "drawn" and last.origin not in (None, "drawn") else origin


def _without_blanks(segmentation: Segmentation, coverage: Mapping[str, Coverage]) -> Segmentation:
    """A segment that is empty and not covered says nothing."""
    labels = tuple(x for x in segmentation.labels if x.name in coverage or segmentation.masks[x.name].count)
    return replace(segmentation, labels=labels, masks={x.name: segmentation.masks[x.name] for x in labels})

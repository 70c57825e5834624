"""Which of the study's scans a model may learn from, and which are held out to test it."""

import math
import zlib
from collections.abc import Collection
from dataclasses import replace
from functools import partial

from segbanana.datasets.case import SupportCase
from segbanana.datasets.support_set import SupportSet
from segbanana.errors import InputError
from segbanana.imaging.identity import scan_id
from segbanana.imaging.io import read_volume
from segbanana.imaging.volume import Volume
from segbanana.models.fitted.folder import FittedModel
from segbanana.server.replies import Refusal
from segbanana.server.study import Study
from segbanana.training.pseudo_labels import Unlabelled

LEAST_CASES, ONE_IN, MOST_HELD_OUT = 3, 5, 6


def choose_held_out(supports: SupportSet, model: FittedModel | None, before: Collection[str]) -> tuple[str, ...]:
    """The ids of scans that `model` never saw. Those held out `before` come first, so that scores stay comparable."""
    scans: dict[str, list[SupportCase]] = {}
    for case in supports.cases:
        scans.setdefault(scan_id(case.volume.voxels), []).append(case)
    if len(scans) < LEAST_CASES:
        raise Refusal(409, f"Training needs {LEAST_CASES} labelled scans, and the study has {len(scans)}. Submit more.")

    def preference(scan: str) -> tuple[bool, bool, str]:
        is_partial = any(part.axis is not None for case in scans[scan] for part in case.coverage.values())
        return scan not in before, is_partial, scan

    shown = {scan: set().union(*map(shown_labels, cases)) for scan, cases in scans.items()}
    chosen: list[str] = []
    for scan in sorted(scans.keys() - seen_scans(model), key=preference):
        rest = set().union(*(labels for other, labels in shown.items() if other != scan and other not in chosen))
        if shown[scan] and shown[scan] <= rest:  # every label keeps a case to be learnt from
            chosen.append(scan)
    if not chosen:
        raise Refusal(
            409,
            "No labelled case can test a new model: the present one has seen it, or no other case shows its labels. "
            "Submit more.",
        )
    return tuple(chosen[: min(math.ceil(len(scans) / ONE_IN), MOST_HELD_OUT)])


def divided(supports: SupportSet, held_out: Collection[str]) -> tuple[SupportSet, list[SupportCase]]:
    """The cases to learn from, and those to test on."""
    tests = [case for case in supports.cases if scan_id(case.volume.voxels) in held_out]
    return replace(supports, cases=tuple(case for case in supports.cases if case not in tests)), tests


def unlabelled_scans(study: Study, held_out: Collection[str]) -> list[Unlabelled]:
    """One in five is spared, or a case would be seen before it is labelled, and the test could never grow.

    Of an archive, only the series that have been opened: a download cannot give way to a user's job.
    """

    def read(case: str) -> Volume:
        try:
            volume = read_volume(study.image(case))
        except Refusal:
            raise InputError("It is no longer in the study.") from None
        if scan_id(volume.voxels) in held_out:
            raise InputError("It is a copy of a case that is held out.")
        return volume

    cases = study.datastore.json()["objects"].keys() - set(study.datastore.get_labeled_images())
    return [(case, partial(read, case)) for case in sorted(cases) if zlib.crc32(case.encode(errors="replace")) % ONE_IN]


def seen_scans(model: FittedModel | None) -> set[str]:
    """Labelled or not."""
    return {case.scan for case in model.manifest.cases} if model else set()


def shown_labels(case: SupportCase) -> set[str]:
    return {name for name in case.coverage if case.segmentation.masks[name].count}

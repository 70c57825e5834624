"""Fit the calibrator from exports whose truth is known, with no further run."""

from collections.abc import Callable
from pathlib import Path

from segbanana.cache import cache_folder
from segbanana.datasets.support_set import SupportSet
from segbanana.errors import InputError, SegBananaError
from segbanana.imaging.identity import scan_id
from segbanana.quality.calibration import METHOD, Calibration, Exported, FoldStore, respelled
from segbanana.session.trajectories.reading import Export, read_exports
from segbanana.settings import Settings


def calibrate_from(folder: Path, supports: SupportSet, settings: Settings, warn: Callable[[str], None]) -> list[str]:
    """The labels that it calibrates for these supports. It replaces what earlier exports taught in the same plane."""
    digests, names = [case.digest for case in supports.cases], [label.name for label in supports.labels]
    exports = read_exports(folder)
    unfit = {export: _why_unfit(export, digests) for export in exports}
    for reason in filter(None, dict.fromkeys(unfit.values())):
        left = [export.folder.name for export in exports if unfit[export] == reason]
        if len(left) == len(exports):
            raise InputError(f"{folder}: nothing can be learned from its exports, as {reason}.")
        warn(f"Left out, as {reason}: {', '.join(left)}.")
    exports = [export for export in exports if not unfit[export]]
    if any((each.head.signals_version, each.head.agent) != (METHOD, settings.agent.model_dump()) for each in exports):
        warn("Some exports were made by another version or with other [agent] settings, so they may fit less well.")

    store, labels = FoldStore(settings), dict[str, None]()
    for plane in sorted({export.head.plane for export in exports}):
        folds = {
            Exported(export.head.scan, export.head.case or ""): respelled(export.fold, names)
            for export in exports
            if export.head.plane == plane
        }
        if not (fitted := Calibration.fit(list(folds.values())).offsets):
            continue
        store.put_exported(digests, plane, folds, {scan_id(case.volume.voxels) for case in supports.cases})
        if not store.exported(digests, plane):
            raise SegBananaError(
                f"The calibration cannot be kept in {cache_folder()}. "
                "Check that folder and its free space, or set SEGBANANA_CACHE to another."
            )
        labels |= dict.fromkeys(label for label in fitted if label in names)
    return list(labels)


def _why_unfit(export: Export, digests: list[str]) -> str | None:
    if not set(export.head.provenance.supports.values()) & set(digests):
        return "they were not made from any of these supports"
    if not export.fold:
        return "they rate no slice against a reference (export them with segbanana evaluate and the local engine)"
    return None

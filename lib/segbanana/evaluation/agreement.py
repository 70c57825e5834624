"""How well two sets of masks agree. The first takes the place of `evaluate`'s reference."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from segbanana import __version__
from segbanana.datasets.case import Coverage, SupportCase
from segbanana.datasets.case_reading import read_case
from segbanana.datasets.mask_sets import MaskSet
from segbanana.datasets.support_set import SupportSet
from segbanana.errors import InputError
from segbanana.evaluation.closeup import Closeup, closeup
from segbanana.evaluation.metrics import Score, score_label
from segbanana.evaluation.overlap import mask_of
from segbanana.evaluation.summary import SCHEMA, Record, label_record, overall_record
from segbanana.imaging.io import read_volume
from segbanana.imaging.io.dicom.files import is_dicom
from segbanana.imaging.io.labelmaps import has_frames
from segbanana.imaging.io.opening import blaming, open_raster
from segbanana.imaging.labels import Label, name_key
from segbanana.imaging.volume import Volume
from segbanana.report.measurements import acquired_axis
from segbanana.session.beside import names_beside


@dataclass(frozen=True)
class Compared:
    case: str
    scores: Mapping[str, Score]
    closeup: Closeup | None = None
    error: str | None = None
    warnings: Sequence[str] = ()

    @property
    def dice(self) -> float | None:
        return sum(each.dice for each in self.scores.values()) / len(self.scores) if self.scores else None


class Comparison:
    def __init__(
        self, sets: tuple[MaskSet, MaskSet], names: Mapping[int, str] | None, labels: Sequence[str], tolerance_mm: float
    ) -> None:
        self._sets, self._names, self._asked, self._tolerance_mm = sets, names, {*map(name_key, labels)}, tolerance_mm
        self._table: tuple[Label, ...] = ()

    def compare(self, case: str, stems: tuple[str, str], scan: Path | None) -> Compared:
        """`stems` are what each set calls the case. One that cannot be read gets an error, and no scores."""
        files = [each.files[stem][0] for each, stem in zip(self._sets, stems, strict=True)]
        try:
            volume = read_volume(scan) if scan else _blank_like(files)
            first, second = self._read(stems, files, volume)
            axis = acquired_axis(volume.grid)
            known = {k: x for k in {**first.coverage, **second.coverage} if (x := _common(k, first, second))}
            known = {k: x for k, x in known.items() if not self._asked or name_key(k) in self._asked}
            masks = {name: mask_of(first.segmentation, name) for name in known}
            first = replace(first, segmentation=replace(first.segmentation, masks=masks), coverage=known)
        except InputError as error:
            return Compared(case, {}, error=" ".join(str(error).splitlines()))
        scores = {name: score_label(second.segmentation, first, name, axis, self._tolerance_mm) for name in known}
        if not scores:
            return Compared(case, {}, error="No label that is compared is known in both of its masks.")
        picture = closeup(second.segmentation, None, first, min(scores, key=lambda name: scores[name].dice), axis)
        return Compared(case, scores, picture, warnings=[*first.segmentation.warnings, *second.segmentation.warnings])

    def record(self, cases: Sequence[Compared], warnings: Sequence[str]) -> Record:
        names = dict.fromkeys(name for each in cases for name in each.scores)
        warnings = [*warnings, *(f"{each.case}: {text}" for each in cases for text in each.warnings)]
        labels = {k: label_record([(x.case, x.scores[k]) for x in cases if k in x.scores]) for k in names}
        for name in names:
            scores = [each.scores[name] for each in cases if name in each.scores]
            lacks = all(x.volume_error_percent is None for x in scores), all(x.missed for x in scores)
            warnings += [
                f"{each.name} has no {name} in any case. Check that both sets name it alike."
                for each, is_lacking in zip(self._sets, lacks, strict=True)
                if is_lacking
            ]
        return {
            "schema": SCHEMA,
            "complete": not any(each.error for each in cases),
            "sets": [each.name for each in self._sets],
            "tolerance_mm": self._tolerance_mm,
            "warnings": warnings,
            "overall": overall_record([(each.case, each.scores) for each in cases]),
            "labels": labels,
            "cases": [
                {
                    "case": each.case,
                    "patient": each.case,
                    "status": "failed" if each.error else "complete",
                    "error": each.error,
                    "dice": each.dice,
                    "labels": {name: asdict(score) for name, score in each.scores.items()},
                }
                for each in cases
            ],
            "provenance": {"version": __version__},
        }

    def _read(self, stems: Sequence[str], files: Sequence[Path], volume: Volume) -> tuple[SupportCase, SupportCase]:
        """With one spelling for each label. A set that names nothing takes the other's names."""
        tables = [names_beside(files[n], None) or self._sets[n].names_of(stems[n]) for n in (0, 1)]
        found: dict[int, SupportCase] = {}
        for n in sorted((0, 1), key=lambda n: not (tables[n] or files[n].name.endswith("nrrd"))):
            theirs = {x.value: x.name for other in found.values() for x in other.segmentation.labels if x.named}
            theirs = {**(tables[1 - n] or {}), **theirs} if found else theirs
            dataset = self._sets[n].dataset
            found[n] = read_case(
                str(n),
                volume,
                files[n],
                tables[n] or self._names or theirs,
                ignored=dataset.ignored,
                regions=dataset.regions,
                colours=dataset.colours,
                called=self._sets[n].name,
            )
            if theirs and not (tables[n] or self._names) and any(not x.named for x in found[n].segmentation.labels):
                raise InputError(
                    f"{self._sets[n].name} names no labels, and has values that the other set lacks, "
                    "so equal values may not be the same structure. Name its values with --names."
                )
        both = SupportSet.of([x for x in found.values() if x.coverage], self._table)
        self._table, respelled = both.labels, {each.id: each for each in both.cases}
        return respelled.get("0", found[0]), respelled.get("1", found[1])


def _common(name: str, *cases: SupportCase) -> Coverage | None:
    """Where both know the label. A mask that lacks it says that it is absent, unless its coverage leaves it out."""
    parts = [case.coverage.get(name, None if case.states_coverage else Coverage()) for case in cases]
    partial = [part for part in parts if part and part.axis is not None]
    if None in parts or len({part.axis for part in partial}) > 1:
        return None
    if not partial:
        return Coverage()
    slices = frozenset.intersection(*(part.slices for part in partial))
    return Coverage(partial[0].axis, slices) if slices else None


def _blank_like(files: Sequence[Path]) -> Volume:
    """In place of the scan. Slicer may have cropped a mask, so the larger grid is taken."""
    headers = []
    for file in (file for file in files if not (file.is_file() and is_dicom(file))):
        if has_frames(file):
            raise InputError(f"{file.name} has several frames. Save each frame's mask by itself.")
        inner = next((x for x in sorted(file.glob("[!.]*.n*")) if x.is_file()), file) if file.is_dir() else file
        with blaming(inner, "labelmap"):
            headers.append(open_raster(inner, as_labels=True).header)
    if not headers:
        raise InputError("A DICOM SEG is read with its scan. Give --images.")
    header = max(headers, key=lambda each: np.prod(each.grid.shape))
    voxels = np.zeros(header.grid.shape, np.uint8)
    voxels.flat[0] = 1  # a scan with one intensity is refused
    return Volume(voxels, header.grid, "the other mask", header=header)

"""Measure one case's masks as they are on disk, whoever made them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from nibabel.nifti2 import Nifti2Image

from segbanana.cohort.corrections import as_segmented, segmented_names
from segbanana.cohort.mask_pairs import MaskPair, read_reports
from segbanana.datasets.case import SupportCase
from segbanana.datasets.case_reading import read_case
from segbanana.datasets.coverage import coverage_path, read_coverage
from segbanana.datasets.dataset_json import Dataset
from segbanana.errors import InputError, SegBananaError
from segbanana.imaging.io import LabelSource, read_channels
from segbanana.imaging.io.choice import Choice
from segbanana.imaging.io.dicom.privacy import identifiers_in, redact
from segbanana.imaging.io.labelmaps import has_frames
from segbanana.imaging.io.opening import blaming, open_raster
from segbanana.imaging.io.raster import RAS_TO_LPS
from segbanana.imaging.slicing import Plane, Slicing
from segbanana.report.measurements import Row, acquired_axis, label_rows, slice_rows

SCHEMA = 1


@dataclass
class Measured:
    labels: list[Row] = field(default_factory=list)
    slices: list[Row] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None


def measure_case(pair: MaskPair, dataset: Dataset, choice: Choice, plane: Plane | None, per_slice: bool) -> Measured:
    """Never raises for a bad case: it gets an error and no rows."""
    found = Measured()
    try:
        for case in _frames(pair, dataset, choice, found.warnings):
            volume, grid = case.volume, case.volume.grid
            axis = Slicing.of(grid, plane).axis if plane and min(grid.shape) > 1 else acquired_axis(grid)
            found.warnings += [*volume.warnings, *case.segmentation.warnings]
            for row in label_rows(pair.case, volume, case.segmentation, axis):
                known = case.coverage.get(row["label"])
                if known and known.axis is not None and len(known.slices) < grid.shape[known.axis]:
                    found.warnings.append(f"{row['label']} is labelled on some slices only, so it has no volume.")
                    row["volume_ml"] = None
                found.labels.append(row)
            found.slices += slice_rows(pair.case, volume, case.segmentation, axis) if per_slice else []
        if not found.labels:
            found.warnings.append("its mask is empty and names no label.")
    except Exception as error:
        cause = str(error) if isinstance(error, SegBananaError) else f"unexpected {type(error).__name__}."
        found = Measured(error=" ".join(cause.splitlines()))
    private = frozenset().union(*(identifiers_in(path, most_files=1) for path in pair.images))
    found.warnings = [redact(text, private) for text in found.warnings]
    return replace(found, warnings=[*dict.fromkeys(found.warnings)], error=found.error and redact(found.error, private))


def _frames(pair: MaskPair, dataset: Dataset, choice: Choice, warnings: list[str]) -> Iterator[SupportCase]:
    if len(pair.images) != 1:
        raise InputError(f"{len(pair.images) or 'no'} scans have its mask's name. Give it one, or move the mask away.")
    segmented, written, gaps = read_reports(pair.reports)
    warnings += gaps
    mask, names = _only_mask(pair, written, warnings), pair.names or segmented
    own = pair.choice if pair.choice.channel is not None else replace(pair.choice, channel=choice.channel)
    series = choice.series if own.series is None else own.series
    frame = choice.frame if own.frame is None else own.frame
    # Few files tell frames from channels, so for a 3D mask a channel may pick from either.
    every = frame is None and (own.channel is None or has_frames(mask))
    chosen = Choice(
        series, own.channel, frame, shared_channel=True, unless_colour=own.unless_colour and choice.channel is None
    )
    volumes = read_channels(pair.images[0], 1, chosen, every_frame=every)
    if len(volumes) > 1 and not has_frames(mask):
        raise InputError(
            f"its scan has {len(volumes)} frames or channels, and its mask one. Say which with --frame N, or with "
            f"{Choice(of_support=True).how('frame')}."
        )
    source = _in_memory(mask) if len(volumes) > 1 and mask.is_file() else mask
    sidecar = coverage_path(mask)
    for volume in volumes:
        case = read_case(
            pair.case,
            volume,
            source,
            names or dataset.names,
            coverage=read_coverage(sidecar) if sidecar.exists() else None,
            ignored=dataset.ignored,
            regions=None if names else dataset.regions,
            colours=dataset.colours,
            called="it",
        )
        renamed = segmented_names(case.segmentation, segmented)
        coverage = {renamed[name]: known for name, known in case.coverage.items()}
        yield replace(case, segmentation=as_segmented(case.segmentation, segmented), coverage=coverage)


def _only_mask(pair: MaskPair, written: list[str], warnings: list[str]) -> Path:
    """Of two, the one that SegBanana did not write is a correction of the other."""
    if not pair.masks:
        raise InputError("it has no mask. Run the batch again, and see what it says of this case.")
    if len(pair.masks) == 1:
        return pair.masks[0]
    corrected = [mask for mask in pair.masks if mask.name not in written]
    if len(corrected) != 1:
        raise InputError(f"it has {len(pair.masks)} masks: {', '.join(x.name for x in pair.masks)}. Keep one.")
    warnings.append(f"{corrected[0].name} was measured, as a correction of the mask that SegBanana wrote beside it.")
    return corrected[0]


def _in_memory(mask: Path) -> LabelSource:
    """Or else a 4D file would be decoded again for every frame."""
    with blaming(mask, "labelmap"):
        raster = open_raster(mask, as_labels=True)
    if raster.colour or raster.warnings or not raster.grid.physical:
        return mask
    return Nifti2Image(raster.array, RAS_TO_LPS @ raster.grid.ijk_to_lps, dtype=raster.array.dtype)

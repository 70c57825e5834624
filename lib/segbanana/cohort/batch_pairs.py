"""Find the scan of each mask in a batch's output, by listing the cases as the batch did."""

from collections.abc import Mapping
from pathlib import Path

from segbanana.cohort.batch.job import Options
from segbanana.cohort.batch.listing import list_cases
from segbanana.cohort.batch.state import Folder
from segbanana.cohort.mask_pairs import MaskPair, reports_in
from segbanana.datasets.layout import files_by_stem
from segbanana.errors import InputError
from segbanana.imaging.io.choice import Choice
from segbanana.imaging.io.endings import stem_of


def is_batch(masks: Path) -> bool:
    return Folder(masks).state.is_dir()


def _options(cells: Mapping[str, str]) -> Options:
    return Options(series=cells.get("series"))


def batch_pairs(source: Path, output: Path) -> tuple[list[MaskPair], list[str]]:
    """`source` is the folder or the case table that the batch was given."""
    folder, masks = Folder(output), dict[str, list[Path]]()
    for stem, files in files_by_stem(folder.cases).items():
        masks.setdefault(stem_of(stem), []).extend(files)
    # Only the masks' names tell whether the batch took CASE_0000 and CASE_0001 for one case.
    listings = [list_cases(source, _options, others=[output.resolve()], channels=count) for count in (1, 2)]
    cases, warnings = max(listings, key=lambda listing: sum(case.stem in masks for case in listing[0]))
    pairs, reports = [], reports_in(folder.cases)
    for case in cases:
        saved = folder.read(case).saved
        choice = Choice(case.options.series, frame=saved.frames[0].frame if saved and len(saved.frames) == 1 else None)
        own, told = masks.pop(case.stem, []), reports.get(case.stem, ())
        pairs.append(MaskPair(case.name, case.name, [case.image], own, reports=told, choice=choice))
    if not any(pair.masks for pair in pairs):
        raise InputError("The batch has no mask for any of these scans. Give the folder or table that it ran on.")
    left_out = [f"{len(masks)} of the batch's masks have no scan, and were left out."] * bool(masks)
    return pairs, [*warnings, *left_out, *folder.strays()]

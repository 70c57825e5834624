"""Find the scan of each mask in a batch's output, by listing the cases as the batch did."""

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


def batch_pairs(source: Path, output: Path) -> tuple[list[MaskPair], list[str]]:
    """`source` is the folder or the case table that the batch was given."""
    folder, masks = Folder(output), dict[str, list[Path]]()
    cases, warnings = list_cases(source, lambda cells: Options(series=cells.get("series")), others=[output.resolve()])
    for stem, files in files_by_stem(folder.cases).items():
        masks.setdefault(stem_of(stem), []).extend(files)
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

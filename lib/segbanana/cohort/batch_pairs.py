"""The masks in a batch's output: as they were written, as they were corrected, and with their scans."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from segbanana.cohort.batch.job import Options
from segbanana.cohort.batch.listing import list_cases
from segbanana.cohort.batch.state import Folder
from segbanana.cohort.mask_pairs import MaskPair, reports_in
from segbanana.datasets.layout import files_by_stem
from segbanana.datasets.mask_sets import MaskSet
from segbanana.errors import InputError
from segbanana.imaging.io.choice import Choice
from segbanana.imaging.io.endings import stem_of
from segbanana.session.beside import report_beside
from segbanana.session.outputs import file_hash


def is_batch(masks: Path) -> bool:
    return Folder(masks).state.is_dir()


def as_written(output: Path, name: str) -> MaskSet:
    """SegBanana's own masks, whatever was saved over them since."""
    folder, files, names = Folder(output), {}, {}
    for stem, saved in folder.results().items():
        kept = (path for parent in (folder.written, folder.cases) if (path := parent / saved.labelmap).is_file())
        if own := [path for path in kept if file_hash(path) == saved.files[saved.labelmap]]:
            files[stem], names[stem] = own[:1], {value: label for label, value in saved.labels.items()}
    if not files:
        raise InputError(f"{output}: this batch has made no mask. For the files as they are, give {folder.cases}.")
    return MaskSet(name, files, own_names=names)


def corrected_only(masks: MaskSet) -> MaskSet:
    """Without those of our own labelmaps that have a correction beside them."""

    def theirs(files: list[Path]) -> list[Path]:
        report = report_beside(files[0], None) if files[1:] else None
        return [file for file in files if not report or file.name not in report["provenance"]["outputs"]] or files

    return replace(masks, files={case: theirs(files) for case, files in masks.files.items()})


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

"""`segbanana compare`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from segbanana.cli.failures import PARTIAL
from segbanana.cli.options import Names, parse_names
from segbanana.errors import InputError

if TYPE_CHECKING:
    from segbanana.datasets.mask_sets import MaskSet


def compare(
    first: Annotated[
        Path, Argument(metavar="MASKS", help="The reference: a folder of masks, labelled cases, a study or a batch.")
    ],
    second: Annotated[Path, Argument(metavar="MASKS", help="The masks to set against them, under the same names.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder for the HTML, CSV and JSON.")],
    images: Annotated[
        Path | None, Option(metavar="DIR", help="The scans: for the pictures, and for DICOM SEG or cropped masks.")
    ] = None,
    names: Names = None,
    label: Annotated[
        list[str] | None, Option(metavar="NAME", help="A label to compare. Repeats. Default: all.")
    ] = None,
    tolerance: Annotated[float, Option(metavar="MM", help="The tolerance of surface Dice.")] = 2.0,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier comparison in that folder.")] = False,
) -> None:
    """Measure how well two sets of masks agree: two readers, another tool, or before and after correction."""
    if not 0 <= tolerance < math.inf:
        raise InputError(f"--tolerance {tolerance}: expected a distance in millimetres, such as 2.")
    if images and not images.exists():
        raise InputError("--images: there is no such file or folder. Check the path.")

    from segbanana.cli.display import progress_bar, say
    from segbanana.cli.scores import print_scores
    from segbanana.cohort.batch_pairs import is_batch
    from segbanana.datasets.layout import files_by_stem, some_of
    from segbanana.datasets.mask_sets import paired
    from segbanana.datasets.unlabelled import images_folder
    from segbanana.evaluation.agreement import Compared, Comparison
    from segbanana.evaluation.outputs import COMPARISON, prepare_folder, write_comparison

    sets = _mask_set(first, second), _mask_set(second, first)
    is_one = first.is_file() and second.is_file()
    pairs = {min(sets[0].files): (min(sets[0].files), min(sets[1].files))} if is_one else paired(*sets)
    if not pairs:
        raise InputError(f"No mask in {first} has the name of one in {second}. Name the two masks of a case alike.")
    warnings = [
        f"Only {each.name} has {some_of(lone)}, so {'they were' if lone[1:] else 'it was'} left out."
        for n, each in enumerate(sets)
        if (lone := sorted(each.files.keys() - {stems[n] for stems in pairs.values()}))
    ]
    if warnings and any(map(is_batch, (first, second))):
        warnings.append(
            "A batch stands for the masks that SegBanana made, so it lacks the cases that were accepted before."
        )
    folders = [images_folder(x) for x in (sets[0].images, sets[1].images, images) if x and x.is_dir()]
    scans = {stem: files[0] for folder in folders for stem, files in files_by_stem(folder).items()}
    prepare_folder(output, overwrite, [x for x in (first, second) if x.is_dir()], [first, second], COMPARISON)
    comparison, cases = Comparison(sets, parse_names(names), label or (), tolerance), []
    with progress_bar() as context:
        for number, (case, stems) in enumerate(pairs.items()):
            context.report(case, number / len(pairs))
            ours, theirs = (each.files[stem] for each, stem in zip(sets, stems, strict=True))
            scan = images if is_one else scans.get(case) or scans.get(f"{case}_0000")
            if ours[1:] or theirs[1:]:
                listed = " and ".join(file.name for file in (ours if ours[1:] else theirs))
                cases.append(Compared(case, {}, error=f"One set has several masks for it: {listed}. Keep one."))
            else:
                cases.append(comparison.compare(case, stems, scan))
    record = comparison.record(cases, warnings)
    for warning in record["warnings"]:
        say(f"Warning: {warning}", "yellow", stderr=True)
    for each in (each for each in cases if each.error):
        say(f"Error: {each.case}: {each.error}", "red", stderr=True)
    if not record["labels"]:
        raise Exit(InputError.exit_status)
    paths = write_comparison(output, record, cases)
    print_scores(record)
    say("\nResults  " + "\n         ".join(map(str, paths)))
    if not record["complete"]:
        raise Exit(PARTIAL)


def _mask_set(path: Path, other: Path) -> "MaskSet":
    from segbanana.cohort.batch_pairs import as_written, corrected_only, is_batch
    from segbanana.datasets.mask_sets import MaskSet

    own, theirs = path.resolve().parts, other.resolve().parts
    name = "/".join(own[-2:]) if own[-1] == theirs[-1] or own[:-1] == theirs else own[-1]
    return as_written(path, name) if is_batch(path) else corrected_only(MaskSet.of(path, name))

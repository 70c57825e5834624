"""`segbanana measure`."""

import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from segbanana.atomic import atomic_path
from segbanana.cli.failures import PARTIAL
from segbanana.cli.options import Channel, PlaneName
from segbanana.errors import InputError
from segbanana.tables import csv_bytes


def measure(
    images: Annotated[Path, Argument(metavar="IMAGES", help="A scan, a folder of scans, or a study with its labels.")],
    output: Annotated[Path, Option("--output", "-o", metavar="CSV", help="A row for each case, frame and label.")],
    masks: Annotated[
        Path | None, Argument(metavar="[MASKS]", help="A mask, masks named like the scans, or a batch's output.")
    ] = None,
    per_slice: Annotated[Path | None, Option(metavar="CSV", help="A second table, with each slice's area.")] = None,
    names: Annotated[
        Path | None, Option(metavar="FILE", help="A dataset.json that names the values. Default: one nearby.")
    ] = None,
    plane: Annotated[PlaneName, Option(help="The plane of the areas. auto is the acquired one.")] = "auto",
    series: Annotated[str | None, Option(metavar="N", help="One series of a DICOM folder.")] = None,
    channel: Channel = None,
    frame: Annotated[int | None, Option(metavar="N", min=0, help="One frame of a 4D scan. Default: all.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the tables if they exist.")] = False,
) -> None:
    """Measure masks, corrected ones too: millilitres, area a slice and mean intensity."""
    for path, what in ((images, "IMAGES"), (masks, "MASKS")):
        if path and not path.exists():  # an archive's path may name a patient
            raise InputError(f"{what}: there is no such file or folder. Check the path.")
    if per_slice and per_slice.resolve() == output.resolve():
        raise InputError("-o and --per-slice name one file. Give each table its own.")
    for option, path in (("-o", output), ("--per-slice", per_slice)):
        if path:
            _check_table(option, path, overwrite, images)

    from segbanana.cli.display import progress_bar, say
    from segbanana.cohort.batch_pairs import batch_pairs, is_batch
    from segbanana.cohort.mask_pairs import find_masks
    from segbanana.cohort.measuring import SCHEMA, measure_case
    from segbanana.datasets.dataset_json import Dataset, read_dataset_json
    from segbanana.imaging.io.choice import Choice
    from segbanana.imaging.labels import name_key
    from segbanana.report.measurements import COLUMNS, SLICE_COLUMNS

    if masks and is_batch(masks):
        (pairs, warnings), dataset = batch_pairs(images, masks), read_dataset_json(names) if names else Dataset()
    else:
        pairs, dataset, warnings = find_masks(images, masks, names, channel)
    choice, rows, slices, errors = Choice(series, channel, frame), [], [], []
    with progress_bar() as context:
        for number, pair in enumerate(pairs):
            context.report(pair.case, number / len(pairs))
            found = measure_case(pair, dataset, choice, None if plane == "auto" else plane, bool(per_slice))
            # A case without measurements keeps a row, so that nobody overlooks it.
            own = found.labels or [dict.fromkeys(COLUMNS) | {"case": pair.case}]
            rows += [row | {"error": found.error, "schema": SCHEMA} for row in own]
            slices += [row | {"schema": SCHEMA} for row in found.slices]
            warnings += [f"{pair.case}: {warning}" for warning in found.warnings]
            errors += [f"{pair.case}: {found.error}"] if found.error else []
    spellings: dict[str, str] = {}
    for row in (*rows, *slices):  # or a filter on one spelling would drop cases
        if isinstance(label := row["label"], str):
            row["label"] = spellings.setdefault(name_key(label), label)
    for warning in warnings:
        say(f"Warning: {warning}", "yellow", stderr=True)
    for error in errors:
        say(f"Error: {error}", "red", stderr=True)
    if len(errors) == len(pairs):
        raise Exit(InputError.exit_status)
    for path, table in ((output, rows), (per_slice, slices or [dict.fromkeys((*SLICE_COLUMNS, "schema"))])):
        if path:
            with atomic_path(path) as temporary:
                temporary.write_bytes(csv_bytes(table))
    say(f"Measured {len(pairs) - len(errors):,} of {len(pairs):,} cases.")
    if errors:
        raise Exit(PARTIAL)


def _is_key(path: Path) -> bool:
    with path.open("rb") as file:
        return b"patient_hash" in file.readline()


def _check_table(option: str, path: Path, overwrite: bool, images: Path) -> None:
    """Before the long run. The ending keeps --overwrite away from scans and masks."""
    if path.suffix.lower() != ".csv" or path.is_dir():
        raise InputError(f"{option} must name a file that ends in .csv.")
    if path.resolve() == images.resolve() or (path.exists() and (path.name == "cases.csv" or _is_key(path))):
        raise InputError(f"{option} names a case table or a key, which is never replaced. Choose another name.")
    if path.exists() and not overwrite:
        raise InputError(f"The table of {option} exists already. Choose another name, or replace it with --overwrite.")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(f"The folder of {option} cannot be written: {error.strerror}. Choose another.") from None

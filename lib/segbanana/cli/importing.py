"""`segbanana import`."""

from collections import Counter
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from segbanana.cli.failures import PARTIAL
from segbanana.errors import InputError, SegBananaError

if TYPE_CHECKING:
    from segbanana.cohort.importing import Outcome

FILES_A_LINE = 5000


def import_(
    source: Annotated[Path, Argument(metavar="DICOM_DIR", help="DICOM files, at any depth.", readable=False)],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="The study folder. Without it, series are listed.")
    ] = None,
    key: Annotated[
        Path | None, Option(metavar="CSV", help="Links pseudonyms to patients. Default: DIR-key.csv, beside DIR.")
    ] = None,
    modality: Annotated[
        list[str] | None, Option(metavar="CODE", help="Only series of this modality, such as CT or MR. Repeats.")
    ] = None,
    description: Annotated[
        list[str] | None, Option(metavar="TEXT", help="Only series whose description holds this. Repeats.")
    ] = None,
) -> None:
    """Turn DICOM folders into a study folder, with cases named by pseudonym."""
    if not source.is_dir():  # its path may name a patient
        raise InputError("DICOM_DIR is not a folder. Check the path, and unpack any archive first.")
    if key and not output:
        raise InputError("--key is only for writing a study. Name its folder with -o.")

    from segbanana.cli.display import say
    from segbanana.cohort.export import Export
    from segbanana.cohort.importing import TABLE_NAME, Importer, check_places
    from segbanana.imaging.io.dicom.privacy import redact

    if output:
        key = key or Path(f"{output.resolve()}-key.csv")
        check_places(source, output, key)
    files, tally = count(1), Counter[str]()

    def on_file() -> None:
        if not (done := next(files)) % FILES_A_LINE:
            say(f"{done:,} headers read", stderr=True)

    export = Export.of(source, on_file)
    if not export.studies:
        raise InputError(
            f"DICOM_DIR holds no DICOM image: {export.others:,} other files, and {len(export.unreadable):,} that "
            "cannot be read. Check the path, and unpack any archive first."
        )
    importer = Importer(export, modality or (), description or ())
    try:
        with importer.writing(output, key) if output and key else nullcontext():
            for number, study in enumerate(export.studies, 1):
                say(f"Study {number} of {len(export.studies)}", "bold")
                tally.update(map(_shown, importer.of_study(study)))
            tally.update(map(_shown, importer.unreadable()))
    except SegBananaError as error:  # the user's own paths may name a patient
        raise type(error)(redact(str(error), export.private)) from None
    say("\n" + ", ".join(f"{n:,} {status}" for status, n in tally.items()) + ".")
    if lone := len(export.structure_sets) - len(importer.matched):
        say(f"RTSTRUCTs whose series is not there: {lone:,}.")
    if export.others:
        say(f"Files that are no DICOM images: {export.others:,}.")
    if output and set(tally) <= {"left out"}:
        raise InputError("No series was imported. Choose a --modality or --description from the list.")
    if output:
        study_folder, table, key_file = (redact(str(x), export.private) for x in (output, output / TABLE_NAME, key))
        say(f"\nStudy  {study_folder}\nCases  {table}\nKey    {key_file}")
        say("The key names each case's patient and source. Back it up, and never share it with the study.")
        say("This is not full de-identification: faces and burnt-in text stay in the pixels.")
    if tally["failed"]:
        raise Exit(PARTIAL)


def _shown(outcome: "Outcome") -> str:
    from segbanana.cli.display import say

    series = "".join(filter(str.isprintable, outcome.series))
    say(f"  {outcome.name:14}{outcome.status:10}{series}")
    for note in outcome.notes:
        if outcome.status == "left out":
            say(f"{'':26}{note}")
        else:
            word, style = ("Error", "red") if outcome.status == "failed" else ("Warning", "yellow")
            say(f"{word}: {outcome.name}: {note}", style, stderr=True)
    return outcome.status

"""`segbanana cache`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from segbanana.cli.failures import PARTIAL
from segbanana.cli.options import Config
from segbanana.errors import InputError

if TYPE_CHECKING:
    from segbanana.cohort.purging import Entry


def cache(
    purge: Annotated[
        list[Path] | None,
        Option(
            metavar="SCAN", help="Remove all that was derived from this scan, and name the models that saw it. Repeats."
        ),
    ] = None,
    clear: Annotated[bool, Option("--clear", help="Remove everything but the list of known models.")] = False,
    config: Config = None,
) -> None:
    """Show the cache's place and size, purge one case from it, or clear it."""
    if purge and clear:
        raise InputError("--purge keeps the other cases, and --clear keeps nothing. Give one of them.")

    from segbanana.cache import cache_folder
    from segbanana.cli.cache_models import tell_of_clearing, tell_of_purge
    from segbanana.cli.display import say
    from segbanana.cohort import purging
    from segbanana.cohort.model_search import KnownModels
    from segbanana.settings import load_settings

    limit = load_settings(config).cache_gb
    found = [purging.owners_in(scan) for scan in purge or ()]
    if clear:
        say(f"Removed {_amount(purging.purge(None))}.")
        tell_of_clearing()
        say()
    if purge:
        # Its path may name the patient.
        scans = {"that scan" if len(purge) == 1 else f"scan {n}": owners for n, (owners, _) in enumerate(found, 1)}
        gone = purging.purge({owner for owners, _ in found for owner in owners})
        models = KnownModels.read()
        for scan, owners in scans.items():
            if own := [entry for entry in gone if entry.owners & owners]:
                say(f"Removed what was derived from {scan}: {_amount(own)}.")
            elif not (clear or models.that_saw(owners)):
                remedy = "If it was used, give the scan itself: not its labelmap, nor a cropped or resampled copy"
                say(f"Warning: nothing in the cache came from {scan}. {remedy}.", "yellow", stderr=True)
        if unowned := [entry for entry in gone if not entry.owners]:
            say("Also removed what does not record its scan, such as an earlier version's entries:")
            say(f"  {_amount(unowned)}")
        tell_of_purge(models, scans)
        say()
    held = purging.contents()
    say(f"Folder    {cache_folder()}\nLimit     {limit:g} GB\nHeld      {_amount(held)}")
    for kind in sorted({entry.kind for entry in held}):
        say(f"  {kind:10}{_amount([entry for entry in held if entry.kind == kind])}")
    if unowned := [entry for entry in held if not entry.owners]:
        say(f"Any purge also removes what does not record its scan: {_amount(unowned)}.")
    if damaged := sum(count for _, count in found):
        say(
            f"Warning: {damaged} of the series or files could not be read. If they were whole when they were "
            "used, their entries are still there: purge a whole copy, or use --clear.",
            "yellow",
            stderr=True,
        )
        raise Exit(PARTIAL)


def _amount(entries: "list[Entry]") -> str:
    megabytes = sum(entry.size for entry in entries) / 1e6
    return f"{len(entries):,} {'entry' if len(entries) == 1 else 'entries'}, {megabytes:,.1f} MB"

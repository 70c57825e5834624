"""What `segbanana cache` says of the models that were trained or used here."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from segbanana.cli.display import say
from segbanana.cohort.model_search import KnownModels
from segbanana.models.fitted.known import forget_model, list_folder


def tell_of_purge(known: KnownModels, scans: Mapping[str, Collection[str]]) -> None:
    """`scans` holds each one's owners, by the words for it."""
    for scan, owners in scans.items():
        if folders := known.that_saw(owners):
            remedy = "To remove it from them, delete them and train into a new folder without it"
            say(f"These models learnt from {scan}, and were not changed. {remedy}:{_lines(folders)}")
        elif known.scans:
            say(f"Of the known models that could be checked ({len(known.scans)}), none learnt from {scan}.")
    if unchecked := [*known.gone, *known.unreadable]:
        cause = "were moved, deleted or damaged, or are from a later version"
        say(f"Warning: these models were not checked. They {cause}:{_lines(unchecked)}", "yellow", stderr=True)
    if known.damaged_entries:
        say(f"Warning: part of the list of models in {list_folder()} cannot be read.", "yellow", stderr=True)


def tell_of_clearing() -> None:
    """Forgets only the models that are no longer in their place."""
    known = KnownModels.read()
    if kept := [*known.scans, *known.unreadable]:
        say(f"No model was deleted. These stay on the list that --purge checks:{_lines(kept)}")
    for folder in known.gone:
        forget_model(folder)
    if known.gone:
        say(
            f"These models are no longer in their place, and were taken off the list of known ones:{_lines(known.gone)}"
        )


def _lines(folders: Iterable[Path]) -> str:
    return "".join(f"\n  {folder}" for folder in folders)

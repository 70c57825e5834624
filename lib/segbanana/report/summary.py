"""The report's opening sentences."""

from collections.abc import Mapping, Sequence

from segbanana.report.schema import DOUBT_BELOW, SliceEntry, doubtful_slices

MOST_NAMED = 5


def summarise(slices: list[SliceEntry], quality: Mapping[str, float | None], found: Sequence[str], plane: str) -> str:
    sentences = []
    shown = sum(
        any(e["status"] in ("drawn", "predicted", "filled") for e in each["labels"].values()) for each in slices
    )
    if found:
        where = f" on {shown} of {len(slices)} {plane} slices" if len(slices) > 1 else ""
        sentences.append(f"Segmented {_listed(found)}{where}.")
    if missing := [label for label in quality if label not in found]:
        sentences.append(f"Found no {_listed(missing, 'or')}.")
    if weak := [label for label in found if (quality[label] or 0) < DOUBT_BELOW]:
        sentences.append(f"The critic doubts {_listed(weak)} as a whole.")
    doubtful = [str(entry["index"]) for entry in doubtful_slices(slices)]
    if len(slices) > 1 and doubtful:
        first = "Start with" if len(doubtful) > MOST_NAMED else "Check"
        count = f"{len(doubtful)} slices are doubtful. " if len(doubtful) > MOST_NAMED else ""
        sentences.append(f"{count}{first} slice{'s' * (len(doubtful) > 1)} {_listed(doubtful[:MOST_NAMED])}.")
    elif len(slices) > 1 and found:
        sentences.append("No slice is doubtful.")
    return " ".join(sentences)


def _listed(items: Sequence[str], joint: str = "and") -> str:
    return f" {joint} ".join(filter(None, (", ".join(items[:-1]), items[-1])))

"""The report's opening sentences."""

from collections.abc import Mapping, Sequence

from segbanana.report.schema import DOUBT_BELOW, Report, SliceEntry, doubtful_slices, review_gain

MOST_NAMED, LEAST_GAIN = 5, 0.005
ENOUGH_CASES = 5
"""That were held out, to say anything of the errors in volume."""


def summarise(
    slices: list[SliceEntry],
    quality: Mapping[str, float | None],
    found: Sequence[str],
    plane: str,
    is_check: bool = False,
) -> str:
    sentences = []
    shown = sum(
        any(e["status"] in ("drawn", "predicted", "filled") for e in each["labels"].values()) for each in slices
    )
    if found:
        where = f" on {shown} of {len(slices)} {plane} slices" if len(slices) > 1 else ""
        sentences.append(f"{'The mask has' if is_check else 'Segmented'} {_listed(found)}{where}.")
    if missing := [label for label in quality if label not in found]:
        sentences.append(f"{'The mask has' if is_check else 'Found'} no {_listed(missing, 'or')}.")
    if weak := [label for label in found if (own := quality[label]) is not None and own < DOUBT_BELOW]:
        sentences.append(f"The critic doubts {_listed(weak)} as a whole.")
    if unrated := [label for label in found if quality[label] is None]:
        sentences.append(f"The critic cannot judge {_listed(unrated)}.")
    doubtful = [str(entry["index"]) for entry in doubtful_slices(slices)]
    if len(slices) > 1 and doubtful:
        count, gain = len(doubtful), review_gain(slices)
        worth = f"{count} slices are worth checking" if count > 1 else f"Slice {doubtful[0]} is worth checking"
        sentences.append(
            worth + (f", which should add about {gain:.2f} to the mean Dice." if gain >= LEAST_GAIN else ".")
        )
        sentences += [f"Start with slices {_listed(doubtful[:MOST_NAMED])}."] * (count > 1)
    elif len(slices) > 1 and len(found) > len(unrated):
        sentences.append("No slice is doubtful.")
    return " ".join(sentences)


def interval_note(report: Report) -> str:
    """What the volumes' intervals rest on. It is empty where there are none."""
    counts = [report["held_out_cases"][k] for k, ends in report.get("volume_intervals_ml", {}).items() if ends]
    return intervals_rest_on(min(counts), "model" in report["provenance"]) if counts else ""


def intervals_rest_on(cases: int, has_model: bool) -> str:
    told = "Each range should hold the true volume 9 times in 10."
    if cases >= ENOUGH_CASES:
        return f"{told} Their widths were fitted to {cases} of your labelled cases."
    remedy = "Train on more cases." if has_model else "Accept more cases, or run `segbanana calibrate`."
    return (
        f"{told} Too few of your labelled cases have been tested to know whether they do: {cases}, where "
        f"{ENOUGH_CASES} are needed. So their widths come {'mostly ' * bool(cases)}from other studies. {remedy}"
    )


def _listed(items: Sequence[str], joint: str = "and") -> str:
    return f" {joint} ".join(filter(None, (", ".join(items[:-1]), items[-1])))

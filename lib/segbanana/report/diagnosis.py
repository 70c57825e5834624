"""Findings in words that tell a radiologist what to look at."""

from collections.abc import Mapping
from dataclasses import dataclass

from segbanana.agent.task import Finding
from segbanana.report.schema import Status
from segbanana.report.suspects import Suspect, capital


@dataclass(frozen=True)
class Verdict:
    """One label on one slice, as it is reported."""

    status: Status
    quality: float | None
    findings: tuple[Finding, ...] = ()
    edits: int = 0
    sent_back: Finding | None = None
    supports: tuple[tuple[str | None, int], ...] = ()
    """Each as a case and an index in that case's stack."""
    suspects: tuple[Suspect, ...] = ()
    at_stake: float = 0

    @property
    def codes(self) -> list[str]:
        codes = [each.code for each in self.suspects] + [each.code for each in self.findings]
        return list(dict.fromkeys(codes + ["sent_back"] * bool(self.sent_back)))


_SENTENCES = {
    "open_ring": "the ring is open on {side}",
    "island": "a separate piece lies towards {side}",
    "hole": "it has a hole, unlike the labelled slices",
    "missing_region": "it may reach further towards {side}",
    "excess_region": "it may reach too far towards {side}",
    "disagreement": "the methods agree on only {percent} of it",
    "maybe_missed": "none is marked, but some of the methods see it here",
    "stray_island": "a piece towards {side} is on neither neighbouring slice",
    "gap": "it is missing here, but present on the slices to either side",
    "area_jump": "area is {percent} {direction} both neighbours",
    "position_jump": "it lies further towards {side} than on both neighbours",
    "swapped": "it lies where both neighbours have {words}",
    "not_followed": "it was followed only as far as the next slice, and may go on here",
    "pruned": "a piece that was not joined to the rest was removed",
    "smoothed_in": "it is faint here, and was marked to agree with the other slices",
    "unfamiliar": "this scan does not look like the labelled cases",
    "far_from_drawn": "it is far beyond the last drawn slice, and may have run into something else",
    "clicked": "it follows your marks",
    "failed": "it could not be segmented ({words})",
}
_REASONS = {
    "gap": "it was missing",
    "area_jump": "its area jumped",
    "position_jump": "its position jumped",
    "swapped": "it was swapped with another label",
    "stray_island": "it had a stray piece",
}


def diagnose(
    verdicts: Mapping[str, Verdict],
    sides: tuple[str, str, str, str],
    sentences: Mapping[Suspect, str],
    *,
    to_check: bool,
) -> str:
    """The label with the most at stake first. `sides` names the top, bottom, left and right of the slice as shown."""
    statuses = {verdict.status for verdict in verdicts.values()}
    judged = [label for label, v in verdicts.items() if (v.quality is not None or v.findings) and v.status != "drawn"]
    judged.sort(key=lambda label: ("failed" not in verdicts[label].codes, -verdicts[label].at_stake))
    parts = []
    for label in judged:
        parts += [sentences[suspect] for suspect in verdicts[label].suspects]
        parts += filter(None, [_about(label, verdicts[label], sides, is_blamed=to_check and label == judged[0])])
    if parts or to_check:
        return " ".join([*parts, *["Check this slice."] * to_check])
    if judged:
        return "Nothing to flag."
    return "As you drew it." if "drawn" in statuses else "Not asked for." if "skipped" in statuses else "Nothing here."


def _about(label: str, verdict: Verdict, sides: tuple[str, str, str, str], *, is_blamed: bool) -> str:
    clauses = [_clause(finding, sides) for finding in verdict.findings]
    if is_blamed and not clauses and not verdict.suspects:
        clauses.append(
            "none is marked, but it may be here" if verdict.status == "empty" else "the outline is uncertain"
        )
    if verdict.status == "filled" and "failed" in verdict.codes:
        clauses.append("it was filled in from its neighbours")
    if verdict.sent_back:
        clauses.append(f"it was redone from its neighbours, because {_REASONS[verdict.sent_back.code]}")
    if verdict.edits:
        clauses.append("edited " + {1: "once", 2: "twice"}.get(verdict.edits, f"{verdict.edits} times"))
    if not clauses:
        return ""
    return f"{capital(label)}: " + " ".join(f"{capital(text) if n else text}." for n, text in enumerate(clauses))


def _clause(finding: Finding, sides: tuple[str, str, str, str]) -> str:
    if finding.code not in _SENTENCES or (finding.words and "{words}" not in _SENTENCES[finding.code]):
        return finding.words.rstrip(". ") or finding.code.replace("_", " ")
    named = dict(zip(("top", "bottom", "left", "right"), sides, strict=True))
    amount = finding.amount or 0
    return _SENTENCES[finding.code].format(
        side=named.get(finding.side or "", "one side"),
        percent=f"{abs(amount):.0%}",
        direction="below" if amount < 0 else "above",
        words=finding.words.rstrip(". "),
    )

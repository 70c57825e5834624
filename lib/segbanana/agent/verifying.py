"""Verify edits before the critic sees them (Med-Banana): first in pixels, then by the engine's own verifier."""

from collections.abc import Sequence
from dataclasses import replace

from segbanana.agent.checks import measured_checks
from segbanana.agent.edits import Check, Draft, Edit
from segbanana.agent.task import Failure, Task
from segbanana.agent.tools import Verifier, VerifyRequest


def verified(jobs: Sequence[tuple[Task, Edit]], verifier: Verifier | None) -> list[Edit]:
    """The edits with checks on every draft. A verifier's call may cost money, so it sees only those that passed."""
    requests = [
        VerifyRequest(task, edit.before, edit.correction, draft) for task, edit in jobs for draft in edit.drafts
    ]
    checked = {each.draft: replace(each.draft, checks=measured_checks(each)) for each in requests}
    passed = [each for each in requests if not checked[each.draft].faults]
    if verifier and passed:
        for request, more in zip(passed, verifier.verify(passed), strict=True):
            checked[request.draft] = _with(checked[request.draft], more)
    return [replace(edit, drafts=tuple(checked[draft] for draft in edit.drafts)) for _, edit in jobs]


def _with(draft: Draft, more: tuple[Check, ...] | Failure) -> Draft:
    """A verifier that fails leaves the measured verdict standing, and the record says so."""
    if isinstance(more, Failure):
        note = f"Measured only, since the verifier failed: {more.reason}."
        return replace(draft, checks=tuple(replace(each, reason=f"{each.reason} {note}") for each in draft.checks))
    return replace(draft, checks=(*draft.checks, *more))

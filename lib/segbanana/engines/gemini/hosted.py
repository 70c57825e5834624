"""What the gemini and hybrid engines share: labels that only their names describe, failed calls, and the bill."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from segbanana.agent.tools import Tools
from segbanana.context import RunContext
from segbanana.engines.gemini.editing import EditAdviser
from segbanana.engines.gemini.service import Service
from segbanana.engines.gemini.survey import Sightings, survey
from segbanana.engines.gemini.toolkit import GeminiToolkit
from segbanana.engines.gemini.words import rois_of, unanswered
from segbanana.engines.local.toolkit import LocalToolkit
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.guidance import Guidance
from segbanana.volume.roi import Roi
from segbanana.volume.segmented import Place, Remark, Segmented, Unknown
from segbanana.volume.workspace import Workspace


class Hosted:
    def __init__(
        self, gemini: GeminiToolkit, local: LocalToolkit, work: Workspace, unbilled: Callable[[], Service | None]
    ) -> None:
        """`unbilled` gives the service that read this run's request, if one did."""
        self.gemini, self.local, self.work, self._unbilled = gemini, local, work, unbilled
        self.sightings: dict[str, Sightings] = {}
        gemini.service.about(*(each.volume.voxels for each in (work.query, *work.supports)))

    def start_run(self) -> None:
        service = self.gemini.service
        service.start_run()
        if earlier := self._unbilled():
            service.ledger, service.versions = earlier.ledger, service.versions | earlier.versions

    def advised(self, tools: Tools, context: RunContext) -> Tools:
        """With Gemini also to place clicks, verify edits and rewrite their instructions."""
        return EditAdviser(self.gemini.service, self.gemini.scene, context).added_to(tools, self.local.models)

    def unguided(self, labels: Sequence[str], locked: Annotation) -> list[str]:
        return [k for k in labels if k not in self.sightings and not self.work.can_find(k) and not locked.shows(k)]

    def surveyed(self, labels: Sequence[str], context: RunContext) -> tuple[dict[str, Sightings], list[Roi]]:
        work = self.work
        context.report(f"Looking for {', '.join(labels)}", 0)
        seen = survey(self.gemini.service, self.gemini.scene, work.query.view(), labels, work.wanted, context)
        return seen, rois_of(seen, work.query, work.wanted, work.settings)

    def finished(self, found: Segmented, guidance: Guidance, remarks: Mapping[Place, Remark]) -> Segmented:
        """With the survey's remarks and the engine's own, what the calls cost, and whether the cap stopped them."""
        kept = {
            place: remark
            for place, remark in {**self._unanswered(found), **remarks}.items()
            if place[1] in found.wanted and not guidance.drawn.knows(*place)
        }
        gemini, ledger, warnings = self.gemini, self.gemini.service.ledger, list(found.log.warnings)
        if self.sightings:
            named = ", ".join(self.sightings)
            warnings.append(f"Gemini looked for {named} by name alone. Check that it is what you meant.")
        if ledger.capped:
            warnings.append(
                f"The cost cap of ${ledger.cap_usd:.2f} was reached, so the result is partial. "
                "Raise --max-cost and run it again: cached replies cost nothing."
            )
        log = replace(
            found.log,
            revisions={**found.log.revisions, **gemini.revisions},
            usage={**found.log.usage, **gemini.usage()},
            warnings=warnings,
            steps=[*found.log.steps, *gemini.tally.notes],
            cut_short=found.log.cut_short or ledger.capped,
        )
        return replace(found, remarks=kept, log=log)

    def _unanswered(self, found: Segmented) -> dict[Place, Remark]:
        remarks = {}
        for label, seen in self.sightings.items():
            for index, remark in unanswered(seen, found.wanted).items():
                tried = [roi.outcomes[label, index] for roi, _ in found.rois if (label, index) in roi.outcomes]
                # A slice that the loop failed on says so itself, and one that it answered needs no survey.
                told = any(outcome.probability is None or isinstance(remark, Unknown) for outcome in tried)
                if not told and not found.masks[label].at(index).any():
                    remarks[label, index] = remark
        return remarks

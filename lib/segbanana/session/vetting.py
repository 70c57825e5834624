"""Check a case before it joins the supports. The same run tells how well they segment a case that they lack."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from segbanana.context import RunContext
from segbanana.datasets.case import SupportCase
from segbanana.datasets.support_set import SupportSet
from segbanana.imaging.identity import is_same_scan
from segbanana.imaging.labels import Label
from segbanana.quality.rating import Judged, judge_others, summed_up
from segbanana.report.suspects import finding_entry
from segbanana.session.calibrating import keep_fold
from segbanana.session.session import Session
from segbanana.settings import OFFLINE_ENGINE, Settings
from segbanana.volume.segmented import Segmented

MOST_SAID = 3


class _Run(Session):
    found: Segmented

    def _reported(
        self, found: Segmented, judged: Mapping[str, Judged], labels: Sequence[Label]
    ) -> tuple[Mapping[str, Judged], Sequence[Label]]:
        self.found = found
        return judged, labels


class Vetting:
    """`case` has the supports' spelling of its labels. Only those that it has on every slice are judged."""

    def __init__(self, case: SupportCase, supports: SupportSet, settings: Settings) -> None:
        self._case, self._settings = case, settings.changed(engine=OFFLINE_ENGINE)
        self._others = tuple(other for other in supports.cases if not is_same_scan(other.volume, case.volume))
        shown = {name for other in self._others for name in other.coverage if other.segmentation.masks[name].count}
        self.labels = [name for name, known in case.coverage.items() if known.axis is None and name in shown]
        if self.labels:
            others = replace(supports, cases=self._others, warnings=())
            self._run = _Run(case.volume, supports=others, settings=self._settings)

    def doubts(self, context: RunContext) -> list[str]:
        """Warnings, as `check` would find them. After a cancel, another call carries on."""
        if not self.labels:
            return []
        case, result = self._case, self._run.run(context)
        keep_fold(result, case, self._others, self._settings)
        found, slicing = self._run.found, self._run.found.query.slicing
        masks = {name: case.segmentation.masks[name].reordered(slicing.order) for name in self.labels}
        ratings = summed_up(found, judge_others(found, masks, self.labels))
        if ratings.out_of_distribution:
            return [f"{case.id} does not look like the other labelled cases, so its labels could not be checked."]
        said = [finding_entry(each, case.volume, slicing, {})["diagnosis"] for each in ratings.suspects[:MOST_SAID]]
        whose = f"{case.id}, or those of {self._others[0].id}," if len(self._others) == 1 else case.id
        return [f"The labels of {whose} may be wrong. {' '.join(said)}"] * bool(said)

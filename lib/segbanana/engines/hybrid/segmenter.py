"""One hybrid run: key slices where there are only words, the local engine everywhere, then second opinions."""

from collections.abc import Sequence
from dataclasses import replace

from segbanana.context import RunContext
from segbanana.engines.gemini.hosted import Hosted
from segbanana.engines.hybrid.key_slices import KeyedRois
from segbanana.engines.hybrid.second_opinions import SecondOpinions
from segbanana.engines.local.segmenter import LocalSegmenter
from segbanana.errors import ModelError
from segbanana.imaging.guidance import Guidance
from segbanana.volume.guided import GuidedRois
from segbanana.volume.segmented import Segmented

KEY_SHARE = 2 / 3
"""The most of the budget that goes on key slices."""
LOCAL_DONE_AT = 0.8
"""For the progress bar."""


class HybridSegmenter:
    def __init__(self, hosted: Hosted, budget: int, least_calls: int) -> None:
        """`budget` is in image calls. Key slices may take `least_calls` of it, however small it is."""
        guided = GuidedRois(hosted.work, hosted.local)
        self._hosted, self._budget = hosted, budget
        self._keyed = KeyedRois(hosted, guided, max(int(KEY_SHARE * budget), least_calls))
        self._segmenter = LocalSegmenter(hosted.local, hosted.work, self._keyed)
        self._opinions = SecondOpinions(hosted, guided, budget)

    def segment(self, labels: Sequence[str], guidance: Guidance, context: RunContext) -> Segmented:
        self._hosted.start_run()
        found, warnings = self._segmenter.segment(labels, guidance, context.span(0, LOCAL_DONE_AT)), list[str]()
        if doubts := self._opinions.doubts(found):
            try:
                self._opinions.ask(doubts, context.span(LOCAL_DONE_AT, 1))
            except ModelError as error:  # the local result is whole, and must not be lost to a bad key or a quota
                cause = " ".join(str(error).splitlines())
                warnings.append(f"Doubtful slices were left as the local engine made them. {cause}")
            found = self._segmenter.assembled(labels, guidance)
        keyed, renumber = self._keyed, found.query.slicing.renumber
        spent = {
            "image_budget": self._budget,
            "image_calls": self._hosted.gemini.tally.image_calls,
            "key_slices": sorted({renumber(index) for keys in keyed.keys.values() for index in keys}),
            "second_opinions": list(dict.fromkeys(renumber(index) for _, index in self._opinions.asked)),
        }
        steps = [step for roi in keyed.key_rois for step in roi.trace]
        log = replace(
            found.log,
            usage={"hybrid": spent},
            warnings=[*found.log.warnings, *warnings],
            steps=steps,
            cut_short=bool(warnings),
        )
        found = replace(found, log=log, guides=tuple(keyed.key_rois))
        return self._hosted.finished(found, guidance, keyed.remarks(found.masks))

"""One scan and its guidance: the entry point of the command line, Python, the server and Slicer alike."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from segbanana.context import RunContext
from segbanana.datasets.folder import read_supports
from segbanana.datasets.stack import LabelledStack
from segbanana.datasets.support_set import SupportSet
from segbanana.errors import Flag, InputError
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.io import ImageSource, LabelSource
from segbanana.imaging.io.choice import Choice
from segbanana.imaging.io.volumes import read_chosen
from segbanana.imaging.labels import Label
from segbanana.imaging.segmentation import Segmentation
from segbanana.imaging.slicing import Slicing
from segbanana.language.names import exact_label
from segbanana.language.task import Task, UnclearTarget
from segbanana.session.request import Request, named_in_words, nothing_to_segment, read_drawn, wanted_slices
from segbanana.session.result import History, Result
from segbanana.session.scene import choose_plane, stacked, windowed
from segbanana.session.target import SkillFiles, Target, skill_files
from segbanana.settings import Settings
from segbanana.volume.guidance import Box, Click, marked_intensities

if TYPE_CHECKING:
    from segbanana.engines.gemini.engine import GeminiEngine
    from segbanana.engines.gemini.estimate import Estimate
    from segbanana.engines.gemini.segmenter import HostedSegmenter
    from segbanana.engines.local.segmenter import Segmenter


class Session:
    """Checks its inputs when it is made, which loads no model but the text one. Use it from one thread at a time."""

    def __init__(
        self,
        image: ImageSource,
        *,
        supports: str | os.PathLike[str] | SupportSet | None = None,
        drawn: LabelSource | None = None,
        absent: Mapping[str, Iterable[int]] | None = None,
        clicks: Sequence[Click] = (),
        boxes: Sequence[Box] = (),
        labels: Sequence[str] | None = None,
        target: str | None = None,
        slices: tuple[int, int] | None = None,
        plane: str = "auto",
        series: int | str | None = None,
        channel: int | None = None,
        frame: int | None = None,
        settings: Settings | None = None,
        skills: SkillFiles = None,
    ) -> None:
        self._settings = settings or Settings()
        self._inputs = (*paths_of(image, supports), *label_paths(drawn))
        (self.volume,) = read_chosen(image, Choice(series, channel, frame, shared_channel=bool(paths_of(supports))))
        cases = (
            supports
            if isinstance(supports, SupportSet)
            else read_supports(Path(supports), channel=channel)
            if supports
            else SupportSet()
        )
        self._labels = [labels] if isinstance(labels, str) else list(labels or ())
        text, banks = (target or "").strip(), skill_files(skills, supports)
        self._target = Target(text, self.volume, cases.cases, self._settings, banks) if text else None
        drawing = None if drawn is None else read_drawn(drawn, self.volume, cases.labels, self._labels)
        slicing = Slicing.of(self.volume.grid, choose_plane(plane, self.volume, drawing, cases.cases))
        self._wanted = wanted_slices(slices, slicing)
        self._supports = [stacked(case, slicing) for case in cases.cases]
        self._warnings = [*self.volume.warnings, *cases.warnings]
        self._warnings += [
            f"Support {case.id} was drawn across the {slicing.plane} slices, so some of its labels were left out."
            for case, stack in zip(cases.cases, self._supports, strict=True)
            if len(stack.annotation.known) < len(case.coverage)
        ]
        known = [label.name for label in (*cases.labels, *(drawing.labels if drawing else ()))]
        words = named_in_words(self._labels, None, known) if self._is_hosted else []
        if self._is_hosted and self._target:
            words += self._target.new_names([*known, *words])
        blank = Request.blank(self.volume, slicing, cases.labels)
        self._request = blank.extended(drawing, absent, clicks, boxes, words)
        self._chosen(self._request)
        self._segmenter: Segmenter | None = None

    def estimate(self) -> "Estimate | None":
        """The calls and cost to expect of a hosted engine; None for the local one. Nothing is sent."""
        if not self._is_hosted:
            return None
        from segbanana.engines.gemini.estimate import estimate, with_reading

        guided = [self._is_guided(self._request, label.name) for label in self._chosen(self._request)]
        count = len(self._wanted)
        expected = estimate(self._settings, count, len(guided), from_words=not all(guided), has_supports=any(guided))
        return (
            with_reading(expected, self._settings, count) if self._target and self._target.awaits_gemini else expected
        )

    def run(self, context: RunContext | None = None) -> Result:
        """Segment the scan. After a cancelled run, another call carries on from the regions that were finished."""
        # torch takes seconds to import, and bad input should be refused at once.
        from segbanana.datasets.orientation import orientation_warnings
        from segbanana.models.device import device_warnings
        from segbanana.session.reporting import build_report

        context, started, estimate = context or RunContext(), time.monotonic(), self.estimate()
        reader = self._read_by_gemini(context)
        request, target = self._request, self._target
        labels = self._chosen(request)
        names, slicing = [label.name for label in labels], request.slicing
        *supports, query = self._windowed(request, names)
        # A new label, such as lung beside liver, can widen the CT window, and that changes every feature.
        if self._segmenter is None or self._segmenter.query.window != query.window:
            context.report("Starting" if self._settings.engine == "gemini" else "Loading the models", 0)
            self._segmenter = new = self._new_segmenter(query, supports)
            if new.supports:
                self._warnings += orientation_warnings(new.supports, new.query)
        segmenter = self._segmenter
        if reader:
            cast("HostedSegmenter", segmenter).gemini.service.earlier = reader.service
        masks, regions = segmenter.segment(names, request.guidance, context.span(0, 0.98))
        masks = target.halved(masks, slicing) if target else masks
        warnings = [*self._warnings, *request.warnings, *request.ignored_marks(), *self._left_out(request, names)]
        device = segmenter.engine.models.device.type if segmenter.engine.revisions else None
        warnings += device_warnings(self._settings.device) if device else []
        usage: dict[str, Any] = {"seconds": round(time.monotonic() - started, 1), "device": device}
        if estimate:
            segmenter = cast("HostedSegmenter", segmenter)
            usage["estimate"] = asdict(estimate)
            report = build_report(segmenter, labels, masks, regions, warnings, usage, segmenter.stated)
            segmenter.add_to(report)
            if not report["complete"]:  # the next run starts again: from cached replies, then what failed
                self._segmenter = None
        else:
            report = build_report(segmenter, labels, masks, regions, warnings, usage)
        in_file_order = {name: mask.reordered(slicing.order.inverse) for name, mask in masks.items()}
        context.report("Done", 1)
        passes = tuple((region.view, each) for region in segmenter.all_rois for each in region.trajectories)
        segmentation = Segmentation(self.volume.grid, labels, in_file_order)
        result = Result(self.volume, segmentation, report, self._inputs, History(slicing, passes))
        return target.written_up(result, slicing, query.window) if target else result

    def refine(
        self,
        *,
        drawn: LabelSource | None = None,
        absent: Mapping[str, Iterable[int]] | None = None,
        clicks: Sequence[Click] = (),
        boxes: Sequence[Box] = (),
        replace: bool = False,
        context: RunContext | None = None,
    ) -> Result:
        """Add guidance, and redo only what it affects. With `replace`, the earlier guidance is dropped first."""
        request = self._request
        drawing = None if drawn is None else read_drawn(drawn, self.volume, request.offered, self._labels)
        if replace:
            request = Request.blank(self.volume, request.slicing, request.offered)
        request = request.extended(drawing, absent, clicks, boxes)
        self._chosen(request)
        self._request, self._inputs = request, (*self._inputs, *label_paths(drawn))
        return self.run(context)

    @property
    def _is_hosted(self) -> bool:
        return self._settings.engine != "local"

    def _read_by_gemini(self, context: RunContext) -> "GeminiEngine | None":
        """The engine that read a free-text target, if one had to. Its names join those on offer."""
        if not (self._target and self._target.awaits_gemini):
            return None
        from segbanana.engines.gemini.engine import GeminiEngine, describe

        request = self._request
        reader = GeminiEngine(self._settings, describe(request.slicing))
        task = self._target.consult(reader, self._windowed(request, ())[-1], self._wanted, context)
        self._request = request.extended(None, None, (), (), task.labels)
        return reader

    def _windowed(self, request: Request, names: Sequence[str]) -> list[LabelledStack]:
        """The supports, then the query."""
        query = LabelledStack(None, "", self.volume, request.slicing, request.guidance.drawn)
        unshown = [name for name in names if not any(case.annotation.shows(name) for case in self._supports)]
        clicked = marked_intensities(request.guidance, request.slicing.to_stack(self.volume.voxels), unshown)
        named = self._target.resolution.task.window if self._target else None
        return windowed([*self._supports, query], names, clicked, named)

    def _new_segmenter(self, query: LabelledStack, supports: Sequence[LabelledStack]) -> "Segmenter":
        from segbanana.engines.local.engine import LocalEngine
        from segbanana.engines.local.segmenter import Segmenter

        query = replace(query, annotation=Annotation(query.slicing.shape))
        if not self._is_hosted:
            return Segmenter(LocalEngine(self._settings), query, supports, self._wanted)
        from segbanana.engines.gemini.engine import GeminiEngine, describe
        from segbanana.engines.gemini.segmenter import GeminiSegmenter
        from segbanana.engines.hybrid.segmenter import HybridSegmenter

        kind = HybridSegmenter if self._settings.engine == "hybrid" else GeminiSegmenter
        gemini = GeminiEngine(self._settings, describe(query.slicing))
        return kind(gemini, LocalEngine(self._settings), query, supports, self._wanted)

    def _is_guided(self, request: Request, name: str) -> bool:
        return request.guides(name) or any(case.annotation.shows(name) for case in self._supports)

    def _chosen(self, request: Request) -> tuple[Label, ...]:
        """The labels asked for, or else all that have guidance. Raises InputError if any cannot be segmented."""
        guided = [name for name in request.names if self._is_guided(request, name)]
        worded = self._labels or (self._target and any(map(str.isalnum, self._target.text)))
        if not guided and not (self._is_hosted and worded):
            raise nothing_to_segment(self.volume.name, self._is_hosted, bool(self._labels or self._target))
        asked = [exact_label(name, request.names, "--label") for name in self._labels]
        task = self._target.resolve(request.names, guided) if self._target else Task(())
        if both := set(asked) & set(task.halved):
            raise UnclearTarget([f"it asks for one side of {min(both)}, and ", Flag("--label"), " for both. Drop one."])
        asked += task.labels
        request = request.extended(None, None, (), (), task.labels)  # a hosted engine's may be new
        for name in asked:
            if name not in guided and not self._is_hosted:
                raise InputError(f"{name} is named, but no support, drawn slice or click shows it. Draw it on a slice.")
        return tuple(label for label in request.offered if label.name in (asked or [*guided, *request.guidance.across]))

    def _left_out(self, request: Request, names: Sequence[str]) -> list[str]:
        unguided = [name for name in request.names if name not in names and not (self._labels or self._target)]
        return [f"Nothing shows {', '.join(unguided)}, so it was left out."] if unguided else []


def segment(image: ImageSource, *, context: RunContext | None = None, **guidance: Any) -> Result:
    """Segment one scan. Takes the arguments of `Session`."""
    return Session(image, **guidance).run(context)


def paths_of(*sources: object) -> tuple[Path, ...]:
    return tuple(Path(source) for source in sources if isinstance(source, str | os.PathLike))


def label_paths(drawn: LabelSource | None) -> tuple[Path, ...]:
    """With each file of a folder of masks."""
    return tuple(file for path in paths_of(drawn) for file in (path, *path.glob("*")))

"""One scan and its guidance: the entry point of the command line, Python, the server and Slicer alike."""

import os
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from segbanana.context import RunContext
from segbanana.datasets.stack import LabelledStack
from segbanana.engines.choice import choose_engine
from segbanana.errors import Flag, InputError
from segbanana.imaging.io import ImageSource, LabelSource
from segbanana.imaging.io.channel_files import channel_files
from segbanana.imaging.labels import Label
from segbanana.imaging.marks import Box, Click, Lasso, Scribble, in_order
from segbanana.imaging.slicing import Slicing, plane_across
from segbanana.imaging.windowing import Window
from segbanana.language.names import exact_label
from segbanana.language.task import Task, UnclearTarget
from segbanana.models.fitted.folder import ModelSource
from segbanana.models.fitted.known import remember_model
from segbanana.quality.rating import Judged, judge
from segbanana.session.beside import report_beside
from segbanana.session.draft import Draft, from_initial
from segbanana.session.finishing import finish
from segbanana.session.held_out import known_errors
from segbanana.session.kept import Kept
from segbanana.session.request import Request, named_in_words, nothing_to_segment, read_drawn, wanted_slices
from segbanana.session.result import Result
from segbanana.session.scene import choose_plane, size_warnings, stacked, windowed, with_shared_channels
from segbanana.session.sources import Sources, SupportSource
from segbanana.session.target import SkillFiles, Target, skill_files
from segbanana.settings import Settings
from segbanana.volume.engine import Estimate, Scene, Segmenter, Workload
from segbanana.volume.segmented import Segmented

SEGMENTED_AT, UNCORRECTED_AT = 0.98, 0.7
"""For the progress bar: without marks, and with them."""
MOST_UNDONE = 20


@dataclass(frozen=True)
class _Done:
    request: Request
    draft: Draft
    result: Result


class Session:
    """Checks its inputs when it is made, which loads no model but the text one. Use it from one thread at a time."""

    _is_check = False

    def __init__(
        self,
        image: ImageSource,
        *,
        supports: SupportSource | None = None,
        model: ModelSource | None = None,
        initial: LabelSource | None = None,
        drawn: LabelSource | None = None,
        absent: Mapping[str, Iterable[int]] | None = None,
        clicks: Sequence[Click] = (),
        boxes: Sequence[Box] = (),
        scribbles: Sequence[Scribble] = (),
        lassos: Sequence[Lasso] = (),
        labels: Sequence[str] | None = None,
        target: str | None = None,
        slices: tuple[int, int] | None = None,
        plane: str = "auto",
        series: int | str | None = None,
        channel: int | None = None,
        frame: int | None = None,
        settings: Settings | None = None,
        skills: SkillFiles = None,
        names: Mapping[int, str] | None = None,
    ) -> None:
        self._names = names
        self.replaces = None if labels or target else next(iter(paths_of(initial)), None)
        """The initial mask's file, if the result has all of its labels."""
        self._settings = settings or Settings()
        self._engine = choose_engine(self._settings)
        self._inputs = (
            *paths_of(image, supports, model),
            *channel_files(image).values(),
            *label_paths(drawn),
            *label_paths(initial),
        )
        sources = Sources.read(supports, model, channel)
        remember_model(model, self._settings.cache_gb)
        self.volume, cases = with_shared_channels(sources.frames(image, series, frame)[0], sources.supports)
        self._model = sources.model
        if self._model:
            self._model.check(self.volume)
        self._labels = [labels] if isinstance(labels, str) else list(labels or ())
        text, embedder, banks = (target or "").strip(), self._settings.models.text, skill_files(skills, supports)
        self._target = Target(text, self.volume, cases.cases, embedder, banks, self._engine.reader) if text else None
        start = None if initial is None else read_drawn(initial, self.volume, cases.labels, self._labels, names)
        offered = cases.labels or (start.labels if start else ())
        drawing = None if drawn is None else read_drawn(drawn, self.volume, offered, self._labels, names)
        if plane == "auto" and drawing is None and (report := report_beside(initial, self.volume.frame)):
            plane = plane_across(self.volume.grid, report["slice_axis"])
        slicing = Slicing.of(self.volume.grid, choose_plane(plane, self.volume, drawing, cases.cases, self._model))
        self._wanted = wanted_slices(slices, slicing)
        self._supports = [stacked(case, slicing) for case in cases.cases]
        self._warnings = [*self.volume.warnings, *cases.warnings, *size_warnings(self.volume, cases.cases)]
        self._warnings += [
            f"Support {case.id} was drawn across the {slicing.plane} slices, so some of its labels were left out."
            for case, stack in zip(cases.cases, self._supports, strict=True)
            if len(stack.annotation.known) < len(case.coverage)
        ]
        blank = Request.blank(self.volume, slicing, cases.labels, start)
        self._kept = Kept(self.volume, slicing, self._settings.cache_gb).get(blank.initial) if blank.initial else {}
        known = [*blank.names, *(label.name for label in (drawing.labels if drawing else ()))]
        words = named_in_words(self._labels, None, known) if self._from_words else []
        if self._from_words and self._target:
            words += self._target.new_names([*known, *words])
        self._request = blank.extended(drawing, absent, in_order(boxes, lassos, scribbles, clicks), words)
        self._chosen(self._request)
        self._segmenter: Segmenter | None = None
        self._window: Window | None = None
        self._draft: Draft | None = None
        self._done: deque[_Done] = deque(maxlen=MOST_UNDONE + 1)

    def estimate(self) -> Estimate | None:
        """The calls and cost to expect of a hosted engine; None for the local one. Nothing is sent."""
        guided = [self._is_shown(self._request, name) for name in self._segmented(self._request)]
        reads_request = bool(self._target and self._target.awaits_reader)
        return self._engine.estimate(Workload(len(self._wanted), guided, reads_request))

    def run(self, context: RunContext | None = None) -> Result:
        """Segment the scan. After a cancelled run, another call carries on from the regions that were finished."""
        context, started, estimate = context or RunContext(), time.monotonic(), self.estimate()
        self._read_target(context)
        request, labels = self._request, self._chosen(self._request)
        names = [label.name for label in labels]
        marks = [mark for mark in request.marks if mark.label in names]
        kept, share = self._draft, UNCORRECTED_AT if marks else SEGMENTED_AT
        draft = self._draft = self._drafted(request, names, context.span(0, share))
        judged = draft.corrected(names, marks, context.span(0 if draft is kept else share, SEGMENTED_AT))
        log = draft.log_of_marks() if marks else draft.found.log
        found = replace(draft.found, log=replace(log, usage={}) if draft is kept else log)  # nothing was spent again
        warnings = [*self._warnings, *found.support_warnings, *request.warnings, *request.ignored_marks(self._wanted)]
        usage: dict[str, Any] = {"seconds": round(time.monotonic() - started, 1), "device": log.device}
        result = finish(
            found,
            *self._reported(found, judged, labels),
            settings=self._settings,
            target=self._target,
            warnings=[*warnings, *draft.refused(marks), *self._left_out(request, names), *log.device_warnings],
            usage=usage | ({"estimate": asdict(estimate)} if estimate else {}),
            inputs=self._inputs,
            known=known_errors(self._settings, [case.digest for case in self._supports], self._model),
            request=request,
            initial=self.replaces,
            is_check=self._is_check,
        )
        if not result.report["complete"]:  # the next run starts again: from cached replies, then what failed
            self._segmenter = self._draft = None
        if self._done and self._done[-1].request is request:
            self._done.pop()
        self._done.append(_Done(request, draft, result))
        context.report("Done", 1)
        return result

    def refine(
        self,
        *,
        drawn: LabelSource | None = None,
        absent: Mapping[str, Iterable[int]] | None = None,
        clicks: Sequence[Click] = (),
        boxes: Sequence[Box] = (),
        scribbles: Sequence[Scribble] = (),
        lassos: Sequence[Lasso] = (),
        replace: bool = False,
        context: RunContext | None = None,
    ) -> Result:
        """Add guidance, and redo only what it affects. With `replace`, the earlier guidance is dropped first."""
        request = self._request
        drawing = None if drawn is None else read_drawn(drawn, self.volume, request.offered, self._labels, self._names)
        marks = in_order(boxes, lassos, scribbles, clicks)
        if replace:
            request = request.cleared().extended(drawing, absent, marks).in_order_of(request.marks)
        else:
            request = request.extended(drawing, absent, marks)
        self._chosen(request)
        self._request, self._inputs = request, (*self._inputs, *label_paths(drawn))
        return self.run(context)

    def undo(self) -> Result:
        """Take back the last `refine`, and return the result before it."""
        is_unfinished = bool(self._done) and self._done[-1].request is not self._request
        if len(self._done) < 2 - is_unfinished:
            raise InputError("There is no earlier result to go back to.")
        if not is_unfinished:
            self._done.pop()
        done = self._done[-1]
        self._request, self._draft = done.request, done.draft if done.result.report["complete"] else None
        return done.result

    def prepare(self, context: RunContext | None = None) -> None:
        """After a run, do what the next mark would otherwise wait for. It may be cancelled at any time."""
        if self._draft:
            self._draft.prepare(context or RunContext())

    def _drafted(self, request: Request, names: Sequence[str], context: RunContext) -> Draft:
        """The last one, unless more than the marks has changed."""
        segmented, kept = self._segmented(request), self._draft
        is_asked_again = self._from_words and not (self._done and self._done[-1].request.marks != request.marks)
        if (
            kept
            and not is_asked_again
            and [*kept.found.masks] == segmented
            and kept.guidance.says_the_same(request.guidance)
        ):
            return kept
        *supports, query = self._windowed(request, segmented)
        # A new label, such as lung beside liver, can widen the CT window, and that changes every feature.
        if self._segmenter is None or self._window != query.window:
            self._segmenter = self._engine.segmenter(Scene(query, supports, self._wanted, self._model), context)
            self._window = query.window
        found = self._segmenter.segment(segmented, request.guidance, context)
        if self._target:
            kept_halves = self._target.halved(found.masks, request.slicing)
            rest = {k: mask - kept_halves[k] for k, mask in found.masks.items() if kept_halves[k] is not mask}
            found = replace(found, masks=kept_halves, left_out=rest)
        # Folds are run without a model, so they say nothing of masks that one had a part in.
        calibrated_by = self._settings if self._engine.calibratable and not self._model else None
        judged = judge(
            found, [name for name in segmented if name not in request.initial and not self._is_check], calibrated_by
        )
        if request.initial:
            found, judged = from_initial(found, judged, request.initial, names, self._recalled(request))
        return Draft(found, judged, request.guidance, request.initial, self._settings)

    def _segmented(self, request: Request) -> list[str]:
        """The labels for the engine. Words that have found a label go on doing so, and marks then correct it."""
        earlier = self._draft.found.masks if self._draft and self._from_words else ()
        names = (label.name for label in self._chosen(request) if label.name not in self._recalled(request))
        return [name for name in names if self._is_shown(request, name) or name in earlier or not request.starts(name)]

    def _recalled(self, request: Request) -> dict[str, Judged]:
        """The initial masks that are our own saved results. Only drawn and absent slices call for another run."""
        return {} if request.guidance.drawn.known else self._kept

    def _reported(
        self, found: Segmented, judged: Mapping[str, Judged], labels: Sequence[Label]
    ) -> tuple[Mapping[str, Judged], Sequence[Label]]:
        return judged, labels

    @property
    def _from_words(self) -> bool:
        return self._engine.reader is not None

    def _read_target(self, context: RunContext) -> None:
        """Where the engine has yet to read a free-text target. Its names join those on offer."""
        if self._target and self._target.awaits_reader:
            task = self._target.consult(self._windowed(self._request, ())[-1], self._wanted, context)
            self._request = self._request.extended(None, None, (), task.labels)

    def _windowed(self, request: Request, names: Sequence[str]) -> list[LabelledStack]:
        """The supports, then the query."""
        query = LabelledStack(None, "", self.volume, request.slicing, request.guidance.drawn)
        named = self._target.resolution.task.window if self._target else None
        return windowed([*self._supports, query], names, named)

    def _is_shown(self, request: Request, name: str) -> bool:
        is_learnt = self._model is not None and name in self._model.names
        return (
            is_learnt
            or request.guidance.drawn.shows(name)
            or any(case.annotation.shows(name) for case in self._supports)
        )

    def _chosen(self, request: Request) -> tuple[Label, ...]:
        """The labels asked for, or else all that have guidance. Raises InputError if any cannot be segmented."""
        guided = [name for name in request.names if self._is_shown(request, name) or request.starts(name)]
        worded = self._labels or (self._target and any(map(str.isalnum, self._target.text)))
        if not guided and not (self._from_words and worded):
            raise nothing_to_segment(self.volume.name, self._from_words, bool(self._labels or self._target))
        asked = [exact_label(name, request.names, "--label") for name in self._labels]
        task = self._target.resolve(request.names, guided) if self._target else Task(())
        if both := set(asked) & set(task.halved):
            raise UnclearTarget([f"it asks for one side of {min(both)}, and ", Flag("--label"), " for both. Drop one."])
        asked += task.labels
        request = request.extended(None, None, (), task.labels)  # a hosted engine's may be new
        for name in asked:
            if name not in guided and not self._from_words:
                raise InputError(
                    f"{name} is named, but no support, model, drawn slice or mark shows it. Draw it on a slice."
                )
        return tuple(label for label in request.offered if label.name in (asked or [*guided, *request.guidance.across]))

    def _left_out(self, request: Request, names: Sequence[str]) -> list[str]:
        unguided = [name for name in request.names if name not in names and not (self._labels or self._target)]
        warnings = [f"Nothing shows {', '.join(unguided)}, so it was left out."] if unguided else []
        if dropped := [name for name in request.initial if name not in names]:
            warnings.append(f"The initial mask also holds {', '.join(dropped)}, which the result leaves out.")
        return warnings


def segment(image: ImageSource, *, context: RunContext | None = None, **guidance: Any) -> Result:
    """Segment one scan. Takes the arguments of `Session`."""
    return Session(image, **guidance).run(context)


def paths_of(*sources: object) -> tuple[Path, ...]:
    return tuple(Path(source) for source in sources if isinstance(source, str | os.PathLike))


def label_paths(drawn: LabelSource | None) -> tuple[Path, ...]:
    """With each file of a folder of masks."""
    return tuple(file for path in paths_of(drawn) for file in (path, *path.glob("*")))

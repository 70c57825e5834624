"""One run of training: its stages, its checkpoints, and the measurement on held-out cases."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from safetensors.torch import load_file

from segbanana import __version__
from segbanana.context import Progress, RunContext
from segbanana.datasets.case import SupportCase
from segbanana.datasets.stack import LabelledStack
from segbanana.errors import Cancelled, ModelError
from segbanana.imaging.held_out import HeldOut
from segbanana.imaging.segmentation import Segmentation, dice
from segbanana.models.device import pick_device
from segbanana.models.fitted.folder import PREVIOUS, FittedModel, write_model
from segbanana.models.fitted.loading import from_bytes, to_bytes
from segbanana.models.fitted.manifest import Manifest
from segbanana.models.fitted.network import LABEL_WEIGHTS, Network
from segbanana.models.fitted.prediction import describe
from segbanana.models.weights import find_weights
from segbanana.session.held_out import held_out_of
from segbanana.session.session import Session
from segbanana.settings import Settings
from segbanana.training.budget import Budget
from segbanana.training.cases import ScanStore, TrainingCase
from segbanana.training.doubting import LEAST_CASES, LEAST_STEPS, doubted_cases
from segbanana.training.fitting import Fitting
from segbanana.training.pseudo_labels import PseudoLabels, Unlabelled
from segbanana.training.study import Study

AGENT_SHARE, RELABELLING_SHARE, MEASURING_SHARE, CHECKING_SHARE = 0.12, 0.06, 0.15, 0.05
"""Of the time: the most for the agent's pass over the unlabelled scans, for each of the network's, to measure, and
to check the labelled cases."""
STEPS_AN_AGENT_SCAN, STEPS_A_RELABELLED_SCAN, STEPS_A_CHECKED_CASE = 100, 8, 2
"""What a scan counts for where the budget is in steps."""
MEASURED_AT, RELABELLED_AT = 0.3, (0.3, 0.55, 0.8)
"""Shares of the learning. The held-out cases are scored at the first, and learnt from after it."""
OUTDATED_BELOW = 0.1
"""Of all the steps so far."""
CHECKPOINT_SECONDS = 60
DESCRIBED_CASES = 6


class _OutOfTime(Exception):
    pass


class Run:
    def __init__(
        self, study: Study, earlier: FittedModel | None, output: Path, budget: Budget, seed: int, settings: Settings
    ) -> None:
        self._study, self._earlier, self._output, self._budget, self._settings = (
            study,
            earlier,
            output,
            budget,
            settings,
        )
        self._before = before = earlier and earlier.manifest
        self._seed = seed
        self._held_out = study.to_hold_out(before.cases if before else ())
        self._scores: dict[str, float] = {}
        self._measured: tuple[dict[str, HeldOut], ...] = ()
        self._measured_on: tuple[str, ...] = ()
        self._measured_at = 0
        self._doubts: list[str] = []
        # Another stream for each run, or going on would repeat the earlier run's patches.
        stream = int(np.random.SeedSequence([seed, before.steps if before else 0]).generate_state(1)[0])
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(stream)
            network = Network(study.plan.inputs, len(study.labels))
        self._encoder = (
            _carry_on(network, earlier, study.names) if earlier else start_encoder(network, settings.models.encoder)
        )
        self._fitting = Fitting(network, study.plan, pick_device(settings.device), stream)
        self._store = ScanStore(study.plan)

    def train(self, unlabelled: Sequence[Unlabelled], context: RunContext) -> tuple[FittedModel, list[str]]:
        """The model, as it was written, and warnings. A run that is stopped leaves its last state."""
        study = self._study
        self._cases = {case: self._in_each_plane(case, context) for case in study.stacks}
        self._pseudo = PseudoLabels(unlabelled, study.plan, study.names, self._store)
        if not self._earlier:
            # Its labels must not tell the network about the cases that are held out.
            others = [case for case in study.supports.cases if case not in self._held_out]
            supports = replace(study.supports, cases=tuple(others))
            self._label("The agent is labelling", AGENT_SHARE, STEPS_AN_AGENT_SCAN, context, supports=supports)
        try:
            self._learn(context)
        except (Cancelled, KeyboardInterrupt):
            if self._fitting.steps:
                self._save(finished=False)
            raise
        return self._save(finished=True), [*self._doubts, *self._pseudo.warnings]

    def _in_each_plane(self, case: SupportCase, context: RunContext) -> list[TrainingCase]:
        self._report("Preparing the cases", context)
        own, *others = (LabelledStack.of(case, slicing) for slicing in self._study.plan.slicings(case.volume))
        return [
            TrainingCase.of(self._store.add(case.volume, stack.slicing), stack.annotation, self._study.names)
            for stack in (own, *(each for each in others if each.annotation.known))
        ]

    def _learn_from_all_but(self, held_out: Sequence[SupportCase]) -> None:
        labelled = [each for case, planes in self._cases.items() if case not in held_out for each in planes]
        self._fitting.learn_from(labelled, self._pseudo.cases)

    def _learn(self, context: RunContext) -> None:
        fitting, budget = self._fitting, self._budget
        began, saved, stops = budget.done(0), budget.seconds, sorted({MEASURED_AT, *RELABELLED_AT})
        self._learn_from_all_but(self._held_out)
        while (done := budget.done(fitting.steps)) < 1 or not fitting.steps:
            learnt = (done - began) / (1 - began) if done < 1 else 0
            if stops and learnt >= stops[0]:
                if (stop := stops.pop(0)) == MEASURED_AT:
                    self._measure(context)
                    self._check_cases(context)
                if stop in RELABELLED_AT and self._pseudo:
                    model = self._model(finished=False)
                    self._label("Labelling", RELABELLING_SHARE, STEPS_A_RELABELLED_SCAN, context, model=model)
                self._learn_from_all_but(())
            self._report(f"Training, step {fitting.steps:,}", context)
            fitting.step(learnt)
            if budget.seconds - saved > CHECKPOINT_SECONDS:
                self._save(finished=False)
                saved = budget.seconds

    def _report(self, stage: str, context: RunContext) -> None:
        context.report(stage, min(self._budget.done(self._fitting.steps), 1))

    def _within(self, stage: str, context: RunContext, until: float = math.inf) -> RunContext:
        """For a segmentation inside the run. It shows the run's own progress, and stops at `until` of that."""

        def report(_: Progress) -> None:
            self._report(stage, context)
            if self._budget.done(self._fitting.steps) > until:
                raise _OutOfTime

        inner = context.span(0, 0)
        inner.on_progress = report
        return inner

    def _label(self, verb: str, share: float, steps_a_scan: int, context: RunContext, **guidance: object) -> None:
        """Steps stand still meanwhile, so a budget of them limits the number of scans instead."""
        budget = self._budget
        most = int(share * budget.steps / steps_a_scan) if budget.steps else None
        inner = self._within(f"{verb} the unlabelled scans", context, budget.done(self._fitting.steps) + share)
        with suppress(_OutOfTime):
            self._pseudo.label(most, inner, settings=self._settings, **guidance)

    def _measure(self, context: RunContext) -> None:
        if not self._held_out:
            return
        model, scores = self._model(finished=False), dict[str, list[float]]()
        self._measured_at = model.manifest.steps
        until = self._budget.done(self._fitting.steps) + MEASURING_SHARE
        inner = self._within("Measuring on held-out cases", context, until)
        with suppress(_OutOfTime):
            for case in self._held_out:
                result = Session(case.volume, model=model, settings=self._settings).run(inner)
                self._measured += tuple(filter(None, [held_out_of(result, case)]))
                for name, score in _scored(result.segmentation, self._study.stacks[case]).items():
                    scores.setdefault(name, []).append(score)
                self._measured_on += (case.id,)
        self._scores = {name: round(fmean(each), 3) for name, each in scores.items()}

    def _check_cases(self, context: RunContext) -> None:
        budget, model = self._budget, self._model(finished=False)
        if len(cases := self._study.supports.cases) < LEAST_CASES or model.manifest.steps < LEAST_STEPS:
            return
        most = int(CHECKING_SHARE * budget.steps / STEPS_A_CHECKED_CASE) if budget.steps else None
        inner = self._within("Checking the labelled cases", context, budget.done(self._fitting.steps) + CHECKING_SHARE)
        known = {case.digest for case in self._before.labelled} if self._before else set()
        new_first = sorted(cases, key=lambda case: case.digest in known)
        with suppress(_OutOfTime):
            for warning in doubted_cases(new_first[:most], model, self._settings, inner):
                self._doubts.append(warning)

    def _model(self, *, finished: bool) -> FittedModel:
        study, before, network = self._study, self._before, self._fitting.average
        scores, held_out, measured, measured_at = self._scores, self._measured_on, self._measured, self._measured_at
        steps = self._fitting.steps + (before.steps if before else 0)
        if before and not held_out and _still_holds(before, steps, study):
            scores = {label.name: label.expected_dice for label in before.labels if label.expected_dice is not None}
            held_out, measured, measured_at = before.held_out, before.held_out_labels, before.measured_at
        seen = (*(before.cases if before else ()), *self._pseudo.seen.values(), *study.seen.values())
        manifest = Manifest(
            segbanana=__version__,
            plan=study.plan,
            channel=study.channel,
            labels=tuple(label.model_copy(update={"expected_dice": scores.get(label.name)}) for label in study.labels),
            cases=tuple({case.scan: case for case in sorted(seen, key=lambda case: bool(case.digest))}.values()),
            held_out=held_out,
            held_out_labels=measured,
            measured_at=measured_at,
            encoder=self._encoder,
            steps=steps,
            seconds=round(self._budget.seconds + (before.seconds if before else 0), 1),
            seed=self._seed,
            finished=finished,
        )
        cases = [planes[0] for planes in self._cases.values()]
        usual = [describe(network, case.scan) for case in cases[:: -(-len(cases) // DESCRIBED_CASES)]]
        return FittedModel.of(self._output.resolve().name, manifest, to_bytes(network, usual))

    def _save(self, *, finished: bool) -> FittedModel:
        model = self._model(finished=finished)
        if self._earlier and self._earlier.manifest.finished:
            write_model(self._output / PREVIOUS, self._earlier)
        self._earlier = None
        write_model(self._output, model)
        return model


def _still_holds(before: Manifest, steps: int, study: Study) -> bool:
    """Whether an earlier run's Dice says anything of this network: not after far more training, or other labels."""
    digests = {case.scan: case.digest for case in before.labelled}
    unchanged = all(digests.get(case.scan, case.digest) == case.digest for case in study.seen.values())
    return unchanged and before.measured_at >= OUTDATED_BELOW * steps


def _scored(found: Segmentation, truth: LabelledStack) -> dict[str, float]:
    """Dice on the slices that were labelled."""
    scores = {}
    for name in filter(truth.annotation.shows, found.masks):
        known, ours = sorted(truth.annotation.known[name]), found.masks[name].reordered(truth.slicing.order)
        scores[name] = dice(ours.full()[known], truth.annotation.masks[name].full()[known])
    return scores


def start_encoder(network: Network, source: str) -> dict[str, str]:
    weights = find_weights(source)
    try:
        network.start_from(load_file(weights.folder / "model.safetensors"))
    except Exception as error:  # safetensors and torch each have their own
        raise ModelError(f"{weights.name} cannot be loaded as a ResNet-18 of timm's.\nDownload it again.") from error
    return {weights.name: weights.revision}


def _carry_on(network: Network, earlier: FittedModel, names: Sequence[str]) -> dict[str, str]:
    """Labels are matched by name, and a new one starts afresh."""
    weights, fresh = from_bytes(earlier).network.state_dict(), network.state_dict()
    for key in LABEL_WEIGHTS:
        rows = [
            weights[key][earlier.names.index(k)] if k in earlier.names else fresh[key][n] for n, k in enumerate(names)
        ]
        weights[key] = torch.stack(rows)
    network.load_state_dict(weights)
    return earlier.manifest.encoder

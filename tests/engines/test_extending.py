"""The places where the local engine is meant to grow, on the real models."""

import subprocess
import sys
from functools import partial
from typing import ClassVar

import pytest
import torch

from phantoms import only, patient, scores
from segbanana import Session, Settings, segment
from segbanana.engines.choice import ENGINES
from segbanana.engines.local import ensemble
from segbanana.volume import assemble
from segbanana.volume.engine import Scene

SCAN, TRUTH = patient(0)
DRAWN = only(TRUTH, [2])


def test_every_engine_that_the_settings_allow_exists():
    assert set(ENGINES) == set(Settings.model_fields["engine"].annotation.__args__)


@pytest.mark.slow
def test_choosing_an_engine_imports_neither_torch_nor_the_sdk():
    script = (
        "import sys; from segbanana import Session, Settings; from segbanana.engines.choice import *;"
        "[choose_engine(Settings(engine=name)) for name in ENGINES];"
        "print(*sorted({'torch', 'google.genai'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.strip() == b""


@pytest.mark.slow
def test_masks_are_made_at_the_resolution_that_the_engine_is_given(monkeypatch):
    monkeypatch.setattr("segbanana.session.session.Scene", partial(Scene, mask_size=168))
    result = segment(SCAN, drawn=DRAWN)
    assert {each.mask.size for _, slice_ in result.history.passes for each in slice_.candidates} == {168}
    assert min(scores(result, TRUTH).values()) > 0.88


@pytest.mark.slow
def test_a_listed_generator_votes(monkeypatch):
    class NothingDark:
        name: ClassVar = "nothing dark"
        weight: ClassVar = 100.0

        def __init__(self, evidence):
            pass

        def propose(self, ballot):
            return lambda _: {"dark": torch.zeros((ballot.task.view.mask_size,) * 2)}

    monkeypatch.setattr(ensemble, "GENERATORS", (*ensemble.GENERATORS, NothingDark))
    result = segment(SCAN, drawn=DRAWN)
    assert result.segmentation.masks["dark"].count == DRAWN.masks["dark"].count
    assert scores(result, TRUTH)["bright"] > 0.88


@pytest.mark.slow
def test_a_refine_that_changes_nothing_regularises_nothing(monkeypatch):
    session = Session(SCAN, drawn=DRAWN)
    first = session.run()
    monkeypatch.setattr(assemble, "regularise", lambda *_: pytest.fail("it was regularised again"))
    assert session.refine().report["slices"] == first.report["slices"]

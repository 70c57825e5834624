"""Sessions, budgets and the order of cases, without a web server or models."""

from types import SimpleNamespace

import pytest

pytest.importorskip("monailabel")

from phantoms import supports
from segbanana.datasets.folder import read_supports
from segbanana.server.datastore import StudyDatastore
from segbanana.server.messages import Order
from segbanana.server.policy import Policy
from segbanana.server.predictions import rank, standing
from segbanana.server.service import Run, Service
from segbanana.server.study import Study
from segbanana.server.task import SegmentTask
from segbanana.session.result import Result
from segbanana.session.session import Session
from server.studies import LUNG, write_cases
from supports.folders import add_case


@pytest.fixture
def service(tmp_path, monkeypatch):
    monkeypatch.setattr("segbanana.server.reviews.Reviews.ran", lambda *_: None)  # these runs make no masks
    return Service(Study(StudyDatastore(write_cases(tmp_path) / "scans"), None), Policy.of(None, ["hybrid"], 2.0))


def test_a_session_is_kept_for_the_same_plane_under_either_word(service, monkeypatch):
    ran = []

    def run(session, context):
        ran.append(session)
        return Result(session.volume, SimpleNamespace(), {"warnings": []}, ())

    monkeypatch.setattr(Session, "run", run)
    for plane in ("auto", "axial", "auto", "coronal"):
        order = Order(plane=plane, clicks=[{"label": LUNG, "ijk": (60, 60, 1)}])
        service.jobs.wait(service.start(Run(order, service.study.image("a"), "a"), "reader", id, session="mine"))
    assert [session is ran[0] for session in ran] == [True, True, True, False]


@pytest.mark.parametrize(("count", "expected"), [(2, []), (3, [(3, "coronal")])])
def test_a_run_with_enough_supports_leaves_calibrating_for_later(service, monkeypatch, count, expected):
    later, calibrated = [], []
    monkeypatch.setattr(Session, "run", lambda session, _: Result(session.volume, None, {"warnings": []}, ()))
    monkeypatch.setattr(service.study, "supports", lambda *_: supports(*range(count)))
    monkeypatch.setattr("segbanana.server.service.choose_plane", lambda *_: "coronal")  # as drawn slices may
    monkeypatch.setattr(service.jobs, "when_idle", later.append)
    monkeypatch.setattr(
        "segbanana.server.service.calibrate_like",
        lambda cases, like, **_: calibrated.append((len(cases.cases), like.plane)),
    )
    service.jobs.wait(service.start(Run(Order(), service.study.image("a"), "a"), "reader", id))
    assert not calibrated
    for work in later:
        work(None)
    assert calibrated == expected


@pytest.mark.parametrize(("given", "cap"), [(0, 0), (0.5, 0.5), ("", 2), (None, 2)])
def test_a_stock_requests_budget_holds_even_if_it_is_zero(service, given, cap):
    order = SegmentTask(service).order({"engine": "hybrid", "target": "", "max_cost": given})
    assert service.policy.chosen(order.engine, order.max_cost).max_cost == cap


def test_a_case_with_a_slice_to_check_comes_before_one_with_none():
    def info(whole, on_a_slice):
        slices = [{"quality": 0.9, "labels": {LUNG: {"quality": on_a_slice}}}]
        return standing({"complete": True, "quality": {LUNG: whole}, "slices": slices})

    cases = {"unseen": {}, "fair": info(0.8, 0.75), "one bad slice": info(0.9, 0.6), "bad": info(0.5, 0.5)}
    assert sorted(cases, key=lambda case: rank(cases[case])) == ["bad", "one bad slice", "fair", "unseen"]


def test_the_case_where_review_gains_most_comes_first_whatever_its_weakest_label():
    def info(weakest, *stakes):
        slices = [{"quality": 0.8, "labels": {}, "at_stake": each, "check": each > 0.01} for each in stakes]
        return standing({"complete": True, "quality": {LUNG: weakest}, "slices": slices})

    cases = {
        "poor all over": info(0.6, 0.02, *[0.01] * 30),
        "one bad end": info(0.8, 0.15),
        "nothing found": info(None),
    }
    cases["rated by an earlier release"] = {"segbanana_quality": 0.7, "segbanana_doubtful": True}
    ranked = sorted(cases, key=lambda case: rank(cases[case]))
    assert ranked == ["nothing found", "one bad end", "rated by an earlier release", "poor all over"]


def test_supports_with_two_channels_serve_with_the_first(tmp_path):
    add_case(tmp_path, "extra/images/x_0000.nii.gz", "extra/labels/x.nii.gz")
    add_case(tmp_path, "extra/images/x_0001.nii.gz", "extra/labels/x.nii.gz", seed=1)
    found = Study(StudyDatastore(write_cases(tmp_path) / "scans"), tmp_path / "extra").supports()
    assert [case.digest for case in found.cases] == [read_supports(tmp_path / "extra", channel=0).cases[0].digest]
    assert "only the first is used" in found.warnings[0]

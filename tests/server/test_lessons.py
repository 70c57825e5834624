"""The server learns a wording from submitted labels, and from nothing else."""

import pytest

pytest.importorskip("monailabel")

from segbanana.language.skills import read_bank
from segbanana.server.datastore import StudyDatastore
from segbanana.server.messages import Order
from segbanana.server.policy import Policy
from segbanana.server.service import Run, Service
from segbanana.server.sources import Upload
from segbanana.server.study import Study
from segbanana.server.submitting import submit
from server.studies import LUNG, write_cases


def test_two_submitted_cases_teach_a_wording(tmp_path, drawn_only, monkeypatch):
    monkeypatch.setattr("segbanana.language.naming.Namer._by_model", lambda *_: None)
    monkeypatch.setattr("segbanana.datasets.support_set.SupportSet.merge", lambda self, _: self)  # so no model loads
    service = Service(Study(StudyDatastore(write_cases(tmp_path) / "scans"), None), Policy.of(None))
    bank = service.study.lessons.path

    def run(case, **order):
        with (tmp_path / f"truth/{case}.seg.nrrd").open("rb") as file:
            drawn = Upload(tmp_path, "drawn.seg.nrrd", file)
        job = service.start(Run(Order(**order), service.study.image(case), case, drawn), "ann", lambda x: x.report)
        job.ended.wait()
        return service.jobs.describe(job), job.result

    for count, case in enumerate("ab"):
        job, _ = run(case, target="left atemorgan")
        assert (job["state"], job["candidates"]) == ("failed", [LUNG])
        run(case, labels=[LUNG])
        assert len(read_bank(bank).skills) == count
        submit(service, case, tmp_path / f"truth/{case}.seg.nrrd", "ann")
        assert [skill.trusted for skill in read_bank(bank).skills] == [case == "b"]
    _, report = run("c", target="lt atemorgan")
    assert (report["target"]["skills"], list(report["labels"])) == (["atemorgan"], [LUNG])
    bank.write_text("{")
    (warning,) = submit(service, "c", tmp_path / "truth/c.seg.nrrd", "ann")["warnings"]
    assert "The label is stored" in warning
    assert (str(tmp_path) in warning, bank.read_text()) == (False, "{")

"""The server learns a wording from submitted labels, and from nothing else."""

import pytest

pytest.importorskip("monailabel")

from segbanana.language.skills import read_bank
from server.live import ok
from server.studies import LUNG


@pytest.fixture
def bank(server):
    yield (path := server.folder / "studies/segbanana/skills.json")
    path.unlink(missing_ok=True)


def test_two_submitted_cases_teach_a_wording(server, bank):
    for count, case in enumerate("ab"):
        drawn, scan = f"truth/{case}.seg.nrrd", server.upload(f"scans/{case}.nii.gz")
        job = server.wait(ok(server.start(drawn, volume=scan, target="left lunge flügel")).json())
        assert (job["state"], job["candidates"]) == ("failed", [LUNG])
        server.run(drawn, volume=scan, labels=[LUNG])
        assert len(read_bank(bank).skills) == count
        ok(server.submit(case, drawn))
        assert [skill.trusted for skill in read_bank(bank).skills] == [case == "b"]
    _, report, _ = server.run("truth/c.seg.nrrd", case="c", target="lt lunge flügel")
    assert (report["target"]["skills"], list(report["labels"])) == (["lunge flügel"], [LUNG])
    bank.write_text("{")
    (warning,) = ok(server.submit("c", "truth/c.seg.nrrd")).json()["warnings"]
    assert "The label is stored" in warning
    assert (str(server.folder) in warning, bank.read_text()) == (False, "{")

import csv
import json
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from fixed_results import report_for
from imaging.scans import save
from phantoms import SHAPE, only, patient
from segbanana.cli.main import app
from segbanana.errors import ModelError
from segbanana.evaluation import running
from segbanana.imaging.labels import Label
from segbanana.imaging.segmentation import Segmentation
from segbanana.session.result import Result

SEEDS = {"p1_a": 1, "p1_b": 2, "p2_a": 3}
EVALUATE = "--supports cases -o out"


def write_cases(folder, seeds, bright="bright", shape=SHAPE):
    for name, seed in seeds.items():
        volume, truth = patient(seed, shape)
        save(Path(folder, "images", f"{name}.nii.gz"), volume.voxels, volume.grid)
        save(Path(folder, "labels", f"{name}.nii.gz"), truth.flatten(), volume.grid)
    Path(folder, "dataset.json").write_text(json.dumps({"labels": {"3": bright, "7": "dark"}}))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SEGBANANA_DEBUG", raising=False)
    write_cases("cases", SEEDS)
    return tmp_path


@pytest.fixture
def stand_in(monkeypatch):
    """In place of the models: it answers with patient 1's labels less their last slice, or fails as told."""

    class Session:
        calls, failures = [], {}

        def __init__(self, volume, **given):
            self.volume, self.names = volume, given["labels"]
            self.calls.append((volume, given))

        def run(self, context):
            context.report("Segmenting", 0.5)
            if failure := self.failures.get(self.volume.name.removesuffix(".nii.gz")):
                raise failure
            masks = dict(zip(self.names, only(patient(1)[1], [1, 2, 3]).masks.values(), strict=False))
            found = Segmentation(self.volume.grid, tuple(Label(name, n) for n, name in enumerate(masks, 1)), masks)
            return Result(self.volume, found, report_for(found, (None, 0.6, 0.9, 0.8, None, None), self.volume.name))

    monkeypatch.setattr(running, "Session", Session)
    return Session


def evaluate(arguments):
    return CliRunner().invoke(app, ["evaluate", *shlex.split(arguments)])


def record():
    return json.loads(Path("out/evaluation.json").read_bytes())


def rows(name="evaluation.csv"):
    with Path("out", name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_the_real_models_are_scored_on_a_query():
    write_cases("one", {"a": 1}, shape=(72, 64, 3))
    write_cases("queries", {"q": 4}, shape=(72, 64, 3))
    done = evaluate("--supports one --queries queries --label bright -o out")
    assert done.exit_code == 0, done.stderr
    (case,) = record()["cases"]
    assert (case["supports"], list(case["labels"])) == (["a"], ["bright"])
    assert case["dice"] > 0.7
    assert case["slices"]


@pytest.mark.slow
def test_leave_one_patient_out_writes_three_files_that_agree(stand_in, folder):
    done = evaluate(f"{EVALUATE} --patient-pattern '^[^_]+'")
    assert done.exit_code == 0, done.stderr
    found, page = record(), Path("out/evaluation.html").read_text(encoding="utf-8")
    assert [case["supports"] for case in found["cases"]] == [["p2_a"], ["p2_a"], ["p1_a", "p1_b"]]
    dices = [float(row["dice"]) for row in rows()]
    assert len(dices) == 6
    assert found["overall"]["dice"]["value"] == pytest.approx(sum(dices) / 6, abs=1e-5)
    assert f"{sum(dices) / 6:.3f}" in done.stdout
    assert f"<b>{sum(dices) / 6:.2f}</b>" in page
    assert found["cases"][0]["slices"][-1] == {"index": 4, "quality": 1, "dice": 0}
    errors = [abs(0.75 - dice) for dice in dices]
    assert found["critic"]["volume_estimate_error"]["value"] == pytest.approx(sum(errors) / 6, abs=1e-5)
    assert found["labels"]["dark"]["false_positive_rate"] == {"value": 0, "interval": [0, 0], "n": 6}
    assert folder.name not in json.dumps(found) + page


def test_the_run_never_gets_the_querys_labels(stand_in):
    evaluate(EVALUATE)
    assert len(stand_in.calls) == 3
    for volume, given in stand_in.calls:
        assert given.keys() == {"supports", "model", "labels", "plane", "settings"}
        assert volume.name not in [case.volume.name for case in given["supports"].cases]


def test_a_runs_warning_is_told_once_with_its_cases(stand_in, monkeypatch):
    run = stand_in.run

    def warning(self, context):
        result = run(self, context)
        result.report["warnings"] += ["It is flipped."] * self.volume.name.startswith("p1")
        return result

    monkeypatch.setattr(stand_in, "run", warning)
    assert "p1_a, p1_b: It is flipped." in evaluate(EVALUATE).stderr
    assert record()["warnings"] == ["p1_a, p1_b: It is flipped."]


@pytest.mark.slow
def test_a_hosted_engine_says_what_all_the_cases_may_cost(stand_in):
    Path("hosted.toml").write_text('engine = "hybrid"')
    assert "Google. Each case stops at $5.00: up to $15.00" in evaluate(f"{EVALUATE} --config hosted.toml").stderr


def test_a_plane_that_the_scans_lack_is_refused_and_not_scored(stand_in):
    write_cases("flat", SEEDS, shape=(72, 64, 1))
    done = evaluate("--supports flat -o out --plane coronal")
    assert (done.exit_code, stand_in.calls, Path("out").exists()) == (2, [], False)
    assert "Leave --plane out" in done.stderr


def test_a_failed_case_counts_as_zero(stand_in):
    stand_in.failures["p1_b"] = MemoryError()
    done = evaluate(EVALUATE)
    assert done.exit_code == 3
    assert "p1_b failed" in done.stderr
    first, failed, last = record()["cases"]
    assert (failed["status"], failed["dice"], failed["labels"]["dark"]["surface_dice"]) == ("failed", 0, 0)
    assert record()["overall"]["dice"]["value"] == pytest.approx((first["dice"] + last["dice"]) / 3)


def test_ctrl_c_keeps_the_finished_cases(stand_in):
    stand_in.failures["p1_b"] = KeyboardInterrupt()
    assert evaluate(EVALUATE).exit_code == 130
    assert ([case["case"] for case in record()["cases"]], record()["complete"]) == (["p1_a"], False)
    assert "stopped after 1 of 3" in record()["warnings"][-1]


def test_missing_weights_are_an_error_and_not_a_score(stand_in):
    stand_in.failures["p1_a"] = ModelError("The weights cannot be fetched.")
    assert evaluate(EVALUATE).exit_code == 1
    assert not list(Path("out").iterdir())


def test_names_stay_text_in_the_csv_and_the_page(stand_in):
    name = '=SUM(1);+2,"<img src=x>"'
    write_cases("odd", {"@a": 1, "-b": 2}, bright=name)
    assert evaluate("--supports odd -o out").exit_code == 0
    row = rows()[0]
    assert (row["case"], row["label"], rows()[-1]["case"]) == ("'-b", "'=SUM(1);'+2,\"<img src=x>\"", "'@a")
    assert float(rows()[-1]["volume_error_ml"]) < 0
    page = Path("out/evaluation.html").read_text(encoding="utf-8")
    assert "<img src=x>" not in page
    assert "&lt;img src=x&gt;" in page
    assert name in record()["labels"]


def test_groups_are_compared_alike_in_every_output(stand_in):
    site = "=<img src=x>"
    Path("t.csv").write_text(f"case,patient,site,age\np1_a,1,{site},30\np1_b,1,{site},31\np2_a,2,B,\n")
    stand_in.failures["p2_a"] = MemoryError()
    done = evaluate(f"{EVALUATE} --cases t.csv --by Site --by age:50")
    assert done.exit_code == 3, done.stderr
    found, page = record(), Path("out/evaluation.html").read_text(encoding="utf-8")
    assert found["cases"][0]["supports"] == ["p2_a"]
    assert found["cases"][2]["groups"] == {"site": "B", "age": "(missing)"}
    first, failed = found["fairness"]["splits"]["site"]["groups"]
    assert (first["patients"], first["cases"], first["successes"]) == (1, 2, 1)
    assert (failed["successes"], failed["dice"]["value"], failed["iou_delta"]["value"]) == (0, 0, -1)
    groups = rows("evaluation-groups.csv")
    assert [row["group"] for row in groups] == [f"'{site}", "B", "under 50", "(missing)"]
    assert float(groups[0]["dice"]) == pytest.approx(first["dice"]["value"], abs=1e-6)
    assert (rows()[0]["by site"], rows()[-1]["success"]) == (f"'{site}", "False")
    for text in (done.stdout, page):
        assert "Dice: Kruskal–Wallis H = 1.0, df = 1, p = 0.317." in text
    assert done.stderr.index("Cases by age: under 50 2, (missing) 1") < done.stderr.index("Case 1 of 3")
    assert "fewer than 20 patients" in done.stderr
    assert (site in page, "=&lt;img src=x&gt;" in page) == (False, True)

    evaluate(f"{EVALUATE} --patients t.csv --by site --success-dice 0.999 --overwrite")
    assert [case["success"] for case in record()["cases"]] == [False] * 3
    evaluate(f"{EVALUATE} --overwrite")
    assert ("fairness" in record(), Path("out/evaluation-groups.csv").exists()) == (False, False)


@pytest.mark.slow
def test_an_earlier_evaluation_is_replaced_only_when_asked(stand_in):
    Path("out").mkdir()
    Path("out/evaluation.csv").write_text("notes")
    refused = evaluate(EVALUATE)
    assert (refused.exit_code, Path("out/evaluation.csv").read_text()) == (2, "notes")
    assert "--overwrite" in refused.stderr
    assert evaluate(f"{EVALUATE} --overwrite").exit_code == 0
    assert len(rows()) == 6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("--supports nowhere -o out", "nowhere"),
        (f"{EVALUATE} --queries nowhere", "nowhere"),
        (f"{EVALUATE} --label liver", "liver"),
        (f"{EVALUATE} --tolerance nan", "--tolerance"),
        (f"{EVALUATE} --patient-pattern '('", "regular expression"),
        (f"{EVALUATE} --patient-pattern p1", "p2_a"),
        (f"{EVALUATE} --patient-pattern p", "nothing can support it"),
        (f"{EVALUATE} --patients missing.csv", "missing.csv"),
        (f"{EVALUATE} --patients table.csv --patient-pattern p", "Give one"),
        (f"{EVALUATE} --by site", "--cases"),
        (f"{EVALUATE} --cases sites.csv", "--by"),
        (f"{EVALUATE} --cases sites.csv --by scanner", "Choose from case, site, sex"),
        (f"{EVALUATE} --cases sites.csv --by site", "no row for p2_a"),
        (f"{EVALUATE} --cases sites.csv --by sex", "line 4: the sex of p1_b is both F and M"),
        (f"{EVALUATE} --skin-tone", "needs colour pictures"),
        (f"{EVALUATE} --skin-tone --success-dice 70", "from 0 to 1"),
        ("--supports cases -o cases/labels/out", "among the scans"),
        ("--supports cases -o cases/dataset.json", "cannot be written"),
    ],
)
def test_bad_input_exits_with_2_before_any_run(stand_in, folder, arguments, named):
    Path("sites.csv").write_text("case,site,sex\np1_a,A,F\np1_b,A,F\np1_b,A,M\n")
    before = set(folder.rglob("*"))
    done = evaluate(arguments)
    assert done.exit_code == 2, done.stderr
    assert named in done.stderr
    assert (stand_in.calls, set(folder.rglob("*"))) == ([], before)

from dataclasses import replace

import pytest

from imaging.scans import ORDERS
from phantoms import patient, stored_as, support, supports
from segbanana.datasets.case import Coverage
from segbanana.datasets.support_set import SupportSet
from segbanana.errors import InputError
from segbanana.evaluation.folds import plan_folds
from segbanana.evaluation.patients import patients_by_pattern, read_patients


def supported_by(plan):
    return {fold.query.id[-1]: "".join(case.id[-1] for case in fold.supports.cases) for fold in plan.folds}


def test_each_case_is_left_out_in_turn():
    assert supported_by(plan_folds(supports(1, 2, 3))) == {"1": "23", "2": "13", "3": "12"}


def test_cases_of_one_patient_never_support_each_other():
    patients = {"patient 1": "A", "patient 2": "A", "patient 3": "B"}
    assert supported_by(plan_folds(supports(1, 2, 3), patients=patients)) == {"1": "3", "2": "3", "3": "12"}
    assert supported_by(plan_folds(supports(2, 3), supports(1), patients=patients)) == {"1": "3"}


def test_a_renamed_and_reordered_copy_is_not_a_support():
    copy = replace(support(*stored_as(ORDERS[29], *patient(1))), id="copy 9")
    plan = plan_folds(supports(1, 2), SupportSet.of([copy]))
    assert supported_by(plan) == {"9": "2"}
    assert "among the supports" in plan.warnings[0]


def test_another_scan_of_the_same_name_is_used_with_a_warning():
    plan = plan_folds(supports(1, 2), SupportSet.of([replace(support(*patient(5)), id="patient 1")]))
    assert supported_by(plan) == {"1": "12"}
    assert "also called patient 1" in plan.warnings[0]


def test_the_run_is_asked_for_every_label_whatever_the_query_is_labelled_for():
    (fold,) = plan_folds(supports(1), SupportSet.of([support(*patient(2), {"dark": Coverage()})])).folds
    assert (fold.labels, list(fold.query.coverage)) == (("bright", "dark"), ["dark"])


def test_a_label_that_no_support_shows_is_not_scored():
    plan = plan_folds(SupportSet.of([support(*patient(1), {"dark": Coverage()})]), supports(2))
    assert plan.labels == ("dark",)
    assert "No support shows bright" in plan.warnings[0]


def test_plans_that_cannot_work_are_refused():
    dark, bright = (
        SupportSet.of([support(*patient(n), {name: Coverage()})]) for n, name in enumerate(["dark", "bright"])
    )
    with pytest.raises(InputError, match="nothing can support it"):
        plan_folds(supports(1))
    with pytest.raises(InputError, match="No query is labelled for dark"):
        plan_folds(dark, bright)


def test_a_pattern_gives_its_first_group_or_its_match():
    assert patients_by_pattern("^[^_]+", ["p1_ED", "p1_ES"]) == {"p1_ED": "p1", "p1_ES": "p1"}
    assert patients_by_pattern(r"_p(\d+)", ["ED_p07"]) == {"ED_p07": "07"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_table_as_a_spreadsheet_saves_it(tmp_path, encoding):
    (tmp_path / "table.csv").write_text("Patient;Case\r\n007; a.nii.gz\r\n\r\nÅ;b\r\n", encoding=encoding)
    assert read_patients(tmp_path / "table.csv", ["a", "b"]) == {"a": "007", "b": "Å"}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "first line"),
        (b"a,1\nb,2", "first line"),
        (b"case,patient\na,1\nb", "no patient for b"),
        (b"case,patient\na,1\na,2\nb,3", "both 1 and 2"),
        (b"case,patient\n\xe5,1", "UTF-8"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, content, words):
    (tmp_path / "table.csv").write_bytes(content)
    with pytest.raises(InputError, match=words):
        read_patients(tmp_path / "table.csv", ["a", "b"])

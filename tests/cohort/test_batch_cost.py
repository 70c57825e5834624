"""One cap for the whole batch, against the loopback stand-in for Gemini."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import SimpleITK as sitk

from cohort.batch_helpers import batch, column, in_this_process
from gemini.conftest import server  # noqa: F401
from gemini.phantom import phantom
from segbanana.engines.gemini.account import Account
from segbanana.engines.gemini.faults import NotSent
from segbanana.engines.gemini.ledger import Ledger, cost
from segbanana.errors import InputError
from segbanana.settings import Price

PRICE = Price(input=1.5, output=7.5, image=0.0336)


@pytest.mark.slow
def test_the_cap_holds_over_shards_and_resumes(tmp_path, monkeypatch, server):  # noqa: F811
    def billed():
        images = len(server.of("paint", "edit"))
        return cost(PRICE, 1000 * len(server.calls), 200 * len(server.calls), images)

    monkeypatch.chdir(tmp_path)
    in_this_process(monkeypatch)
    Path("scans").mkdir()
    for seed in range(4):
        sitk.WriteImage(phantom(1, seed)[0], f"scans/{seed}.nii.gz")
    Path("quick.toml").write_text("[agent]\nrounds = 1\ncandidates = 1\n[gemini]\ncalls_per_minute = 10000")
    line = "scans -o out --engine gemini --label ball --config quick.toml"

    assert batch(f"{line} --max-cost 0.2 --shard 0/4").exit_code == 0
    assert 4 * billed() > 0.16  # so a cap for each run would be passed below
    assert [batch(f"{line} --max-cost 0.16 {more}").exit_code for more in ("--shard 1/2", "", "")] == [3, 3, 3]
    assert billed() <= 0.16
    assert {"partial", "waiting"} <= set(column("status").values())
    done = batch(f"{line} --max-cost 1")
    assert (done.exit_code, set(column("status").values())) == (0, {"done"})
    assert f"has cost ${billed():.2f}" in done.stdout
    assert "hosted Gemini" in Path("out/index.html").read_text(encoding="utf-8")


def test_spenders_together_stay_under_the_cap_and_wait_for_calls_in_flight(tmp_path):
    def spend(_):
        account, calls = Account(tmp_path, 10), 0
        while account.reserve(3):
            account.settle(3, 1)
            calls += 1
        return calls

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(spend, range(6))) == Account(tmp_path, 10).spent() == 8


def test_the_call_of_a_killed_process_counts_in_full_and_is_not_waited_for(tmp_path):
    script = (
        "import os, pathlib, sys; from segbanana.engines.gemini.account import Account; "
        "account = Account(pathlib.Path(sys.argv[1]), 5); account.reserve(3); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    with Account(tmp_path, 5).charged():
        ledger = Ledger(100)
    ledger.reserve(1)
    ledger.release(1, maybe_billed=True)
    with pytest.raises(NotSent, match=r"\$5\.00"):
        ledger.reserve(1.5)


def test_a_damaged_account_is_not_taken_for_an_empty_one(tmp_path):
    (tmp_path / "spent.json").touch()
    with pytest.raises(InputError, match="cap could not hold"):
        Account(tmp_path, 5).reserve(1)

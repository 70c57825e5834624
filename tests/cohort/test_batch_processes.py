"""Real processes, which are really killed. Their runs threshold the scans: see batch_site/."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from cohort.batch_helpers import batch, column, ran, runs, wait_for, write_study

pytestmark = pytest.mark.slow
psutil = pytest.importorskip("psutil", reason="needs the cluster extra")
ALL = "scans --supports supports -o out"


@pytest.fixture(autouse=True)
def start(tmp_path, monkeypatch):
    """Starts a Python module, and ends it with the test."""
    here, started = Path(__file__).parent, []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BATCH_TEST_FOLDER", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, (here / "batch_site", here.parent))), os.pathsep)

    def run(line):
        started.append(subprocess.Popen([sys.executable, "-m", *line.split()]))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.wait()


def process_of(scan):
    return psutil.Process(wait_for(lambda: dict(runs()).get(scan)))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_after_kill_9_the_same_command_resumes_and_outlives_a_crashing_case(start):
    write_study("a", "b-slow", "c-crash", "d")
    command = start(f"segbanana batch {ALL}")
    worker = process_of("b-slow")
    command.kill()
    wait_for(lambda: has_ended(worker), 20)
    assert ran() == ["a", "b-slow"]
    Path("go").touch()
    assert batch(ALL).exit_code == 3
    assert ran() == ["b-slow", "c-crash", "c-crash", "d"]
    assert column("status") == {"a": "done", "b-slow": "done", "c-crash": "failed", "d": "done"}
    assert "worker process died twice" in column("note")["c-crash"]


def test_shards_run_side_by_side(start):
    write_study("a-slow", "b-slow", "c", "d")
    shards = [start(f"segbanana batch {ALL} --shard {n}/2") for n in (1, 2)]
    wait_for(lambda: len(runs()) == 2)
    Path("go").touch()
    assert [shard.wait(120) for shard in shards] == [0, 0]
    assert sorted(ran()) == list(column("status")) == ["a-slow", "b-slow", "c", "d"]
    assert set(column("status").values()) == {"done"}


def test_a_scheduler_with_two_workers_of_which_one_is_killed(start):
    pytest.importorskip("distributed")
    write_study("a-slow", "b-slow", "c", "d")
    local = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
    start(f"distributed.cli.dask_scheduler --port 0 --scheduler-file scheduler.json {local}")
    for _ in range(2):
        start(f"distributed.cli.dask_worker --scheduler-file scheduler.json --nthreads 1 --no-nanny {local}")
    file = Path("scheduler.json")
    address = json.loads(wait_for(lambda: file.exists() and file.read_text()))["address"]
    command = start(f"segbanana batch {ALL} --scheduler {address}")
    victim, survivor = process_of("a-slow"), process_of("b-slow")
    victim.kill()
    Path("go").touch()
    assert command.wait(120) == 0
    assert sorted(name for name, pid in runs() if pid == survivor.pid) == ["a-slow", "b-slow", "c", "d"]
    assert list(column("status").values()) == ["done"] * 4


def test_local_workers_outlive_a_crashing_case_though_they_restart_slowly(start, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setenv("DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT", "100ms")
    write_study("a-crash", "b", "c")
    assert start(f"segbanana batch {ALL} --workers 2").wait(180) == 3
    assert sorted(ran()) == ["a-crash", "a-crash", "b", "c"]
    assert column("status") == {"a-crash": "failed", "b": "done", "c": "done"}

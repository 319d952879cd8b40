import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest
from support import refused, until

from mmsign.formats import InputError
from mmsign.pipelines.runtime import local_jobs
from mmsign.pipelines.runtime.local_jobs import keeping_helpers, run_on_cores

KILLED = """
import os, time
from mmsign.pipelines.runtime import local_jobs
local_jobs.cores = lambda: 2
local_jobs.run_on_cores(lambda _: print(os.getpid(), flush=True) or time.sleep(0.1), range(1000))
"""


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    for name, value in (("cores", lambda: 2), ("ALONE_S", 0), ("WORK_A_HELPER_S", 1e-9)):
        monkeypatch.setattr(local_jobs, name, value)


def with_helper(tmp_path, in_helper):
    """Work whose second job waits here until a helper has taken one."""
    own, mark = os.getpid(), str(tmp_path / "helped")

    def work(job):
        if os.getpid() != own:
            Path(mark).touch()
            return in_helper(job)
        deadline = time.monotonic() + 30
        while job == 1 and not os.path.exists(mark) and time.monotonic() < deadline:
            time.sleep(0.01)
        if job < 0:
            raise InputError("bad_job", "below zero")
        return job, own

    return work


def test_helpers_share_the_jobs_and_end_with_them(tmp_path):
    results = run_on_cores(with_helper(tmp_path, lambda job: (job, os.getpid())), range(6))
    assert [job for job, _ in results] == list(range(6))
    (helper,) = {process for _, process in results} - {os.getpid()}
    assert not psutil.pid_exists(helper)


def test_what_a_helper_dies_of_is_done_again_here(tmp_path):
    assert run_on_cores(with_helper(tmp_path, os._exit), range(4)) == [(job, os.getpid()) for job in range(4)]
    assert (tmp_path / "helped").exists()


def test_a_fault_is_raised_here(tmp_path):
    with refused("bad_job"):
        run_on_cores(with_helper(tmp_path, lambda job: 1 / 0), [0, 1, -1, -1])


def test_work_that_cannot_be_sent_is_done_alone():
    lock = threading.Lock()
    assert run_on_cores(lambda job: lock.locked() or job, range(1, 5)) == [1, 2, 3, 4]


def test_a_killed_run_leaves_no_helper():
    with subprocess.Popen([sys.executable, "-c", KILLED], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
        next(line for line in run.stdout if line.strip().isdigit() and int(line) != run.pid)
        left = psutil.Process(run.pid).children(recursive=True)
        run.kill()
    until(lambda: not any(one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in left), 10)


def test_a_helper_goes_on_to_the_next_stage_with_that_stages_work(tmp_path):
    found = []
    with keeping_helpers():
        for stage in "ab":
            (folder := tmp_path / stage).mkdir()
            results = run_on_cores(with_helper(folder, lambda _, stage=stage: (stage, os.getpid())), range(4))
            found.append({one for one in results if one[1] != os.getpid()})
    ((first, helper),), second = found
    assert (first, second) == ("a", {("b", helper)})

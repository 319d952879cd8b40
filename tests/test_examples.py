"""The programs in examples/, as a user runs them. Those that start Ray must keep it on loopback too."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import traced

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_stages_are_plotted(tmp_path):
    result = subprocess.run([sys.executable, EXAMPLES / "stages.py"], cwd=tmp_path, capture_output=True, text=True)
    assert "range_doppler" in result.stdout and not result.stderr
    assert (tmp_path / "stages.png").stat().st_size > 50_000


@pytest.mark.xdist_group("network")
def test_an_own_operator_runs_in_a_pipeline(tmp_path):
    result, strays, _ = traced([sys.executable, EXAMPLES / "own_operator.py"], tmp_path)
    assert not strays and re.search(r"genuine +4 +0\.\d+\nskilled +4 +0\.\d+", result.stdout), result.stderr


@pytest.mark.xdist_group("network")
def test_an_own_model_learns_on_two_workers(tmp_path):
    result, strays, _ = traced([sys.executable, EXAMPLES / "own_model.py"], tmp_path)
    rates = dict(re.findall(r"(\w+): equal error rate ([\d.]+)% against random", result.stdout))
    assert not strays and rates.keys() == {"own", "default"}, result.stderr
    assert float(rates["default"]) <= float(rates["own"]) < 15

import ast
import csv
import json
import os
import socket
import subprocess
import time
from pathlib import Path

import pytest
from support import MMSIGN, pen, plain_server, radar

from mmsign.formats import write_capture, write_pen
from mmsign.models import model
from mmsign.serving.store.store import Store

LAYERS = ["formats", "operators", "models", "pipelines", "serving", "cli"]


@pytest.fixture(autouse=True)
def pen_files(mmsign):
    for number in range(7):
        write_pen(Path(f"g{number}.csv"), pen(number))
    write_pen(Path("forged.csv"), pen(0, label="skilled"))
    Path("dot.csv").write_text("t,x,y\n0,1,1\n")


def check_exit_statuses(mmsign, options=""):
    status, text = mmsign(f"enroll A g0.csv g1.csv g2.csv g3.csv g4.csv {options}")
    assert status == 0 and text.startswith("A has 5 references\npen quality ")
    tried = ["A g6.csv", "A forged.csv", "A g6.csv", "A dot.csv", "A missing.csv", "B g5.csv"]
    results = [mmsign(f"verify {one} {options}") for one in tried]
    assert [status for status, _ in results] == [0, 1, 1, 2, 2, 2]
    assert not any("Traceback" in text for _, text in results)


def test_verify_on_the_local_store(mmsign):
    check_exit_statuses(mmsign)
    for line in (
        "signers show A",
        "signers list",
        "tenant default --follow-drift",
        "store backup b",
        "store rotate-key",
        "store audit a.csv",
    ):
        assert mmsign(line)[0] == 0
    assert mmsign("erase A") == (0, "5 signatures erased from the store\n")


def test_verify_against_a_service(mmsign):
    key = mmsign("keys create bank --role admin")[1].split()[0]
    with plain_server(Store()) as url:
        check_exit_statuses(mmsign, f"--url {url} --key {key}")
        assert mmsign(f"keys revoke bank {key}")[0] == 0
        assert "bad_key" in mmsign(f"verify A g5.csv --url {url} --key {key}")[1]


def test_score_goes_on_past_bad_rows(mmsign):
    references = "g0.csv|g1.csv|dot.csv|g2.csv|g3.csv"
    rows = [f"{references};g6.csv;1", f"{references};forged.csv;2", f"{references};dot.csv;3", "gone.csv;g6.csv;4"]
    Path("trials.csv").write_text("My trials\n\nReferences;Questioned;Note\n" + "\n".join(rows))
    assert mmsign("score trials.csv --out scores.csv")[0] == 0
    scores = list(csv.DictReader(Path("scores.csv").read_text().splitlines()))
    assert [(row["Note"], row["accepted"], row["error"].partition(":")[0]) for row in scores] == [
        ("1", "true", ""),
        ("2", "false", ""),
        ("3", "false", "single_dot"),
        ("4", "false", "no_references"),
    ]
    assert float(scores[0]["score"]) > float(scores[1]["score"]) and scores[2]["score"] == ""


def test_simulated_files_are_captures_with_a_hand(mmsign):
    assert mmsign("simulate g0.csv out --config demo-firmware --distance 0.4")[0] == 0
    found = json.loads(mmsign(f"inspect {next(Path('out').rglob('*.bin'))} --json")[1])
    assert found["hand_range_m"] == pytest.approx(0.4, abs=0.06) and found["loops"] == 128


def test_light_commands_load_neither_ray_nor_torch(mmsign):
    write_capture(Path("a.bin"), radar(0))
    mmsign("enroll A g0.csv g1.csv")
    for line in ("inspect a.bin", "verify A g6.csv", "station --url http://127.0.0.1:9 --replay a.bin"):
        traced = subprocess.run(
            [MMSIGN[0], "-X", "importtime", *MMSIGN[1:], *line.split()], capture_output=True, text=True
        )
        loaded = {row.rpartition("|")[2].strip() for row in traced.stderr.splitlines()}
        assert "mmsign.formats" in loaded and not loaded & {"ray", "torch", "scipy.interpolate", "scipy.linalg"}


def test_a_folder_imports_only_those_above_it():
    for rank, layer in enumerate(LAYERS):
        for path in (Path(__file__).parents[2] / layer).rglob("*.py"):
            nodes = list(ast.walk(ast.parse(path.read_text())))
            modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
            modules += [name.name for node in nodes if isinstance(node, ast.Import) for name in node.names]
            assert all(
                module.split(".")[1] in LAYERS[: rank + 1] for module in modules if module.startswith("mmsign.")
            ), path
            if any(module.split(".")[0] == "ray" for module in modules):
                assert layer == "pipelines" or path.name in ("deployment.py", "server.py"), path


def test_score_gives_the_same_when_threads_race_for_the_model(mmsign, monkeypatch):
    for number in (0, 1, 2, 6):
        write_capture(Path(f"r{number}.bin"), radar(number))
    Path("trials.csv").write_text("references,questioned\nr0.bin|r1.bin|r2.bin,r6.bin\n")
    mmsign("score trials.csv --out calm.csv")
    load = model.load_model
    monkeypatch.setattr(model, "load_model", lambda path: time.sleep(0.3) or load(path))
    monkeypatch.setattr("mmsign.pipelines.runtime.local_jobs.cores", lambda: 4)
    model._load_installed.cache_clear()
    mmsign("score trials.csv --out raced.csv")
    assert Path("raced.csv").read_text() == Path("calm.csv").read_text() and ",true," in Path("calm.csv").read_text()


@pytest.mark.parametrize(
    "line",
    [
        "store backup b",
        "store audit a.csv",
        "store rotate-key",
        "signers list",
        "verify A g0.csv",
        "tenant bank",
        "adapt",
    ],
)
def test_a_mistyped_home_is_named_and_makes_no_store(mmsign, home, line):
    status, text = mmsign(line)
    assert status == 2 and "MMSIGN_HOME" in text and not home.exists() and not Path("b").exists()


def test_serve_names_a_bad_setting_before_it_compiles(mmsign, monkeypatch):
    monkeypatch.setattr("mmsign.serving.service.warm_up.warm_up", pytest.fail)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, text = mmsign(f"serve --port {taken.getsockname()[1]}")
    assert status == 2 and "[port_in_use]" in text
    assert "needs both --certificate and --private-key" in mmsign("serve --certificate g0.csv")[1]


def test_a_mistyped_tenant_is_named_and_costs_no_export(mmsign):
    assert "made the new tenant bank" in mmsign("keys create bank")[1]
    assert "tenant" not in mmsign("keys create bank")[1]
    assert "made the new tenant notary" in mmsign("enroll A g0.csv --tenant notary")[1]
    assert mmsign("store audit a.csv --tenant bank")[0] == 0
    exported = Path("a.csv").read_bytes()
    assert mmsign("verify A g0.csv")[0] == 2
    for line in ("store audit a.csv --tenant bnak", "store audit a.csv", "keys list bnak", "keys create Bank"):
        assert mmsign(line)[0] == 2
    assert Path("a.csv").read_bytes() == exported and exported.count(b"create key") == 2


def test_what_is_written_is_its_owners_alone(mmsign, tmp_path):
    Path("trials.csv").write_text("references,questioned\ng0.csv,g1.csv\n")
    given = set(tmp_path.iterdir())
    for line in ("enroll A g0.csv", "erase A", "store audit a.csv", "store backup b", "score trials.csv --out s.csv"):
        assert mmsign(line)[0] == 0
    assert mmsign("inspect g0.csv --plot p.png")[0] == mmsign("simulate g0.csv out --sensor pen")[0] == 0
    assert not [path for path in set(tmp_path.rglob("*")) - given if path.stat().st_mode & 0o077]


def test_it_works_where_neither_the_install_nor_a_home_can_be_written(mmsign):
    # Not even root can make a folder under /dev/null.
    environment = os.environ | dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), "/dev/null/home")
    result = subprocess.run([*MMSIGN, "inspect", "g0.csv"], env=environment, capture_output=True, text=True)
    assert result.returncode == 0 and "strokes" in result.stdout, result.stderr

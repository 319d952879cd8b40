"""The pipelines and the service on one private Ray."""

import json
import os
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest import mock

import httpx
import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest
from own_work import EchoPower
from signing import BANK
from support import SMALL, crowd, free_port, pen, pen_signers, plain_server, radar, until, upload, words
from tenant import enrol_tenant

from mmsign.formats import Labels, Unavailable, read_dataset, read_recording, write_pen
from mmsign.formats.radar.settings import cli_text
from mmsign.formats.stores.dataset import write_manifest
from mmsign.formats.stores.records import Selection
from mmsign.models.evaluation import comparison, thresholds
from mmsign.models.evaluation.spreading import in_process
from mmsign.models.evaluation.trials import Protocol
from mmsign.models.methods import find_method
from mmsign.models.model import installed_model, load_model, signer_mark
from mmsign.models.training import loop, shards
from mmsign.models.training.fitting import fit
from mmsign.models.training.settings import Training
from mmsign.operators import Recipe, derive
from mmsign.operators.simulation.signers import generated_set
from mmsign.pipelines import ExtractFeatures, read_features, shard_files
from mmsign.pipelines.evaluate import candidates_of, evaluate
from mmsign.pipelines.features import build_features
from mmsign.pipelines.ingest import ingest
from mmsign.pipelines.reports.html import write_report
from mmsign.pipelines.runtime import jobs
from mmsign.pipelines.runtime.cluster import SPARE_CPUS, arrow_location, cores, own_logs, ray_running
from mmsign.pipelines.runtime.jobs import run_jobs
from mmsign.pipelines.runtime.progress import silent
from mmsign.pipelines.runtime.sealing import RunKey, sealed_runner
from mmsign.pipelines.samples import Samples
from mmsign.pipelines.simulate import Recorder, motions, simulate_features
from mmsign.pipelines.train import _workers_that_fit, train
from mmsign.serving.client import Client
from mmsign.serving.parameters import Terms
from mmsign.serving.schemas import TenantChanges
from mmsign.serving.server import Listening, serve_environment, serving
from mmsign.serving.service import access, publications
from mmsign.serving.service.adaptation import adapt_tenant
from mmsign.serving.service.erasure import erase_signer
from mmsign.serving.station.emulator import played
from mmsign.serving.station.station import Radar, Station
from mmsign.serving.store.store import Store, StoreConfig

pytestmark = pytest.mark.xdist_group("ray")


@pytest.fixture(scope="module", autouse=True)
def place(tmp_path_factory):
    place = StoreConfig(tmp_path_factory.mktemp("home"))
    find_method("own_work:OutlineVerifier")
    dead_proxy = {"https_proxy": f"http://127.0.0.1:{free_port()}"}  # No call to a replica may go there.
    with mock.patch.dict(os.environ, dead_proxy), ray_running("local", serve_environment(place)):
        yield place


@pytest.fixture(scope="module")
def samples(tmp_path_factory, place):
    simulate_features(motions(generated_set(12, 6, 3, 0, 5)), folder := tmp_path_factory.mktemp("pen"), Recorder("pen"))
    return Samples(folder)


def own_workers(title):
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if title in " ".join(process.cmdline()):
                found.append(process)
    return found


def holds_any(path, wanted):
    """Reads only what was written of a sparse file. One that has gone meanwhile holds nothing."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        while True:  # Until there is no more data, which is an OSError.
            start = os.lseek(file.fileno(), file.tell(), os.SEEK_DATA)
            size = os.lseek(file.fileno(), start, os.SEEK_HOLE) - start
            data = os.pread(file.fileno(), size, start)
            if any(one in data for one in wanted):
                return True
    return False


def test_features_do_only_what_is_selected_and_missing(dataset, tmp_path):
    ingest(dataset, archive := tmp_path / "archive")
    out = tmp_path / "features"
    assert build_features(archive, out, selection=Selection(signer="A", since="2026-02-01")).done == 2
    (archive / "shard-broken.parquet").write_bytes(b"PAR1")
    rest = build_features(archive, out)
    assert (rest.done, rest.already, [fault.name for fault in rest.set_aside]) == (6, 2, ["shard-broken.parquet"])
    assert build_features(archive, out).done == 0
    assert sorted(pq.read_table(out)["name"].to_pylist()) == sorted(
        path.name for path in dataset.glob("[AB]?.[bc][is]*")
    )


def test_overlapping_runs_give_each_row_once_and_bring_back_nobody_erased(dataset, tmp_path):
    ingest(dataset, archive := tmp_path / "archive")
    out, selections = tmp_path / "features", [Selection(), Selection(signer="A"), Selection(since="2026-02-01")]
    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(lambda chosen: build_features(archive, out, selection=chosen).done, selections)) == 8
    shutil.copy(next(out.glob("*.parquet")), out / f"part-{Recipe().name}-doubled.parquet")
    list(erase_signer("default", "A", [], [out], []))
    assert ((again := build_features(archive, out)).done, again.erased, again.already) == (0, 4, 4)
    assert pq.read_table(out)["signer"].to_pylist() == ["B"] * 4
    list(erase_signer("default", "B", [archive], [], []))
    build_features(archive, out)
    assert not list(out.glob("*.parquet"))


def test_a_manifests_columns_and_an_added_operator_reach_a_lazy_dataset(dataset, tmp_path, mmsign):
    import ray.data

    listed = [
        replace(entry.labels, extra=(("branch", entry.labels.signer.lower()),)) for entry in read_dataset(dataset)
    ]
    write_manifest(dataset, listed)
    ingest(dataset, archive := tmp_path / "archive")
    build_features(archive, out := tmp_path / "features", selection=Selection(signer="A"))
    assert (
        "4 derived, 4 already there, 2 given new columns"
        in mmsign("features archive features --operator own_work:EchoPower")[1]
    )
    shutil.copy(next(out.glob("*.parquet")), out / f"part-{Recipe().name}-doubled.parquet")
    rows = read_features(out)
    assert isinstance(rows, ray.data.Dataset) and not isinstance(rows, ray.data.dataset.MaterializedDataset)
    taken = rows.take_all()
    assert len(taken) == 8 and "signature" not in taken[0]
    for row in taken:
        signature, features = derive(read_recording(dataset / row["name"]))
        assert row["branch"] == row["signer"].lower() and row["label"] == "genuine"
        assert np.allclose(np.stack(row["track"]), features.track, equal_nan=True)
        assert (
            row["echo_power"] is None
            if row["sensor"] == "pen"
            else np.allclose(row["echo_power"], EchoPower()(signature), rtol=1e-3)
        )
    assert "choose a new folder" in mmsign("features archive features --reach 1.2")[1]


def test_the_front_end_takes_files_and_names_what_it_cannot_read(dataset):
    import ray.data

    files = ray.data.from_items([{"path": str(dataset / name), "own": name} for name in ("A0.bin", "A0.csv", "none")])
    rows = {
        row["own"]: row
        for row in files.map_batches(
            ExtractFeatures, batch_format="pyarrow", compute=ray.data.ActorPoolStrategy(size=1)
        ).take_all()
    }
    assert [rows[name]["sensor"] for name in ("A0.bin", "A0.csv")] == ["radar", "pen"]
    assert rows["none"]["error"].startswith("unreadable") and rows["A0.bin"]["error"] is None


def test_a_job_that_keeps_killing_its_worker_is_an_outage_and_rays_notice_is_no_output(monkeypatch, capsys):
    monkeypatch.setattr(jobs, "RETRIES", 0)
    with pytest.raises(Unavailable, match="died again and again"):
        run_jobs(lambda _: os._exit(1), [0])
    printed = []
    until(lambda: printed.append(capsys.readouterr()) or "worker died" in "".join(printed[-1]))
    assert not any(one.out for one in printed)


def pilot(client, mmsign):
    """Twelve customers are enrolled from their files, and each of their verdicts at a desk is then labelled."""
    listed = [Labels(f"{signer}-{number}.csv", str(signer), "genuine") for signer in range(12) for number in range(5)]
    for labels in listed:
        write_pen(Path(labels.name), pen(int(labels.name[-5]), int(labels.signer)))
    write_manifest(Path(), listed)
    assert "12 signers enrolled" in mmsign("enroll --from . --tenant own")[1]
    client.change_tenant(TenantChanges(keep_days=30))
    for signer in range(12):
        for label, number in (("genuine", 5), ("skilled", 0), ("skilled", 1), ("skilled", 2)):
            client.label(client.verify(str(signer), pen(number, signer, label)).id, label)


def test_labelled_verdicts_train_a_method_of_ones_own_which_is_measured_and_served(place, mmsign, monkeypatch):
    monkeypatch.setenv("MMSIGN_HOME", str(place.home))
    monkeypatch.setattr(comparison, "GENERATED_SIGNERS", 2)
    # A loose rate needs few generated signers to set its threshold.
    own, rate = "--method own_work:OutlineVerifier", "--false-accept-rate 0.2"
    key = mmsign("keys create own --role admin")[1].split()[0]
    with plain_server(Store(place)) as url, Client(url, key) as client:
        pilot(client, mmsign)
    assert "108 exported" in mmsign("export archive --tenant own")[1]
    assert "108 derived" in mmsign("features archive features")[1]
    status, text = mmsign(
        f"train features m.safetensors {own} {rate} --steps 20 --size width=8 --learning-rate 0.01 --hold-out 3"
    )
    assert status == 0 and re.search(r"on 3 held-out signers, .* -> outline(?s:.*)\n5 +skilled +27 .*% -> .*%", text)
    events = next(Path("m-logs").rglob("events.*")).read_bytes()
    assert all(name in events for name in (b"loss", b"learning_rate", b"validation_error"))
    assert (model := load_model("m.safetensors")).verifier.weights["2.weight"].shape == (8, 64)
    assert len(model.seen) == 9 and model.training["held_out"]["old"] == installed_model("pen").version
    status, text = mmsign(f"evaluate features {own} --steps 4 --folds 2 --references 1 --draws 0")
    assert status == 0 and re.search(r"outline +first 1 +skilled", text)
    assert mmsign(f"models publish m.safetensors --tenant own {own}")[0] == 0
    with plain_server(Store(place)) as url, Client(url, key) as client:
        assert client.verify("0", pen(6)).score == pytest.approx(model.verify([*map(pen, range(5))], pen(6)).score)


def test_more_workers_than_there_is_room_for_do_not_wait_for_ever():
    assert _workers_that_fit(2, gpu=False) == 2
    assert _workers_that_fit(10_000, gpu=False) == min(cores() + SPARE_CPUS, shards.GROUPS)


def test_a_job_that_kills_its_worker_once_is_done_again(tmp_path):
    def work(job):
        if job == 1 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return job

    assert run_jobs(work, range(4)) == [0, 1, 2, 3]
    assert (tmp_path / "died").exists()


def test_four_workers_train_and_calibrate_what_one_process_does(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "MOST_A_SHARD", 2)  # So that 32 training signers take two turns.
    simulate_features(motions(generated_set(47, 4, 2, 0, 5)), tmp_path / "features", Recorder("pen"))
    samples, workers, calibrated = Samples(tmp_path / "features"), [], []
    training = Training("own_work:OutlineVerifier", 32, false_accept_rate=0.2)

    def progress(stage, done, _total):
        if stage.startswith("training") and done and not workers:
            workers.extend(own_workers("RayTrainWorker"))
        if stage == "calibrating":
            calibrated.append(done)

    ours = train(samples, training, tmp_path, workers=4, device="cpu", progress=progress)
    alone = fit(samples.signers(recipe=ours.recipe), "pen", training)
    assert len(workers) == 4 and not list(tmp_path.glob("run-*")) and calibrated == list(range(6))
    for point, expected in zip(ours.training["curve"][1:], alone.training["curve"][1:], strict=True):
        assert point == pytest.approx(expected, rel=1e-4)
    # The bias cancels in every distance, so it only follows rounding errors.
    assert np.allclose(ours.verifier.weights["2.weight"], alone.verifier.weights["2.weight"], atol=1e-4)
    assert ours.calibration.level(3).threshold == pytest.approx(alone.calibration.level(3).threshold, abs=0.01)


def test_no_dataset_keeps_running_while_a_worker_trains_on_a_turn(tmp_path):
    """Ray Data's executor spins for as long as its output is not taken."""
    system, root = arrow_location(tmp_path)
    with shard_files.shard_files(system, root) as files:
        for shard, signer in enumerate(pen_signers(8)):
            files.write("0", [(one.labels, one.features) for one in signer.every()], {signer.name: shard})
        turns = files.stream([[shard] for shard in range(8)])
        assert [one.name for one in next(turns)[0]] == [pen_signers(8)[0].name]
        until(lambda: not any(thread.name.startswith("StreamingExecutor") for thread in threading.enumerate()), 20)
        assert list(next(turns)) == [1]
        turns.close()


def test_calibration_on_ray_is_that_of_one_process(samples, monkeypatch):
    monkeypatch.setattr(thresholds, "generated_set", lambda *_: generated_set(10, 3, 2, 0, 1))
    verifier, found = installed_model("pen", "dtw").verifier, []
    for run in (sealed_runner(silent), in_process):
        monkeypatch.setattr(thresholds, "_generated", {})
        found.append(thresholds.calibrations(verifier, Recipe(), samples.signers()[:5], 0.2, None, run))
    assert found[0] == found[1] and "10 generated signers" in found[0][0].basis


def test_a_tenant_is_adapted_with_nothing_in_the_clear_though_a_worker_is_killed(home, monkeypatch):
    """Looks through every file of Ray's and of the store's, and Ray's shared memory, in the midst of each stage."""
    import ray

    store, served = Store(), installed_model("pen", "aligned")
    enrol_tenant(store, 11, skilled=2)
    publications.publish(store, BANK, served)
    monkeypatch.setattr(comparison, "GENERATED_SIGNERS", 2)
    tracks = [derive(pen(0, signer), recipe=served.recipe)[1].track for signer in range(11)]
    secrets = [*(track[20:24].tobytes() for track in tracks), *(track[20:28, 0].tobytes() for track in tracks)]
    keys, looked, leaks = [], set(), []
    monkeypatch.setattr(shard_files, "RunKey", lambda: keys.append(RunKey()) or keys[-1])

    def in_the_clear(wanted):
        (raylet,) = own_workers("raylet/raylet")
        shared = [path for path in Path(f"/proc/{raylet.pid}/fd").iterdir() if "plasma" in os.path.realpath(path)]
        files = [*shared, *home.rglob("*"), *Path(own_logs()).parent.resolve().rglob("*")]
        return [path for path in files if path.is_file() and holds_any(path, wanted)]

    def progress(stage, done, total):
        checkpoints = list(home.rglob("state.safetensors"))
        if done and (moment := (stage.partition("\t")[0], bool(checkpoints))) not in looked:
            looked.add(moment)
            if moment == ("training", True):  # Its successor must find the key, and open the checkpoint.
                own_workers("RayTrainWorker")[0].kill()
            leaks.extend(in_the_clear([*secrets, keys[0].key]))
            leaks.extend(path for path in checkpoints if holds_any(path, [b"module/"]))

    # Whichever checkpoint is best on two signers, new weights go on to be judged.
    changed, saved_result = {"far": served.verifier.weights["far"] * 1.01}, loop.saved_result
    monkeypatch.setattr(loop, "saved_result", lambda data: (changed, saved_result(data)[1]))
    result = adapt_tenant(store, BANK, "pen", 16, progress, device="cpu")
    assert not leaks and {("reading", False), ("training", True), ("comparing", True)} <= looked
    assert (
        result.is_new
        and result.objections
        and publications.served_model(store, "bank", "pen").version == served.version
    )
    assert [point["step"] for point in result.model.training["curve"]] == list(range(0, 17, 2))
    assert not list(home.glob("mms*"))
    unsealed = ray.put(tracks * 20)
    assert in_the_clear(secrets), f"{unsealed} should have been found"


def test_an_evaluation_tests_every_signer_once_and_never_on_a_model_that_saw_them(samples, tmp_path):
    candidates = candidates_of({"<b>triplet": Training("triplet", 4), "installed": installed_model("pen", "dtw")})
    result = evaluate(samples, candidates, Protocol((1, 5), 1), folds=2, device="cpu")
    scored = result.scored["<b>triplet"]
    assert len(scored.model.seen) == 6
    assert not {signer_mark(result.signers[index].name) for index in scored.tested} & scored.model.seen
    write_report(result, tmp_path)
    first = json.loads((tmp_path / "report.json").read_text())["methods"]["<b>triplet"]["results"][0]
    assert (first["genuine_trials"], first["forgery_trials"]) == (12 * 5, 12 * 3)
    page = (tmp_path / "report.html").read_text()
    assert (
        page.count("data:image/png") == 5
        and "<b>triplet" not in page
        and "http" not in page.replace("base64", "").split("<img")[0]
    )


def test_two_replicas_serve_as_one_and_outlive_a_kill(place):
    import ray.serve.context

    # As in a process that has served on another cluster before.
    ray.serve.context._set_global_client(object())
    store, listening = Store(place), Listening(port=free_port())
    caller = access.local_caller("bank")
    key = access.create_key(store, caller, "admin")
    with serving(listening, place, replicas=2), Client(listening.url, key) as client:
        with ThreadPoolExecutor(5) as pool:
            list(pool.map(lambda number: client.enrol("A", pen(number), radar(number)), range(5)))
        assert len(client.signer("A").references) == 10
        client.change_tenant(TenantChanges(origins=["https://bank.example"]))
        page, path = {"Origin": "https://bank.example"}, f"{listening.url}/v1/signers/A/verify"
        assert httpx.options(path, headers=page).status_code == 204
        page["Authorization"] = f"Bearer {client.token('A', 'T').token}"
        answers = [httpx.post(path, headers=page, files=upload(pen(number))) for number in (9, 10)]
        assert [(one.status_code, one.headers["access-control-allow-origin"]) for one in answers] == [
            (200, page["Origin"]),
            (401, page["Origin"]),
        ]
        publications.publish(store, caller, installed_model("pen", "dtw"))
        assert client.verify("A", pen(0, signer=1)).model_version.startswith("dtw")
        publications.roll_back(store, caller, "pen")
        with played(radar(6)) as card:
            assert (
                Station(client, Radar(card, SMALL, replayed=True), thin=True)
                .take("A", Terms(transaction="a&b"))
                .accepted
            )
        assert client.verdicts(transaction="a&b")[0].accepted
        raw = {"file": ("a.bin", words(radar(7)).tobytes()), "config": ("a.cfg", cli_text(SMALL))}
        assert httpx.post(f"{listening.url}/v1/signers/A/verify", files=raw, headers=client.headers).json()["accepted"]
        greedy = access.create_key(store, access.local_caller("notary"), "admin")
        with crowd(listening.url, greedy, uploads=150, streams=40) as statuses:
            assert client.signer("A") and httpx.get(f"{listening.url}/healthz").is_success
            assert statuses == {429}
        threading.Timer(0.05, until(lambda: own_workers("ServeReplica"))[0].kill).start()
        verdicts = [
            client.verify("A", pen(number % 3 + 6 if number < 3 else number, signer=int(number > 2)))
            for number in range(7)
        ]
        assert [verdict.accepted for verdict in verdicts] == [True] * 3 + [False] * 4
        assert sum(event.action == "verify" for event in client.audit()) == 12
        assert 'mmsign_verdicts_total{reason="match"}' in httpx.get(f"{listening.url}/metrics").text

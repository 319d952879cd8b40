"""Ray Train: tasks a second against workers, and memory against signers."""

import os
import time
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL

import numpy as np
import psutil
import torch

from benchmarks.timing import MMSIGN, heading, row
from mmsign.formats import Labels
from mmsign.formats.stores.feature_store import FeatureStore, feature_table
from mmsign.formats.stores.records import Record
from mmsign.models.training.plan import TrainingPlan
from mmsign.models.training.settings import Training
from mmsign.models.training.shards import GROUPS
from mmsign.models.verifiers.network import NetworkVerifier
from mmsign.operators.features import RECIPE
from mmsign.operators.simulation.signers import generated_set
from mmsign.pipelines.runtime.cluster import cores, ray_running
from mmsign.pipelines.samples import Samples
from mmsign.pipelines.simulate import Recorder, motions, simulate_features
from mmsign.pipelines.train import Run, take_steps

TIMED_STEPS = {"cpu": 240, "cuda": 4000}
PASS_STEPS = 1280
"""Enough to reach every one of 20,000 signers."""
TRACK_SHAPE, SIGNERS_A_PART = (100, 12), 100
KINDS = ("genuine", "genuine", "genuine", "skilled")


class Tiny(NetworkVerifier):
    """Costs next to nothing, so that what grows with the signers would show."""

    method, replays_as_graph = "tiny", False

    @classmethod
    def new_module(cls, sensor, sizes):
        return torch.nn.Linear(TRACK_SHAPE[1], 4)

    @staticmethod
    def model_input(features):
        return np.nan_to_num(features.track[0])  # Calibration also tries forgeries without pressure.

    @staticmethod
    def loss(module, batch):
        return module(batch.inputs).square().mean()


def tasks_a_second(samples, scratch, workers, device):
    """From the first logged step to the last, with the checks and checkpoints between them."""
    training, times = Training("maml", TIMED_STEPS[device]), {}
    plan = TrainingPlan.make(samples.usable_labels(), "pen", training)

    def write_shards(files, shard_of):
        files.write("0", samples.rows(shard_of), shard_of)

    run = Run(scratch, f"{device}-{workers}", workers, device)
    take_steps(plan, write_shards, run, lambda _, done, __: times.setdefault(done, time.perf_counter()))
    first, last = min(times.keys() - {0}), max(times)
    return (last - first) * GROUPS * training.tasks / (times[last] - times[first])


def speed(scratch):
    heading("Meta-training MAML on Ray Train", "device", "workers", "tasks a second", "against one worker")
    with ray_running():
        simulate_features(motions(generated_set(20, 10, 6, 0, 1)), scratch / "pen", Recorder("pen"))
        for device, room in (("cpu", cores()), ("cuda", torch.cuda.device_count())):
            rates = {}
            for workers in (count for count in (1, 2, 4, 8) if count <= room):
                rates[workers] = tasks_a_second(Samples(scratch / "pen"), scratch, workers, device)
                row(device, workers, f"{rates[workers]:,.0f}", f"{rates[workers] / rates[1]:.2f}x")


def noise_store(place, signers):
    store, random = FeatureStore(place, create=True), np.random.default_rng(0)
    for first in range(0, signers, SIGNERS_A_PART):
        rows = [
            Record(f"{signer}/{number}", Labels(f"{signer}/{number}", str(signer), kind, position=signer)).row()
            | {"recipe": RECIPE, "sensor": "pen", "track": random.random(TRACK_SHAPE, np.float32)}
            for signer in range(first, first + SIGNERS_A_PART)
            for number, kind in enumerate(KINDS)
        ]
        store.write(RECIPE, feature_table(rows, {}))
    return sum(file.stat().st_size for file in place.glob("*.parquet"))


def peak_memory(features, scratch):
    """Resident bytes, shared ones included: of the command itself, and of its largest training worker."""
    options = f"--method benchmarks.scaling:Tiny --steps {PASS_STEPS} --false-accept-rate 0.2 --device cpu".split()
    search_path = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    command = psutil.Popen(
        [*MMSIGN, "train", features, "tiny", *options],
        cwd=scratch,
        env=os.environ | {"PYTHONPATH": search_path},
        stdout=DEVNULL,
        stderr=DEVNULL,
    )
    driver = worker = 0
    while command.poll() is None:
        with suppress(psutil.Error):
            driver = max(driver, command.memory_info().rss)
            for process in command.children(recursive=True):
                if "RayTrainWorker" in " ".join(process.cmdline()):
                    worker = max(worker, process.memory_info().rss)
        time.sleep(0.25)
    assert command.returncode == 0
    return driver, worker


def memory(scratch):
    heading("Peak memory of `mmsign train`, one worker", "signers", "features", "driver", "worker")
    for signers in (1000, 20_000):
        size = noise_store(features := scratch / f"noise-{signers}", signers)
        row(f"{signers:,}", *(f"{count >> 20:,} MB" for count in (size, *peak_memory(features, scratch))))


def run(scratch):
    speed(scratch)
    memory(scratch)

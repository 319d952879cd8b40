"""Encrypts what a run hands to its workers, since Ray keeps large objects in files and spills them to disk."""

import secrets
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from mmsign.models.evaluation.spreading import Runner
from mmsign.pipelines.runtime.cluster import is_ray_running
from mmsign.pipelines.runtime.jobs import run_jobs
from mmsign.pipelines.runtime.progress import ProgressCallback

NONCE_BYTES = 12


class RunKey:
    """A key that is made for one run, is written nowhere, and ends with it. Copies on workers fetch it when used."""

    def __init__(self) -> None:
        import ray

        # A task's small result stays in its caller's memory. What `ray.put` takes can be spilled beside what it seals.
        self._reference = ray.remote(num_cpus=0)(lambda: secrets.token_bytes(32)).remote()
        self._cipher()

    def seal(self, value: object) -> bytes:
        from ray import cloudpickle

        nonce = secrets.token_bytes(NONCE_BYTES)
        return nonce + self._cipher().encrypt(nonce, cloudpickle.dumps(value), None)

    def open(self, sealed: bytes) -> Any:
        """Only what this run sealed passes the check, so nothing else is ever unpickled."""
        from ray import cloudpickle

        view = memoryview(sealed).cast("B")
        return cloudpickle.loads(self._cipher().decrypt(view[:NONCE_BYTES], view[NONCE_BYTES:], None))

    def _cipher(self) -> AESGCM:
        import ray

        return AESGCM(ray.get(self._reference))


def sealed_runner(progress: ProgressCallback) -> Runner:
    """Runs jobs on Ray while it is running, with the work and its results encrypted. Otherwise, in this process."""

    def run(work: Callable[[Any], Any], jobs: Sequence[Any], stage: str) -> list[Any]:
        if is_ray_running():
            key = RunKey()
            return [key.open(one) for one in run_jobs(partial(_sealed_job, key, key.seal(work)), jobs, stage, progress)]
        results: list[Any] = []
        for job in jobs:
            progress(stage, len(results), len(jobs))
            results.append(work(job))
            progress(stage, len(results), len(jobs))
        return results

    return run


def _sealed_job(key: RunKey, work: bytes, job: object) -> bytes:
    return key.seal(key.open(work)(job))

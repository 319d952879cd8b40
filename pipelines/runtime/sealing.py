"""Encrypts what a run hands to its workers, since Ray keeps large objects in files and spills them to disk."""

import secrets
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from typing import Any

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from mmsign.models.evaluation.spreading import Runner
from mmsign.pipelines.runtime.cluster import is_ray_running
from mmsign.pipelines.runtime.jobs import run_jobs
from mmsign.pipelines.runtime.local_jobs import run_on_cores
from mmsign.pipelines.runtime.progress import ProgressCallback

NONCE_BYTES = 12


class KeyActor:
    def __init__(self, key: bytes) -> None:
        self._key = key

    def key(self) -> bytes:
        return self._key


class RunKey:
    """A key that is made for one run, is written nowhere, and ends with it.

    A copy of this object holds only the way to an actor, which answers from memory. The key itself, or a reference
    to so small an object, would be stored and spilled beside what it seals.
    """

    def __init__(self) -> None:
        import ray

        self.key = secrets.token_bytes(32)
        self._actor: Any = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(KeyActor).remote(self.key)

    def __getstate__(self) -> dict[str, Any]:
        return {"_actor": self._actor}

    @cached_property
    def key(self) -> bytes:
        import ray

        return ray.get(self._actor.key.remote())

    def seal(self, value: object) -> bytes:
        from ray import cloudpickle

        nonce = secrets.token_bytes(NONCE_BYTES)
        return nonce + AESGCM(self.key).encrypt(nonce, cloudpickle.dumps(value), None)

    def open(self, sealed: bytes) -> Any:
        """Only what this run sealed passes the check, so nothing else is ever unpickled."""
        from ray import cloudpickle

        view = memoryview(sealed).cast("B")
        return cloudpickle.loads(AESGCM(self.key).decrypt(view[:NONCE_BYTES], view[NONCE_BYTES:], None))


def sealed_runner(progress: ProgressCallback) -> Runner:
    """Runs jobs on Ray while it is running, with the work and its results encrypted. Otherwise, on this machine."""
    run_key = cache(RunKey)

    def run(work: Callable[[Any], Any], jobs: Sequence[Any], stage: str) -> list[Any]:
        if is_ray_running():
            key = run_key()
            return [key.open(one) for one in run_jobs(partial(_sealed_job, key, key.seal(work)), jobs, stage, progress)]
        return run_on_cores(work, jobs, stage, progress)

    return run


def _sealed_job(key: RunKey, work: bytes, job: object) -> bytes:
    return key.seal(key.open(work)(job))

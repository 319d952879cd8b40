"""Carries a training run's figures from its first worker to the progress bar and to TensorBoard."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from mmsign.formats.files import make_folder
from mmsign.pipelines.runtime.progress import ProgressCallback

POLL_S = 0.25
Figures = tuple[int, dict[str, float]]
"""A step, and some scalars by name."""


class ProgressActor:
    def __init__(self) -> None:
        self._waiting: list[Figures] = []

    def post(self, step: int, scalars: dict[str, float]) -> None:
        self._waiting.append((step, scalars))

    def take(self) -> list[Figures]:
        taken, self._waiting = self._waiting, []
        return taken


@contextmanager
def training_log(total_steps: int, progress: ProgressCallback, logs: Path | None) -> Iterator[Any]:
    """Gives the actor to post to. Nothing waits for it, and its loss with a node stops nothing."""
    import ray
    from tensorboardX import SummaryWriter

    actor: Any = ray.remote(num_cpus=0, max_restarts=-1)(ProgressActor).remote()
    done = threading.Event()
    if logs:
        make_folder(logs)

    def relay() -> None:
        stage, is_last = "training", False
        with closing(SummaryWriter(str(logs), flush_secs=5)) if logs else nullcontext() as writer:
            while not is_last:
                is_last = done.wait(POLL_S)
                with suppress(ray.exceptions.RayError):
                    for step, scalars in ray.get(actor.take.remote(), timeout=10):
                        for name, value in scalars.items():
                            if writer:
                                writer.add_scalar(name, value, step)
                        if "validation_error" in scalars:
                            stage = f"training\tvalidation error {scalars['validation_error']:.1%}"
                        progress(stage, step, total_steps)

    progress("training", 0, total_steps)
    (thread := threading.Thread(target=relay, daemon=True)).start()
    try:
        yield actor
    finally:
        done.set()
        thread.join()
        ray.kill(actor)

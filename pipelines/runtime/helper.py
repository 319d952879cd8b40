"""A process that does jobs for the one that started it, and ends with that one."""

import logging
import pickle
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


class Helper:
    """Started by loky, since multiprocessing would fork a process with threads, or run the user's script again."""

    def __init__(self) -> None:
        from joblib.externals.loky.backend.process import LokyProcess

        self._pipe, theirs = Pipe()
        with theirs, _holding_back_ctrl_c():
            self._process = LokyProcess(target=_serve, args=(theirs,), daemon=True, env=ONE_THREAD)
            self._process.start()
        self.caller = ThreadPoolExecutor(1)
        """The one thread that may wait for it."""

    def keep(self, work: bytes) -> None:
        """Gives it the `packed` work for the jobs that follow. Returns when it is ready for them."""
        self._ask("keep", work)

    def do(self, job: Any) -> Any:
        """Raises EOFError or OSError if the job failed, or the process has gone. It then takes no more."""
        return self._ask("do", packed(job))

    def end(self) -> None:
        self._process.terminate()
        self.caller.shutdown()
        self._pipe.close()
        self._process.join()

    def _ask(self, verb: str, data: bytes) -> Any:
        self._pipe.send((verb, data))
        return self._pipe.recv()


@contextmanager
def _holding_back_ctrl_c() -> Iterator[None]:
    """A process that is started meanwhile inherits this, and so prints no traceback if it is still importing."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def packed(value: object) -> bytes:
    """Pickled, with any class or function of the user's script."""
    from joblib.externals.loky.backend.reduction import dumps

    return bytes(dumps(value))


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer.
    logging.getLogger("mmsign").addHandler(logging.NullHandler())  # The parent gives the same notices.
    # The pipe ends with the parent, even if that is killed. A job's own fault is the parent's to meet and to report.
    with suppress(Exception):
        while True:
            verb, data = pipe.recv()
            if verb == "keep":
                work = pickle.loads(data)
            pipe.send_bytes(packed(work(pickle.loads(data)) if verb == "do" else None))

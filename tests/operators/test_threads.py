import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import radar

from mmsign.operators import extract
from mmsign.operators.threads import map_in_threads, usable_threads


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    monkeypatch.setattr("mmsign.operators.threads._cores", lambda: 2)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")


def meet():
    """It returns only if two threads work at once."""
    both = threading.Barrier(2, timeout=20)
    return sorted(map_in_threads(lambda _: both.wait(), "ab"))


def test_results_are_finished_in_order_whichever_is_ready_first():
    finished = []
    map_in_threads(lambda delay_s: time.sleep(delay_s) or delay_s, [0.05, 0, 0.01, 0], finished.append)
    assert finished == [0.05, 0, 0.01, 0] and meet() == [0, 1]


@pytest.mark.parametrize(("asked", "threads"), [("1", 1), ("0", 1), ("64", 2), ("1,4", 1), ("", 2)])
def test_a_process_takes_no_more_threads_than_it_was_given(monkeypatch, asked, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert usable_threads() == threads
    assert len(set(map_in_threads(lambda _: time.sleep(0.002) or threading.get_ident(), range(10)))) <= threads


def test_an_error_on_either_thread_reaches_the_caller_and_ends_the_work():
    for on_caller in (True, False):
        both, items = threading.Barrier(2, timeout=20), iter(range(5000))

        def work(number, both=both, on_caller=on_caller):
            if number < 2:
                both.wait()
                if on_caller == (threading.current_thread() is threading.main_thread()):
                    raise KeyError(number)
            time.sleep(0.001)

        with pytest.raises(KeyError):
            map_in_threads(work, items)
        assert next(items, None)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_helpers_of_its_own():
    meet()
    (child := multiprocessing.get_context("fork").Process(target=meet)).start()
    child.join()
    assert child.exitcode == 0


def test_captures_on_many_threads_get_what_one_thread_gives(monkeypatch):
    monkeypatch.setattr("mmsign.operators.radar.range_cpu.BLOCK_BYTES", 1)
    for name in ("WORDS_WORTH_A_THREAD", "SAMPLES_WORTH_A_THREAD"):
        monkeypatch.setattr(f"mmsign.operators.radar.front_end.{name}", 1)
    captures = [radar(number % 3) for number in range(6)]
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(extract, captures))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    for ours, alone in zip(together, map(extract, captures)):
        assert np.array_equal(ours.gated.samples, alone.gated.samples) and np.array_equal(ours.track, alone.track)

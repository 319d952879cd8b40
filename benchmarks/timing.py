import statistics
import sys
import time

MMSIGN = [sys.executable, "-c", "from mmsign.cli.main import main; main()"]


def once(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def median(work, repeats=7):
    work()
    return statistics.median(once(work) for _ in range(repeats))


def ms(seconds):
    return f"{seconds * 1e3:,.{0 if seconds >= 0.1 else 1 if seconds >= 0.003 else 2}f} ms"


def heading(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)

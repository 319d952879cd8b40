import os
import statistics
import subprocess
import sys
import time

MMSIGN = [sys.executable, "-c", "from mmsign.cli.main import main; main()"]


def command(*arguments, program=MMSIGN, environment=None):
    line, environment = [*program, *map(str, arguments)], os.environ | (environment or {})
    done = subprocess.run(line, capture_output=True, text=True, env=environment)
    assert done.returncode in (0, 1) and "Traceback" not in done.stderr, done.stderr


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

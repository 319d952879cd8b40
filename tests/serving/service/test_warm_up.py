"""Run as a program, this file warms up, runs commands, and prints what the warm-up missed."""

import json
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from numba.core.dispatcher import Dispatcher

from mmsign.cli.main import main
from mmsign.formats import write_capture, write_pen
from mmsign.operators.kernel_cache import KernelCache, with_callees
from mmsign.operators.portable import portable
from mmsign.pipelines.runtime.cluster import PACKAGES


def test_compile_reaches_every_kernel_with_the_types_that_commands_give_it(tmp_path):
    from support import pen, radar

    for ending, write, signed in (("csv", write_pen, pen), ("bin", write_capture, radar)):
        (folder := tmp_path / ending).mkdir()
        rows = [(number, signer, "genuine") for signer in (0, 1) for number in range(3)] + [(0, 0, "skilled")]
        for place, row in enumerate(rows):
            write(folder / f"{place}.{ending}", signed(*row))
        lines = (f"{place}.{ending},{signer},{label}\n" for place, (_, signer, label) in enumerate(rows))
        (folder / "manifest.csv").write_text("path,signer,label\n" + "".join(lines))
    done = subprocess.run([sys.executable, __file__], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == [], "have warm_up() call these, with these types"


def modules_with_kernels():
    root = Path(__file__).parents[3]
    for path in (path for package in PACKAGES for path in (root / package).rglob("*.py")):
        if re.search(r"operators\.(simd|portable)", path.read_text()) and "import cupy" not in path.read_text():
            yield import_module(".".join(["mmsign", *path.relative_to(root).with_suffix("").parts]))


def command(line, statuses=(0,)):
    sys.argv = ["mmsign", *line.split()]
    try:
        main()
    except SystemExit as ended:
        assert ended.code in statuses, line


def use(ending):
    from mmsign.models.evaluation.trials import Protocol
    from mmsign.models.methods import INSTALLED_METHODS
    from mmsign.models.model import installed_model
    from mmsign.pipelines.evaluate import candidates_of, evaluate
    from mmsign.pipelines.samples import Samples

    first, second, third, *_, forged = (f"{ending}/{place}.{ending}" for place in range(7))
    command(f"inspect {first}")
    command(f"enroll {ending} {first} {second} --forgery {forged}")
    for questioned in (third, first):
        command(f"verify {ending} {questioned}", (0, 1))
    for line in (f"ingest {ending} a-{ending}", f"features a-{ending} f-{ending} --device cpu", f"check f-{ending}"):
        command(line)
    samples = Samples(f"f-{ending}")
    candidates = candidates_of({method: installed_model(samples.sensor, method) for method in INSTALLED_METHODS})
    evaluate(samples, candidates, Protocol((2,), 0), at_desk=INSTALLED_METHODS[:1])


if __name__ == "__main__":
    modules = list(modules_with_kernels())
    everything = {id(value): value for module in modules for value in vars(module).values()}.values()
    everything = [one.on_cpu if isinstance(one, portable) else one for one in everything]
    kernels = [one for one in everything if isinstance(one, Dispatcher) and isinstance(one._cache, KernelCache)]
    assert len(kernels) > 20
    command("compile")
    warmed = {one: set(one.signatures) for one in kernels}
    reached = {function for one in kernels if warmed[one] for function in with_callees(one.py_func)}
    missed = [one.__name__ for one in kernels if one.py_func not in reached]
    use("csv")
    use("bin")
    missed += [f"{one.__name__}{types}" for one in kernels for types in set(one.signatures) - warmed[one]]
    print(json.dumps(missed))

import logging
import shutil
import sys

import pytest

from mmsign.operators import kernel_cache
from mmsign.operators.simd import kernel

CALLEE = "from mmsign.operators.simd import kernel\n\nSTEP = 1\n\n\n@kernel\ndef stepped(x):\n    return x + STEP\n"
CALLER = """
from cached_callee import stepped
from cached_settings import FACTOR
from mmsign.operators.simd import kernel

@kernel
def scaled(x):
    return FACTOR * stepped(x)
"""


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "environment"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))
    (folder := tmp_path / "source").mkdir()
    for name, text in (("callee", CALLEE), ("caller", CALLER), ("settings", "FACTOR = 2")):
        (folder / f"cached_{name}.py").write_text(text)
    return folder


@pytest.fixture
def run(monkeypatch, caplog):
    """As a new process would, from the source in a folder. Gives the result, and what was said."""

    def in_folder(folder):
        caplog.clear()
        kernel_cache._announce.cache_clear()
        kernel_cache._file_digest.cache_clear()
        with monkeypatch.context() as patch, caplog.at_level(logging.WARNING):
            patch.syspath_prepend(folder)
            scaled = __import__("cached_caller").scaled
            result = scaled(10)
        for name in ("callee", "caller", "settings"):
            del sys.modules[f"cached_{name}"]
        assert bool(scaled.stats.cache_misses) == bool(caplog.messages)
        return result, caplog.messages

    return in_folder


def test_compiling_is_said_once_and_serves_a_copy_of_the_source_and_a_user_who_cannot_write(
    source, run, tmp_path, monkeypatch
):
    result, (said,) = run(source)
    assert result == 22 and "compiling" in said and "done only once" in said
    assert run(source) == run(shutil.copytree(source, tmp_path / "on a worker")) == (22, [])
    monkeypatch.setattr("os.access", lambda path, _: "environment" not in str(path))  # Root may write anywhere.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "other user"))
    assert run(source) == (22, [])
    (source / "cached_settings.py").write_text("FACTOR = 3")
    assert run(source)[0] == 33 and run(source) == (33, [])
    assert len(list((tmp_path / "other user").rglob("*scaled*"))) == 1


@pytest.mark.parametrize("damaged", [lambda data: data[:1000], lambda data: data[:200] + bytes(2000) + data[2200:]])
def test_a_changed_callee_or_a_damaged_file_is_compiled_again(source, run, tmp_path, damaged):
    run(source)
    (source / "cached_callee.py").write_text(CALLEE.replace("x + STEP", "x - STEP"))
    assert run(source)[0] == 18
    for path in (tmp_path / "environment").rglob("cached_*"):
        assert path.stat().st_mode & 0o777 == 0o644
        path.write_bytes(damaged(path.read_bytes()))
    result, said = run(source)
    assert result == 18 and said and run(source) == (18, [])


def test_with_nowhere_to_keep_them_kernels_work_and_the_mend_is_named(source, run, monkeypatch, mmsign):
    monkeypatch.setenv("NUMBA_CACHE_DIR", "/dev/null/kernels")
    monkeypatch.setattr(logging.getLogger("mmsign"), "handlers", [])
    result, (said,) = run(source)
    assert result == 22 and "NUMBA_CACHE_DIR" in said
    status, text = mmsign("compile")
    assert status == 2 and "NUMBA_CACHE_DIR" in text


def test_kernels_that_close_over_different_values_are_kept_apart(source):
    def adding(step):
        return kernel(lambda x: x + step)

    assert [adding(step)(1) for step in (1, 2, 1)] == [2, 3, 2]

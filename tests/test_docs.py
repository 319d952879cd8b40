"""Runs every Python example of the manual, with the files and the service that it speaks of."""

import re
from pathlib import Path

import pytest
from support import pen, plain_server, radar

from mmsign.formats import write_capture, write_pen
from mmsign.serving.service import access
from mmsign.serving.store.store import Store

ROOT = Path(__file__).parents[1]
EXAMPLES = [
    pytest.param(code, id=f"{page.stem}-{number}")
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL), 1)
]


def test_there_are_examples():
    assert len(EXAMPLES) >= 3


@pytest.mark.parametrize("code", EXAMPLES)
def test_an_example_runs_and_accepts_the_genuine_signature(code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    paths = [*(f"{number}.csv" for number in range(1, 6)), "new.csv"]
    for number, path in enumerate(paths, 1):
        write_pen(Path(path), pen(number))
    write_capture(Path("capture.bin"), radar(0))
    key = access.create_key(store := Store(), access.local_caller("bank"), "admin")
    names = {"__name__": "__main__", "paths": paths, "key": key}
    with plain_server(store) as url:
        exec(code.replace("http://127.0.0.1:8000", url), names)
    assert "False" not in capsys.readouterr().out
    assert "decision" not in names or names["decision"].accepted

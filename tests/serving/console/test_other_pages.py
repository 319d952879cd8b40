"""The pad outside the console: on a bank's own page, and in `mmsign record`."""

import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
from signing import BANK
from support import pen, served, until

from mmsign.formats import read_dataset
from mmsign.serving.client import Client
from mmsign.serving.schemas import TenantChanges
from mmsign.serving.service import access
from mmsign.serving.station.pad_recorder import record_at_pad
from mmsign.serving.station.series import take_labels

EXAMPLE = Path(__file__).parents[3] / "examples" / "bank_page" / "backend.py"
SCRIBBLE = [
    {"type": kind, "x": x, "y": 0.1, "ms": 50 * x, "device": "pen", "pointer": 1}
    for kind, x in (("down", 0.1), ("move", 0.5), ("up", 0.5))
]


def test_the_example_page_gets_one_verdict_with_its_token(page, url, store, bank):
    key = access.create_key(store, BANK, "station")
    with Client(url, key) as client, served(runpy.run_path(EXAMPLE)["bank"](client, "A")) as origin:
        bank.change_tenant(TenantChanges(origins=[origin]))
        page.open(origin, "Confirm your transfer")

        def press_until(expected):
            page.driver.find_element("css selector", "[slot=verify]").click()
            status = "return document.querySelector('mmsign-verify').shadowRoot.querySelector('p').textContent"
            until(lambda: expected in page.run(status), 30)

        press_until("Please sign first")
        page.touch(SCRIBBLE)
        press_until("Please sign again")
        page.sign(pen(6))
        page.run("interfere('POST', 'lose')")
        press_until("No answer came")
        page.shows("The transfer is on its way")
        assert not page.run("return isInWindow(padSurface())")
        press_until("was accepted")
        assert not page.run("return controlNamed('Verify')") and key not in page.driver.page_source
    assert [one.reason for one in bank.verdicts()] == ["match", "sign_again"]


def test_record_takes_a_pen_data_set(page, tmp_path, bank):
    said, labels = [], take_labels("B", "genuine", 2, "", simulated=False)
    with ThreadPoolExecutor() as pool:
        recording = pool.submit(record_at_pad, tmp_path / "out", labels, 2, 0, said.append, open_browser=False)
        link = until(lambda: next((line.split()[-1] for line in said if line.startswith("sign at")), None))
        base, key = link.split("#")
        try:
            assert httpx.post(f"{base}finish", trust_env=False).status_code == 401
            page.open(link, "Take 1 of 2: B may sign now")
            page.touch(SCRIBBLE)
            page.press("Keep")
            page.shows("too few points")
            page.sign(pen(8))
            page.press("Keep", "Delete the last take", "Delete take")
            page.shows("Take 1 is deleted")
            page.sign(pen(6))
            page.run("interfere('POST', 'lose')")
            page.press("Keep")
            page.shows("No answer came")
            page.press("Keep")
            page.shows("Take 2 of 2")
            page.sign(pen(7))
            page.run("interfere('POST', 'lose')")
            page.press("Keep")
            page.shows("No answer came")
            page.press("Keep")
            page.shows("Finished. Takes kept: 2")
        except BaseException:
            httpx.post(f"{base}finish", headers={"Authorization": f"Bearer {key}"}, trust_env=False)
            raise
        recording.result(30)
    entries = read_dataset(tmp_path / "out")
    assert [(one.labels.signer, one.labels.session) for one in entries] == [("B", "2")] * 2
    assert all(bank.verify("A", one.path).accepted for one in entries)
    assert len(list((tmp_path / "out").glob("*.json"))) == 2

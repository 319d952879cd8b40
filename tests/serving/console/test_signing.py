"""Verifying and enrolling at a desk."""

import re

from browser import strokes
from support import pen, radar, until

from mmsign.formats import write_capture

MARKUP = "<img src=x onerror=alert(1)> & #?%"


def test_an_enrolment_is_guided_and_a_verdict_names_its_signer(page, sign_in):
    key = sign_in("admin", "enrol")
    page.shows("have them sign 5 times")
    page.type("Signer", MARKUP)
    for number in range(5):
        page.sign(pen(number))
        page.press("Enrol")
        if not number:
            page.shows(f"Enrol {MARKUP} as a new signer?", "dialog")
            page.press("Enrol signer")
        page.shows(f"Signatures by pen: {number + 1} of 5")
    assert re.search("Quality: (Good|Fair)", page.text()) and "enough for today" in page.text(".result")
    page.press("Verify this signer")
    page.shows("Verify a signature")
    page.type("Transaction (optional)", "T-1")
    page.sign(pen(6))
    page.press("Verify")
    page.shows_in_window(f"Accepted: {MARKUP}", ".result")
    assert "Go ahead" in page.text(".result") and not page.count(".plot") and "Score" not in page.text()
    page.press("Verify")
    assert "Accepted" in page.text(".result")
    page.press("Show references")
    assert page.count("dialog .plot") == 6
    page.press("Close")

    page.type("Signer", "the next")
    assert not page.text(".result") and not page.count(".plot") and MARKUP not in page.text()
    assert page.control("Transaction (optional)").get_property("value") == ""
    page.sign(pen(7))
    page.shows("Nobody is enrolled as the next")
    assert key not in page.driver.current_url and not page.count("img")


def test_enrolling_by_mistake_asks_first(page, sign_in, bank):
    sign_in("enroller", "enrol?signer=A")
    page.shows("A has 5 references")
    page.sign(pen(0, label="skilled"))
    page.press("Enrol")
    page.shows("Add this signature to the 5 references of A?", "dialog")
    page.driver.switch_to.active_element.send_keys("\ue007")  # Enter
    page.shows("Nothing was enrolled: A", ".result")
    assert page.taken() == [] and len(bank.signer("A").references) == 5


def test_a_lost_or_late_answer_is_fetched_again_and_counts_once(page, sign_in, bank):
    sign_in("station", "verify?signer=A")
    page.control("Clear")
    page.sign(pen(6))
    page.run("interfere('POST', 'lose')")
    page.press("Verify")
    page.shows("No answer: A", ".result")
    page.press("Verify")
    page.shows("Accepted: A", ".result")

    page.sign(pen(0, label="skilled"))
    assert not page.text(".result")
    page.run("interfere('POST', 'hold'); hurry(); controlNamed('Verify').click()")
    page.shows("did not answer in time", ".result")
    page.press("Try again")
    page.shows("Rejected: A", ".result")
    assert [one.reason for one in bank.verdicts()] == ["no_match", "match"] and bank.signer("A").failures == 1


def test_ink_never_merges_and_no_answer_reaches_the_next_signer(page, sign_in, bank):
    sign_in("station", "verify?signer=nobody")
    page.shows("Nobody is enrolled")
    page.type("Transaction (optional)", "T-1")
    page.sign(pen(5))
    page.press("Verify")
    page.shows("Refused: nobody", ".result")
    page.sign(pen(1, label="skilled"))
    page.type("Signer", "A")
    page.sign(pen(6))
    page.run("interfere('POST', 'hold')")
    page.press("Verify", "Verify")
    during = strokes(pen(7))
    page.touch(during[:60])
    page.run("release()")
    page.shows("Accepted: A", ".result")
    assert "T-1" in page.text(".result") and "has not been sent" in page.text()
    page.press("Verify")
    page.shows("Finish signing first")
    page.touch([event | {"ms": event["ms"] - during[59]["ms"]} for event in during[60:]])
    page.run("interfere('POST', 'hold')")
    page.press("Verify")
    page.type("Signer", "B")
    until(lambda: len(bank.verdicts()) == 2)
    page.run("release(); document.activeElement.blur()")
    page.shows("Nobody is enrolled as B")
    assert not page.text(".result") and [one.reason for one in bank.verdicts()] == ["match", "match"]


def test_a_split_capture_is_one_signature_and_no_file_is_sent_twice(page, sign_in, bank, tmp_path):
    write_capture(tmp_path / "a.bin", radar(0))
    data, parts = (tmp_path / "a.bin").read_bytes(), [tmp_path / f"a_Raw_{number}.bin" for number in range(2)]
    parts[0].write_bytes(data[:100_000])
    parts[1].write_bytes(data[100_000:])
    sign_in("admin", "enrol?signer=R")
    page.shows("R is a new signer")
    page.upload(*parts)
    page.sign(pen(0))
    page.press("Enrol", "Enrol signer")
    page.shows("send its radar settings with it", ".result")
    assert page.count(".files li") == 3 and page.control("Layout of the capture")
    page.upload(tmp_path / "a.cfg")
    page.press("Enrol", "Enrol signer")
    page.shows("Signatures by radar: 1 of 5")
    assert not page.count(".files li") and [one.sensor for one in bank.signer("R").references] == ["pen", "radar"]
    page.run("location.hash = '#/signer?id=R'")
    page.shows("Reference 2")
    drawn = page.run("return document.querySelectorAll('.plot')[1].textContent")
    assert "time (s)" in drawn and "cm/s" in drawn

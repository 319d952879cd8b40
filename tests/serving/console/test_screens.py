"""Signing in, and the screens of the back office."""

import csv
import io

from signing import BANK, verify
from support import pen, until
from tenant import enrol_tenant

from mmsign.models.model import installed_model
from mmsign.serving.schemas import TenantChanges
from mmsign.serving.service import access, publications

MENUS = {
    "station": "Verify, Verdicts",
    "enroller": "Verify, Enrol, Signers, Verdicts",
    "reviewer": "Review, Signers, Verdicts",
    "auditor": "Overview, Signers, Verdicts, Audit trail, Keys, Models, Settings",
}


def test_a_key_lasts_through_a_reload_and_no_longer_than_the_service_takes_it(page, url, store, bank):
    key = access.create_key(store, BANK, "auditor")
    page.open(f"{url}/#/signers?search=a", "Sign in to mmsign")
    assert not page.text("[role=alert]")
    page.type("Key", "mms_wrong\ue007")
    page.shows("unknown", "[role=alert]")
    page.type("Key", f"{key}\ue007")
    page.press("A")
    page.shows("5 references")
    page.driver.refresh()
    page.shows("5 references")
    page.driver.back()
    page.shows("Rows 1 to 1")
    access.revoke_key(store, BANK, access.authenticate(store, key).id)
    page.run("dispatchEvent(new Event('focus'))")
    page.shows("revoked or has expired")
    assert not page.count("nav, table") and not page.run("return sessionStorage.length")


def test_each_role_sees_its_own_screens_and_is_refused_nothing_on_them(page, sign_in, service, bank):
    verify(service, pen(6))
    for role, menu in MENUS.items():
        sign_in(role)
        assert page.text("nav a").split("\n") == menu.split(", ")
        for entry in page.run("return [...document.querySelectorAll('nav a')].map((one) => one.hash)"):
            page.run(
                "document.querySelector('h1')?.remove(); document.querySelector(arguments[0]).click()",
                f"[href='{entry}']",
            )
            until(lambda: page.count("h1"))
            assert not page.count("[role=alert], .danger")
        page.run("location.hash = '#/signer?id=A'")
        page.shows("no such screen" if role == "station" else "5 references")
        assert page.count(".plot") == (5 if role == "reviewer" else 0)
    assert not bank.audit(outcome="forbidden")


def test_signers_are_paged_searched_drawn_and_removed(page, sign_in, service, bank):
    enrol_tenant(service.store, 60, genuine=0)
    for number in range(5):
        verify(service, pen(number, label="skilled"))
    sign_in("admin", "signers")
    page.shows("Rows 1 to 50. More follow")
    page.press("Next page")
    page.shows("Rows 51 to 61. No more follow")
    page.choose("State", "Delayed now")
    page.press("Search")
    page.shows("Rows 1 to 1.")
    page.press("A")
    page.shows_in_window("Delayed until", "dl")
    assert page.count(".plot") == 5 and page.text("table").count("Rejected") == 5
    page.press("Lift the delay")
    page.shows_in_window("may sign now", ".notices")
    third = bank.signer("A").references[2].id
    page.press("Remove reference 3")
    page.shows("Remove reference 3 of A?", "dialog")
    page.press("Remove reference")
    page.shows("4 references")
    assert third not in [one.id for one in bank.signer("A").references] and not bank.signer("A").failures
    page.press("Delete signer")
    page.shows("Delete A?", "dialog")
    page.press("Delete signer")
    page.shows_in_window("A was deleted", ".notices")
    assert not bank.signers(search="A")


def test_a_case_is_played_back_and_decided(page, sign_in, service, bank):
    bank.change_tenant(TenantChanges(threshold_shift=15, review_band=20))
    first, second = (verify(service, pen(number)).id for number in (6, 7))
    sign_in("reviewer")
    page.press("Open the first case")
    page.shows("Reference 5")
    ink = "return [...document.querySelectorAll('.ink')].map((one) => one.innerHTML.length)"
    whole = page.run(ink)
    page.choose("Speed", "Quarter speed")
    page.press("Play")
    until(lambda: all(0 < now < end for now, end in zip(page.run(ink), whole)))
    page.type("Note (optional)", "known in person")
    page.press("Approve as genuine", "Approve")
    page.shows_in_window("Approved in review", ".notices")
    page.press("Next case", "Approve as genuine")
    bank.label(second, "skilled", "a colleague was first")
    page.press("Approve")
    page.shows("labelled meanwhile", ".notices")
    page.press("Imitative forgery")
    page.shows("labelled: imitative forgery", ".notices")
    page.press("Review")
    page.shows("Nothing waits for review")
    decided = [(one.review, one.note) for one in map(bank.verdict, (first, second))]
    assert decided == [("approved", "known in person"), ("declined", "a colleague was first")]


def test_keys_are_made_once_and_revoked_by_name(page, sign_in, store, bank):
    sign_in("admin", "keys")
    page.shows("the admin Your key", "table")
    page.type("Name of a new key", "desk 7")
    page.run("arguments[0].value = '2099-03-04'", page.control("Last day (optional)"))
    page.press("Make key")
    page.shows("mms_", "dialog")
    made = access.authenticate(store, secret := page.text(".secret"))
    page.press("Done", f"Revoke desk 7 ({made.id})")
    page.shows(f"Revoke the station key desk 7 ({made.id})?", "dialog")
    page.press("Revoke key")
    page.shows("was revoked", ".notices")
    own, desk = bank.keys()
    assert desk.revoked and desk.expires.year == 2099 and secret not in page.driver.page_source
    page.press(f"Revoke the admin ({own.id})", "Revoke key")
    page.shows_in_window("last admin key", ".notices")


def test_the_audit_trail_is_filtered_paged_and_exported_as_filtered(page, sign_in, service):
    for _ in range(55):
        access.create_key(service.store, BANK, "station")
    verify(service, pen(0, label="skilled"), transaction="T-9")
    sign_in("auditor", "audit")
    page.shows("Rows 1 to 50. More follow")
    assert "Rejected" in page.text("table") and "no_match" not in page.text("table")
    page.press("Next page")
    page.shows("Rows 51 to 62. No more follow")
    page.run("location.hash = '#/audit?action=enrol&since=2030-01-02&until=2030-01-01'")
    page.shows("later than until", "[role=alert]")
    page.press("Reset")
    page.shows("Rows 1 to 50")
    page.choose("Action", "Enrolment")
    page.type("Signer", "A\ue007")
    page.shows("Rows 1 to 5.")
    page.run("catchDownload()")
    page.press("Export the matching rows as CSV")
    rows = csv.DictReader(io.StringIO(until(lambda: page.run("return window.downloaded"))))
    assert [row["action"] for row in rows] == ["enrol"] * 5


def test_rates_models_and_settings(page, sign_in, service, bank):
    for signature in (pen(6), pen(7), pen(8), pen(0, label="skilled")):
        verify(service, signature)
    models = [installed_model("pen", method) for method in ("dtw", "aligned")]
    for model in models:
        publications.publish(service.store, BANK, model)
    bank.change_tenant(TenantChanges(keep_days=90))
    sign_in("admin", "overview")
    page.shows("By day")
    assert page.text("table").count("3 (75.0%)") == 2 and until(lambda: page.count(".chart rect")) == 4

    page.press("Models", "Roll back the pen model")
    page.shows(f"Withdraw the pen model {models[1].version}?", "dialog")
    assert models[0].version in page.text("dialog")
    page.run("interfere('DELETE', 'lose')")
    page.press("Roll back", "Try again", "Roll back")
    page.shows("and it stays", ".notices")
    assert bank.tenant().pen_model == models[0].version

    page.press("Settings")
    page.type("Days to keep questioned signatures", "30")
    bank.change_tenant(TenantChanges(review_band=2))
    page.press("Save")
    page.shows("older than 30 days are deleted", "dialog")
    page.press("Change settings")
    page.shows("were saved", ".notices")
    assert (bank.tenant().keep_days, bank.tenant().review_band) == (30, 2)

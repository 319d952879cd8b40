import browser
import pytest
from signing import BANK
from support import plain_server

from mmsign.serving.service import access
from mmsign.serving.store.store import Store

BROWSERS = [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in ("chromium", "firefox", "webkit")]


@pytest.fixture(scope="session", params=BROWSERS)
def driver(request):
    with getattr(browser, request.param)() as driver:
        driver.set_window_size(1280, 900)
        yield driver


@pytest.fixture
def page(driver):
    yield browser.Page(driver)
    faults = driver.execute_script("return window.faults")
    driver.get("about:blank")
    assert not faults


@pytest.fixture
def store():
    """One kind of database is enough here."""
    return Store()


@pytest.fixture
def url(store):
    with plain_server(store) as url:
        yield url


@pytest.fixture
def sign_in(page, url, store):
    def sign_in(role="admin", screen=""):
        key = access.create_key(store, BANK, role, f"the {role}")
        page.open(f"{url}/#key={key}", f"bank ({role})")
        if screen:
            page.run("location.hash = arguments[0]", f"#/{screen}")
        return key

    return sign_in

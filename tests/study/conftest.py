"""A real browser, for the pages."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
PHONE = {"viewport": {"width": 400, "height": 800}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(scope="module")
def tabs(browser):
    """A desktop's and a phone's. They are shared, since opening one takes longer than most tests."""
    desktop, phone, faults = browser.new_page(offline=True), browser.new_page(offline=True, **PHONE), []
    for tab in (desktop, phone):
        tab.on("console", lambda message: faults.append(message.text))
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("request", lambda request: request.url.endswith("/page.html") or faults.append(request.url))
    return desktop, phone, faults


@pytest.fixture
def show(tabs, tmp_path):
    """Opens some HTML. Afterwards, there must have been no error and no request."""
    desktop, phone, faults = tabs
    faults.clear()

    def show(html, on_phone=False):
        tab, path = phone if on_phone else desktop, tmp_path / "page.html"
        path.write_text(html, encoding="utf-8")
        desktop.mouse.move(0, 0)
        tab.goto(path.as_uri())
        view = tab.frame_locator("iframe") if html.startswith("<iframe") else tab
        view.locator("main").wait_for()
        return view

    yield show
    assert not faults

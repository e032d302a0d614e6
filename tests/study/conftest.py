"""Real browsers, for the pages. Each is started once, by the first test that needs it."""

import io
import shutil

import pytest
from matplotlib.image import imread
from playwright.sync_api import sync_playwright

PROGRAMS = {"chromium": ("chromium", "chromium-browser", "google-chrome"), "firefox": ("firefox-esr", "firefox")}
# Playwright turns off Chromium's background traffic. With no proxy and no name lookups, Firefox has none either.
FIREFOX_SETTINGS = {
    "network.proxy.type": 0,
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "dom.push.connection.enabled": False,
    # The panel of downloads would open, and take the next test's keys.
    "browser.download.alwaysOpenPanel": False,
    "browser.download.panel.shown": True,
}
# The channel moz-firefox drives an ordinary Firefox, by WebDriver BiDi, in place of Playwright's own build.
LAUNCH = {"chromium": {}, "firefox": {"channel": "moz-firefox", "firefox_user_prefs": FIREFOX_SETTINGS}}
DESKTOP = {"viewport": {"width": 1280, "height": 720}}
PHONE = {"viewport": {"width": 400, "height": 800}, "has_touch": True, "is_mobile": True}


class Tabs:
    """A desktop's and a phone's tab in each browser. They are shared, since opening one takes longer than a test."""

    def __init__(self, playwright):
        self.playwright = playwright
        self.browsers = {}
        self.opened = {}
        self.faults = []

    def browser(self, name):
        if name not in self.browsers:
            program = next(filter(None, map(shutil.which, PROGRAMS[name])), None)
            if not program:
                pytest.skip(f"no {name} on PATH")
            self.browsers[name] = self.playwright[name].launch(executable_path=program, **LAUNCH[name])
        return self.browsers[name]

    def tab(self, name, on_phone):
        if (name, on_phone) not in self.opened:
            tab = self.browser(name).new_page(offline=True, **PHONE if on_phone else DESKTOP)
            tab.on("console", lambda message: self.faults.append(message.text))
            tab.on("pageerror", lambda error: self.faults.append(error))
            tab.on("request", self.note_request)
            self.opened[name, on_phone] = tab
        return self.opened[name, on_phone]

    def note_request(self, request):
        if not request.url.startswith(("data:", "blob:")) and "/page.html" not in request.url:
            self.faults.append(request.url)


@pytest.fixture(scope="session")
def tabs():
    with sync_playwright() as playwright:
        tabs = Tabs(playwright)
        yield tabs
        for each in tabs.browsers.values():  # Playwright should have no events left to handle as it stops.
            each.close()


@pytest.fixture(params=list(PROGRAMS))
def browser(request):
    """A test that takes it runs in each browser, and passes it on to `show`."""
    return request.param


@pytest.fixture
def show(tabs, tmp_path):
    """Opens some HTML. Afterwards, there must have been no error and no request."""
    tabs.faults.clear()

    def show(html, on_phone=False, browser="chromium"):
        tab, path = tabs.tab(browser, on_phone), tmp_path / "page.html"
        path.write_text(html, encoding="utf-8")
        if not on_phone:
            tab.mouse.move(0, 0)
        tab.goto(path.as_uri())
        view = tab.frame_locator("iframe") if html.startswith("<iframe") else tab
        view.locator("main").wait_for()
        return view

    yield show
    assert not tabs.faults


@pytest.fixture
def has_shadow():
    """Whether most of a box's "right" or "bottom" edge is shaded, as it is where there is more to scroll to."""

    def has_shadow(box, side):
        is_dark = imread(io.BytesIO(box.screenshot()))[:, :, :3].max(axis=2) < 0.87
        edge = is_dark[:, -3] if side == "right" else is_dark[-3]
        return edge.mean() > 0.5

    return has_shadow

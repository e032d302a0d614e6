import contextlib
import shutil

import pytest
import torch
from playwright.sync_api import sync_playwright

from minibert import MinibertError
from minibert.study.page import render
from minibert.study.trace import Trace
from tests.support import examples, tiny

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
MARKUP = "</script><b>loud</b> & {{data}} <!--"


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def show(browser, tmp_path):
    """Opens some HTML. Afterwards, there must have been no error and no request."""
    faults, path = [], tmp_path / "page.html"
    with contextlib.closing(browser.new_page(offline=True)) as tab:
        tab.on("console", lambda message: faults.append(message.text))
        tab.on("pageerror", faults.append)
        tab.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))

        def show(html):
            path.write_text(html, encoding="utf-8")
            tab.goto(path.as_uri())
            return tab

        yield show
    assert not faults


def test_choosing_a_head_and_hovering(bert, show):
    text = "the cat sat on the [MASK] ."
    tab, trace = show(bert.inspect(text).html), bert.trace(text)
    assert tab.locator("#tokens button").all_text_contents() == trace.tokens
    tab.get_by_label("Layer 1, head 0").click()
    assert tab.inner_text("#head-title") == "Layer 1, head 0"
    tab.locator("#tokens button").nth(2).hover()
    token, share = tab.inner_text("#readout").removeprefix("cat attends to: ").split()[:2]
    weights, guess = trace.attentions[1, 0, 2], bert.fill_mask(text)[0][0]
    assert token == trace.tokens[weights.argmax()] and int(share[:-1]) == pytest.approx(100 * weights.max(), abs=1)
    assert tab.locator("#masks td").nth(2).inner_text().startswith(guess.token)


def test_the_keyboard_and_the_theme(bert, show):
    tab = show(bert.inspect("one two").html)
    for key in ("Tab", "Enter", "Tab", "ArrowRight"):
        tab.keyboard.press(key)
    assert tab.get_attribute("html", "data-theme") == "dark" and tab.inner_text("#readout").startswith("one attends")
    for key in ("Tab", "ArrowDown", "ArrowRight"):
        tab.keyboard.press(key)
    assert tab.inner_text("#head-title") == "Layer 1, head 1"


def test_texts_and_labels_stay_text_in_a_page_and_in_a_notebook(show):
    texts, labels = examples()
    page = tiny(epochs=1).fit(texts, [MARKUP if label == "food" else label for label in labels]).inspect(MARKUP)
    for view in (lambda: show(page.html), lambda: show(page._repr_html_()).frame_locator("iframe")):
        shown = view()
        assert MARKUP in shown.locator("#scores").inner_text() and shown.locator("b").count() == 0
        assert shown.locator("#words").inner_text().replace(" ", "") == MARKUP.replace(" ", "")


@pytest.mark.parametrize(("layers", "heads"), [(12, 12), (24, 16)])
def test_128_tokens_stay_under_5_mb(show, layers, heads):
    weights = torch.eye(128).roll(1, dims=1).expand(heads, 128, 128)
    values = {f"layers.{layer}.weights": weights for layer in range(layers)}
    page = render(Trace([f"t{n}" for n in range(128)], [0] * 128, [0] * 128, layers, values))
    tab = show(page.html)
    tab.locator("#tokens button").nth(6).hover()
    assert len(page.html.encode()) < 5e6 and tab.inner_text("#readout").startswith("t6 attends to: t7 100%")


def test_a_longer_text_is_refused(bert):
    with pytest.raises(MinibertError, match="129 tokens, and a page shows 128"):
        bert.inspect("word " * 127)

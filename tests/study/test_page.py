import re

import numpy as np
import pytest
import torch
from matplotlib.image import imread

from minibert import Bert, Classifier, MinibertError, MinibertWarning, QuestionAnswerer, Regressor, Tagger
from minibert.study.page import render
from minibert.study.reading import Reading
from minibert.study.trace import Trace
from minibert.text.inputs import InputFormat, Inputs
from tests.support import FAST, examples, tagged_examples, tiny

MARKUP = "</script><b>loud</b> & {{data}} <!--"
CAT = "the cat sat on the [MASK] ."
LONG = "the cat sat down . " * 102  # 510 tokens
# Whether an element's middle is on the screen, with nothing over it. A mark lets the pointer through to its parent.
IS_IN_VIEW = """element => {
    const { x, y, width, height } = element.getBoundingClientRect();
    const top = document.elementFromPoint(x + width / 2, y + height / 2);
    return element.contains(top) || top?.id === "heat" && top.parentElement.contains(element);
}"""


@pytest.fixture(scope="module")
def long_page(bert):
    with pytest.warns(MinibertWarning, match="cut to 512 tokens"):
        return bert.inspect(LONG + "and slept", layers=[1]).html


def cell(tab, row, column):
    """Where on the map a cell's middle is."""
    size = tab.locator("#rows div").first.bounding_box()["height"]
    return {"x": (column + 0.5) * size, "y": (row + 0.5) * size}


def points(text):
    return float(re.search(r"([\d.]+)%", text)[1])


def shows(tab, weight):
    return abs(points(tab.inner_text("#weight")) - 100 * float(weight)) <= 0.5


def in_view(tab, *selectors):
    return all(tab.locator(selector).evaluate(IS_IN_VIEW) for selector in selectors)


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)


def made_up(bert, weights):  # [layers, heads, tokens, tokens]
    """A page for a model of any size."""
    count = weights.shape[-1]
    text = "word " * (count - 2)
    reading = Reading(Inputs([text], InputFormat(), bert._tokenizer, []), text)
    values = {f"layers.{layer}.weights": each for layer, each in enumerate(weights)}
    return render("made-up", reading, Trace(["word"] * count, [0] * count, [0] * count, len(weights), values))


def test_a_mouse_reads_any_cell_and_a_choice_outlasts_the_head(bert, show):
    tab, trace = show(bert.inspect(CAT).html), bert.trace(CAT)
    assert tab.locator("#tokens button").all_text_contents() == trace.tokens
    tab.locator("#cells").hover(position=cell(tab, 7, 1))
    assert shows(tab, trace.attentions[0, 0, 7, 1]) and tab.text_content("#cell-name") == ". (7) → the (1)"
    tab.locator("#tokens button").nth(2).click()
    kept = tab.inner_text("#choice")
    tab.locator("#cells").hover(position=cell(tab, 4, 5))  # on the way to the heads
    assert tab.inner_text("#choice") == kept and tab.inner_text("#rows .marked bdi") == "cat"
    assert tab.inner_text("#pointed").startswith("on (4) → the (5): ")
    assert points(tab.inner_text("#pointed")) == pytest.approx(100 * float(trace.attentions[0, 0, 4, 5]), abs=0.5)
    tab.get_by_label("Layer 1, head 0").click()
    assert tab.inner_text("#head-title") == "Layer 1, head 0"
    readout, weights = tab.inner_text("#readout"), trace.attentions[1, 0, 2]
    assert readout.startswith(f"cat (2) attends to: {trace.tokens[weights.argmax()]} ") and shows(tab, weights.max())
    assert points(readout) == pytest.approx(100 * float(weights.max()), abs=0.5)
    tab.locator("#cells").click(position=cell(tab, 3, 5))
    tab.get_by_label("Layer 1, head 1").click()
    assert shows(tab, trace.attentions[1, 1, 3, 5])


def test_the_final_guess_at_each_mask_comes_first(bert, show):
    text = "the [MASK] sat on the [MASK] ."
    tab, [first, second] = show(bert.inspect(text).html, on_phone=True), bert.fill_mask(text)
    assert tab.locator(".answer").all_inner_texts() == [
        f"The model fills [MASK] (2) with “{first[0].token}”.",
        f"The model fills [MASK] (6) with “{second[0].token}”.",
    ]
    assert in_view(tab, ".answer >> nth=1") and f"{second[0].probability:.3f}" in tab.inner_text(".scores >> nth=1")
    by_layer = tab.locator(".guesses").last.locator("bdi").all_inner_texts()
    assert by_layer == [guess.token for layer in bert.fill_mask_by_layer(text, top=3) for guess in layer[1]]


def test_a_guess_has_the_same_probability_wherever_it_is_shown(bert, show):
    first = "The government told the people that the [MASK] was the problem."
    second = "The people told the government that the government was wrong."
    tab = show(bert.inspect(first, second).html)  # The best guess has 0.1065, to four decimals.
    at_top = tab.locator(".scores span:last-child").all_inner_texts()
    last_layer = tab.locator(".guesses > div:last-child .word small").all_inner_texts()
    assert [f"{float(score):.1%}" for score in at_top] == last_layer


def test_on_a_phone_long_labels_have_room_and_a_long_text_shows_that_it_goes_on(show, has_shadow):
    names = [f"billing_dispute_escalated_to_{tier}_tier_support_after_first_contact" for tier in ("one", "two", "six")]
    model = tiny(epochs=1, multi_label=True, dev_share=0).fit(["a", "b", "c"], [[name] for name in names])
    tab = show(model.inspect("extraordinarily " * 30).html, on_phone=True)
    assert tab.locator(".scores").evaluate("box => box.scrollHeight <= box.clientHeight")
    assert has_shadow(tab.locator("dd"), "bottom") and not has_shadow(tab.locator(".scores"), "bottom")


def test_the_keyboard_reaches_everything_and_a_reload_keeps_the_choice(bert, show, browser):
    tab, weights = show(bert.inspect("one two").html, browser=browser), bert.trace("one two").attentions
    tab.focus("#theme")
    press(tab, "Enter", "Tab", "Tab", "ArrowRight")
    assert tab.get_attribute("html", "data-theme") == "dark" and tab.inner_text("#readout").startswith("one (1) att")
    press(tab, "Tab", "Tab", "Tab", "Home", "ArrowDown", "ArrowRight")
    assert shows(tab, weights[0, 0, 2, 1])
    press(tab, "Tab", "Tab", "ArrowDown", "ArrowRight")
    assert tab.inner_text("#head-title") == "Layer 1, head 1" and shows(tab, weights[1, 1, 2, 1])

    tab.select_option("#order", "next token")
    tab.locator("#heads button").last.click()
    views = "[...document.querySelectorAll('#choice, #heads, #readout')].map(view => view.innerText)"
    before = tab.evaluate(views)
    tab.reload()
    tab.locator("main").wait_for()
    assert tab.evaluate(views) == before and tab.input_value("#order") == "next token"
    assert re.fullmatch(r"#layer=\d&head=\d&from=2&to=1&sort=next\+token", tab.evaluate("location.hash"))
    press(tab, "Escape")
    assert tab.inner_text("#weight") == tab.inner_text("#readout") == ""


def test_an_address_that_is_pasted_in_is_followed_as_far_as_it_makes_sense(bert, show):
    tab = show(bert.inspect("one two").html)
    paste = "hash => new Promise(done => { addEventListener('hashchange', () => done()); location.hash = hash })"
    tab.evaluate(paste, "layer=1&head=0&from=0&to=3")
    assert (
        tab.inner_text("#head-title") == "Layer 1, head 0" and tab.inner_text("#cell-name") == "[CLS] (0) → [SEP] (3)"
    )
    for nonsense in ("layer=2&head=0&from=4&to=-1&sort=constructor", "from=&to=1.5&sort=same+word", "%<b>"):
        tab.evaluate(paste, nonsense)
        assert tab.evaluate("location.hash") == "#layer=0&head=0"


def test_the_saved_picture_has_the_heads_weights_and_says_what_it_shows(bert, show, browser):
    tab, weights = show(bert.inspect("one two", "one").html, browser=browser), bert.trace("one two", "one").attentions
    tab.evaluate("""() => {
        const { fillText, drawImage } = CanvasRenderingContext2D.prototype;
        window.written = [];
        CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
            written.push(text.replace(/[\\u2068\\u2069]/g, ""));
            fillText.call(this, text, ...rest);
        };
        CanvasRenderingContext2D.prototype.drawImage = function (...rest) {
            window.cells = [this.getTransform().e, this.getTransform().f, this.getTransform().a * rest.at(-1)];
            drawImage.call(this, ...rest);
        };
        location.hash = "layer=1&head=0&from=4&to=1";
    }""")
    with tab.expect_download() as download:
        tab.click("#save")
    assert download.value.suggested_filename == "attention-layer-1-head-0.png"
    written, (left, top, side) = tab.evaluate("[written, cells]")
    assert written[:2] == ["Layer 1, head 0 of bert-tiny", f"one (B4) → one (A1): {tab.inner_text('#weight')}"]
    assert written.count("two") == written.count("B5") == 2  # on both axes

    picture = imread(download.value.path(), format="png")
    middles = ((np.arange(6) + 0.5) * side / 6).astype(int)
    reds = picture[np.ix_(int(top) + middles, int(left) + middles)][:, :, 0]
    assert ((1 - reds) / (1 - 37 / 255)) ** 2 == pytest.approx(weights[1, 0].numpy(), abs=0.02)  # 37 is the blue's red


def test_on_a_phone_the_map_is_in_view_and_nothing_moves_under_a_tap(bert, show):
    text = "the international telecommunications representatives sat on the mat ."
    tab, weights = show(bert.inspect(text).html, on_phone=True), bert.trace(text).attentions
    places = "[...document.querySelectorAll('section, #map, #tokens *')].map(e => [e.offsetTop, e.offsetHeight])"
    before, box = tab.evaluate(places), tab.locator("#cells").bounding_box()
    assert tab.evaluate("document.documentElement.scrollWidth") == 400 and box["x"] + box["width"] <= 400
    tab.locator("#tokens button").nth(3).tap()
    tab.get_by_label("Layer 1, head 1").tap()
    assert tab.inner_text("#head-title") == "Layer 1, head 1" and shows(tab, weights[1, 1, 3].max())
    tab.locator("#cells").tap(position=cell(tab, 2, 9))
    assert shows(tab, weights[1, 1, 2, 9]) and tab.evaluate(places) == before


def test_the_axes_have_whole_words_their_places_and_their_segments(bert, show, browser):
    html = bert.inspect("the government", "the telecommunications").html
    tab = show(html, on_phone=browser == "chromium", browser=browser)
    for axis in ("#rows", "#columns"):
        assert tab.locator(f"{axis} small").all_inner_texts() == ["A0", "A1", "A2", "A3", "B4", "B5", "B6"]
    is_cut = "name => name.scrollWidth > name.clientWidth || name.scrollHeight > name.clientHeight"
    assert tab.locator(".names bdi").evaluate_all(f"names => names.filter({is_cut}).length") == 0
    line = tab.locator("#cells").evaluate("cells => parseFloat(getComputedStyle(cells, '::before').top)")
    assert line == pytest.approx(cell(tab, 3.5, 0)["y"], abs=1)


def test_512_tokens_with_their_names_in_view_and_the_rest_struck_out(bert, show, long_page):
    tab = show(long_page)
    assert tab.inner_text("del") == "and slept" and "510 of its 512 tokens" in tab.inner_text("#notes")
    assert "1 of the 2 layers (1), as asked" in tab.inner_text("#layers-note")
    tab.select_option("#from", "400")
    tab.select_option("#to", "511")
    assert shows(tab, bert.trace(LONG)["layers.1.weights"][0, 400, 511])
    assert in_view(tab, "#rows .marked", "#columns .marked", "#cell-mark", "#weight")

    tab.locator("#overview").click()  # in its middle
    frame, overview = tab.locator("#frame"), tab.locator("#overview").bounding_box()
    assert in_view(tab, "#rows div >> nth=256", "#columns div >> nth=256") and not in_view(tab, "#cell-mark")
    tab.wait_for_function("() => parseFloat(document.getElementById('frame').style.left) < 50")
    assert frame.bounding_box()["y"] == pytest.approx(overview["y"] + overview["height"] / 2, abs=6)
    tab.get_by_label("Layer 1, head 1").click()
    tab.locator("#map").scroll_into_view_if_needed()
    assert in_view(tab, "#cell-mark")


def test_on_a_phone_the_cell_and_its_number_stay_in_view_and_print_opens_every_box(show, long_page):
    tab = show(long_page, on_phone=True)
    tab.focus("#map")
    for key in ("ArrowDown", "PageDown", "End", "PageDown"):
        press(tab, key)
        assert in_view(tab, "#cell-mark", "#weight", "#cell-name")
    tab.reload()
    tab.locator("main").wait_for()
    assert tab.inner_text("#cell-name") == ". (40) → [SEP] (511)" and in_view(tab, "#cell-mark", "#weight")

    tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    tab.emulate_media(media="print")
    boxes = tab.evaluate("[...document.querySelectorAll('main *')].filter(e => e.scrollHeight > e.clientHeight + 9)")
    picture = tab.locator("#picture").bounding_box()
    tab.emulate_media(media="null")
    assert not boxes and picture["height"] > picture["width"] > 300


def test_a_reload_opens_at_the_choice_even_if_the_page_is_drawn_before_it_has_loaded(bert, show):
    html, unpacking = bert.inspect("word " * 60).html, "await Promise.all(data.maps.map(unpack))"
    assert unpacking in html  # With this wait taken out, the script ends before the browser restores a position.
    tab = show(html.replace(unpacking, "data.maps.map(() => new Uint8Array(count * count))"), on_phone=True)
    tab.evaluate("scrollTo(0, 30)")
    tab.reload()
    tab.wait_for_function("() => scrollY === 30")  # With nothing chosen, the reader keeps their place.

    tab.select_option("#from", "50")
    tab.evaluate("scrollTo(0, 10)")
    assert not in_view(tab, "#cell-mark")
    tab.reload()
    assert in_view(tab, "#cell-mark")


def test_every_weight_of_a_large_model_is_right_to_half_a_point(bert, show):
    shares = torch.linspace(0, 1, 128)
    weights = torch.diag(shares) + torch.diag(1 - shares).roll(1, dims=1)
    page = made_up(bert, weights.expand(24, 16, 128, 128))
    tab = show(page.html)
    tab.get_by_label("Layer 23, head 15").click()
    read_diagonal = """() => Array.from({ length: 128 }, () => {
        const map = document.getElementById("map");
        const hold = (key) => map.dispatchEvent(new KeyboardEvent("keydown", { key, repeat: true }));
        if (document.getElementById("from").value !== "") hold("ArrowDown");
        hold("ArrowRight");
        return parseFloat(document.getElementById("weight").textContent);
    })"""
    assert np.abs(np.array(tab.evaluate(read_diagonal)) - 100 * shares.numpy()).max() <= 0.5
    assert len(page.html.encode()) < 5e6
    tab.keyboard.up("ArrowRight")  # Browsers refuse hundreds of changes of address, so it waits for this.
    assert tab.evaluate("location.hash") == "#layer=23&head=15&from=127&to=127"


def test_every_head_is_ranked_and_the_best_are_held_whatever_their_layer(bert, show, monkeypatch):
    monkeypatch.setattr("minibert.study.page.MAX_BYTES", 60_000)  # A head takes some 1,600.
    weights = torch.randn(9, 8, 40, 40, generator=torch.Generator().manual_seed(0)).softmax(dim=-1)
    weights[7, 6] = torch.eye(40).roll(1, dims=1)  # the next token
    weights[:, 5] = torch.eye(40).roll(9, dims=1)  # sharp, but at no place that has a name
    tab = show(made_up(bert, weights).html)
    held = tab.locator("#heads button:enabled").evaluate_all("buttons => buttons.map(button => button.title)")
    assert re.search(f"All 72 heads are ranked.* only {len(held)} .* option layers", tab.inner_text("#layers-note"))
    assert len(held) < 50 and {f"Layer {layer}, head 5" for layer in range(9)} <= set(held)
    tab.locator("#heads button:enabled").first.focus()
    press(tab, *["ArrowRight"] * 6)
    assert tab.inner_text("#head-title") == held[6]

    tab.locator("#heads button:enabled").last.click()
    for habit, offset in [("previous token", -1), ("next token", 1)]:
        tab.select_option("#order", habit)
        best = weights.diagonal(offset, 2, 3).mean(2).flatten().argsort(descending=True)[:5].tolist()
        titles = tab.locator("#heads button").evaluate_all("buttons => buttons.map(button => button.title)")
        assert titles[:5] == [f"Layer {number // 8}, head {number % 8}" for number in best] and len(titles) == 72
        assert set(titles[:5]) <= set(held) and tab.inner_text("#head-title") == titles[0]
        assert tab.evaluate("document.getElementById('heads').scrollTop") == 0
        tab.locator("#heads button").last.scroll_into_view_if_needed()


@pytest.mark.parametrize("layers", [[2], [-1], [], 1, "0", [0.5], [True]])
def test_layers_that_the_model_lacks_are_refused(bert, layers):
    with pytest.raises(MinibertError, match="layers must list layers from 0 to 1"):
        bert.inspect("one", layers=layers)


def test_the_layers_flag(cli, tmp_path):
    command = ("inspect", "one", "--model", "bert-tiny", "--out", tmp_path / "page.html", "--layers")
    assert "--layers must list" in cli(*command, "0,2").err and "such as 0,5,11" in cli(*command, "last").err
    assert cli(*command, "1").status == 0 and '"layers": [1]' in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_weights_that_are_not_shares_are_warned_of(bert):
    with (
        pytest.warns(MinibertWarning, match="not from 0 to 1"),
        bert.intervene(replace={"layers.0.weights": torch.neg}),
    ):
        bert.inspect("one")


def test_heads_are_sorted_by_what_they_do(bert, show):
    pair = ("Cats chase embeddings", "cats")  # [CLS] cats chase em ##bed ##ding ##s [SEP] cats [SEP]
    tab, weights = show(bert.inspect(*pair).html), bert.trace(*pair).attentions.flatten(0, 1)
    pieces = weights[:, 3:7, 3:7]
    same_word = pieces.sum((1, 2)) - pieces.diagonal(0, 1, 2).sum(1) + weights[:, 1, 8] + weights[:, 8, 1]
    for habit, shares in {
        "next token": weights.diagonal(1, 1, 2).mean(1),
        "previous token": weights.diagonal(-1, 1, 2).mean(1),
        "same token": weights.diagonal(0, 1, 2).mean(1),
        "same word": same_word / 6,
        "other segment": (weights[:, 1:7, 8].sum(1) + weights[:, 8, 1:7].sum(1)) / 7,
        "[SEP]": weights[:, :, [7, 9]].sum(2).mean(1),
    }.items():
        tab.select_option("#order", habit)
        captions, order = tab.locator("#heads small").all_text_contents(), shares.argsort(descending=True)
        assert [caption.split()[0] for caption in captions] == [f"{n // 2}·{n % 2}" for n in order.tolist()]
        assert list(map(points, captions)) == pytest.approx((100 * shares[order]).tolist(), abs=0.06)
        assert tab.inner_text("#head-title") == "Layer {}, head {}".format(*divmod(int(order[0]), 2))


def test_the_text_as_typed_the_unknown_the_model_and_the_next_sentence(bert, show, tmp_path):
    bert.save(tmp_path / "mine")
    first, second = "The  Café was [MASK] 🙂", "It sold ☃ cakes."
    html = Bert.load(tmp_path / "mine", device="cpu").inspect(first, second).html
    tab = show(html)
    assert tab.inner_text("h1") == "Inside mine" and str(tmp_path) not in html
    assert tab.locator("dd").all_inner_texts() == [first, second]
    assert tab.get_by_role("button", name="[UNK]").all_inner_texts() == ["[UNK] 🙂", "[UNK] ☃"]
    follows = bert.trace(first, second).nsp_logits.softmax(dim=0)[0]
    assert points(tab.inner_text(".answer:has-text('Next sentence')")) == pytest.approx(100 * float(follows), abs=0.06)


def test_texts_and_labels_stay_text_in_a_page_and_in_a_notebook(show):
    texts, labels = examples()
    page = tiny(epochs=1).fit(texts, [MARKUP if label == "food" else label for label in labels]).inspect(MARKUP)
    for html in (page.html, page._repr_html_()):
        shown = show(html)
        assert MARKUP in shown.locator(".scores").inner_text() and shown.locator("b:not(#weight)").count() == 0
        assert "".join(shown.locator("#words bdi").all_inner_texts()) == MARKUP.replace(" ", "")
        assert shown.locator("dd").inner_text() == MARKUP


def test_a_picture_can_be_saved_from_a_notebook(bert, show, tabs, browser):
    frame = show(bert.inspect("one")._repr_html_(), browser=browser)
    frame.get_by_label("Layer 1, head 1").click()
    with tabs.tab(browser, False).expect_download(timeout=10_000) as download:
        frame.locator("#save").click()
    assert download.value.suggested_filename == "attention-layer-1-head-1.png"


@pytest.mark.filterwarnings("ignore:.* of the text is lost")
def test_right_to_left_words_keep_their_order(bert, show):
    tab = show(bert.inspect("א ב", "one two").html)
    lefts = "elements => elements.map(element => element.getBoundingClientRect().x)"
    _, first, second, _, one, two, _ = tab.locator("#tokens button").evaluate_all(lefts)
    assert first > second and one < two
    tab.locator("#tokens button").first.focus()
    press(tab, "ArrowLeft")
    tab.select_option("#to", "2")
    source, target = tab.locator("#cell-name bdi").evaluate_all(lefts)
    assert tab.inner_text("#cell-name") == "א (A1) → ב (A2)" and source < target


def test_a_decision_in_words(classifier, saved, show):
    tab, score = show(classifier.inspect("some cheese").html), classifier.predict_proba(["some cheese"]).max()
    assert tab.inner_text(".answer") == f"The model predicts “food”, with probability {score:.3f}."
    assert tab.inner_text("h1") == "Inside bert-tiny, fine-tuned" and tab.locator(".answer").count() == 1
    html = Classifier.load(saved, device="cpu").inspect("some cheese").html
    assert f'"model": "{saved.name}"' in html and str(saved.parent) not in html


def test_attributions_have_numbers_and_the_strongest_are_listed(classifier, show):
    text = "a letter about the day , and about the cheese again"
    tab, words = show(classifier.inspect(text).html, on_phone=True), classifier.explain(text).words
    attributions = np.array([word.attribution for word in words])
    figures = [float(figure) for figure in tab.locator("#words small").all_inner_texts()]
    assert figures == pytest.approx(attributions, abs=0.006 * np.abs(attributions).max())
    strongest = np.argsort(-np.abs(attributions))[:8]
    assert tab.locator("#strongest mark").all_inner_texts() == [words[index].text for index in strongest]
    assert tab.inner_text("#strongest .excerpt >> nth=0") == "about the cheese again"
    tab.locator("#strongest button").nth(1).tap()
    assert tab.locator("#words .word").nth(strongest[1]).get_attribute("class") == "word marked"


def test_a_regressors_page_has_its_number_and_attributions_in_its_units(show):
    texts, labels = (column[::4] for column in examples())
    prices = [{"animal": 40_000, "city": 300_000, "food": 10_000}[label] for label in labels]
    model = Regressor(**FAST, dev_share=0).fit(texts, prices)
    tab, [word] = show(model.inspect("paris").html), model.explain("paris").words
    assert re.fullmatch(r"The model predicts \d+,\d{3}\.", tab.inner_text(".answer"))
    assert float(re.sub(r"\D", "", tab.inner_text(".answer"))) == pytest.approx(model.predict(["paris"])[0], abs=1)
    assert tab.inner_text("#words small") == f"{word.attribution:+,.0f}"


def test_a_taggers_page_has_every_words_tag_and_the_entities(show):
    model = Tagger(**FAST, max_length=16, dev_share=0).fit(*(column[::2] for column in tagged_examples()))
    for text in (["i", "thought", "about", "new", "york"], "cheese again, " * 70):  # The second takes 19 windows.
        tab, [tagged] = show(model.inspect(text).html), model.stream([text])
        assert tab.locator(".tags .word > bdi").all_text_contents() == tagged.words
        assert tab.locator(".tags small bdi").all_text_contents() == tagged.tags
        entities = [f"{entity.label} “{entity.text}”" for entity in tagged.entities]
        assert entities and tab.locator(".scores span:first-child").all_text_contents() == entities
        assert not tab.locator("del").count()


def test_a_multi_label_page_is_about_a_label_that_was_predicted(show):
    texts, labels = examples()
    model = tiny(epochs=1, multi_label=True, aux="aa", dev_share=0).fit(texts[:24], [[label] for label in labels[:24]])
    ranked = model.classes_[model.predict_proba(["cake"])[0].argsort()].tolist()
    for reached, answer, leader in [
        ([ranked[0]], f"“{ranked[0]}”", ranked[0]),
        (ranked[:2], f"“{ranked[1]}” and “{ranked[0]}”", ranked[1]),
        ([], "no label", ranked[2]),
    ]:
        thresholds = {label: 0.001 if label in reached else 0.999 for label in model.classes_}
        model._fitted = model._model_with(thresholds, None)
        tab = show(model.inspect("cake").html)
        assert tab.inner_text(".answer") == f"The model predicts {answer}."
        assert tab.inner_text(".scores").count("is below 0.999") == 3 - len(reached)
        assert f"“{leader}”" in tab.inner_text("#attribution-hint")
        assert tab.locator("#tokens button").all_text_contents() == ["[CLS]", "cake", "[SEP]", leader, "[SEP]"]


def test_a_question_and_a_cut_within_a_word(show):
    with pytest.warns(MinibertWarning, match="were cut"):
        model = tiny(epochs=1, aux="aq", question="Which?", max_length=9, long="tail").fit(*examples())
        tab = show(model.inspect("I like embeddings a lot").html)
    assert tab.locator("dd").all_inner_texts() == ["I like embeddings a lot", "Which?"]
    assert tab.inner_text("del") == "I like embed" and "4 of its 8 tokens" in tab.inner_text("#notes")


def test_of_several_windows_the_page_shows_the_one_that_adds_most(show):
    model, text = tiny(long="windows", max_length=8).fit(*examples()), "and so on " * 5 + "cheese"
    tab = show(model.inspect(text).html)
    assert f"“{model.predict([text])[0]}”" in tab.inner_text(".answer") and tab.inner_text("dd") == text
    assert re.search("(?s)reads 3 windows.* window 3,", tab.inner_text("#notes")) and not tab.locator("del").count()
    assert tab.inner_text(".shown").split() == tab.locator("#tokens button").all_text_contents()[1:-1]


def test_a_question_answerers_page_shows_the_window_of_its_answer(show):
    pair = ("Who left?", "It rained all day. " * 6 + "Then <b>Ada</b> left.")
    start = pair[1].index("<b>")
    model = QuestionAnswerer(**FAST | {"epochs": 12}, max_length=24).fit([pair], [(start, start + 6)])
    tab = show(model.inspect(*pair).html)
    assert tab.inner_text(".answer").startswith("The model answers “<b>Ada”") and tab.inner_text("mark") == "<b>Ada"
    assert tab.inner_text(".excerpt").endswith("Then <b>Ada</b> left.") and "window 3," in tab.inner_text("#notes")
    assert "ada" in tab.locator("#tokens button").all_text_contents()

import re

import numpy as np
import pytest
import torch

from minibert import Bert, Classifier, MinibertError, MinibertWarning, QuestionAnswerer
from minibert.study.page import render
from minibert.study.reading import Reading
from minibert.study.trace import Trace
from minibert.text.inputs import InputFormat, Inputs
from tests.support import FAST, examples, tiny

MARKUP = "</script><b>loud</b> & {{data}} <!--"
CAT = "the cat sat on the [MASK] ."


def cell(tab, row, column):
    """Where on the map a cell's middle is."""
    size = tab.locator("#rows div").first.bounding_box()["height"]
    return {"x": (column + 0.5) * size, "y": (row + 0.5) * size}


def points(text):
    return float(re.search(r"([\d.]+)%", text)[1])


def shows(tab, weight):
    return abs(points(tab.inner_text("#weight")) - 100 * float(weight)) <= 0.5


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
    assert shows(tab, trace.attentions[0, 0, 7, 1]) and tab.text_content("#cell-name") == ". → the: "
    tab.locator("#tokens button").nth(2).click()
    tab.locator("#cells").hover(position=cell(tab, 4, 4))  # on the way to the heads
    tab.get_by_label("Layer 1, head 0").click()
    assert tab.inner_text("#head-title") == "Layer 1, head 0"
    readout, weights = tab.inner_text("#readout"), trace.attentions[1, 0, 2]
    assert readout.startswith(f"cat attends to: {trace.tokens[weights.argmax()]} ") and shows(tab, weights.max())
    assert points(readout) == pytest.approx(100 * float(weights.max()), abs=0.5)
    tab.locator("#cells").click(position=cell(tab, 3, 5))
    tab.get_by_label("Layer 1, head 1").click()
    assert shows(tab, trace.attentions[1, 1, 3, 5])
    assert tab.locator("#masks td").nth(2).inner_text().startswith(bert.fill_mask(CAT)[0][0].token)


def test_the_keyboard_reaches_the_theme_a_token_a_cell_and_a_head(bert, show):
    tab, weights = show(bert.inspect("one two").html), bert.trace("one two").attentions

    def press(*keys):
        for key in keys:
            tab.keyboard.press(key)

    press("Tab", "Enter", "Tab", "ArrowRight")
    assert tab.get_attribute("html", "data-theme") == "dark" and tab.inner_text("#readout").startswith("one attends")
    press("Tab", "Tab", "Tab", "Home", "ArrowDown", "ArrowRight")
    assert shows(tab, weights[0, 0, 2, 1])
    press("Tab", "Tab", "ArrowDown", "ArrowRight")
    assert tab.inner_text("#head-title") == "Layer 1, head 1" and shows(tab, weights[1, 1, 2, 1])
    press("Escape")
    assert tab.inner_text("#weight") == tab.inner_text("#readout") == ""


def test_on_a_phone_the_map_is_in_view_and_nothing_moves_under_a_tap(bert, show):
    text = "the international telecommunications representatives sat on the mat ."
    tab, weights = show(bert.inspect(text).html, on_phone=True), bert.trace(text).attentions
    places = "[...document.querySelectorAll('section, #map, button')].map(e => [e.offsetTop, e.offsetHeight])"
    before, box = tab.evaluate(places), tab.locator("#cells").bounding_box()
    assert tab.evaluate("document.documentElement.scrollWidth") == 400 and box["x"] + box["width"] <= 400
    tab.locator("#tokens button").nth(3).tap()
    tab.get_by_label("Layer 1, head 1").tap()
    assert tab.inner_text("#head-title") == "Layer 1, head 1" and shows(tab, weights[1, 1, 3].max())
    tab.locator("#cells").tap(position=cell(tab, 2, 9))
    assert shows(tab, weights[1, 1, 2, 9]) and tab.evaluate(places) == before


def test_512_tokens_with_their_names_in_view_and_the_rest_struck_out(bert, show):
    kept = "the cat sat down . " * 102
    with pytest.warns(MinibertWarning, match="cut to 512 tokens"):
        tab = show(bert.inspect(kept + "and slept", layers=[1]).html)
    assert tab.inner_text("del") == "and slept" and "510 of its 512 tokens" in tab.inner_text("#notes")
    assert "1 of the 2 layers (1), as asked" in tab.inner_text("#layers-note")
    tab.select_option("#from", "400")
    tab.select_option("#to", "511")
    assert shows(tab, bert.trace(kept)["layers.1.weights"][0, 400, 511])
    frame = tab.locator("#map").bounding_box()
    for part in ("#rows .marked", "#columns .marked", "#cell-mark"):
        box = tab.locator(part).bounding_box()
        assert 0 <= box["x"] - frame["x"] < frame["width"] and 0 <= box["y"] - frame["y"] < frame["height"]


def test_every_weight_of_a_large_model_is_right_to_half_a_point(bert, show):
    shares = torch.linspace(0, 1, 128)
    weights = torch.diag(shares) + torch.diag(1 - shares).roll(1, dims=1)
    page = made_up(bert, weights.expand(24, 16, 128, 128))
    tab = show(page.html)
    tab.get_by_label("Layer 23, head 15").click()
    read_diagonal = """() => Array.from({ length: 128 }, (_, token) => {
        for (const end of document.querySelectorAll("#cell select")) Object.assign(end, { value: token }).onchange();
        return parseFloat(document.getElementById("weight").textContent);
    })"""
    assert np.abs(np.array(tab.evaluate(read_diagonal)) - 100 * shares.numpy()).max() <= 0.5
    assert len(page.html.encode()) < 5e6


def test_layers_that_do_not_fit_are_left_out_and_the_page_says_so(bert, show, monkeypatch):
    monkeypatch.setattr("minibert.study.page.MAX_BYTES", 11_000)  # a layer takes some 3,200
    weights = torch.randn(2, 40, 40, generator=torch.Generator().manual_seed(0)).softmax(dim=-1)
    tab = show(made_up(bert, weights.expand(9, 2, 40, 40)).html)
    assert re.search(r"3 of the 9 layers \(0, 4, 8\).* option layers", tab.inner_text("#layers-note"))
    assert tab.locator("#overview button").count() == 6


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
    text = "Cats chase embeddings and cats"  # [CLS] cats chase em ##bed ##ding ##s and cats [SEP]
    tab, weights = show(bert.inspect(text).html), bert.trace(text).attentions.flatten(0, 1)
    pieces = weights[:, 3:7, 3:7]
    same_word = pieces.sum((1, 2)) - pieces.diagonal(0, 1, 2).sum(1) + weights[:, 1, 8] + weights[:, 8, 1]
    for habit, shares in {
        "next token": weights.diagonal(1, 1, 2).mean(1),
        "previous token": weights.diagonal(-1, 1, 2).mean(1),
        "same token": weights.diagonal(0, 1, 2).mean(1),
        "same word": same_word / 6,
        "[SEP]": weights[:, :, -1].mean(1),
    }.items():
        tab.select_option("#order", habit)
        captions, order = tab.locator("#overview small").all_text_contents(), shares.argsort(descending=True)
        assert [caption.split()[0] for caption in captions] == [f"{n // 2}·{n % 2}" for n in order.tolist()]
        assert list(map(points, captions)) == pytest.approx((100 * shares[order]).tolist(), abs=0.06)
    tab.locator("#overview button").first.click()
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
    assert points(tab.inner_text("#next-sentence")) == pytest.approx(100 * float(follows), abs=0.06)


def test_texts_and_labels_stay_text_in_a_page_and_in_a_notebook(show):
    texts, labels = examples()
    page = tiny(epochs=1).fit(texts, [MARKUP if label == "food" else label for label in labels]).inspect(MARKUP)
    for html in (page.html, page._repr_html_()):
        shown = show(html)
        assert MARKUP in shown.locator("#scores").inner_text() and shown.locator("b").count() == 0
        assert shown.locator("#words").inner_text().replace(" ", "") == MARKUP.replace(" ", "")
        assert shown.locator("dd").inner_text() == MARKUP


def test_a_decision_in_words(classifier, saved, show):
    tab, score = show(classifier.inspect("some cheese").html), classifier.predict_proba(["some cheese"]).max()
    assert tab.inner_text("#answer") == f"The model predicts “food”, with probability {score:.3f}."
    assert tab.inner_text("h1") == "Inside bert-tiny, fine-tuned" and tab.is_hidden("#next-sentence")
    html = Classifier.load(saved, device="cpu").inspect("some cheese").html
    assert f'"model": "{saved.name}"' in html and str(saved.parent) not in html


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
        assert tab.inner_text("#answer") == f"The model predicts {answer}."
        assert tab.inner_text("#scores").count("is below 0.999") == 3 - len(reached)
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
    assert f"“{model.predict([text])[0]}”" in tab.inner_text("#answer") and tab.inner_text("dd") == text
    assert re.search("reads 3 windows.* window 3,", tab.inner_text("#notes")) and not tab.locator("del").count()
    assert tab.inner_text(".shown").split() == tab.locator("#tokens button").all_text_contents()[1:-1]


def test_a_question_answerers_page_shows_the_window_of_its_answer(show):
    pair = ("Who left?", "It rained all day. " * 6 + "Then <b>Ada</b> left.")
    start = pair[1].index("<b>")
    model = QuestionAnswerer(**FAST | {"epochs": 12}, max_length=24).fit([pair], [(start, start + 6)])
    tab = show(model.inspect(*pair).html)
    assert tab.inner_text("#answer").startswith("The model answers “<b>Ada”") and "window 3," in tab.inner_text(
        "#notes"
    )
    assert "ada" in tab.locator("#tokens button").all_text_contents()

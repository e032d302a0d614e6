import csv
import html
import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from minibert import MinibertWarning, QuestionAnswerer, Regressor, Tagger, load_dataset
from minibert.data.labels import Labels
from minibert.data.origins import origin_of
from minibert.evaluation import wilson_interval
from minibert.evaluation.report import Cases, label_sections, make_report
from minibert.tasks.single_label import SingleLabel
from minibert.tasks.tokenized import Truth
from tests.support import FAST, examples, questions, tagged_examples, tiny, write_csv

TEXTS, LABELS = examples()
MARKUP = "</style></script><b>loud</b> & <!--"
LONG = f"=🙂 {MARKUP}\r\n" + "and so on " * 50 + "the deciding sentence" + " and so on" * 50
FITS = "box => box.scrollWidth <= box.clientWidth && box.scrollHeight <= box.clientHeight"
HEBREW, ARABIC = "תלונה", "شكوى"


def report_of(names, true, logits, texts):
    task, truth = SingleLabel.of(Labels(names)), Truth([(int(label),) for label in true], names, np.ones(len(true)))
    scores = task.evaluate([logits], truth)
    sections = label_sections(Cases.of_texts(task, texts, truth, logits), scores)
    return make_report("model", origin_of(texts, len(texts)), [], scores, sections), task.scores(logits)


@pytest.fixture(scope="module")
def many():
    """40 labels, from a model that is right on most rows, and surest of a mistake in the first."""
    names = [
        HEBREW,
        ARABIC,
        MARKUP,
        *(f"a_label_whose_name_is_so_long_that_only_its_end_differs_{n}" for n in range(37)),
    ]
    true = np.arange(400) % 40
    logits = np.random.default_rng(0).normal(0, 1.5, (400, 40)) + 4.5 * np.eye(40)[true]
    logits[0, 1] = 99
    page, scores = report_of(names, true, logits, [LONG, *(f"text {row} {MARKUP}" for row in range(1, 400))])
    return page, true, scores


def words(page):
    """What the page says, without its markup and its marks of direction."""
    return html.unescape(re.sub("<[^>]*>|[\u2068\u2069]", "", page))


def cells(page, first):
    row = re.search(rf"<tr><th>(?:<bdi>)?{re.escape(first)}(?:</bdi>)?</th>(.*?)</tr>", page.html)[1]
    return list(map(words, re.findall("<td>(.*?)</td>", row)))


def as_records(text):
    assert text.startswith("\ufeff")
    return list(csv.DictReader(io.StringIO(text[1:], newline="")))


def mistakes(page):
    return as_records(json.loads(re.findall('<script type="application/json">(.*?)</script>', page)[-1])["csv"])


def test_on_a_phone_nothing_is_cut_and_a_count_opens_its_texts(many, show, browser):
    def press(button):
        """Firefox has no touch screen to emulate."""
        return button.click() if browser == "firefox" else button.tap()

    tab = show(many[0].html, on_phone=True, browser=browser)
    assert tab.evaluate("document.documentElement.scrollWidth") <= 400 and not tab.locator("b").count()
    is_cut = "e => e.scrollWidth > e.clientWidth + 1 || e.scrollHeight > e.clientHeight + 2"
    assert not tab.evaluate(f"[...document.querySelectorAll('th, bdi')].some({is_cut})")

    press(tab.locator(".matrix tbody tr:first-child td:nth-of-type(2) button"))
    left_edges = """(heading, words) => words.map((word) => {
        const range = new Range(), start = heading.textContent.indexOf(word);
        range.setStart(heading.firstChild, start);
        range.setEnd(heading.firstChild, start + word.length);
        return range.getBoundingClientRect().left;
    })"""
    edges = tab.locator("dialog[open] h3").evaluate(left_edges, [HEBREW, "predicted", ARABIC, "1"])
    assert edges == sorted(edges)
    first = tab.locator("dialog li").first
    assert words(first.inner_text()).startswith("row 0: labelled") and "deciding" not in first.inner_text()
    press(first.get_by_text("Read all"))
    assert "deciding" in first.inner_text() and first.locator(".whole").text_content() == LONG
    press(tab.get_by_text("Close"))
    assert not tab.locator("dialog[open]").count()


def test_on_a_phone_the_calibration_is_whole_and_a_wide_table_shows_that_it_goes_on(many, show, has_shadow):
    tab = show(many[0].html, on_phone=True)
    assert tab.locator(".scrolls:has(.bar)").evaluate(FITS)
    labels = tab.locator("section:has-text('Each label') .scrolls").first
    assert has_shadow(labels, "right") and not has_shadow(tab.locator(".scrolls").first, "right")


def test_every_mistake_is_saved_as_text(many, show, browser):
    page, true, scores = many
    tab = show(page.html, browser=browser)
    with tab.expect_download() as saving:
        tab.get_by_text("as CSV").click()
    saved = as_records(saving.value.path().read_bytes().decode())
    assert sorted(int(each["row"]) for each in saved) == np.flatnonzero(scores.argmax(axis=1) != true).tolist()
    assert len(saved) > 50 and (saved[0]["label"], saved[0]["text"]) == (HEBREW, f"'{LONG}")


def test_a_table_is_one_tab_stop_and_a_list_takes_the_focus(many, show, browser):
    tab = show(many[0].html, browser=browser)

    def press(*keys):
        for key in keys:
            tab.keyboard.press(key)
        return tab.evaluate_handle("document.activeElement")

    def has_focus(selector):
        return tab.evaluate("selector => document.activeElement.matches(selector)", selector)

    tab.locator(".pairs button").first.focus()
    press("Tab", "ArrowRight")
    assert has_focus(".matrix tbody tr:first-child td:nth-of-type(2) button")
    press("Enter")
    assert has_focus("dialog ol")
    press("Escape", "ArrowDown")
    assert has_focus(".matrix tbody tr:nth-child(2) td:nth-of-type(2) button")
    is_uncovered = """(count) => {
        const { x, y, width, height } = count.getBoundingClientRect();
        return document.elementFromPoint(x + width / 2, y + height / 2) === count;
    }"""
    assert press("End").evaluate(is_uncovered) and press("Home").evaluate(is_uncovered)
    press("Tab")
    assert has_focus(".scrolls:not(.matrix)")


def test_on_paper_nothing_scrolls_and_a_text_is_whole(many, show):
    tab = show(many[0].html)
    tab.emulate_media(media="print")
    tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    printed = tab.inner_text("main")
    scrolls = "[...document.querySelectorAll('.scrolls')].some(e => e.scrollHeight > e.clientHeight)"
    is_scrolling = tab.evaluate(scrolls)
    tab.emulate_media(media="screen")
    assert "the deciding sentence" in printed and "Read all" not in printed and not is_scrolling


def test_the_figures_are_those_of_other_libraries(many):
    page, true, scores = many
    chosen, is_sure = scores.argmax(axis=1), scores.max(axis=1) >= 0.8
    low, high = stats.binomtest(int((chosen == true).sum()), 400).proportion_ci(method="wilson")
    assert cells(page, "accuracy")[1] == f"{100 * low:.1f} to {100 * high:.1f}" and wilson_interval(0, 0) == (0, 1)
    assert cells(page, "0.8")[:2] == [f"{is_sure.mean():.1%}", f"{(chosen == true)[is_sure].mean():.1%}"]


def test_pairs_are_ranked_by_both_directions_and_short_lists_leave_room_for_long_ones(monkeypatch):
    confusions = {(0, 1): 5, (2, 3): 3, (3, 2): 4, (4, 4): 30} | {(label, label): 1 for label in range(5, 12)}
    true, chosen = np.repeat(list(confusions), list(confusions.values()), axis=0).T
    monkeypatch.setattr("minibert.evaluation.report.confusions.MAX_TEXTS", 39)
    page, _ = report_of(list("abcdefghijkl"), true, np.eye(12)[chosen], ["text"] * len(true))
    assert "A: cB: d734A: aB: b55" in words(page.html)
    assert re.findall(r"(\d+), of which (\d+) are shown", page.html) == [("30", "20")]


def test_a_multi_label_page_gives_its_thresholds_and_every_score():
    sets = [[label, "day"][: 1 + ("day" in text)] for text, label in zip(TEXTS, LABELS, strict=True)]
    model = tiny(multi_label=True, epochs=2).fit(TEXTS, sets)
    with pytest.warns(MinibertWarning, match="lack"):
        page = model.report(["cake", "dog"], [["food", "new"], []], threshold={"food": 1, "day": 0})
    assert [cells(page, label)[-1] for label in ("food", "day", "city")] == ["1", "0", "0.5"]
    assert cells(page, "as used here")[0] == cells(page, "micro F1")[0] == f"{page.scores['micro_f1']:.1%}"
    score = dict(zip(model.classes_, model.predict_proba(["cake"])[0], strict=True))
    missed = f"food ({score['food']:.3f}), new (the model lacks it)"
    assert f"row 0: missed {missed}; wrongly given day ({score['day']:.3f})" in words(page.html)
    assert missed in [each["missed"] for each in mistakes(page.html)] and "lack ('new')" in words(page.html)


def test_a_taggers_mistake_is_marked_in_its_own_text(cli, show, tmp_path):
    tagger = Tagger(**FAST).fit(*tagged_examples())
    tagger.save(tmp_path / "model")
    (tmp_path / "rows.conll").write_text("dog B-animal\n\nnew B-city\nyork I-city\nagain B-food\n")
    cli("evaluate", tmp_path / "model", tmp_path / "rows.conll", "--report", tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "line 3: word 3, labelled B-food" in words(page) and "new york <mark>again</mark>" in page

    text = "🙂 " + "i thought about it all day. " * 20 + "she  wrote"
    page = tagger.report([text], [[(len(text) - 5, len(text), "food")]])
    assert mistakes(page.html)[0]["word"] == "wrote"
    first = show(page.html).locator("section:last-child li").first
    first.get_by_text("Read all").click()
    assert first.locator(".whole").text_content() == text and first.locator(".whole mark").inner_text() == "wrote"


def test_prices_are_written_out_and_a_pandas_index_gives_the_ids():
    prices = [78_030.25 * len(text) for text in TEXTS]
    model = Regressor(**FAST | {"epochs": 1}).fit(TEXTS, prices)
    frame = pd.DataFrame({"text": TEXTS[:4], "price": [None, 1e5, 123_456_789.25, 2e5]}, index=list("abcd"))
    with pytest.warns(MinibertWarning, match="left out"):
        page = model.report(frame.text, frame.price)
    assert cells(page, "RMSE")[0] == f"{page.scores['rmse']:,.0f}" and "e+0" not in page.html
    assert "row 2, id c: labelled 123,456,789.25; predicted" in words(page.html) and "left out" in page.html
    assert mistakes(page.html)[0].items() >= {"id": "c", "label": "123456789.25", "text": TEXTS[2]}.items()


@pytest.mark.filterwarnings("ignore::minibert.MinibertWarning")
def test_a_split_of_a_file_keeps_the_files_lines_until_it_is_changed(classifier, tmp_path):
    texts, labels = examples()
    rows = [(f"id{row}", text, label) for row, (text, label) in enumerate(zip(texts, labels[::-1], strict=True))]
    test = load_dataset(str(write_csv(tmp_path / "mine.csv", [("id", "text", "label"), *rows]))).test
    page = classifier.report(*test)
    assert "mine.csv" in page.html and str(tmp_path) not in page.html and mistakes(page.html)
    for mistake in mistakes(page.html):
        assert rows[int(mistake["line"]) - 2][:2] == (mistake["id"], mistake["text"])

    test.texts.reverse()
    test.labels.reverse()
    for mistake in mistakes(classifier.report(*test).html):
        assert test.texts[int(mistake["row"])] == mistake["text"]


@pytest.mark.filterwarnings("ignore::minibert.MinibertWarning")
def test_an_answerers_mistakes_have_their_rows_and_its_scores_fit_a_phone(show):
    pairs, spans = questions()
    page = QuestionAnswerer(**FAST | {"epochs": 1}).fit(pairs[:2], spans[:2]).report(pairs[:3], [None] * 3)
    saved = {int(each["row"]): (each["question"], each["context"]) for each in mistakes(page.html)}
    assert saved == dict(enumerate(pairs[:3])) and "row 2: labelled no answer; predicted “" in words(page.html)
    assert cells(page, "F1")[0] == f"{page.scores['f1']:.3f}"
    assert show(page.html, on_phone=True).locator(".scrolls").evaluate(FITS)


def test_the_command_names_its_file_its_lines_and_its_warnings(cli, saved, tmp_path):
    rows = [("id", "text", "label"), ("x", "two\nlines", ""), ("=7", "cheese", "drink"), ("z", "dog", "animal")]
    evaluate = ("evaluate", saved, write_csv(tmp_path / "rows.csv", rows), "--json")
    scores = json.loads(cli(*evaluate, "--report", tmp_path / "a.html").out)
    assert scores == json.loads(cli(*evaluate).out) and "exists" in cli(*evaluate, "--report", tmp_path / "a.html").err
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    for said in ("on 2 rows of rows.csv", "rows.csv: 1 row(s) left out", "lack ('drink')", "line 4, id =7: labelled"):
        assert said in words(page)
    assert str(tmp_path) not in page and list(mistakes(page)[0].values())[:4] == ["4", "'=7", "drink", "food"]
    low, high = scores["intervals"]["macro_recall"]
    assert f"{100 * low:.1f} to {100 * high:.1f}" in page

import json
import re

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from minibert import Regressor, Tagger
from minibert.data.labels import Labels
from minibert.evaluation import wilson_interval
from minibert.evaluation.report import Cases, label_sections, make_report
from minibert.tasks.single_label import SingleLabel
from minibert.tasks.tokenized import Truth
from tests.support import FAST, examples, tagged_examples, tiny

TEXTS, LABELS = examples()
MARKUP = "</style><b>loud</b> & <!--"


@pytest.fixture(scope="module")
def many():
    """150 labels, from a model that is right on most rows, and surest of a mistake in the first."""
    rng, names = np.random.default_rng(0), [MARKUP, *(f"a rather long label {n}" for n in range(1, 150))]
    true = np.arange(1500) % 150
    logits = rng.normal(0, 1.5, (1500, 150)) + 6 * np.eye(150)[true]
    logits[0, 149] = 99
    task, truth = SingleLabel.of(Labels(names)), Truth([(int(label),) for label in true], names, np.ones(1500))
    texts = [f"text {row} {MARKUP}" for row in range(1500)]
    scores = task.evaluate([logits], truth)
    sections = label_sections(Cases.of_texts(task, texts, truth, logits), scores)
    return make_report("model", scores, sections), true, task.scores(logits)


def cells(page, first):
    return re.findall(r"<td>([^<]*)", re.search(rf"<tr><th>{re.escape(first)}</th>(.*?)</tr>", page.html)[1])


@pytest.mark.parametrize("on_phone", [False, True])
def test_a_count_opens_its_texts_at_150_labels(many, show, on_phone):
    tab = show(many[0].html, on_phone)
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth && innerWidth <= screen.width")
    assert tab.locator(".matrix tbody tr").count() == 150 and not tab.locator("b").count()
    tab.locator(".matrix [popovertarget=c0-149]").click()
    opened = tab.locator(":popover-open")
    assert opened.locator("li p").first.inner_text() == f"text 0 {MARKUP}"
    assert opened.bounding_box()["width"] <= tab.viewport_size["width"]
    opened.get_by_text("Close").click()
    assert not opened.count() and tab.locator("section:last-child li p").first.inner_text().startswith("text 0 ")


def test_the_figures_are_those_of_other_libraries(many):
    page, true, scores = many
    chosen, is_sure = scores.argmax(axis=1), scores.max(axis=1) >= 0.8
    low, high = stats.binomtest(int((chosen == true).sum()), 1500).proportion_ci(method="wilson")
    assert cells(page, "accuracy")[1] == f"{100 * low:.1f} to {100 * high:.1f}" and wilson_interval(0, 0) == (0, 1)
    theirs = stats.bootstrap(
        (true, chosen),
        lambda *both: f1_score(*both, average="macro"),
        paired=True,
        n_resamples=200,
        method="percentile",
        rng=0,
    )
    ours = [float(end) / 100 for end in cells(page, "macro F1")[1].split(" to ")]
    assert ours == pytest.approx(theirs.confidence_interval, abs=0.006)
    assert cells(page, "0.8")[:2] == [f"{is_sure.mean():.1%}", f"{(chosen == true)[is_sure].mean():.1%}"]


def test_every_kind_of_model_has_a_report():
    sets = [[label, "day"][: 1 + ("day" in text)] for text, label in zip(TEXTS, LABELS, strict=True)]
    page = tiny(multi_label=True, epochs=2).fit(TEXTS, sets).report(TEXTS, sets)
    assert cells(page, "micro F1")[0] == f"{page.scores['micro_f1']:.1%}" and "wrongly given" in page.html
    page = Tagger(**FAST).fit(*tagged_examples()).report([["new", "york", "again"]], [["B-city", "I-city", "B-food"]])
    assert cells(page, "entity F1") == ["66.7%", "66.7 to 66.7"] and "new york [again]" in page.html
    numbers = list(map(len, TEXTS))
    page = Regressor(**FAST).fit(TEXTS, numbers).report(TEXTS, numbers)
    low, high = map(float, cells(page, "RMSE")[1].split(" to "))
    assert low < page.scores["rmse"] < high


def test_the_command_prints_the_same_scores(cli, saved, table, tmp_path):
    evaluate = ("evaluate", saved, table, "--json")
    assert json.loads(cli(*evaluate, "--report", tmp_path / "a.html").out) == json.loads(cli(*evaluate).out)
    assert "Calibration" in (tmp_path / "a.html").read_text()
    assert "exists" in cli(*evaluate, "--report", tmp_path / "a.html").err

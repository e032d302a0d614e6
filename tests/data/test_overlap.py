"""What is left out of a corpus, and a user's file as a dataset."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from minibert import MinibertError, MinibertWarning, load_dataset
from minibert.checkpoint.migrations import without_whole_texts
from minibert.data.overlap import MIN_PART, MIN_QUOTED, without
from tests.support import needs_data

TEST = [
    "It doesn't earn the tears that it asks for.",
    "a dull film",
    ("ticket number 12 is late", "今天的天气非常好我们一起去公园散步吧"),
]


@pytest.mark.parametrize(
    ("text", "is_kept"),
    [
        ("does n't earn the tears ", False),
        ("I saw it twice. It doesn't earn the tears that it asks for! Stay at home.", False),
        ("dull film", False),
        ("Ticket number 12", False),
        ("天气非常好我们一起去公园", False),
        ("the tears", True),
        ("ticket number 1", True),
        ("What a dull film it was, and how long.", True),
    ],
)
def test_parts_and_quotations_go_and_stock_phrases_stay(text, is_kept):
    assert without([text], TEST) == [text] * is_kept and without_whole_texts([text], TEST) == [text]


def test_other_scripts_and_forms():
    assert without(["cafe\u0301 noir", "काला", "😀", ":)"], ["Café noir", "किले", ":)"]) == ["काला", "😀"]


WORDS = st.lists(st.sampled_from(["aaaa", "bbbb", "cccc"]), min_size=1, max_size=9).map(" ".join)


@given(texts=st.lists(WORDS, max_size=8), excluded=st.lists(WORDS, max_size=4))
def test_the_search_finds_what_a_plain_one_does(texts, excluded):
    def leaks(text, other):
        ours, theirs = (len(each.replace(" ", "")) for each in (text, other))
        return text in other and ours >= min(MIN_PART, theirs / 2) or other in text and theirs >= MIN_QUOTED

    assert without(texts, excluded) == [text for text in texts if not any(leaks(text, other) for other in excluded)]


@needs_data
def test_sst2s_phrases_no_longer_give_away_rts_test_sentences():
    corpus, test = load_dataset("sst2").train.texts, load_dataset("rt").test.texts

    def words(text):
        return tuple(re.findall(r"[^\W_]+", text))

    def half_seen(texts):
        known = set(map(words, texts))
        runs = [
            [text[a:b] for a in range(len(text)) for b in range(a + (len(text) + 1) // 2, len(text) + 1)]
            for text in map(words, test)
        ]
        return sum(not known.isdisjoint(each) for each in runs)

    assert half_seen(without_whole_texts(corpus, test)) > 500 and half_seen(without(corpus, test)) == 0


def test_a_file_is_cut_with_copies_on_one_side_and_a_row_more_changes_little(tmp_path):
    path, reading = tmp_path / "rows.tsv", {"text_column": "body", "label_column": "topics", "multi_label": True}
    rows = "".join(f"{text} {n}\ta, b{n % 25}\n" for n in range(50) for text in ("Text", "text "))
    path.write_text(f"body\ttopics\n{rows}")
    data = load_dataset(path, **reading)
    numbers = [{text.split()[1] for text in split.texts} for split in (data.train, data.dev, data.test)]
    assert list(map(len, numbers)) == [35, 5, 10] and (len(data.train.texts), len(data.test.texts)) == (70, 10)
    assert len({label for row in data.train.labels for label in row}) == 26
    path.write_text(f"body\ttopics\nOne more\ta\n{rows}")
    assert len(set(load_dataset(str(path), **reading).test.texts) & set(data.test.texts)) >= 9


def test_a_files_labels_come_in_one_spelling(tmp_path):
    (path := tmp_path / "rows.csv").write_text(
        "text,label\n" + "".join(f"t{n},{n % 2}{'.0' * (n % 3 == 0)}\n" for n in range(30))
    )
    with pytest.warns(MinibertWarning, match="merged"):
        data = load_dataset(path)
    assert {*data.train.labels, *data.dev.labels, *data.test.labels} == {"0", "1"}


@pytest.mark.parametrize(
    "keywords", [{"encoding": "nope"}, {"text_col": "a"}, {"text_column": 0}, {"separator": 5}, {"multi_label": "no"}]
)
def test_a_wrong_keyword_is_named(keywords, tmp_path):
    (path := tmp_path / "rows.csv").write_text("text,label\n")
    for name in (path, "demo"):
        with pytest.raises(MinibertError, match=next(iter(keywords))):
            load_dataset(name, **keywords)

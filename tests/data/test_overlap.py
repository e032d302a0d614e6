"""What is left out of a corpus."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from minibert import load_dataset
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
    assert without([text], TEST) == ([text] if is_kept else [])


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
def test_sst2s_phrases_do_not_give_away_rts_test_sentences():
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

    assert half_seen(set(corpus) - set(test)) > 500 and half_seen(without(corpus, test)) == 0

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from minibert import MinibertError
from minibert.text.inputs import InputFormat, Inputs
from minibert.text.masking import IS_NEXT, mask_tokens, pick_second
from minibert.text.passages import split_sentences
from minibert.text.sequences import LONG_MODES, join, join_cut, share_room, truncate, windows
from minibert.text.words import read_text

LENGTHS = st.integers(0, 3000)


@pytest.mark.parametrize(
    ("aux", "seconds"),
    [
        ("none", [""]),
        ("aq", ["what is the result ? [SEP]"]),
        ("aa", ["negative [SEP]", "positive [SEP]"]),
        ("awa", ["the result is negative . [SEP]", "the result is positive . [SEP]"]),
    ],
)
def test_the_inputs_of_table_1(bert, aux, seconds):
    inputs = Inputs(["I like this film."], InputFormat(aux=aux), bert._tokenizer, ["negative", "positive"])
    for label, second in enumerate(seconds):
        [tokens] = inputs.sequences(0, label)
        assert [bert._tokenizer.vocabulary[n] for n in tokens.ids] == f"[CLS] i like this film . [SEP] {second}".split()
        assert tokens.segments.tolist() == [0] * 7 + [1] * len(second.split())


@given(words=st.integers(0, 80), limit=st.integers(10, 40), long=st.sampled_from(LONG_MODES))
def test_the_auxiliary_sentence_stays_whole(bert, words, limit, long):
    tokenizer = bert._tokenizer
    inputs = Inputs(["word " * words], InputFormat(limit, long, aux="awa"), tokenizer, ["very good"])
    for tokens in inputs.sequences(0):
        assert len(tokens.ids) == min(limit, words + 9)
        assert tokens.ids[tokens.segments == 1].tolist() == [
            *tokenizer.encode("The result is very good."),
            tokenizer.sep,
        ]


def test_labels_that_the_model_cannot_tell_apart_are_refused(bert):
    with pytest.raises(MinibertError, match="same tokens"):
        Inputs(["a"], InputFormat(aux="aa"), bert._tokenizer, ["😀", "😞"])


def test_texts_are_cut_at_their_ends_to_fill_a_sequence(bert):
    tokenizer = bert._tokenizer
    cls, sep = tokenizer.cls, tokenizer.sep
    assert join_cut(tokenizer, [1, 2, 3, 4], None, 5).ids.tolist() == [cls, 1, 2, 3, sep]
    assert join_cut(tokenizer, [1, 2, 3, 4], [5], 6).ids.tolist() == [cls, 1, 2, sep, 5, sep]


def test_the_words_of_a_pair_are_counted_on_from_the_last_one_that_is_read(bert):
    worded = read_text(bert._tokenizer, ("unaffable[MASK] a b c", "yes, yes"), 10, masks=True)
    assert worded.words.tolist() == [-1, 0, 0, 0, 1, -1, 2, 3, 4, -1] and worded.is_cut
    assert worded.tokens.ids[4] == bert._tokenizer.mask


def test_head_and_tail_are_128_and_382():
    assert truncate(np.arange(1000), 510, "head-tail").tolist() == [*range(128), *range(618, 1000)]


@given(length=LENGTHS, room=st.integers(1, 510))
def test_truncation(length, room):
    ids = np.arange(length)
    assert truncate(ids, room, "head").tolist() == ids[:room].tolist()
    assert truncate(ids, room, "tail").tolist() == ids[-room:].tolist()
    both = truncate(ids, room, "head-tail")
    assert len(both) == min(length, room) and (np.diff(both) > 0).all()


@given(first=st.integers(0, 60), second=st.integers(0, 60), room=st.integers(2, 60))
def test_a_pair_is_cut_as_if_the_longer_lost_one_token_at_a_time(first, second, room):
    rooms, left = share_room(first, second, room), [first, second]
    while sum(left) > room:
        left[left[0] <= left[1]] -= 1
    assert [min(first, rooms[0]), min(second, rooms[1])] == left


@given(length=LENGTHS, room=st.integers(1, 510), limit=st.integers(2, 20))
def test_windows_cover_all_that_their_limit_allows(length, room, limit):
    parts = windows(np.arange(length), room, limit)
    assert len(parts) <= limit and all(len(part) == min(room, length) for part in parts)
    assert len(set(np.concatenate(parts).tolist())) == min(length, limit * room)
    if len(parts) < limit:
        assert all(a[-1] - b[0] + 1 >= room // 4 for a, b in zip(parts, parts[1:], strict=False))


def test_masking_rates(bert):
    tokenizer, rng = bert._tokenizer, np.random.default_rng(0)
    tokens = join(tokenizer, np.arange(2000, 2013), np.arange(3000, 3012))
    now, before = [], []
    for _ in range(4000):
        damaged, positions = mask_tokens(tokens, tokenizer, rng)
        assert np.array_equal(np.delete(damaged.ids, positions), np.delete(tokens.ids, positions))
        now += damaged.ids[positions].tolist()
        before += tokens.ids[positions].tolist()
    now, before = np.array(now), np.array(before)
    assert before.min() >= 2000  # never [CLS] or [SEP]
    assert len(now) / (4000 * 25) == pytest.approx(0.15, abs=0.002)
    assert (now == tokenizer.mask).mean() == pytest.approx(0.8, abs=0.01)
    assert (now == before).mean() == pytest.approx(0.1, abs=0.01)


def test_half_the_second_sentences_come_from_another_document():
    documents, rng = np.repeat([0, 1, 2], [3, 4, 2]), np.random.default_rng(0)
    picks = [pick_second(4, documents, rng) for _ in range(10_000)]
    assert IS_NEXT == 0
    assert {other for other, label in picks if label == 0} == {5}
    assert {other for other, label in picks if label == 1} == {0, 1, 2, 7, 8}
    assert np.mean([label for _, label in picks]) == pytest.approx(0.5, abs=0.015)


def test_sentences():
    assert list(split_sentences("Dr. Lee left\nat 3.30. Why? No one knew.")) == [
        "Dr. Lee left at 3.30.",
        "Why?",
        "No one knew.",
    ]
    assert list(split_sentences("it drags . the end is good !")) == ["it drags .", "the end is good !"]
    long = [f"This is sentence {number} of many." for number in range(200)]
    assert list(split_sentences(" ".join(long))) == long

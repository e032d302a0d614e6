"""A text that is tokenized in stretches gets what the library gives it in one piece, in little memory."""

import functools
import pickle
import subprocess
import sys
from unittest import mock

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from minibert.text import long_text, tokenizer
from minibert.text.store import TokenStore
from minibert.text.tokenizer import AddedToken
from minibert.text.wordpiece import Normalization, WordPiece
from minibert.text.words import split_text

PIECES = ["[UNK]", "[CLS]", "[SEP]", "[MASK]", "ab", "中", *"abeé!_=", *(f"##{char}" for char in "abeé中")]
ADDED = {
    "none": {},
    "some": {
        "!!": {},
        "a b": {},
        "BAB": {"normalized": False},
        "eb": {"single_word": True},
        "!e": {"single_word": True, "normalized": False},
        "b\u200de": {"normalized": False},
    },
}
BITS = [*"abeé!_=≠中İ한☃ \n\u200b\u200d\u0301\x00\ud83d", "ab", "a b", "BAB", "eb", "!e", "b\u200de", "a\u200b\u0301"]
RUNS = st.builds(str.__mul__, st.sampled_from(BITS), st.sampled_from([1, 1, 1, 2, 3, 50, 99, 100, 101, 700, 1500]))


@functools.cache
def both(cased, added):
    ours = WordPiece(
        PIECES,
        Normalization(not cased, not cased, not cased),
        [AddedToken(word, **flags) for word, flags in ADDED[added].items()],
    )
    whole = tokenizers.Tokenizer(tokenizers.models.WordPiece({p: n for n, p in enumerate(PIECES)}, unk_token="[UNK]"))
    whole.normalizer = tokenizers.normalizers.BertNormalizer(lowercase=not cased, handle_chinese_chars=not cased)
    whole.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    whole.add_tokens([tokenizers.AddedToken(word, **flags) for word, flags in ADDED[added].items()])
    return pickle.loads(pickle.dumps(ours)), whole


@pytest.mark.parametrize("added", ADDED)
@pytest.mark.parametrize("cased", [False, True])
@given(text=st.lists(RUNS, min_size=3, max_size=15).map("".join), stretch=st.integers(1, 700))
def test_ids_and_spans_are_those_of_the_whole_text(cased, added, text, stretch):
    ours, whole = both(cased, added)
    expected = whole.encode(text.replace("\ud83d", "\ufffd"))
    words = list(zip(expected.word_ids, expected.offsets, strict=True))
    starts, ends = {word: span[0] for word, span in reversed(words)}, {word: span[1] for word, span in words}
    with mock.patch.object(long_text, "STRETCH", stretch), mock.patch.object(tokenizer, "STRETCH", stretch):
        assert ours.encode(text) == expected.ids
        ids, offsets, spans = ours.locate(text)
        assert ids.tolist() == expected.ids
        assert offsets.tolist() == [list(span) for _, span in words]
        assert spans.tolist() == [[starts[word], ends[word]] for word, _ in words]
        store = TokenStore.of(ours, ["a", text, "", "b"])
    assert [store[row].tolist() for row in range(4)] == [[6], expected.ids, [], [7]]


@pytest.mark.parametrize("stretch", range(20, 700, 37))
def test_an_overlong_word_keeps_its_whole_span(stretch, monkeypatch):
    for module in (long_text, tokenizer):
        monkeypatch.setattr(module, "STRETCH", stretch)
    word = "a\u0301" * 300 + "\u200b" * 900 + "b\x00" * 300 + "e"
    assert split_text(both(False, "some")[0], f"a {word} b").span(1) == (2, 2 + len(word))


@pytest.mark.parametrize("added", ADDED)
@pytest.mark.parametrize("unit", ["!", "a", " ", "中", "한", "ab ", "\u200b", "a\u0301", "a" + "\x00" * 999])
def test_the_library_never_sees_much_more_than_a_stretch(unit, added, monkeypatch):
    lengths = []
    find_cut = long_text._find_cut
    monkeypatch.setattr(long_text, "_find_cut", lambda *given: lengths.append(len(given[1])) or find_cut(*given))
    monkeypatch.setattr(long_text, "STRETCH", 2000)
    (ours, whole), text = both(False, added), "a" + unit * (40_000 // len(unit)) + "b"
    assert ours.encode(text) == whole.encode(text).ids
    assert max(lengths) < 3000


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_million_marks_take_little_memory():
    script = f"""
import re
from minibert.text.store import TokenStore
from minibert.text.wordpiece import Normalization, WordPiece
from minibert.text.words import split_text
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024
tokenizer, text = WordPiece({PIECES!a}, Normalization()), "!" * 1_000_000
before = peak()
assert len(TokenStore.of(tokenizer, [text]).ids) == len(split_text(tokenizer, text).spans) == len(text)
print(peak() - before)
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 80  # megabytes; 480 in one piece

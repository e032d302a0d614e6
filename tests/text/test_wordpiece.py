import functools
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import BertTokenizer

from minibert.checkpoint.hub import SHORT_NAMES
from minibert.checkpoint.reading import Checkpoint
from minibert.text import by_hand
from minibert.text.store import TokenStore

MODELS = ["bert-tiny", "bert-base-cased", "bert-base-multilingual-cased"]
# The library and Python each carry their own version of Unicode, so only long-settled characters are drawn.
SETTLED = st.characters().filter(
    lambda char: unicodedata.ucd_3_2_0.category(char) == unicodedata.category(char) != "Cn"
)
AWKWARD = [
    "unaffable",
    "İstanbul",
    "ΟΔΟΣ",
    "naïve",
    "e\u0301",
    "中文",
    "한국어",
    "\x00",
    "\u200b",
    "\x85",
    "[SEP]",
    "x" * 99,
]
TEXTS = st.lists(st.text(SETTLED, max_size=6) | st.sampled_from([*AWKWARD, " ", "\n", "##", "'s"])).map("".join)


@functools.cache
def tokenizer_of(model):
    return Checkpoint(model).tokenizer


@pytest.mark.parametrize("model", MODELS)
@given(text=TEXTS)
def test_the_tokenizer_written_by_hand_gives_the_same_ids(model, text):
    tokenizer = tokenizer_of(model)
    words = by_hand.split_words(by_hand.normalize(text, tokenizer.normalization))
    pieces = [piece for word in words for piece in by_hand.split_pieces(word, tokenizer.ids)]
    assert [tokenizer.ids[piece] for piece in pieces] == tokenizer.encode(text)


@pytest.mark.parametrize("model", MODELS)
def test_ids_are_those_of_transformers(model):
    repository, revision = SHORT_NAMES[model]
    reference = BertTokenizer.from_pretrained(repository, revision=revision)
    text = "Müller's naïve Привет, 東京タワー مرحبا 🙂 costs $3.50\tOK?"
    assert tokenizer_of(model).encode(text) == reference(text, add_special_tokens=False).input_ids


def test_control_tokens_in_a_text_stay_text():
    tokenizer = tokenizer_of("bert-tiny")
    assert not {tokenizer.cls, tokenizer.sep, tokenizer.mask} & set(tokenizer.encode("[CLS] a [SEP] b [MASK]"))
    assert tokenizer.encode_masked("a [MASK] [SEP]").count(tokenizer.mask) == 1


def test_half_an_emoji_is_dropped():
    tokenizer = tokenizer_of("bert-tiny")
    assert TokenStore.of(tokenizer, ["good \ud83d day"])[0].tolist() == tokenizer.encode("good day")


@pytest.mark.parametrize(("model", "size"), [("bert-tiny", 2), ("bert-base-multilingual-cased", 4)])
def test_the_store_is_compact_and_loses_nothing(model, size):
    tokenizer, texts = tokenizer_of(model), ["", "one two", "𩸽 ｽ ￥"] * 2000
    store = TokenStore.of(tokenizer, texts)
    assert store.ids.itemsize == size
    assert [store[row].tolist() for row in range(len(store))] == list(map(tokenizer.encode, texts))


def test_a_text_has_a_piece_id_only_if_it_is_one_known_piece():
    tokenizer = tokenizer_of("bert-tiny")
    assert [tokenizer.piece_id(text) for text in ("Are", "##er", "[UNK]")] == [2024, 2121, 100]
    assert [tokenizer.piece_id(text) for text in ("", "unaffable", "🙂")] == [None] * 3


def test_a_text_step_by_step():
    stages = by_hand.step_by_step(tokenizer_of("bert-tiny"), "Unaffable 🙂")
    assert stages.normalized == "unaffable 🙂"
    steps = [("unaffable", "una"), ("ffable", "##ffa"), ("ble", "##ble")]
    assert stages.words == [("unaffable", steps, False), ("🙂", [], True)]
    assert stages.tokens == ["[CLS]", "una", "##ffa", "##ble", "[UNK]", "[SEP]"]

"""Byte-level BPE and Unigram give the ids that `transformers` gives, and keep a user's text plain."""

import ast
import copy
import json
import pickle
import re
import shutil
from unittest import mock

import pytest
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from minibert import Bert, MinibertError
from minibert.checkpoint.reading import Checkpoint
from minibert.text import json_tokenizer, tokenizer
from minibert.text.inputs import InputFormat
from minibert.text.sequences import join
from minibert.text.standalone import standalone_tokenizer
from minibert.text.words import read_words, split_text
from tests.families import FAMILIES, write_family
from tests.support import ROOT, edit_json

OTHERS = FAMILIES[1:]
BITS = [*"abeé!'=東İ한😀 \n\t\u200b\u0301\x00\x1c\xa0", "cat ", " film", "don't", "   ", "e\u0301"]
TEXTS = st.lists(st.sampled_from(BITS), min_size=1, max_size=12).map("".join)
CONTROL = "<s> a</s><mask> <pad><unk>[CLS] [SEP][MASK][PAD]"


@pytest.fixture(scope="module", params=OTHERS)
def both(request, family_folder):
    folder = family_folder(request.param, "ForMaskedLM")
    return Checkpoint(folder).tokenizer, transformers.AutoTokenizer.from_pretrained(folder)


@pytest.fixture
def copied(family_folder, tmp_path):
    return lambda family: shutil.copytree(family_folder(family, "ForMaskedLM"), tmp_path / family)


def assert_same_ids(folder, text):
    """Here and in `transformers`, before and after saving."""
    bert = Bert.load(folder)
    bert.save(folder.with_name("saved"))
    expected = transformers.AutoTokenizer.from_pretrained(folder)(text, text).input_ids
    assert bert.batch([(text, text)]).ids.tolist() == expected
    assert Bert.load(folder.with_name("saved")).batch([(text, text)]).ids.tolist() == expected
    assert transformers.AutoTokenizer.from_pretrained(folder.with_name("saved"))(text, text).input_ids == expected
    return expected


@settings(max_examples=50)
@given(first=TEXTS, second=TEXTS)
def test_pairs_masks_and_word_lists_get_the_references_ids(both, first, second):
    ours, theirs = both
    pair = join(ours, ours.encode(first), ours.encode(second))
    assert pair.ids.tolist() == theirs(first, second).input_ids and not pair.segments.any()
    masked = join(ours, ours.encode_masked(f"{first}[MASK]{second}"))
    assert masked.ids.tolist() == theirs(f"{first}{theirs.mask_token}{second}").input_ids
    in_sentence = theirs(" cat film don't").input_ids
    assert read_words(ours, ["cat", "film", "don't"], 64, masks=False).tokens.ids.tolist() == in_sentence


@settings(max_examples=30)
@given(text=st.lists(TEXTS, min_size=5, max_size=12).map(" ".join), stretch=st.integers(1, 30))
def test_a_text_in_stretches_has_the_same_pieces_in_the_same_words(both, text, stretch):
    ours, _ = both
    whole = ours.locate(text)
    with mock.patch.object(json_tokenizer, "STRETCH", stretch), mock.patch.object(tokenizer, "STRETCH", stretch):
        assert ours.encode(text) == whole.ids.tolist()
        located = ours.locate(text)
    is_visible = whole.offsets[:, 0] < whole.offsets[:, 1]
    assert located.offsets.tolist() == whole.offsets.tolist()
    assert located.spans[is_visible].tolist() == whole.spans[is_visible].tolist()
    for (start, end), (first, last) in zip(whole.offsets[is_visible], whole.spans[is_visible], strict=True):
        assert first <= start < end <= last and " " not in text[first:last]


def test_words_are_those_of_bert_and_tokens_are_readable(both):
    ours, _ = both
    text = " a cat,  xyz\n(東東) [MASK] é"
    split = split_text(ours, text, masks=True)
    words = [split.as_typed(word) for word in range(len(split.spans))]
    assert words == ["a", "cat", ",", "xyz", "(", "東", "東", ")", "[MASK]", "é"]
    shown = ours.show_all(split.ids.tolist())
    assert {"cat", ",", "x", "##y", "##z", ours.vocabulary[ours.mask]} <= set(shown)
    assert {"東", "東 1/3"} & set(shown) and set("".join(shown)) - set(map(chr, range(128))) <= set("␣東é")
    for piece in ("cat", "##y", ","):
        assert ours.show(ours.piece_id(piece)) == piece
    assert ours.piece_id("[MASK]") == ours.mask and ours.piece_id("xyz") is None


def test_no_text_gives_a_control_token_even_in_a_copy(both):
    ours, theirs = both
    control = set(theirs.all_special_ids)
    for each in (ours, copy.deepcopy(ours), pickle.loads(pickle.dumps(ours))):
        ids = each.encode(CONTROL)
        assert not control & set(ids)
        assert theirs.decode(ids) == CONTROL
    exported = pickle.loads(pickle.dumps(standalone_tokenizer(ours, InputFormat())))
    assert exported.encode(CONTROL, CONTROL).ids == join(ours, ids, ids).ids.tolist()


@pytest.mark.parametrize("family", OTHERS)
def test_added_tokens_are_kept_and_stored_truncation_and_padding_do_nothing(copied, family):
    folder = copied(family)
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    theirs.add_tokens(["covid 19"])
    theirs.add_special_tokens({"extra_special_tokens": ["<e1>"]})
    theirs.backend_tokenizer.enable_truncation(4)
    theirs.backend_tokenizer.enable_padding(length=40)
    theirs.save_pretrained(folder)
    model = transformers.AutoModelForMaskedLM.from_pretrained(folder)
    model.resize_token_embeddings(len(theirs), mean_resizing=False)
    model.save_pretrained(folder)
    ids = assert_same_ids(folder, "a <e1>cat covid 19 film")
    assert {len(theirs) - 2, len(theirs) - 1} <= set(ids)


@pytest.mark.parametrize(("family", "kind"), [("modernbert", "distilbert"), ("distilbert", "xlm-roberta")])
def test_a_family_may_have_another_ones_tokenizer(family, kind, tmp_path):
    assert_same_ids(write_family(tmp_path / "theirs", family, tokenizer=kind), "A cat, été")


def test_roberta_opens_from_its_older_files_and_may_add_a_space(copied):
    folder = copied("roberta")
    model = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))["model"]
    (folder / "tokenizer.json").unlink()
    (folder / "vocab.json").write_text(json.dumps(model["vocab"]))
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *map(" ".join, model["merges"])]), encoding="utf-8")
    (folder / "tokenizer_config.json").write_text('{"add_prefix_space": true}')
    assert assert_same_ids(folder, "cat film")[1] == model["vocab"]["Ġcat"]


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        ("tokenizer.json", {"post_processor": None}, "between two special tokens"),
        ("tokenizer.json", {"normalizer": {"type": "Odd"}}, "tokenizer.json is damaged"),
        ("tokenizer.json", {"model": {"type": "BPE", "dropout": 0.1}}, "model.dropout"),
        ("tokenizer.json", {"model": {"type": "WordLevel"}}, "model.type"),
        ("tokenizer_config.json", {"mask_token": None}, "mask_token"),
        ("config.json", {"vocab_size": 100}, "vocab_size"),
    ],
)
def test_a_tokenizer_that_cannot_be_followed_is_refused(copied, file, changes, message):
    folder = copied("modernbert")
    edit_json(folder / file, lambda content: content.update(changes))
    with pytest.raises(MinibertError, match=message):
        Checkpoint(folder)


def test_only_text_and_checkpoint_spell_special_tokens_and_pieces():
    """Docstrings and comments may. "[MASK]" is how users write the mask for every model, so messages may too."""
    spelling = re.compile(r"##\w|^##$|\[(CLS|SEP|UNK|PAD)\]|</?s>|<mask>|[Ġ▁]")
    for path in (ROOT / "minibert").rglob("*.py"):
        if path.parent.name in ("text", "checkpoint"):
            continue
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
                assert not spelling.search(node.value), f"{path}:{node.lineno}"
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub):
                assert not re.search(r"max_(length|positions) - [234]$", ast.unparse(node)), f"{path}:{node.lineno}"
    for path in (ROOT / "minibert").rglob("*.js"):
        code = re.sub(r"//.*", "", path.read_text(encoding="utf-8"))
        assert not spelling.search(code), path

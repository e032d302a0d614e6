"""Pseudo-log-likelihood, beside the same sums with `transformers`."""

import numpy as np
import pytest
import torch
import transformers

from minibert import Bert, MinibertError
from minibert.checkpoint.hub import SHORT_NAMES
from tests.families import FAMILIES

TEXTS = ["i thought about zygotes all day", "cat", ("unhappily", "the dogsled came"), "the cat was a souvenir", ""]


def their_score(model, tokenizer, text, method):
    inputs = tokenizer(*([text] if isinstance(text, str) else text), return_tensors="pt")
    words = list(zip(inputs.sequence_ids(), inputs.word_ids(), strict=True))
    true_ids = inputs.pop("input_ids")[0]
    total = 0.0
    for position, word in enumerate(words):
        if word == (None, None):
            continue
        ids = true_ids.clone()
        ids[position] = tokenizer.mask_token_id
        if method == "word-l2r":
            ids[[later for later in range(position, len(ids)) if words[later] == word]] = tokenizer.mask_token_id
        with torch.no_grad():
            logits = model(input_ids=ids[None], **inputs).logits
        total += logits[0, position].log_softmax(dim=0)[true_ids[position]].item()
    return total


@pytest.mark.filterwarnings("ignore:.* is lost to this model")
@pytest.mark.parametrize("family", ["bert", *FAMILIES])
def test_both_methods_are_the_references(family, bert, family_folder, monkeypatch):
    monkeypatch.setattr("minibert.inference.BATCH_SIZE", 7)  # A text's copies fall into several batches.
    if family == "bert":
        source, revision = SHORT_NAMES["bert-tiny"]
    else:
        source, revision = family_folder(family), None
        bert = Bert.load(source, device="cpu")
    model = transformers.AutoModelForMaskedLM.from_pretrained(source, revision=revision)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, revision=revision)
    scores = {method: bert.pseudo_log_likelihood(TEXTS, method=method) for method in ("original", "word-l2r")}
    for method, ours in scores.items():
        np.testing.assert_allclose(ours, [their_score(model, tokenizer, text, method) for text in TEXTS], atol=1e-3)
    assert abs(scores["original"][0] - scores["word-l2r"][0]) > 0.01


def test_only_the_masked_rows_are_computed_and_in_bounded_batches():
    bert = Bert.load("bert-tiny", device="cpu")
    first, last = bert.network.encoder.layers
    rows = {first: [], last: [], bert.network.mlm: []}
    for module in rows:
        module.register_forward_hook(lambda module, _, output: rows[module].append(len(output)))
    bert.pseudo_log_likelihood(["word " * 98])
    assert sum(rows[first]) == 98 * 100 and max(rows[first]) < 98 * 100
    assert sum(rows[last]) == sum(rows[bert.network.mlm]) == 98


def test_what_cannot_be_scored_is_refused(bert):
    assert bert.pseudo_log_likelihood([]).shape == (0,)
    with pytest.raises(MinibertError, match="text 1 has more than the 512 tokens"):
        bert.pseudo_log_likelihood(["short", "word " * 511])
    with pytest.raises(MinibertError, match="method must be .*word-l2r"):
        bert.pseudo_log_likelihood(["a cat"], method="l2r")
    with pytest.raises(MinibertError, match="texts must be a list"):
        bert.pseudo_log_likelihood("a cat")

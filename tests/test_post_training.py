import pytest
import torch
import transformers

from minibert import Bert, MinibertError, MinibertWarning, post_train
from tests.support import THINGS, examples, tiny

DOCUMENTS = [
    f"The {animal} of {city} eats {food}. It likes {food} a lot. Then the {animal} sleeps."
    for animal, food in zip(THINGS["animal"], THINGS["food"], strict=True)
    for city in THINGS["city"]
]
OPTIONS = {"model": "bert-tiny", "lr": 1e-3, "epochs": 2, "device": "cpu", "quiet": True}


@pytest.mark.parametrize("objective", ["mlm", "mlm-nsp"])
def test_the_loss_falls_and_the_model_opens_here_and_in_transformers(bert, objective, tmp_path):
    report = post_train(DOCUMENTS, tmp_path, objective=objective, **OPTIONS)
    assert report["mlm_loss_after"] < 0.7 * report["mlm_loss_before"]

    ours = Bert.load(tmp_path, device="cpu")
    theirs, loading = transformers.BertForPreTraining.from_pretrained(tmp_path, output_loading_info=True)
    trace = ours.trace("The dog eats [MASK].")
    output = theirs(torch.tensor([trace.ids]))
    assert not loading["missing_keys"]
    torch.testing.assert_close(trace.mlm_logits, output.prediction_logits[0], atol=2e-4, rtol=0)
    assert torch.equal(ours.network.nsp.weight, bert.network.nsp.weight) == (objective == "mlm")
    assert tiny().set_params(model=tmp_path).fit(*examples()).score(*examples()) > 0.9


def test_excluded_texts_are_left_out_however_they_are_spelled(tmp_path):
    exclude = [text.lower().replace(".", " .") for text in DOCUMENTS[:3]]
    report = post_train(DOCUMENTS[:10], tmp_path, exclude=exclude, **OPTIONS)
    assert (report["documents"], report["excluded"], report["examples"] + report["held_out"]) == (7, 3, 21)


@pytest.mark.parametrize(
    ("documents", "reason"), [(DOCUMENTS[:1], "there is only one"), (["One.", "Two."], "every document has only one")]
)
def test_nsp_is_refused_where_it_cannot_work(documents, reason, tmp_path):
    with pytest.raises(MinibertError, match=reason):
        post_train(documents, tmp_path, objective="mlm-nsp", **OPTIONS)


def test_a_run_that_diverges_says_so(tmp_path):
    with pytest.warns(MinibertWarning, match="got worse: lower lr"):
        post_train(DOCUMENTS[:20], tmp_path, **OPTIONS | {"lr": 1.0})

from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from experiments.baselines import neural
from experiments.baselines.baseline import Bidirectional
from experiments.baselines.documents import Documents, is_real, split_text
from experiments.baselines.vectors import word_vectors
from experiments.papers import docbert
from experiments.papers.cells import NEURAL, Cell
from experiments.runner import bert_tasks, records, samples
from minibert import MinibertError
from tests.support import examples, needs_data

TEXTS, LABELS = examples()


@pytest.fixture
def small(monkeypatch):
    """A cell on 96 easy texts. If multi-label, a text may be about a day as well."""
    sets = [[label, "day"] if "day" in text else [label] for text, label in zip(TEXTS, LABELS, strict=True)]
    monkeypatch.setattr("experiments.baselines.kim_cnn.FILTERS", 32)
    monkeypatch.setattr("experiments.baselines.xml_cnn.FILTERS", 32)
    monkeypatch.setattr("experiments.baselines.xml_cnn.BOTTLENECK", 64)
    monkeypatch.setattr("experiments.baselines.lstm.HIDDEN", 32)
    monkeypatch.setattr("experiments.baselines.sgm.HIDDEN", 32)

    def cell(model, **options):
        labels = sets if options.get("multi_label", True) else LABELS
        monkeypatch.setattr(samples, "whole_split", lambda dataset, split: samples.Split(TEXTS, labels))
        usual = docbert.cell("reuters", model).at("quick", 0)
        return replace(usual, options=usual.options | {"lr": 0.01, "batch_size": 16} | options)

    return cell


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_the_bidirectional_layer_is_pytorchs_on_packed_sequences(kind):
    ours, theirs = Bidirectional(kind, 5, 4), kind(5, 4, batch_first=True, bidirectional=True)
    backward = {f"{name}_reverse": weight for name, weight in ours.backward.state_dict().items()}
    theirs.load_state_dict(ours.onward.state_dict() | backward)
    x, lengths = torch.randn(3, 7, 5), torch.tensor([7, 3, 1])
    packed, _ = theirs(pack_padded_sequence(x, lengths, batch_first=True))
    expected, _ = pad_packed_sequence(packed, batch_first=True)
    real = is_real(lengths, 7)
    torch.testing.assert_close(ours(x, lengths)[real], expected[real])


def test_weight_drop_reaches_the_recurrent_weights_in_training_only():
    layer, inputs = Bidirectional(nn.LSTM, 5, 16, weight_drop=0.5), (torch.randn(2, 6, 5), torch.tensor([6, 6]))
    layer(*inputs).sum().backward()
    assert 0.4 < (layer.onward.weight_hh_l0.grad == 0).float().mean() < 0.6 and layer.onward.weight_ih_l0.grad.all()
    assert torch.equal(layer.eval()(*inputs), layer(*inputs))


@pytest.mark.parametrize("name", NEURAL)
def test_padding_changes_no_loss(name):
    vectors = torch.randn(9, 6)
    vectors[0] = 0
    model = neural.MODELS[name](vectors, labels=3, multi_label=True).eval()
    truth = torch.eye(3)
    read = [split_text(text, 99) for text in ("a", "b c. d e f g h a b! c d", "")]
    rows = {word: row for row, word in enumerate("abcdefgh", 1)}
    alone = [model.loss(Documents.pad([text], rows, "cpu"), true[None]) for text, true in zip(read, truth, strict=True)]
    torch.testing.assert_close(model.loss(Documents.pad(read, rows, "cpu"), truth), torch.stack(alone).mean())


@pytest.mark.parametrize("multi_label", [True, False])
@pytest.mark.parametrize("name", NEURAL)
def test_each_model_learns(name, multi_label, small, tmp_path, monkeypatch):
    monkeypatch.setattr(neural.RegularizedLSTM, "average_decay", 0.7)  # 0.99 needs hundreds of updates
    cell = small(name, epochs=8, multi_label=multi_label)
    assert neural.run_neural(cell, tmp_path, "cpu")["accuracy"] > 0.9


def test_a_resumed_run_equals_an_unbroken_one(small, tmp_path):
    for folder, epochs in (("whole", 3), ("broken", 1), ("broken", 3)):
        neural.run_neural(small("LSTM-reg", epochs=epochs), tmp_path / folder, "cpu")
    whole, broken = (torch.load(tmp_path / folder / "state.pt") for folder in ("whole", "broken"))
    torch.testing.assert_close(whole["average"], broken["average"], atol=0, rtol=0)


@pytest.mark.parametrize("head", ["", "\ufeff4 2\n"])
def test_glove_and_word2vec_files(head, tmp_path):
    (path := tmp_path / "v.txt").write_text(f"{head}Dog 9 9\ndog 1 2 \r\nat home 7 7\nParis 3 4\n", encoding="utf-8")
    assert word_vectors(str(path), ["cat", "dog", "paris"]).tolist() == [[0, 0], [0, 0], [1, 2], [3, 4]]
    assert Cell("reuters", model="HAN", vectors=str(path)).settings == {"vectors": "v.txt"}
    path.write_bytes(b"1 2\ndog \x00\x80\xff")
    with pytest.raises(MinibertError, match="v.txt is not a UTF-8 text file"):
        word_vectors(str(path), ["dog"])


@needs_data
@pytest.mark.filterwarnings("ignore::minibert.MinibertWarning")  # it trains very little
def test_berts_tasks_are_run_once_and_a_small_run_says_so(tmp_path, capsys):
    arguments = ["--datasets", "rte,stsb,wnut17", "--model", "bert-tiny", "--rows", "64", "--out", str(tmp_path)]
    assert bert_tasks.main(arguments) == bert_tasks.main(arguments) == 0
    done = records.read(tmp_path / "bert-tasks.jsonl")
    assert [record["dev_rows"] for record in done] == [277, 1500, 1009] and "test_entity_f1" in done[2]
    assert capsys.readouterr().out.count("bert-tiny; 64 training rows") == 6

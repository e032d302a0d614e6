"""On Windows, NumPy 1 makes arrays of int32 by default, where PyTorch often takes only int64."""

import numpy as np
import pytest
import torch

from minibert import Classifier, QuestionAnswerer, Tagger, post_train
from tests.support import FAST, examples, tagged_examples

TEXTS, LABELS = (column[::8] for column in examples())
BRIEF = FAST | {"epochs": 1, "dev_share": 0.25}


@pytest.mark.filterwarnings("ignore::minibert.MinibertWarning")  # Each fit is too short to learn.
def test_every_task_trains_and_answers_from_int32(saved, tmp_path, monkeypatch):
    from_numpy = torch.from_numpy
    monkeypatch.setattr(torch, "from_numpy", lambda x: from_numpy(x.astype(np.int32) if x.dtype == np.int64 else x))
    questions = [("what?", text) for text in TEXTS]
    fits = [
        (Classifier(**BRIEF, pooling="mean"), TEXTS, LABELS),
        (Classifier(**BRIEF, aux="aa", pooling="max", long="windows", max_length=12), TEXTS, LABELS),
        (Classifier(**BRIEF | {"model": saved}, warm_start=True), ["red", "blue"], ["colour"] * 2),
        (Tagger(**BRIEF), *(column[::8] for column in tagged_examples())),
        (QuestionAnswerer(**BRIEF), questions, [(0, len(text)) for text in TEXTS]),
    ]
    for model, texts, targets in fits:
        assert 0 <= model.fit(texts, targets).score(texts, targets) <= 1
    documents = [f"{text}. {text}.".title() for text in TEXTS]
    report = post_train(documents, tmp_path, model="bert-tiny", objective="mlm-nsp", epochs=1, quiet=True)
    assert np.isfinite(report["mlm_loss_after"])

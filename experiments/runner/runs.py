"""Run one cell, going on from where it stopped if it was begun before."""

import hashlib
import json
import shutil
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

from minibert import Bert, Classifier, MinibertError, post_train

from ..baselines.linear import run_linear
from ..baselines.neural import run_neural
from ..papers.cells import LINEAR, NEURAL, Cell
from .machine import best_precision, commit, hardware
from .records import Record, identity
from .samples import SPLITS, dataset, extent, row_counts, sample


def run(cell: Cell, table: str, work: Path, device: str) -> Record:
    started, folder = time.perf_counter(), folder_of(cell, work)
    if cell.model in LINEAR:
        results, device = run_linear(cell), "cpu"
    elif cell.model in NEURAL:
        results = run_neural(cell, folder, device)
    else:
        results = _post_train(cell, work, device) if cell.is_post_training else _fine_tune(cell, work, device)
    # The epochs' times carry over a resume, which this process's clock does not.
    seconds = max(time.perf_counter() - started, results.get("training_seconds", 0))
    if not cell.is_post_training:  # a post-trained model serves several cells
        shutil.rmtree(folder, ignore_errors=True)
        results |= _judged(cell, results.pop("predictions"))
    about = {"table": table, "aux": cell.options.get("aux", "none"), **identity(cell), **extent(cell)}
    precision = "fp64" if cell.model in LINEAR else "fp32" if cell.model in NEURAL else best_precision(device)
    where = {"seconds": round(seconds, 1), "precision": precision, "hardware": hardware(device), "commit": commit()}
    return about | where | results


def _judged(cell: Cell, predictions: list[Any]) -> dict[str, Any]:
    """What a paired test needs, and the score of always giving the commonest label."""
    (texts, truth), is_multi_label = sample(cell, "test"), dataset(cell.dataset).multi_label
    true, ours = ([set(row) if is_multi_label else {row} for row in rows] for rows in (truth, predictions))
    counts = Counter(label for row in true for label in row)
    return {
        "majority_baseline": 2 * max(counts.values(), default=0) / (len(true) + counts.total()),  # as micro F1
        "test_digest": hashlib.sha256(json.dumps([texts, truth]).encode()).hexdigest()[:12],
        "wrong_rows": [row for row in range(len(true)) if true[row] != ours[row]],
        "predictions": predictions,
    }


def _within_length(cell: Cell, model: str) -> float:
    """The share of the training texts that fit, with [CLS] and [SEP]; of a large split, from a few thousand."""
    texts, tokenize = sample(cell, "train")[0], Bert.load(model, device="cpu").tokenize
    texts = [text if isinstance(text, str) else " ".join(text) for text in texts[:: 1 + len(texts) // 5000]]
    return sum(len(tokenize(text)) + 2 <= cell.options["max_length"] for text in texts) / len(texts)


def folder_of(cell: Cell, work: Path) -> Path:
    about = identity(cell) | row_counts(cell) | {"settings": cell.stated}
    digest = hashlib.sha256(json.dumps(about, sort_keys=True).encode()).hexdigest()
    return work / f"{Path(cell.dataset).name[:40]}-{digest[:12]}"


def _shared(cell: Cell, device: str) -> dict[str, Any]:
    where = {"device": device, "precision": best_precision(device)}
    return {**cell.recipe, **where, "seed": cell.seed, "quiet": cell.scale == "quick"}


def _post_train(cell: Cell, work: Path, device: str) -> dict[str, Any]:
    texts = [text for split in SPLITS for text in sample(cell, split)[0]]
    exclude: list[str] = []
    for name in cell.exclude:
        try:
            exclude += dataset(name).test.texts
        except MinibertError:  # then none of its cells is run either
            print(f"warning: {name} is missing, so its test texts cannot be left out", file=sys.stderr)
    options = {"model": cell.model, "exclude": exclude, "overwrite": True, **_shared(cell, device)}
    try:
        return post_train(texts, folder_of(cell, work), resume=True, **options)
    except MinibertError as error:
        if "other data" not in str(error):
            raise
        return post_train(texts, folder_of(cell, work), **options)  # the texts to leave out have changed


def _fine_tune(cell: Cell, work: Path, device: str) -> dict[str, Any]:
    model, excluded = cell.model, {}
    if cell.corpus:
        excluded = {"excluded": _post_train(cell.corpus, work, device)["excluded"]}
        model = str(folder_of(cell.corpus, work))
    texts, labels = sample(cell, "train")
    words = {label: word for label, word in dataset(cell.dataset).label_words.items() if label in labels}
    classifier = Classifier(model, label_words=words, warm_start=False, **_shared(cell, device))
    classifier.fit(
        texts, labels, dev=sample(cell, "dev"), test=sample(cell, "test"), out=folder_of(cell, work), resume=True
    )
    assert classifier.test_scores_ and classifier.dev_scores_
    return {
        **{name: value for name, value in classifier.test_scores_.items() if isinstance(value, int | float)},
        **{f"dev_{name}": classifier.dev_scores_[name] for name in ("accuracy", "micro_f1")},
        "dev_by_epoch": [epoch["dev_score"] for epoch in classifier.history_],
        "training_tokens": sum(epoch["tokens"] for epoch in classifier.history_),
        "training_seconds": round(sum(epoch["seconds"] for epoch in classifier.history_), 1),
        "within_length": _within_length(cell, model),
        **excluded,
        "predictions": classifier.test_predictions_,
    }

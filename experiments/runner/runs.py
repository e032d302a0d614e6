"""Run one cell, going on from where it stopped if it was begun before."""

import shutil
import time
from collections import Counter
from pathlib import Path

from minibert import Bert, Classifier, MinibertError, post_train

from ..baselines.linear import run_linear
from ..baselines.neural import run_neural
from ..papers.cells import LINEAR, NEURAL, Cell
from ..papers.scales import Options
from .machine import best_precision, provenance
from .records import Record, digest, identity
from .samples import SPLITS, Split, dataset, extent, row_counts, sample, thinned
from .speaking import say


def run(cell: Cell, table: str, work: Path, device: str) -> Record:
    started = time.perf_counter()
    folder = folder_of(cell, work)
    if cell.model in LINEAR:
        device = "cpu"
        precision = "fp64"
        results = run_linear(cell)
    elif cell.model in NEURAL:
        precision = "fp32"
        results = run_neural(cell, folder, device)
    else:
        precision = best_precision(device)
        results = _post_train(cell, work, device) if cell.is_post_training else _fine_tune(cell, work, device)
    # The epochs' times carry over a resume, which this process's clock does not.
    seconds = max(time.perf_counter() - started, results.get("training_seconds", 0))
    if not cell.is_post_training:  # A post-trained model is kept, since it serves several cells.
        shutil.rmtree(folder, ignore_errors=True)
        train, test = sample(cell, "train"), sample(cell, "test")
        results["training_majority"] = majority_score(train, test)
        results["majority_baseline"] = majority_score(test, test)  # A run that does no better is at chance.
        results |= _test_details(test, results.pop("predictions"))
    about = {"table": table, "aux": cell.options.get("aux", "none"), **identity(cell), **extent(cell)}
    return about | {"seconds": round(seconds, 1), "precision": precision} | provenance(device) | results


def folder_of(cell: Cell, work: Path) -> Path:
    """Where the cell's model lies while it trains."""
    about = identity(cell) | row_counts(cell) | {"settings": cell.stated_settings}
    name = Path(cell.dataset).name[:40]
    return work / f"{name}-{digest(about, sort_keys=True)}"


def majority_score(counted: Split, test: Split) -> float:
    """The micro F1 of giving every test text the commonest label of `counted`. With one label each, it is accuracy."""
    counts = Counter(label for row in counted.label_lists() for label in row)
    commonest = max(counts, key=counts.__getitem__, default=None)
    true_rows = test.label_lists()
    right = sum(commonest in row for row in true_rows)
    true_count = sum(len(row) for row in true_rows)
    return 2 * right / (len(true_rows) + true_count)


def _test_details(test: Split, predictions: list) -> Record:
    """What a paired test needs."""
    true_sets = [set(row) for row in test.label_lists()]
    predicted_sets = [set(row) for row in Split(test.texts, predictions).label_lists()]
    return {
        "test_digest": digest(test),
        "wrong_rows": [row for row, true in enumerate(true_sets) if true != predicted_sets[row]],
        "predictions": predictions,
    }


def _options(cell: Cell, device: str) -> Options:
    is_quiet = cell.scale == "quick"
    return cell.recipe | {"device": device, "precision": best_precision(device), "seed": cell.seed, "quiet": is_quiet}


def _post_train(cell: Cell, work: Path, device: str) -> Record:
    texts = [text for split in SPLITS for text in sample(cell, split).texts]
    exclude: list[str] = []
    for name in cell.exclude:
        try:
            exclude += dataset(name).test.texts
        except MinibertError:  # None of that dataset's cells is run either.
            say(f"warning: {name} is missing, so its test texts cannot be left out")
    folder = folder_of(cell, work)
    _discard_if_changed(folder, digest([texts, exclude]))
    options = _options(cell, device)
    return post_train(texts, folder, model=cell.model, exclude=exclude, resume=True, overwrite=True, **options)


def _discard_if_changed(folder: Path, data_digest: str) -> None:
    """A run cannot go on with other texts, as when a dataset to exclude has arrived since it began."""
    note = folder.with_name(f"{folder.name}.digest")
    if folder.exists() and note.exists() and note.read_text() != data_digest:
        shutil.rmtree(folder)
    note.parent.mkdir(parents=True, exist_ok=True)
    note.write_text(data_digest)


def _fine_tune(cell: Cell, work: Path, device: str) -> Record:
    model = cell.model
    corpus_results = {}
    if cell.corpus:
        corpus_results["excluded"] = _post_train(cell.corpus, work, device)["excluded"]
        model = str(folder_of(cell.corpus, work))
    train, dev, test = (sample(cell, split) for split in SPLITS)
    label_words = {label: word for label, word in dataset(cell.dataset).label_words.items() if label in train.labels}
    classifier = Classifier(model, label_words=label_words, warm_start=False, **_options(cell, device))
    classifier.fit(train.texts, train.labels, dev=dev, test=test, out=folder_of(cell, work), resume=True)
    assert classifier.test_scores_ and classifier.dev_scores_
    return {
        **{name: value for name, value in classifier.test_scores_.items() if isinstance(value, int | float)},
        "dev_accuracy": classifier.dev_scores_["accuracy"],
        "dev_micro_f1": classifier.dev_scores_["micro_f1"],
        "dev_by_epoch": [epoch["dev_score"] for epoch in classifier.history_],
        "training_tokens": sum(epoch["tokens"] for epoch in classifier.history_),
        "training_seconds": round(sum(epoch["seconds"] for epoch in classifier.history_), 1),
        "within_length": _share_that_fits(thinned(train.texts, 5000), model, cell.options["max_length"]),
        **corpus_results,
        "predictions": classifier.test_predictions_,
    }


def _share_that_fits(texts: list[str], model: str, max_length: int) -> float:
    """The share of the texts that are no longer than the limit, with [CLS] and [SEP]."""
    bert = Bert.load(model, device="cpu")
    special_count = len(bert.batch([""]).ids)
    return sum(len(bert.tokenize(text)) + special_count <= max_length for text in texts) / len(texts)

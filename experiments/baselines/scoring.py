"""A baseline's predictions, scored by scikit-learn. It is an extra, so it is imported on use."""

from collections.abc import Callable

from ..papers.cells import Cell
from ..runner.records import Record
from ..runner.samples import SPLITS, sample

Predict = Callable[[list[str]], list]  # gives each text a label, or a list of labels


def all_labels(cell: Cell) -> list[str]:
    """The labels of all three splits, sorted."""
    return sorted({label for split in SPLITS for label in sample(cell, split).label_set()})


def scores(cell: Cell, split: str, predictions: list) -> dict[str, float]:
    from sklearn.metrics import accuracy_score, f1_score, precision_score
    from sklearn.preprocessing import MultiLabelBinarizer

    truth = sample(cell, split).labels
    if cell.options["multi_label"]:
        binarizer = MultiLabelBinarizer(classes=all_labels(cell))
        truth = binarizer.fit_transform(truth)
        predictions = binarizer.transform(predictions)
    return {
        "rows": len(truth),
        "accuracy": accuracy_score(truth, predictions),
        "macro_f1": f1_score(truth, predictions, average="macro", zero_division=0),
        "macro_precision": precision_score(truth, predictions, average="macro", zero_division=0),
        "micro_f1": f1_score(truth, predictions, average="micro", zero_division=0),
    }


def results(cell: Cell, predict: Predict) -> Record:
    """The scores on test and on dev, and the predictions on test, as a record holds them."""
    dev = scores(cell, "dev", predict(sample(cell, "dev").texts))
    predictions = predict(sample(cell, "test").texts)
    test = scores(cell, "test", predictions)
    return {**test, "dev_accuracy": dev["accuracy"], "dev_micro_f1": dev["micro_f1"], "predictions": predictions}

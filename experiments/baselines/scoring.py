"""The baselines are scored by scikit-learn."""

from typing import Any


def scores(truth: Any, chosen: Any) -> dict[str, float]:
    """Each is a label per text, or a 0/1 matrix."""
    from sklearn.metrics import accuracy_score, f1_score, precision_score

    return {
        "rows": len(truth),
        "accuracy": accuracy_score(truth, chosen),
        "macro_f1": f1_score(truth, chosen, average="macro", zero_division=0),
        "macro_precision": precision_score(truth, chosen, average="macro", zero_division=0),
        "micro_f1": f1_score(truth, chosen, average="micro", zero_division=0),
    }


def results(dev: dict[str, float], test: dict[str, float], predictions: list[Any]) -> dict[str, Any]:
    """As a record holds them."""
    return test | {f"dev_{name}": dev[name] for name in ("accuracy", "micro_f1")} | {"predictions": predictions}

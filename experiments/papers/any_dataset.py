"""Table 8's four forms, for a dataset that the paper does not have."""

import hashlib
import json
import math
from typing import Any

from .bert4tc import FORMS
from .cells import Cell, Line, Table

UPDATES, BATCH_SIZE, MAX_EPOCHS = 200, 24, 20


def forms_table(name: str, data: Any, scale: str) -> Table:
    """The paper's recipe, but for the epochs and the head's rate: with its own, a small file would stay at chance."""
    rows = len(data.train.texts[: Cell(name, scale=scale).cap("train")])
    epochs = min(max(math.ceil(UPDATES * BATCH_SIZE / rows), 3), MAX_EPOCHS)
    options: dict[str, Any] = {"epochs": epochs, "batch_size": BATCH_SIZE, "lr": 2e-5, "head_lr": 1e-3}
    options |= {"max_length": 512, "long": "head-tail"} | ({"multi_label": True} if data.multi_label else {})
    digest = hashlib.sha256(json.dumps([data.train, data.dev, data.test]).encode()).hexdigest()[:12]
    lines = [Line(title, Cell(name, {"aux": aux} | options, digest=digest)) for title, aux in FORMS.items()]
    return Table(f"BERT4TC's four forms on {name}", lines)

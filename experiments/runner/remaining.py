"""What each full-scale cell would cost, in tokens, for the manual's list of cells that have not been run.

python -m experiments.runner.remaining > experiments/results/tokens.json
"""

import json

from minibert import MinibertError

from ..papers import TABLES
from ..papers.cells import Cell
from ..report import descriptions
from . import estimate, samples


def whole_tokens(cell: Cell) -> float:
    """Where the local copy is a subset, scaled up to the paper's training rows."""
    data = samples.dataset(cell.dataset)
    factor = descriptions.BERT4TC[cell.dataset][-3] / len(data.train.texts) if data.is_subset else 1
    return factor * estimate.tokens(cell) + (whole_tokens(cell.corpus) if cell.corpus else 0)


def main() -> None:
    tokens = {}
    for name, table in TABLES.items():
        for line in table.lines:
            try:
                tokens[f"{name}/{line.cell.dataset}/{line.title}"] = int(round(whole_tokens(line.cell), -3))
            except MinibertError:
                continue
    print(json.dumps(tokens, indent=0))


if __name__ == "__main__":
    main()

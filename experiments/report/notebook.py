"""The tour as a Jupyter notebook. `make pages` writes it, so that docs/tour.md is the only source of both."""

import json
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "tour.md"
NOTEBOOK = ROOT / "notebooks" / "tour.ipynb"
CODE = re.compile(r"```python\n(.*?)```", re.DOTALL)
RELATIVE_LINK = re.compile(r"\]\((?!#|https?:)")


def notebook(page: str) -> str:
    """Each block of Python becomes a cell, and so does the prose between two blocks."""
    cells: list[dict[str, object]] = []
    for index, part in enumerate(CODE.split(page)):
        is_code = index % 2 == 1
        if is_code:
            cell: dict[str, object] = {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": []}
            cells.append({**cell, "source": _lines(part)})
        elif part.strip():
            prose = RELATIVE_LINK.sub("](../docs/", part)  # The page's links start from its own folder.
            cells.append({"cell_type": "markdown", "metadata": {}, "source": _lines(prose)})
    kernel = {"display_name": "Python 3", "language": "python", "name": "python3"}
    content = {"cells": cells, "metadata": {"kernelspec": kernel}, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(content, indent=1, ensure_ascii=False) + "\n"


def _lines(text: str) -> list[str]:
    return text.strip().splitlines(keepends=True)


def write() -> None:
    NOTEBOOK.write_text(notebook(PAGE.read_text(encoding="utf-8")), encoding="utf-8")

"""`make pages`: write the figures in experiments/results into the manual, and the tour into its notebook.

Each figure stands between <!-- figures: NAME --> and <!-- end -->, where NAME is a function of `figures.py`.
"""

import re
from pathlib import Path

from ..benchmark import report, tradeoff
from . import figures, findings, notebook

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"(<!-- figures: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def filled(page: str) -> str:
    """The page, with each block's figure written afresh."""

    def fill(block: re.Match[str]) -> str:
        start, name, end = block.groups()
        figure = getattr(figures, name)()
        return f"{start}{figure}\n{end}"

    return BLOCK.sub(fill, page)


if __name__ == "__main__":
    for path in pages():
        path.write_text(filled(path.read_text(encoding="utf-8")), encoding="utf-8")
    report.chart(figures.speed_records()[0], ROOT / "docs" / "benchmark.svg")
    tradeoff.chart(figures.docbert_models(), ROOT / "docs" / "tradeoff.svg")
    findings.draw(figures.measured, ROOT / "docs" / "findings")
    notebook.write()

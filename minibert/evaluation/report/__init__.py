"""An evaluation as one HTML page, which needs no network."""

from .answers import answer_sections
from .cases import Cases
from .labels import label_sections
from .numbers import number_sections
from .page import Report, Section, make_report, score_table

__all__ = [
    "Cases",
    "Report",
    "Section",
    "answer_sections",
    "label_sections",
    "make_report",
    "number_sections",
    "score_table",
]

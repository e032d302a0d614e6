"""Which labels are taken for which, with the texts behind each count."""

import bisect
from collections import Counter, defaultdict

import numpy as np

from ...data.pages import isolated
from .cases import OUTCOMES, Cases
from .page import Html, Section, label_cell, section, table, tag
from .quotations import Quoter

# These bound the page's size.
MAX_MATRIX_LABELS = 200
MAX_PAIRS = 500
MAX_TEXTS = 10_000
MAX_TEXTS_PER_CELL = 100

SMALL_MATRIX_LABELS = 8  # With more, the commonest confusions are hard to spot, and are listed too.
MAX_PRINTED_LABELS = 20  # A wider matrix fits no paper, and the list of confusions stands for it.

Cell = tuple[int, int]  # its row and its column
Cells = dict[Cell, list[int]]  # the cases in each cell of a table that has any


class Lists:
    """The lists that a section's counts open. A case is quoted once, however many lists it is in."""

    def __init__(self, cases: Cases, cells: Cells) -> None:
        self.cases = cases
        self.cells = cells
        self.limit = _texts_per_cell([len(each) for each in cells.values()])
        self.quoted: dict[int, int] = {}  # each case, with the number by which report.js finds it

    def button(self, cell: Cell, title: str, row_total: int, is_right: bool) -> Html:
        """A cell's count, shaded by its share of the row."""
        if cell not in self.cells:
            return Html("")
        count = len(self.cells[cell])
        shown = [self.quoted.setdefault(case, len(self.quoted)) for case in self.cells[cell][: self.limit]]
        title += f": {count:,}"
        if len(shown) < count:
            title += f", of which {len(shown):,} are shown"
        css_class = "right" if is_right else "wrong"
        style = f"--share: {count / row_total:.2f}"
        return tag("button", f"{count:,}", title=title, data_list=shown, class_=css_class, style=style)

    def section(self, hint: str, *tables: Html) -> Section:
        quoter = Quoter(self.cases.texts)
        items = tag("template", *(quoter.item(self.cases.quotation(case)) for case in self.quoted))
        heading = tag("header", tag("h3", id="list-title"), tag("button", "Close"))
        dialog = tag("dialog", tag("div", heading, tag("ol", tabindex=0, autofocus="")), aria_labelledby="list-title")
        how = f"Press a count to read its {self.cases.unit}s, up to {self.limit}. The arrow keys move between counts."
        return section(
            "Confusions", hint, tag("p", how, class_="hint on-screen"), *tables, dialog, items, quoter.stored()
        )


def _texts_per_cell(counts: list[int]) -> int:
    """The highest limit at which all the lists fit. What a short list does not need goes to the long ones."""
    limits = range(1, MAX_TEXTS_PER_CELL + 1)
    fitting = bisect.bisect(limits, MAX_TEXTS, key=lambda limit: np.minimum(counts, limit).sum())
    return max(1, fitting)


def confusion_matrix(cases: Cases) -> Section:
    cells: Cells = defaultdict(list)
    for case in np.argsort(-cases.certainty, kind="stable").tolist():
        (true,), (predicted,) = cases.true[case], cases.predicted[case]
        cells[true, predicted].append(case)
    lists = Lists(cases, cells)
    support = Counter(true for (true,) in cases.true)

    buttons: dict[Cell, Html] = defaultdict(Html)
    for true, predicted in cells:
        outcome = "rightly predicted" if true == predicted else f"predicted as {isolated(cases.names[predicted])}"
        title = f"{isolated(cases.names[true])}, {outcome}"
        buttons[true, predicted] = lists.button((true, predicted), title, support[true], is_right=true == predicted)

    mistakes = _mistakes_by_label(cells)
    labels = sorted(label for label, _ in mistakes.most_common(MAX_MATRIX_LABELS))
    names = [label_cell(cases.names[label]) for label in labels]
    rows = [[name, *(buttons[true, other] for other in labels)] for name, true in zip(names, labels, strict=True)]
    matrix = table(
        ["true \\ predicted", *names], rows, "matrix" if len(labels) <= MAX_PRINTED_LABELS else "matrix on-screen"
    )
    hint = "In the matrix, a row is a true label, and a column the predicted one."
    if len(labels) < len(mistakes):
        hint += f" It has the {len(labels)} labels with most mistakes, of {len(mistakes):,}."
    if len(labels) > MAX_PRINTED_LABELS:
        hint += " It is too wide to be printed."
    if len(labels) <= SMALL_MATRIX_LABELS or cases.is_right.all():
        return lists.section(hint, matrix)
    return lists.section(hint, _confused_pairs(cases.names, cells, buttons), matrix)


def _mistakes_by_label(cells: Cells) -> Counter[int]:
    """For every label in the matrix, the mistakes in its row and its column."""
    mistakes: Counter[int] = Counter()
    for (true, predicted), cell_cases in cells.items():
        wrong = 0 if true == predicted else len(cell_cases)
        mistakes[true] += wrong
        mistakes[predicted] += wrong
    return mistakes


def _confused_pairs(names: list[str], cells: Cells, buttons: dict[Cell, Html]) -> Html:
    """Two labels that are hard to tell apart are confused in both directions, so a pair is ranked by their sum."""
    totals: Counter[Cell] = Counter()
    for (true, predicted), cell_cases in cells.items():
        if true != predicted:
            totals[min(true, predicted), max(true, predicted)] += len(cell_cases)
    rows = []
    for (a, b), total in totals.most_common(MAX_PAIRS):
        pair = Html(tag("div", "A: ", label_cell(names[a])) + tag("div", "B: ", label_cell(names[b])))
        rows.append([pair, f"{total:,}", buttons[a, b], buttons[b, a]])
    title = f"the {len(rows):,} most confused pairs, of {len(totals):,}" if len(rows) < len(totals) else "confused pair"
    return table([title, "both ways", "A taken for B", "B taken for A"], rows, "pairs")


def confusions_per_label(cases: Cases) -> Section:
    """With several labels to a text, each label has its own true positives, false negatives and false positives."""
    cells: Cells = defaultdict(list)
    for case in range(len(cases.true)):
        for column, labels in enumerate(cases.outcomes(case).values()):
            for label in labels:
                cells[label, column].append(case)
    totals: Counter[int] = Counter()
    for (label, column), cell_cases in cells.items():
        totals[label] += len(cell_cases)
        # The surest come first, which for a missed label are the lowest scores.
        cell_cases.sort(key=lambda case: cases.scores[case].get(label, 0), reverse=OUTCOMES[column] != "missed")  # noqa: B023

    lists = Lists(cases, cells)
    rows = []
    for label in sorted(totals):
        row = [label_cell(cases.names[label])]
        for column, outcome in enumerate(OUTCOMES):
            title = f"{isolated(cases.names[label])}, {outcome}"
            row.append(lists.button((label, column), title, totals[label], is_right=outcome == "found"))
        rows.append(row)
    return lists.section("Each label is a yes or a no of its own.", table(["label", *OUTCOMES], rows))

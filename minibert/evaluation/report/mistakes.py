"""Which labels are taken for which, with the texts behind each count."""

import itertools
from collections import Counter, defaultdict

import numpy as np

from .cases import Cases
from .page import Html, Section, quotation, section, table, tag

# These bound the page's size.
MAX_MATRIX_LABELS = 200
MAX_TEXTS = 10_000
MAX_TEXTS_PER_CELL = 100
MAX_MISTAKES = 50

SMALL_MATRIX_LABELS = 8  # With more, the commonest confusions are hard to spot, and are listed too.
OUTCOMES = ("found", "missed", "wrongly given")
FOUND, MISSED, WRONGLY_GIVEN = range(len(OUTCOMES))

Cells = dict[tuple[int, int], list[int]]  # the cases in each cell of a table that has any, by its row and column


def confusion_matrix(cases: Cases) -> Section:
    cells: Cells = defaultdict(list)
    for case in np.argsort(-cases.certainty, kind="stable").tolist():
        (true,), (predicted,) = cases.true[case], cases.predicted[case]
        cells[true, predicted].append(case)
    mistakes = _mistakes_by_label(cells)
    labels = sorted(label for label, _ in mistakes.most_common(MAX_MATRIX_LABELS))

    support = Counter(true for (true,) in cases.true)
    limit = _texts_per_cell(cells)
    buttons = {}
    popovers = []
    for cell in itertools.product(labels, labels):
        if cell not in cells:
            continue
        true, predicted = cell
        outcome = "rightly predicted" if true == predicted else f"predicted as {cases.names[predicted]}"
        title = f"{cases.names[true]}, {outcome}"
        count = len(cells[cell])
        quoted = [quotation(f"score {cases.certainty[case]:.3f}", cases.text(case)) for case in cells[cell][:limit]]
        buttons[cell] = _button(cell, title, count, support[true], is_right=true == predicted)
        popovers.append(_popover(cell, title, count, quoted))

    header = ["true \\ predicted", *(tag("span", cases.names[label]) for label in labels)]
    rows = [[cases.names[true], *(buttons.get((true, predicted), "") for predicted in labels)] for true in labels]
    tables = [table(header, rows, "matrix")]
    confused = [(true, predicted) for true, predicted in cells if true != predicted and (true, predicted) in buttons]
    if confused and len(labels) > SMALL_MATRIX_LABELS:
        tables.insert(0, _commonest_confusions(cases.names, {cell: cells[cell] for cell in confused}))
    hint = f"A row is a true label, and a column the predicted one. Press a count to read its {cases.unit}s."
    if len(labels) < len(mistakes):
        hint += f" These are the {len(labels)} labels with most mistakes, of {len(mistakes):,}."
    return section("Confusions", hint, *tables, *popovers)


def _mistakes_by_label(cells: Cells) -> Counter[int]:
    """For every label in the matrix, the mistakes in its row and its column."""
    mistakes: Counter[int] = Counter()
    for (true, predicted), cell_cases in cells.items():
        wrong = 0 if true == predicted else len(cell_cases)
        mistakes[true] += wrong
        mistakes[predicted] += wrong
    return mistakes


def _commonest_confusions(names: list[str], confused: Cells) -> Html:
    counts = Counter({cell: len(cell_cases) for cell, cell_cases in confused.items()})
    rows = []
    for (true, predicted), count in counts.most_common(10):
        button = tag("button", count, popovertarget=_popover_id((true, predicted)))
        rows.append([names[true], names[predicted], button])
    return table(["true", "most often predicted as", "cases"], rows)


def confusions_per_label(cases: Cases) -> Section:
    """With several labels to a text, each label has its own true positives, false negatives and false positives."""
    cells: Cells = defaultdict(list)
    for case, (true, predicted) in enumerate(zip(cases.true, cases.predicted, strict=True)):
        for label in true:
            cells[label, FOUND if label in predicted else MISSED].append(case)
        for label in set(predicted) - set(true):
            cells[label, WRONGLY_GIVEN].append(case)

    totals = Counter(label for (label, _), cell_cases in cells.items() for _ in cell_cases)
    limit = _texts_per_cell(cells)
    buttons = {}
    popovers = []
    for cell in sorted(cells):
        label, outcome = cell
        title = f"{cases.names[label]}, {OUTCOMES[outcome]}"
        count = len(cells[cell])
        quoted = [quotation(cases.outcome(case), cases.text(case)) for case in cells[cell][:limit]]
        buttons[cell] = _button(cell, title, count, totals[label], is_right=outcome == FOUND)
        popovers.append(_popover(cell, title, count, quoted))

    columns = range(len(OUTCOMES))
    rows = [[cases.names[label], *(buttons.get((label, column), "") for column in columns)] for label in sorted(totals)]
    return section("Confusions", "Press a count to read its texts.", table(["label", *OUTCOMES], rows), *popovers)


def most_confident_mistakes(cases: Cases) -> Section:
    confidences = {case: _confidence_in_mistake(cases, case) for case in np.flatnonzero(~cases.is_right).tolist()}
    quoted = []
    for case in sorted(confidences, key=lambda case: -confidences[case])[:MAX_MISTAKES]:
        quoted.append(quotation(f"{cases.outcome(case)}; score {confidences[case]:.3f}", cases.text(case)))
    hint = "There are none."
    if quoted:
        count = f"{len(quoted):,} of {len(confidences):,}"
        hint = f"{count}. Where the model is this sure, it is often the label that is wrong."
    return section("The most confident mistakes", hint, tag("ol", *quoted))


def _confidence_in_mistake(cases: Cases, case: int) -> float:
    """How sure the model was of its worst yes or no."""
    true, predicted, scores = cases.true[case], cases.predicted[case], cases.scores[case]
    confidences = [scores[label] for label in predicted if label not in true]
    if cases.multi_label:  # The model has no score for a label that it lacks.
        confidences += [1 - scores[label] for label in true if label not in predicted and label < len(scores)]
    return max(confidences, default=0.0)


def _texts_per_cell(cells: Cells) -> int:
    even_share = MAX_TEXTS // max(1, len(cells))
    return max(1, min(MAX_TEXTS_PER_CELL, even_share))


def _button(cell: tuple[int, int], title: str, count: int, row_total: int, is_right: bool) -> Html:
    """A cell's count, shaded by its share of the row. It opens the cell's popover."""
    css_class = "right" if is_right else "wrong"
    style = f"--share: {count / row_total:.2f}"
    return tag("button", f"{count:,}", popovertarget=_popover_id(cell), title=title, class_=css_class, style=style)


def _popover(cell: tuple[int, int], title: str, count: int, quoted: list[Html]) -> Html:
    heading = f"{title}: {count:,}"
    if len(quoted) < count:
        heading += f", of which {len(quoted):,} are shown"
    close = tag("button", "Close", popovertarget=_popover_id(cell), popovertargetaction="hide")
    header = tag("header", tag("h3", heading), close)
    return tag("div", header, tag("ol", *quoted), id=_popover_id(cell), popover="")


def _popover_id(cell: tuple[int, int]) -> str:
    row, column = cell
    return f"c{row}-{column}"

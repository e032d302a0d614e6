"""Which labels are taken for which, with the texts behind each count."""

from collections import Counter, defaultdict

import numpy as np

from .cases import Cases
from .markup import Html, quotations, section, table, tag

MAX_LABELS = 200  # in the matrix
MAX_TEXTS, MAX_PER_CELL = 10_000, 100  # which bound the page's size
MISTAKES = 50


def matrix(cases: Cases) -> Html:
    cells = defaultdict(list)
    for case in np.argsort(-cases.certainty, kind="stable").tolist():
        cells[cases.true[case][0], cases.chosen[case][0]].append(case)
    trouble: Counter = Counter()
    for (true, chosen), found in cells.items():
        trouble.update({true: len(found) * (true != chosen), chosen: len(found) * (true != chosen)})
    labels, totals = sorted(label for label, _ in trouble.most_common(MAX_LABELS)), Counter(cases.true)
    room, lists = _room(len(cells)), []

    def cell(true: int, chosen: int) -> Html | str:
        if not (found := cells.get((true, chosen))):
            return ""
        names = cases.names[true], cases.names[chosen]
        title = f"{names[0]}, rightly predicted" if true == chosen else f"{names[0]}, predicted as {names[1]}"
        quoted = [(f"score {cases.certainty[case]:.3f}", cases.text(case)) for case in found[:room]]
        button, opened = _count(f"c{true}-{chosen}", title, len(found), quoted, true == chosen, totals[(true,)])
        lists.append(opened)
        return button

    rows = [[cases.names[true], *(cell(true, chosen) for chosen in labels)] for true in labels]
    grid = table(["true \\ predicted", *(tag("span", cases.names[label]) for label in labels)], rows, "matrix")
    hint = f"A row is a true label, and a column the predicted one. Press a count to read its {cases.unit}s."
    hint += f" These are the {len(labels)} labels with most mistakes, of {len(trouble):,}." * (
        len(trouble) > len(labels)
    )
    wrong = sorted(
        (pair for pair in cells if pair[0] != pair[1] and {*pair} <= {*labels}), key=lambda p: -len(cells[p])
    )
    commonest = [
        [cases.names[a], cases.names[b], tag("button", len(cells[a, b]), popovertarget=f"c{a}-{b}")]
        for a, b in wrong[:10]
    ]
    summary = [table(["true", "most often predicted as", "cases"], commonest)] if len(labels) > 8 and wrong else []
    return section("Confusions", hint, *summary, grid, *lists)


def per_label(cases: Cases) -> Html:
    """With several labels to a text, each label has its own yes and no."""
    cells = defaultdict(list)
    for case, (true, chosen) in enumerate(zip(cases.true, cases.chosen, strict=True)):
        for label in {*true, *chosen}:
            cells[label, "missed" if label not in chosen else "found" if label in true else "wrongly given"].append(
                case
            )
    outcomes, room, rows, lists = ("found", "missed", "wrongly given"), _room(len(cells)), [], []
    for label in sorted({label for label, _ in cells}):
        row, total = [cases.names[label]], sum(len(cells.get((label, outcome), ())) for outcome in outcomes)
        for number, outcome in enumerate(outcomes):
            found = cells.get((label, outcome), [])
            quoted = [(_outcome(cases, case), cases.text(case)) for case in found[:room]]
            button, opened = _count(f"c{label}-{number}", f"{row[0]}, {outcome}", len(found), quoted, not number, total)
            row.append(button if found else "")
            lists += [opened] * bool(found)
        rows.append(row)
    return section("Confusions", "Press a count to read its texts.", table(["label", *outcomes], rows), *lists)


def surest_mistakes(cases: Cases) -> Html:
    def sureness(case: int) -> float:
        """Of the model's worst yes or no. It has no score for a label that it lacks."""
        true, chosen, scores = cases.true[case], cases.chosen[case], cases.scores[case]
        missed = [1 - scores[label] for label in true if label not in chosen and label < len(scores)]
        return max([0.0, *(scores[label] for label in chosen if label not in true), *missed * cases.multi_label])

    wrong = sorted(np.flatnonzero(~cases.is_right).tolist(), key=sureness, reverse=True)
    quoted = [(f"{_outcome(cases, case)}; score {sureness(case):.3f}", cases.text(case)) for case in wrong[:MISTAKES]]
    hint = f"{len(quoted):,} of {len(wrong):,}. Where the model is this sure, it is often the label that is wrong."
    return section("The most confident mistakes", hint if wrong else "There are none.", quotations(quoted))


def _outcome(cases: Cases, case: int) -> str:
    return f"labelled {cases.named(cases.true[case])}; predicted {cases.named(cases.chosen[case])}"


def _room(cells: int) -> int:
    return max(1, min(MAX_PER_CELL, MAX_TEXTS // max(1, cells)))


def _count(key: str, title: str, count: int, quoted: list, is_right: bool, total: int) -> tuple[Html, Html]:
    """A button, and the list that it opens."""
    look = {"class_": "right" if is_right else "wrong", "style": f"--share: {count / max(1, total):.2f}"}
    button = tag("button", f"{count:,}", popovertarget=key, title=title, **look)
    close = tag("button", "Close", popovertarget=key, popovertargetaction="hide")
    heading = f"{title}: {count:,}" + f", of which {len(quoted):,} are shown" * (len(quoted) < count)
    return button, tag("div", tag("header", tag("h3", heading), close), quotations(quoted), id=key, popover="")

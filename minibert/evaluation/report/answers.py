"""A question answerer's report: its scores, and the wrong answers that it was surest of."""

import numpy as np

from ...data.pages import isolated
from ...data.predictions import Record
from ...data.rows import Text
from ...tasks.answering import Judged
from ...tasks.intervals import share_interval
from .page import INTERVAL_HINT, Section, section, table
from .quotations import Quotation, mistakes_section


def answer_sections(texts: list[Text], judged: list[Judged]) -> list[Section]:
    return [_overall(judged), _surest_mistakes(texts, judged)]


def _overall(judged: list[Judged]) -> Section:
    groups = {"in all": judged}
    answerable = [each for each in judged if each.right]
    if 0 < len(answerable) < len(judged):
        groups["with an answer"] = answerable
        groups["with none"] = [each for each in judged if not each.right]
    tables = []
    for title, group in groups.items():
        exact_match = _with_interval([each.exact_match for each in group])
        f1 = _with_interval([each.f1 for each in group])
        header = [f"{len(group):,} {title}", "value", "95% interval"]
        tables.append(table(header, [["exact match", *exact_match], ["F1", *f1]]))
    return section("Scores", f"F1 gives credit for some of the right words. {INTERVAL_HINT}", *tables)


def _with_interval(scores: list[float]) -> list[str]:
    mean = float(np.mean(scores))
    low, high = share_interval(mean, len(scores))
    return [f"{mean:.3f}", f"{low:.3f} to {high:.3f}"]


def _surest_mistakes(texts: list[Text], judged: list[Judged]) -> Section:
    def quote(row: int) -> Quotation:
        text, start, end, score = judged[row].answer
        right = " or ".join(map(_quoted, dict.fromkeys(judged[row].right))) or _quoted("")
        caption = f"labelled {right}; predicted {_quoted(text)}, with probability {score:.3f}"
        return Quotation(row, caption, (start, end) if text else None)

    def describe(row: int) -> Record:
        answer, right, _, f1 = judged[row]
        return {
            "question": texts[row][0],
            "answer": " | ".join(dict.fromkeys(right)),
            "predicted": answer.text,
            "score": round(answer.score, 4),
            "f1": round(f1, 4),
            "context": texts[row][1],
        }

    wrong = [row for row, each in enumerate(judged) if not each.exact_match]
    wrong.sort(key=lambda row: (judged[row].f1 > 0, -judged[row].answer.score))
    hint = "These answers match no right one. Those with no right word come first, the surest at the top."
    return mistakes_section("Mistakes", hint, texts, wrong, quote, describe)


def _quoted(answer: str) -> str:
    return f"“{isolated(answer)}”" if answer else "no answer"

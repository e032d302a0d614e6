"""A question answerer's report: its scores, and the wrong answers that it was surest of."""

import numpy as np

from ...data.pages import shorten
from ...tasks.answering import Judged
from ...tasks.intervals import share_interval
from .mistakes import MAX_MISTAKES
from .page import MAX_QUOTED_CHARACTERS, Html, Section, section, table, tag

AROUND = 150  # characters of the context, on each side of a wrong answer


def answer_sections(texts: list[tuple[str, str]], judged: list[Judged]) -> list[Section]:
    return [_overall(judged), _surest_mistakes(texts, judged)]


def _overall(judged: list[Judged]) -> Section:
    groups = {"all": judged}
    answerable = [each for each in judged if each.right]
    if 0 < len(answerable) < len(judged):
        groups["with an answer"] = answerable
        groups["with none"] = [each for each in judged if not each.right]
    rows = []
    for title, group in groups.items():
        exact_match = _with_interval([each.exact_match for each in group])
        f1 = _with_interval([each.f1 for each in group])
        rows.append([title, f"{len(group):,}", *exact_match, *f1])
    header = ["questions", "rows", "exact match", "95% interval", "F1", "95% interval"]
    hint = "F1 gives credit for some of the right words. An interval covers the luck of which rows were drawn."
    return section("Scores", hint, table(header, rows))


def _with_interval(scores: list[float]) -> list[str]:
    mean = float(np.mean(scores))
    low, high = share_interval(mean, len(scores))
    return [f"{mean:.3f}", f"{low:.3f} to {high:.3f}"]


def _surest_mistakes(texts: list[tuple[str, str]], judged: list[Judged]) -> Section:
    wrong = [row for row, each in enumerate(judged) if not each.exact_match]
    wrong.sort(key=lambda row: (judged[row].f1 > 0, -judged[row].answer.score))
    shown = [_mistake(*texts[row], judged[row]) for row in wrong[:MAX_MISTAKES]]
    hint = f"{len(wrong):,} answers match no right one. Those with no right word come first, the surest at the top."
    return section("Mistakes", hint, tag("ol", *shown))


def _mistake(question: str, context: str, judged: Judged) -> Html:
    text, start, end, score = judged.answer
    right = " or ".join(map(_quoted, dict.fromkeys(judged.right))) or _quoted("")
    caption = f"labelled {right}; predicted {_quoted(text)}, with probability {score:.3f}"
    if text:
        before = ("…" if start > AROUND else "") + context[max(0, start - AROUND) : start]
        after = context[end : end + AROUND] + ("…" if end + AROUND < len(context) else "")
        excerpt = tag("p", before, tag("mark", _short(text)), after, dir="auto")
    else:
        excerpt = tag("p", _short(context), dir="auto")
    return tag("li", tag("p", tag("b", _short(question)), dir="auto"), tag("small", caption), excerpt)


def _quoted(answer: str) -> str:
    return f"“{_short(answer)}”" if answer else "no answer"


def _short(text: str) -> str:
    return shorten(text, MAX_QUOTED_CHARACTERS)

"""Extractive question answering: the answer is a span of the context, as in SQuAD (section 4.2 of BERT's paper).

Each token gets two logits, for being the answer's start and for being its end. A window that does not hold the
answer is taught to point both at its first token, [CLS]. That is also how a model says that there is no answer.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ..checkpoint.config import Head
from ..checkpoint.reading import Checkpoint
from ..data.questions import Span, as_answered
from ..data.rows import Split
from ..errors import MinibertError, argument, warn
from ..fast.acceleration import Hints
from ..inference import run_by_token
from ..model.batch import Batch
from ..model.config import Config
from ..model.heads import FineTunedModel, TaggerModel
from ..runtime import Runtime
from ..text.inputs import CONTEXT_WINDOWS, InputFormat, Inputs
from ..text.question_inputs import QuestionInputs, Window
from ..text.tokenizer import Tokenizer
from ..training.examples import Example
from ..training.options import choice, count
from .answer_metrics import exact_match, word_f1
from .options import METRIC_HELP, FitOptions
from .task import Objective, Scores, Task
from .tokenized import Targets, TokenizedSplit, Truth

NOWHERE = 0  # the place of [CLS]
USUAL_LENGTH = 384  # Most published models were trained on such windows, and miss answers that lie further in.
USUAL_ANSWER_TOKENS = 30  # the most that Google's code allows
POOR_F1 = 0.1  # About this much is scored by picking words of the context at random.


@dataclass(frozen=True, kw_only=True)
class AnswererOptions(FitOptions):
    max_length: int | None = count(None, "Tokens in a window, with its question; by default 384")
    metric: str | None = choice(None, ("f1", "exact_match"), METRIC_HELP)

    def input_format(self) -> InputFormat:
        return InputFormat(long=CONTEXT_WINDOWS)

    def usual_length(self, limit: int) -> int:
        return min(limit, USUAL_LENGTH)


class Answer(NamedTuple):
    """`text` is always `context[start:end]`. If the model gives no answer, it is empty, and both offsets are 0."""

    text: str
    start: int
    end: int
    score: float  # the probability of this start and this end; or that there is no answer


class Choice(NamedTuple):
    """An answer, and why it was chosen."""

    answer: Answer
    logit: float  # the sum of its start's and its end's
    window: int  # the number of the one that it was read from


@dataclass(frozen=True)
class Answering(Task):
    """Its logits are [tokens, 2], with one window's tokens after another's."""

    kind = "answer"
    usual_metric = "f1"
    answer_name = "logits"
    script = "answers"
    answer_scale = 10.0
    is_per_token = True

    may_abstain: bool | None = False  # whether it was trained to give no answer; None if its folder does not say
    max_answer_tokens: int = USUAL_ANSWER_TOKENS

    def __post_init__(self) -> None:
        if self.may_abstain not in (True, False, None) or self.max_answer_tokens < 1:
            raise ValueError("may_abstain must be true or false, and max_answer_tokens at least 1")

    @property
    def names(self) -> list[str]:
        return ["start", "end"]

    def build(self, config: Config, pooling: str) -> TaggerModel:
        return TaggerModel(config, 2)

    def as_split(self, texts: Any, labels: Any) -> Split:
        return as_answered(texts, labels)

    def tokenize(self, texts: Sequence[tuple[str, str]], form: InputFormat, tokenizer: Tokenizer) -> QuestionInputs:
        return QuestionInputs(texts, form, tokenizer)

    def encode(self, labels: Sequence[list[Span]], split: str) -> Targets:
        """The offsets of each right answer, one after another. A question that has no answer has none."""
        rows = [tuple(offset for span in spans for offset in span) for spans in labels]
        return Targets(rows, [True] * len(rows), self.names, unseen=[])

    def objective(self, split: TokenizedSplit) -> "SpanCrossEntropy":
        return SpanCrossEntropy(self, split)

    def run(
        self, network: FineTunedModel, runtime: Runtime, hints: Hints | None, inputs: Inputs, rows: list[int]
    ) -> np.ndarray:
        by_window = run_by_token(network, runtime, hints, (tokens for row in rows for tokens in inputs.sequences(row)))
        return np.concatenate(by_window) if by_window else np.zeros((0, 2), np.float32)

    def answer(self, logits: Tensor) -> Tensor:
        """An exported graph gives the logits themselves, since a span is chosen among all of a context's windows."""
        return logits

    def choices(self, inputs: Inputs, rows: Iterable[int], logits: np.ndarray) -> Iterator[Choice]:
        """The answer to each of the rows that gave these logits."""
        assert isinstance(inputs, QuestionInputs)
        for row, windows in with_logits(inputs, rows, logits):
            yield self._choose(inputs.contexts[row], windows)

    def _choose(self, context: str, windows: list[tuple[Window, np.ndarray]]) -> Choice:
        spans, abstentions = [], []
        for number, (window, logits) in enumerate(windows):  # logits: [length, 2]
            probabilities = torch.from_numpy(logits).softmax(dim=0).numpy()
            nothing = Answer("", 0, 0, float(probabilities[NOWHERE].prod()))
            abstentions.append(Choice(nothing, float(logits[NOWHERE].sum()), number))
            if places := best_span(window, logits, self.max_answer_tokens):
                first, last = places
                start = int(window.offsets[first - window.first, 0])
                end = int(window.offsets[last - window.first, 1])
                answer = Answer(context[start:end], start, end, float(probabilities[first, 0] * probabilities[last, 1]))
                spans.append(Choice(answer, float(logits[first, 0] + logits[last, 1]), number))

        # Most windows of a long context lack the answer, so the one that is least sure of that speaks for them all.
        abstention = min(abstentions, key=lambda choice: choice.logit)
        if self.may_abstain or not spans:  # A blank context has no span.
            spans.append(abstention)
        return max(spans, key=lambda choice: choice.logit)

    def evaluate(self, blocks: Iterable[np.ndarray], truth: Truth) -> Scores:
        judged = self.judge(np.concatenate(list(blocks)), truth)
        return {
            "rows": len(judged),
            "exact_match": float(np.average([each.exact_match for each in judged], weights=truth.weights)),
            "f1": float(np.average([each.f1 for each in judged], weights=truth.weights)),
        }

    def judge(self, logits: np.ndarray, truth: Truth) -> list["Judged"]:
        """Each row's answer beside the right ones."""
        assert truth.split and isinstance(truth.split.inputs, QuestionInputs)
        inputs, rows = truth.split.inputs, truth.split.indices.tolist()
        judged = []
        for row, target, chosen in zip(rows, truth.rows, self.choices(inputs, rows, logits), strict=True):
            right = [inputs.contexts[row][start:end] for start, end in zip(target[::2], target[1::2], strict=True)]
            text = chosen.answer.text
            judged.append(Judged(chosen.answer, right, exact_match(text, right), word_f1(text, right)))
        return judged

    def warn_if_poor(self, scores: Scores, truth: Truth) -> None:
        unanswerable = np.average([not target for target in truth.rows], weights=truth.weights)
        if unanswerable and not self.may_abstain:
            warn(
                f"{unanswerable:.0%} of the questions have no answer, but this model always gives one: "
                "train it on some that have none"
            )
        elif scores["f1"] < unanswerable + POOR_F1 * (1 - unanswerable):
            remedy = (
                f"try more rows, more {argument('epochs')}, or a {argument('model')} that answers questions already"
            )
            finding = "does little better than never answering" if unanswerable else "finds hardly any of the answers"
            warn(f"the model {finding} (F1 is {scores['f1']:.3f}): {remedy}")

    def resembles(self, labels: Any) -> bool:
        """A start and an end mean the same in any data."""
        return True

    def describe_kept(self) -> str:
        return ", but it may forget kinds of question that these rows lack, and no dev score will show that"

    def settings(self) -> dict[str, Any]:
        return {"answers": {"may_abstain": self.may_abstain, "max_answer_tokens": self.max_answer_tokens}}

    def serving_settings(self) -> dict[str, object]:
        return super().serving_settings() | self.settings()["answers"]


class Judged(NamedTuple):
    answer: Answer
    right: list[str]  # Any of these will do. It is empty if the question has no answer.
    exact_match: bool
    f1: float


def with_logits(
    inputs: QuestionInputs, rows: Iterable[int], logits: np.ndarray
) -> Iterator[tuple[int, list[tuple[Window, np.ndarray]]]]:
    """Each row, and each of its windows with its own share of the logits."""
    end = 0
    for row in rows:
        windows = []
        for window in inputs.windows(row):
            start, end = end, end + len(window.tokens.ids)
            windows.append((window, logits[start:end]))
        yield row, windows


def best_span(window: Window, logits: np.ndarray, max_tokens: int) -> tuple[int, int] | None:  # logits: [length, 2]
    """The places of the first and the last token of the best span in the context, or None if it has no characters."""
    places = window.places()  # [pieces]
    if len(places) == 0:
        return None
    max_tokens = min(max_tokens, len(logits))
    allowed = np.full((len(logits) + max_tokens - 1, 2), -np.inf, np.float32)  # with room for the last start's ends
    allowed[places] = logits[places]
    ends = sliding_window_view(allowed[:, 1], max_tokens)  # [length, max_tokens] the ends that each start may have
    totals = allowed[: len(logits), :1] + ends
    first, further = divmod(int(totals.argmax()), max_tokens)
    return first, first + further


class SpanCrossEntropy(Objective[Answering]):
    """The cross-entropy of the start and of the end, each among a window's tokens. An example is one window."""

    @property
    def inputs(self) -> QuestionInputs:
        assert isinstance(self.split.inputs, QuestionInputs)
        return self.split.inputs

    def for_training(self, options: AnswererOptions) -> "SpanCrossEntropy":
        """The model may give any kind of answer that it is trained on: none, or one as long as the longest."""
        if not any(self.split.truth().rows):
            raise MinibertError("none of the training questions has an answer, so there is nothing to learn")
        longest = max(last - first + 1 for _, _, (first, last) in self._examples)
        may_abstain = bool(self.task.may_abstain) or () in self.split.truth().rows
        task = Answering(may_abstain, max(self.task.max_answer_tokens, longest))
        return SpanCrossEntropy(task, self.split)

    def describe(self) -> str:
        targets = self.split.truth().rows
        line = f"answers: {len(targets) - targets.count(()):,}, in {self.size:,} windows"
        if () in targets:
            line += f"; {targets.count(()):,} questions have none, so the model may give none"
        return line

    @property
    def size(self) -> int:
        return len(self._examples)

    def epoch(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(self.size)

    def example(self, key: int, rng: np.random.Generator) -> Example:
        row, number, places = self._examples[key]
        return Example([self.inputs.window(row, number).tokens], (places, self.split.weights[row]))

    def target(self, encoded: tuple[int, ...]) -> tuple[Span, float]:
        """The first of the right answers, or an empty span."""
        return (encoded[0], encoded[1]) if encoded else (0, 0), 1.0

    def row_losses(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """`outputs` is [windows, longest, 2], and `targets` is [windows, 2]. The classes are the tokens."""
        return F.cross_entropy(outputs, targets, reduction="none").mean(dim=1) * weights

    def loss(self, model: nn.Module, examples: list[Example]) -> Tensor:
        batch = Batch.pack([example.sequences[0] for example in examples])
        logits = model(batch.to(next(model.parameters()).device))  # [tokens, 2]
        targets, weights = zip(*(example.target for example in examples), strict=True)
        return self._mean_loss(logits.split(batch.lengths), targets, weights)

    def dev_loss(self, dev: TokenizedSplit, outputs: np.ndarray) -> float:
        assert isinstance(dev.inputs, QuestionInputs)
        logits, targets, weights = [], [], []
        for row, windows in with_logits(dev.inputs, dev.indices.tolist(), outputs):
            logits += [torch.from_numpy(own_logits) for _, own_logits in windows]
            span, weight = self._weighted_target(dev, row)
            targets += answer_places([window for window, _ in windows], span)
            weights += [weight] * len(windows)
        return float(self._mean_loss(logits, targets, weights))

    def _mean_loss(self, logits: Sequence[Tensor], targets: Sequence, weights: Sequence) -> Tensor:
        padded = pad_sequence(list(logits), batch_first=True, padding_value=-torch.inf)  # Padding gets no probability.
        return self.row_losses_from_host(padded, targets, weights).mean()

    @cached_property
    def _examples(self) -> list[tuple[int, int, tuple[int, int]]]:
        """For each window: its row, its number in that row, and the places of the answer's start and end in it."""
        examples = []
        for row in self.split.indices.tolist():
            span, _ = self._weighted_target(self.split, row)
            by_window = answer_places(self.inputs.windows(row), span)
            examples += [(row, number, places) for number, places in enumerate(by_window)]
        return examples


def answer_places(windows: list[Window], span: Span) -> list[tuple[int, int]]:
    """For each window, the places of the first and the last token of the answer.

    A window that holds less of the answer than another has no answer. So one that is too long for any window is
    learned as far as it fits.
    """
    held = [window.places_within(*span) for window in windows]
    most = max(1, *map(len, held))
    return [(int(places[0]), int(places[-1])) if len(places) == most else (NOWHERE, NOWHERE) for places in held]


def new_task(options: AnswererOptions, texts: Any, labels: Any, kept: Answering | None) -> tuple[Answering, Split]:
    return kept or Answering(), as_answered(texts, labels)


def saved_task(checkpoint: Checkpoint, head: Head, form: InputFormat) -> Answering:
    return Answering(**checkpoint.minibert_section.get("answers", {"may_abstain": None}))

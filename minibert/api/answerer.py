"""`QuestionAnswerer`: fine-tune BERT to find the answer to a question in a text, as in SQuAD."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.arrays import as_texts
from ..data.pages import Page
from ..data.questions import each_question
from ..evaluation.report import Section, answer_sections
from ..fast.acceleration import Hints
from ..finetuning.models import FittedModel
from ..study.decision import describe_answer
from ..study.reading import Reading
from ..tasks.answering import USUAL_LENGTH, Answer, Answering, Choice
from ..tasks.task import Scores
from ..tasks.tokenized import Truth
from ..text.coverage import checked_chunks
from ..text.inputs import CONTEXT_WINDOWS, InputFormat, Inputs
from .estimator import Estimator
from .holder import text_or_pair

# A model that was trained to give no answer gives none to some of these. Any other hardly thinks of it.
UNANSWERABLE = [
    ("How tall is it?", "Ada lives in London with her two cats."),
    ("When was it built?", "Bread is made from flour, water and salt."),
    ("Where did he die?", "Seven is a prime number, and eight is not."),
    ("Who won?", "The meeting was moved to Tuesday, because the room was cold."),
]
SURE = 0.5


class Answers(list[Answer]):
    """NumPy takes each as one item, and not as four strings. scikit-learn joins its folds' answers that way."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.fromiter(self, object, len(self))


class QuestionAnswerer(Estimator[Answering], kind="answer"):
    """Fine-tunes BERT to find a question's answer in a context of any length. `score` is SQuAD's F1, from 0 to 1.

    A text is (question, context). Its target is the answer's span of the context, (start, end) in characters; or None
    if the context has no answer; or a list of spans that are all right, of which the first is learned.

    >>> answerer = QuestionAnswerer("bert-tiny").fit([("Who left?", "Ada left early."), ...], [(0, 3), ...])
    >>> QuestionAnswerer.load("deepset/bert-base-cased-squad2").predict([("Who stayed?", "Grace stayed on.")])

    Attributes
    ----------
    recipe_ : the epochs and rates that training used, whether given or chosen
    history_ : for each epoch, its loss, dev score, tokens and seconds
    updates_ : after `fit`, for each update, its loss, rate and gradient norm
    dev_rows_ : after `fit`, the indices of the rows that were cut off as dev
    dev_scores_, test_scores_ : the chosen epoch's scores on dev and on test; or None
    network : the plain `nn.Module`, which gives each token a logit for the answer's start and one for its end

    Parameters
    ----------
    """

    def predict(self, texts: Any) -> list[Answer]:
        """For each (question, context), an answer with `text`, `start`, `end` and `score`, which is its probability.

        `text` is `context[start:end]`. A model that was trained on questions with no answer may leave it empty.
        """
        return Answers(self.stream(as_texts(texts)))

    def stream(self, texts: Iterable[Any]) -> Iterator[Answer]:
        """The answer to each (question, context), in order. It reads a few thousand ahead."""
        model = self._model
        hints = self._hints or Hints()
        for chunk in checked_chunks(model.tokenizer, each_question(texts)):
            for choice in self._choices(model, model.inputs(chunk), hints):
                yield choice.answer

    def inspect(self, text: str, pair: str | None = None, *, layers: Iterable[int] | None = None) -> Page:
        """An interactive page of the answer and every head's attention, for the question `text` and the context `pair`.

        It holds the `layers` listed; by default, as many heads as fit in 10 MB. Of windows, it shows the answer's.
        """
        checked = text_or_pair(text, pair)
        inputs = self._studied([checked])
        [choice] = self._choices(self._model, inputs, self._hints)
        reading = Reading(inputs, checked)
        reading.titles = ["Question", "Context"]
        reading.shown = choice.window
        return self._page(reading, layers, describe_answer(choice.answer, checked[1]))

    def _studied(self, texts: list[Any]) -> Inputs:
        return super()._studied(list(each_question(texts)))

    def _sections(
        self, task: Answering, texts: list, truth: Truth, logits: np.ndarray, scores: Scores
    ) -> list[Section]:
        return answer_sections(texts, task.judge(logits, truth))

    def _choices(self, model: FittedModel[Answering], inputs: Inputs, hints: Hints | None) -> Iterator[Choice]:
        rows = np.arange(len(inputs))
        return model.task.choices(inputs, rows.tolist(), model.outputs(inputs, rows, self._runtime(), hints))

    def _adopt(self, model: FittedModel[Answering]) -> None:
        super()._adopt(model)
        # A folder that `transformers` saved does not say how its model was trained.
        if model.form.pairs is None:
            form = InputFormat(min(model.form.max_length, USUAL_LENGTH), long=CONTEXT_WINDOWS, pairs=True)
            model = replace(model, form=form)
        if model.task.may_abstain is None:
            model = replace(model, task=replace(model.task, may_abstain=self._has_learned_to_abstain(model)))
        self._fitted = model

    def _has_learned_to_abstain(self, model: FittedModel[Answering]) -> bool:
        allowed = replace(model, task=replace(model.task, may_abstain=True))
        answers = [choice.answer for choice in self._choices(allowed, allowed.inputs(UNANSWERABLE), self._hints)]
        return any(not answer.text and answer.score > SURE for answer in answers)

"""`Tagger`: fine-tune BERT to give each word a tag, such as its part of speech or its place in a name."""

import inspect
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from ..data.arrays import as_list, as_sentences, as_tagged, as_words
from ..data.pages import Page
from ..data.tables import Split
from ..errors import MinibertError, some
from ..fast.acceleration import Hints
from ..finetuning.predictor import Predictor
from ..tasks.entities import spans
from ..tasks.options import TaggerOptions
from ..tasks.tagging import Tagging
from ..text.sequences import Tokens
from ..text.store import chunks
from ..text.word_inputs import word_spans
from ..training.folder import RunFolder
from ..training.options import describe
from .fine_tuned import FineTuned


class Entity(NamedTuple):
    text: str
    label: str
    start: int  # characters into the text
    end: int
    score: float  # the mean probability of its words' tags


class Tagged(NamedTuple):
    words: list[str]
    tags: list[Any]
    scores: np.ndarray  # [words, tags], in the order of `classes_`
    entities: list[Entity] | None  # None if the model's tags mark none


@dataclass(kw_only=True, eq=False, repr=False)
class Tagger(TaggerOptions, FineTuned[Tagging]):
    """Fine-tunes BERT to tag words. A text is a list of words, of any length, and each word gets exactly one tag.

    >>> tagger = Tagger("bert-tiny", lr=5e-4).fit([["Ada", "was", "here"], ...], [["B-PER", "O", "O"], ...])
    >>> tagger.predict([["Where", "is", "Ada", "?"]])
    >>> Tagger.load("dslim/bert-base-NER").entities("Ada Lovelace lived in London.")

    Attributes
    ----------
    classes_ : the tags, in the order of `predict_proba`'s columns
    recipe_ : the epochs, rates and way of reading that training used, whether given or chosen
    history_ : for each epoch, its loss, dev score, tokens and seconds
    updates_ : after `fit`, for each update, its loss, rate and gradient norm
    dev_rows_ : after `fit`, the indices of the rows that were cut off as dev
    dev_scores_, test_scores_ : the chosen epoch's overall scores on dev, and all its scores on test; or None
    network : the plain `nn.Module`

    Parameters
    ----------
    """

    _kind = "tag"

    def predict(self, texts: Any) -> list[list[Any]]:
        """For each list of words, a list of as many tags."""
        return [each.tags for each in self.stream(as_sentences(texts))]

    def predict_proba(self, texts: Any) -> list[np.ndarray]:
        """For each list of words, an array [words, tags] in the order of `classes_`."""
        return [each.scores for each in self.stream(as_sentences(texts))]

    def entities(self, text: str | list[str]) -> list[Entity]:
        """Each has `text`, `label`, `start`, `end` and `score`. Offsets in a list of words count a space between."""
        if not (task := self._parts.task).has_entities:
            raise MinibertError(f"this model's tags ({some(task.names)}) mark no entities: use predict or stream")
        [tagged] = self.stream([text])
        return tagged.entities or []

    def stream(self, texts: Iterable[Any]) -> Iterator[Tagged]:
        """(words, tags, scores, entities) for each text in order. It reads a few thousand ahead.

        A text is a list of words, or a string, which is split as BERT splits it: a punctuation mark is a word too.
        """
        parts, hints = self._parts, self._hints or Hints()
        given = texts if isinstance(texts, Iterator) else as_list(texts, "texts")
        for chunk in chunks(text if isinstance(text, str) else as_words(text, n) for n, text in enumerate(given)):
            located = [self._locate(text) for text in chunk]
            inputs = parts.inputs([[text[start:end] for start, end in places] for text, places in located])
            outputs = parts.outputs(inputs, np.arange(len(chunk)), self._runtime(), hints)
            scores = np.split(parts.task.answer(torch.from_numpy(outputs).double()).numpy(), inputs.first_words[1:-1])
            yield from (self._tagged(*each, own) for each, own in zip(located, scores, strict=True))

    def inspect(self, text: Any, pair: str | None = None, *, layers: Iterable[int] | None = None) -> Page:
        """An interactive page of every head's attention, for a string or a list of words. It shows the first window."""
        if pair is not None:
            raise MinibertError("a tagger reads one text, and not a pair")
        return super().inspect(text if isinstance(text, str) else " ".join(as_words(text, 0)), layers=layers)

    def _locate(self, text: str | list[str]) -> tuple[str, list[tuple[int, int]]]:
        """One string, and the characters of each of its words."""
        if isinstance(text, str):
            return text, word_spans(self._predictor.tokenizer, text)
        starts = itertools.accumulate((len(word) + 1 for word in text), initial=0)
        return " ".join(text), [(start, end - 1) for start, end in itertools.pairwise(starts)]

    def _tagged(self, text: str, places: list[tuple[int, int]], scores: np.ndarray) -> Tagged:
        task, best = self._predictor.task, scores.max(axis=1)
        words, tags = [text[start:end] for start, end in places], [task.tags[n] for n in scores.argmax(axis=1)]
        if not task.has_entities:
            return Tagged(words, tags, scores, None)
        entities = []
        for label, first, last in spans(tags):
            start, end = places[first][0], places[last - 1][1]
            entities.append(Entity(text[start:end], label, start, end, float(best[first:last].mean())))
        return Tagged(words, tags, scores, entities)

    def _new_task(
        self, options: Any, texts: Any, labels: Any, folder: RunFolder, earlier: Any
    ) -> tuple[Tagging, Split]:
        train = as_tagged(texts, labels)
        task = Tagging.discover([earlier.tags if earlier else [], *train.labels])
        if self.metric == "entity_f1" and not task.has_entities:
            raise MinibertError(f"entity_f1 needs tags such as B-PER, I-PER and O, and these are {some(task.names)}")
        return task, train

    def _adopt(self, parts: Predictor[Tagging]) -> None:
        super()._adopt(parts)
        self.classes_ = np.array(parts.task.tags, dtype=object if isinstance(parts.task.tags[0], str) else None)

    def _traced(self, texts: list[Any]) -> list[Tokens]:
        if any(isinstance(text, tuple) for text in texts):
            raise MinibertError("a tagger reads one text, and not a pair")
        located = [self._locate(text if isinstance(text, str) else as_words(text, 0)) for text in texts]
        return self._one_window(self._parts.inputs([[text[a:b] for a, b in places] for text, places in located]))


Tagger.__doc__ = f"{inspect.getdoc(Tagger)}\n{describe(Tagger)}"

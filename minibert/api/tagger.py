"""`Tagger`: fine-tune BERT to give each word a tag, such as its part of speech or its place in a named entity."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..data.arrays import as_list, as_sentences, as_words
from ..data.pages import Page
from ..errors import MinibertError, some
from ..evaluation.report import Cases, Section, label_sections
from ..fast.acceleration import Hints
from ..finetuning.models import LOGITS_PER_BLOCK, FittedModel
from ..tasks.entities import spans
from ..tasks.tagging import Tagging
from ..tasks.task import Scores
from ..tasks.tokenized import Truth
from ..text.coverage import checked_chunks
from ..text.sequences import Tokens
from ..text.store import CHUNK_CHARACTERS
from ..text.words import word_spans
from .estimator import Estimator, only_windows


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


class Sentence(NamedTuple):
    """A text as one string, however it was given."""

    text: str
    places: list[tuple[int, int]]  # the characters of each word

    @property
    def words(self) -> list[str]:
        return [self.text[start:end] for start, end in self.places]


class TagLists(list[list[Any]]):
    """Lists of unequal lengths, which NumPy takes as one item each. scikit-learn joins its folds' answers that way."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.fromiter(self, object, len(self))


class Tagger(Estimator[Tagging], kind="tag"):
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

    def predict(self, texts: Any) -> list[list[Any]]:
        """For each list of words, a list of as many tags."""
        return TagLists(tagged.tags for tagged in self.stream(as_sentences(texts)))

    def predict_proba(self, texts: Any) -> list[np.ndarray]:
        """For each list of words, an array [words, tags] in the order of `classes_`."""
        return [tagged.scores for tagged in self.stream(as_sentences(texts))]

    def entities(self, text: str | list[str]) -> list[Entity]:
        """Each has `text`, `label`, `start`, `end` and `score`. Offsets in a list of words count a space between."""
        task = self._model.task
        if not task.has_entities:
            raise MinibertError(f"this model's tags ({some(task.names)}) mark no entities: use predict or stream")
        [tagged] = self.stream([text])
        return tagged.entities or []

    def stream(self, texts: Iterable[Any]) -> Iterator[Tagged]:
        """(words, tags, scores, entities) for each text in order. It reads a few thousand ahead.

        A text is a list of words, or a string, which is split as BERT splits it: a punctuation mark is a word too.
        """
        model = self._model
        hints = self._hints or Hints()
        given = texts if isinstance(texts, Iterator) else as_list(texts, "texts")
        # Each word has a score for every tag, so with thousands of tags a chunk must hold few words.
        characters = min(CHUNK_CHARACTERS, 8 * LOGITS_PER_BLOCK // len(model.task.tags))
        checked = (_checked(text, index) for index, text in enumerate(given))
        for chunk in checked_chunks(model.tokenizer, checked, characters):
            sentences = [self._sentence(text) for text in chunk]
            inputs = model.inputs([sentence.words for sentence in sentences])
            logits = model.outputs(inputs, np.arange(len(chunk)), self._runtime(), hints)  # [words, tags]
            ends = np.cumsum([len(sentence.places) for sentence in sentences])
            for sentence, scores in zip(sentences, np.split(model.task.scores(logits), ends[:-1]), strict=True):
                yield _tagged(model.task, sentence, scores)

    def inspect(self, text: Any, pair: str | None = None, *, layers: Iterable[int] | None = None) -> Page:
        """An interactive page of every head's attention, for a string or a list of words. It shows the first window."""
        if pair is not None:
            raise MinibertError("a tagger reads one text, and not a pair")
        return super().inspect(text if isinstance(text, str) else " ".join(as_words(text, 0)), layers=layers)

    def _sentence(self, text: str | list[str]) -> Sentence:
        if isinstance(text, str):
            return Sentence(text, word_spans(self._fitted.tokenizer, text))
        places, start = [], 0
        for word in text:
            places.append((start, start + len(word)))
            start += len(word) + 1
        return Sentence(" ".join(text), places)

    def _adopt(self, model: FittedModel[Tagging]) -> None:
        super()._adopt(model)
        tags = model.task.tags
        self.classes_ = np.array(tags, dtype=object if isinstance(tags[0], str) else None)

    def _sections(self, task: Tagging, texts: list, truth: Truth, logits: np.ndarray, scores: Scores) -> list[Section]:
        return label_sections(Cases.of_words(task, texts, truth, logits), scores)

    def _traced(self, texts: list[Any]) -> list[Tokens]:
        if any(isinstance(text, tuple) for text in texts):
            raise MinibertError("a tagger reads one text, and not a pair")
        return only_windows(self._studied([self._sentence(_checked(text, 0)).words for text in texts]))


def _checked(text: Any, index: int) -> str | list[str]:
    return text if isinstance(text, str) else as_words(text, index)


def _tagged(task: Tagging, sentence: Sentence, scores: np.ndarray) -> Tagged:  # scores: [words, tags]
    best = scores.argmax(axis=1)
    tags = [task.tags[index] for index in best]
    if not task.has_entities:
        return Tagged(sentence.words, tags, scores, None)
    entities = []
    for span in spans(map(str, tags)):
        start, end = sentence.places[span.start][0], sentence.places[span.end - 1][1]
        score = float(scores[span.start : span.end].max(axis=1).mean())
        entities.append(Entity(sentence.text[start:end], span.label, start, end, score))
    return Tagged(sentence.words, tags, scores, entities)

"""`Tagger`: fine-tune BERT to give each word a tag, such as its part of speech or its place in a named entity."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..data.arrays import as_list, as_sentences, as_tagged, as_words
from ..data.pages import Page
from ..data.spans import MarkedText, Span
from ..errors import MinibertError, silent, some
from ..evaluation.report import Cases, Section, label_sections
from ..fast.acceleration import Hints
from ..finetuning.models import LOGITS_PER_BLOCK, FittedModel
from ..finetuning.splits import Given
from ..study.decision import describe_tags
from ..study.reading import Reading
from ..tasks.entities import in_characters, spans, spans_of_parts
from ..tasks.kinds import Kind
from ..tasks.tag_names import as_tag_names, named
from ..tasks.tagging import Tagging
from ..tasks.task import Scores
from ..tasks.tokenized import Truth
from ..text.coverage import checked_chunks
from ..text.inputs import Inputs
from ..text.parts import typed_words
from ..text.sequences import Tokens
from ..text.store import CHUNK_CHARACTERS
from ..text.word_inputs import Parts, WordInputs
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


class TagLists(list[list[Any]]):
    """Lists of unequal lengths, which NumPy takes as one item each. scikit-learn joins its folds' answers that way."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.fromiter(self, object, len(self))


class Tagger(Estimator[Tagging], kind="tag"):
    """Fine-tunes BERT to tag words. It finds named entities (NER), or gives each word any other tag.

    It learns from lists of words with a tag for each, or from strings with their spans: (start, end, label), in
    characters. A text may have any length.

    >>> tagger = Tagger("bert-tiny", lr=5e-4).fit([["Ada", "was", "here"], ...], [["B-PER", "O", "O"], ...])
    >>> tagger.predict([["Where", "is", "Ada", "?"]])
    >>> Tagger("bert-tiny").fit(["Ada was here.", ...], [[(0, 3, "PER")], ...]).predict(["Where is Ada?"])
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
        """For each list of words, a list of as many tags; or for each string, a list of (start, end, label).

        Those are its entities. If the model's tags mark none, as parts of speech do not, they are all of its words.
        """
        given = as_list(texts, "texts")
        if not all(isinstance(text, str) for text in given):
            return TagLists(tagged.tags for tagged in self.stream(as_sentences(given)))
        return TagLists(_spans(self._model.task, *scored) for scored in self._scored(given))

    def predict_proba(self, texts: Any) -> list[np.ndarray]:
        """For each list of words, an array [words, tags] in the order of `classes_`."""
        return [tagged.scores for tagged in self.stream(as_sentences(texts))]

    def entities(self, text: str | list[str]) -> list[Entity]:
        """Each has `text`, `label`, `start`, `end` and `score`. Offsets in a list of words count a space between."""
        task = self._model.task
        if not task.has_entities:
            raise MinibertError(f"this model's tags ({some(task.names)}) mark no entities: use predict or stream")
        if isinstance(text, list) and len(text) > 1 and all(len(str(word).split()) > 2 for word in text if word):
            raise MinibertError("entities takes one text, and these look like several: use predict or stream")
        [tagged] = self.stream([text])
        return tagged.entities or []

    def stream(self, texts: Iterable[Any]) -> Iterator[Tagged]:
        """(words, tags, scores, entities) for each text in order. It reads a few thousand ahead.

        A text is a list of words, or a string, which is split as BERT splits it: a punctuation mark is a word too.
        """
        for text, parts, scores in self._scored(texts):
            if isinstance(text, str):
                yield _tagged_string(self._model.task, text, parts, scores)
            else:
                yield _tagged_list(self._model.task, text, scores)

    def _scored(self, texts: Iterable[Any]) -> Iterator[tuple[Any, Parts, np.ndarray]]:
        """Each text, with its words and their scores [words, tags]."""
        model = self._model
        hints = self._hints or Hints()
        given = texts if isinstance(texts, Iterator) else as_list(texts, "texts")
        # Each word has a score for every tag, so with thousands of tags a chunk must hold few words.
        characters = min(CHUNK_CHARACTERS, 8 * LOGITS_PER_BLOCK // len(model.task.tags))
        checked = (_checked(text, index) for index, text in enumerate(given))
        for chunk in checked_chunks(model.tokenizer, checked, characters):
            inputs = WordInputs(chunk, model.form, model.tokenizer, split_words=False)
            logits = model.outputs(inputs, np.arange(len(chunk)), self._runtime(), hints)  # [words, tags]
            ends = np.cumsum([len(parts.first_pieces) for parts in inputs.parts])
            by_text = np.split(model.task.scores(logits), ends[:-1])
            yield from zip(chunk, inputs.parts, by_text, strict=True)

    def inspect(self, text: Any, pair: str | None = None, *, layers: Iterable[int] | None = None) -> Page:
        """An interactive page of the tags and every head's attention, for a string or a list of words.

        It holds the `layers` listed; by default, as many heads as fit in 10 MB. Of windows, it shows the first.
        """
        if pair is not None:
            raise MinibertError("a tagger reads one text, and not a pair")
        [tagged] = self.stream([text])
        decision = describe_tags(tagged.words, list(map(str, tagged.tags)), tagged.scores, tagged.entities)
        as_read = self._as_read(text)
        form = replace(self._model.form, max_windows=sys.maxsize)  # A tagger reads as many as a text takes.
        reading = Reading(Inputs([as_read], form, self._model.tokenizer, []), as_read)
        return self._page(reading, layers, decision)

    def _as_read(self, text: Any) -> str:
        """A string with the tokens that the tagger reads. To BPE, "Paris ," is other tokens than "Paris,"."""
        if not isinstance(text, str):
            return " ".join(as_words(text, 0))
        spaced = " ".join(text[start:end] for start, end in typed_words(text))
        encode = self._model.tokenizer.encode
        return text if encode(text) == encode(spaced) else spaced

    def _fit(self, kind: Kind, given: Given, *arguments: Any) -> "Tagger":
        """The rows get their tags' names at once, since those say whether a trained head is worth keeping."""
        if tag_names := as_tag_names(self.get_params()["tag_names"]):
            with silent():
                rows = named(as_tagged(given.texts, given.labels), tag_names)
            given = given._replace(labels=[row.spans if isinstance(row, MarkedText) else row for row in rows.labels])
        return super()._fit(kind, given, *arguments)

    def _adopt(self, model: FittedModel[Tagging]) -> None:
        # What is saved or exported must split words as the tagger does, even if another program trained it.
        super()._adopt(replace(model, tokenizer=model.tokenizer.for_word_lists))
        tags = model.task.tags
        self.classes_ = np.array(tags, dtype=object if isinstance(tags[0], str) else None)

    def _scores_and_sections(
        self, task: Tagging, texts: list, truth: Truth, blocks: Iterator[np.ndarray]
    ) -> tuple[Scores, list[Section]]:
        choices = task.choices(blocks, truth)
        scores = task.evaluate_tags(choices.tags, truth)
        return scores, label_sections(Cases.of_words(task, texts, truth, choices), scores)

    def _traced(self, texts: list[Any]) -> list[Tokens]:
        if any(isinstance(text, tuple) for text in texts):
            raise MinibertError("a tagger reads one text, and not a pair")
        return only_windows(self._studied([_checked(text, 0) for text in texts]))

    def _one_or_many(self, texts: Any, what: str) -> list[Any]:
        """A list of strings with no spaces is one text's words."""
        items = super()._one_or_many(texts, what)
        is_words = len(items) > 1 and all(isinstance(item, str) and " " not in item for item in items)
        return [items] if is_words else items


def _checked(text: Any, index: int) -> str | list[str]:
    return text if isinstance(text, str) else as_words(text, index)


def _spans(task: Tagging, text: str, parts: Parts, scores: np.ndarray) -> list[tuple[int, int, Any]]:
    assert parts.places is not None
    tagged = _tagged_string(task, text, parts, scores)
    if tagged.entities is None:
        return [(start, end, tag) for (start, end), tag in zip(parts.places.tolist(), tagged.tags, strict=True)]
    return [(entity.start, entity.end, entity.label) for entity in tagged.entities]


def _tagged_string(task: Tagging, text: str, parts: Parts, scores: np.ndarray) -> Tagged:  # scores: [words, tags]
    assert parts.places is not None
    words = parts.words(text)
    tags = [task.tags[index] for index in scores.argmax(axis=1)]
    if not task.has_entities:
        return Tagged(words, tags, scores, None)
    found = spans_of_parts(list(map(str, tags)), parts.is_attached.tolist(), task.inner)
    return Tagged(words, tags, scores, [_entity(text, parts.places, scores, span) for span in found])


def _tagged_list(task: Tagging, words: list[str], scores: np.ndarray) -> Tagged:  # scores: [words, tags]
    tags = [task.tags[index] for index in scores.argmax(axis=1)]
    if not task.has_entities:
        return Tagged(words, tags, scores, None)
    lengths = np.array(list(map(len, words)))
    ends = np.cumsum(lengths + 1) - 1  # A space follows each word.
    text, places = " ".join(words), np.stack([ends - lengths, ends], axis=1)
    return Tagged(words, tags, scores, [_entity(text, places, scores, span) for span in spans(map(str, tags))])


def _entity(text: str, places: np.ndarray, scores: np.ndarray, words: Span) -> Entity:  # places: [words, 2]
    start, end, label = in_characters(words, places)
    score = scores[words.start : words.end].max(axis=1).mean()
    return Entity(text[start:end], label, start, end, float(score))

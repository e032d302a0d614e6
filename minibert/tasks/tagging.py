"""Tagging (token classification): a tag per word, read from the word's first piece as in BERT's paper.

The later parts of a word such as "Coca-Cola" are tagged too, since nothing in a string says that they are one word.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..checkpoint.config import Head
from ..checkpoint.reading import Checkpoint
from ..data.arrays import as_list, as_tagged, as_words
from ..data.labels import MAX_LABELS, is_blank
from ..data.rows import Split
from ..data.spans import MarkedText, Span, as_span, is_span
from ..errors import MinibertError, argument, some, warn
from ..fast.acceleration import Hints
from ..inference import run_by_token
from ..model.batch import Batch, send
from ..model.config import Config
from ..model.heads import FineTunedModel, TaggerModel
from ..runtime import Runtime
from ..text.inputs import InputFormat, Inputs
from ..text.tokenizer import Tokenizer
from ..text.word_inputs import Parts, WordInputs
from ..training.examples import Example
from ..training.options import choice, option
from .entities import (
    TAG,
    Found,
    entity_scores,
    in_characters,
    inner_tags,
    is_plain_iob,
    marks_entities,
    spans,
    spans_of_parts,
)
from .metrics import single_label_scores
from .options import METRIC_HELP, FitOptions
from .single_label import warn_if_one_class
from .tag_names import TagNames, as_tag_names, check_tag_names, named
from .tag_targets import NO_TAG, TagTargets, TrueText, scored_parts, tags_needed, true_texts
from .task import Objective, Scores, Task
from .tokenized import Targets, TokenizedSplit, Truth, describe_counts, warn_of_unseen

SENTENCE_WORDS = 20  # A text with many more counts as several, where the number of rows decides something.
Tag = str | int


@dataclass(frozen=True, kw_only=True)
class TaggerOptions(FitOptions):
    metric: str | None = choice(None, ("accuracy", "macro_f1", "entity_f1"), METRIC_HELP)
    tag_names: Sequence[str] | Mapping[int, str] | None = option(
        None, "The names of tags that are given as numbers, in order from 0", str, check_tag_names
    )


class Choices(NamedTuple):
    """What a report needs of the logits. With thousands of tags, all of those together might not fit in memory."""

    tags: np.ndarray  # [parts] the predicted ones
    scores: np.ndarray  # [parts] of those tags
    true_scores: np.ndarray  # [parts] of the true tags, where the model has them


@dataclass(frozen=True)
class Tagging(Task):
    """Its logits are [parts, tags], with the parts of one text's words after another's."""

    kind = "tag"
    script = "tags"
    is_per_token = True
    has_output_per_label = True

    tags: list[Tag]  # in the type in which the user gave them
    tag_names: TagNames = field(default_factory=dict)
    inner: dict[str, str] = field(default_factory=dict)  # for a word's tag, that of its later parts
    tags_parts: bool = True  # If not, a list's words are tagged at their first pieces only.

    @property
    def names(self) -> list[str]:
        return [str(tag) for tag in self.tags]

    @cached_property
    def has_entities(self) -> bool:
        return marks_entities(self.names)

    def build(self, config: Config, pooling: str) -> TaggerModel:
        return TaggerModel(config, len(self.tags))

    def as_split(self, texts: Any, labels: Any) -> Split:
        rows = named(as_tagged(texts, labels), self.tag_names)
        if isinstance(rows.texts[0], str) and not self.has_entities:
            raise MinibertError(f"this model's tags ({some(self.names)}) mark no entities: give it words and tags")
        return rows

    def tokenize(self, texts: Sequence[Sequence[str]], form: InputFormat, tokenizer: Tokenizer) -> WordInputs:
        return WordInputs(texts, form, tokenizer, self.tags_parts)

    def encode(self, labels: Sequence[Sequence[Tag | None] | MarkedText], split: str) -> Targets:
        places = {name: place for place, name in enumerate(self.names)}

        def place_of(tag: Tag | None) -> int:
            """A tag that the model lacks gets the next free place."""
            return NO_TAG if is_blank(tag) else places.setdefault(_name(tag), len(places))

        rows = [tuple(map(place_of, _tags_in(row, places))) for row in labels]
        unseen = list(places)[len(self.tags) :]
        if len(unseen) > MAX_LABELS:
            raise MinibertError(f"more than {MAX_LABELS:,} of the {split} rows' tags are unknown: are these the tags?")
        present = [self.labels_in(row) for row in rows]
        warn_of_unseen(split, present, self.names, unseen)
        targets = TagTargets(rows, [bool(tags) for tags in present], list(places), unseen)
        targets.inner = [places[self.inner.get(name, name)] for name in places]
        targets.spans = [row.spans if isinstance(row, MarkedText) else None for row in labels]
        return targets

    def labels_in(self, target: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(target) - {NO_TAG}))

    def objective(self, split: TokenizedSplit) -> "WordCrossEntropy":
        return WordCrossEntropy(self, split)

    def run(
        self, network: FineTunedModel, runtime: Runtime, hints: Hints | None, inputs: Inputs, rows: list[int]
    ) -> np.ndarray:
        assert isinstance(inputs, WordInputs)
        windows = [inputs.window(number) for number in inputs.windows_of(rows)]
        if not windows:
            return np.zeros((0, len(self.tags)), np.float32)
        by_token = run_by_token(network, runtime, hints, (window.tokens for window in windows))
        return np.concatenate([logits[window.firsts] for logits, window in zip(by_token, windows, strict=True)])

    def answer(self, logits: Tensor) -> Tensor:
        return logits.softmax(dim=1)

    def scores(self, logits: np.ndarray) -> np.ndarray:
        return self.answer(torch.from_numpy(logits).double()).numpy()

    @property
    def usual_metric(self) -> str:
        return "entity_f1" if self.has_entities else "accuracy"

    def choices(self, blocks: Iterable[np.ndarray], truth: Truth) -> Choices:
        true = np.concatenate(truth.rows).astype(int).clip(0, len(self.tags) - 1)  # [parts]
        by_block = []
        end = 0
        for logits in blocks:
            start, end = end, end + len(logits)
            scores = self.scores(logits)  # [parts, tags]
            true_scores = scores[np.arange(len(scores)), true[start:end]]
            by_block.append(Choices(logits.argmax(axis=1), scores.max(axis=1), true_scores))
        return Choices(*map(np.concatenate, zip(*by_block, strict=True)))

    def evaluate(self, blocks: Iterable[np.ndarray], truth: Truth) -> Scores:
        return self.evaluate_tags(np.concatenate([logits.argmax(axis=1) for logits in blocks]), truth)

    def evaluate_tags(self, predicted: np.ndarray, truth: Truth) -> Scores:  # predicted: [parts]
        true = np.concatenate(truth.rows)  # [parts]
        weights = truth.weights.repeat(list(map(len, truth.rows)))  # [parts]

        # Each word is scored as a classifier's text would be.
        is_scored = scored_parts(truth)
        words = Truth([(tag,) for tag in true[is_scored].tolist()], truth.names, weights[is_scored])
        scores = single_label_scores(words, [(tag,) for tag in predicted[is_scored].tolist()])
        scores |= {"rows": len(truth.rows), "words": len(words.rows), "entity_f1": None}
        if not self.has_entities:
            return scores
        scores |= entity_scores(self.found(truth, predicted), truth.weights)
        if self.tags_parts and true_texts(truth)[0].spans is None:
            in_strings = self.found(truth, predicted, as_strings=True)
            scores["string_entity_f1"] = entity_scores(in_strings, truth.weights)["entity_f1"]
        return scores

    def found(self, truth: Truth, predicted: np.ndarray, as_strings: bool = False) -> list[Found]:  # predicted: [parts]
        """Each text's true and predicted entities. With `as_strings`, a list is read as if spaces joined its words."""
        texts = []
        ends = np.cumsum(list(map(len, truth.rows)))
        for text, chosen in zip(true_texts(truth), np.split(predicted, ends[:-1]), strict=True):
            tags = [truth.names[tag] for tag in chosen.tolist()]
            if text.spans is None:
                texts.append(self._found_in_list(text, tags, truth.names, as_strings))
            else:
                texts.append(Found(set(text.spans), self._found_in_string(text.parts, tags)))
        return texts

    def _found_in_string(self, parts: Parts, tags: list[str]) -> set[Span]:
        assert parts.places is not None
        found = spans_of_parts(tags, parts.is_attached.tolist(), self.inner)
        return {in_characters(span, parts.places) for span in found}

    def _found_in_list(self, text: TrueText, tags: list[str], names: list[str], as_string: bool) -> Found:
        """The words that have no true tag are passed over."""
        parts = [part for part, tag in enumerate(text.tags) if tag != NO_TAG]
        words = [part for part in parts if text.parts.starts_word[part]]  # each one's first part
        true = spans(names[text.tags[word]] for word in words)
        if not as_string:
            return Found(set(true), set(spans(tags[word] for word in words)))
        edges = [*np.searchsorted(parts, words).tolist(), len(parts)]  # [words + 1] among `parts`
        predicted = spans_of_parts([tags[part] for part in parts], text.parts.is_attached[parts].tolist(), self.inner)
        return Found({Span(edges[start], edges[end], label) for start, end, label in true}, set(predicted))

    def worth_in_rows(self, truth: Truth) -> int:
        words = sum(int(text.parts.starts_word.sum()) for text in true_texts(truth))
        return max(len(truth.rows), words // SENTENCE_WORDS)

    def warn_if_poor(self, scores: Scores, truth: Truth) -> None:
        if scores["entity_f1"] == 0 and any(each["support"] for each in scores["per_entity"].values()):
            warn(f"the model finds none of the entities: try a higher {argument('lr')}, or more {argument('epochs')}")
        else:
            warn_if_one_class(scores)

    def resembles(self, labels: Any) -> bool:
        """Whether the rows share a tag with it. O does not count, since unrelated sets of tags have that too."""
        known = set(self.names) - {"O"}
        kinds = {span.label for name in known for span in spans([name])}

        def is_known(item: object) -> bool:
            with suppress(MinibertError):  # What is wrong with a span is for the fit itself to say.
                name = as_span(item).label if is_span(item) else _name(item)
                return self.tag_names.get(name, name) in (kinds if is_span(item) else known)
            return False

        rows = (row for row in as_list(labels, "tags") if isinstance(row, Iterable))
        return any(is_known(item) for row in rows for item in row)

    def kept_labels(self, earlier: Task) -> list[int]:
        return self.places_of(earlier)

    def is_known(self, targets: np.ndarray, earlier: np.ndarray, is_absent: np.ndarray, labels: Any) -> np.ndarray:
        """Whoever marks only some kinds of entity gives O to the other kinds, so there O does not overrule the head."""
        is_outside = np.array(self.names)[targets] == "O"
        return ~(is_outside & is_absent[earlier.argmax(axis=1)])

    def settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {"tags": self.tags}
        if self.tag_names:
            settings["tag_names"] = self.tag_names
        if not is_plain_iob(self.inner):  # They are saved by their places, since a user may rename the tags.
            settings["inner_tags"] = [self.names.index(self.inner[name]) for name in self.names]
        return settings

    def as_served(self) -> "Tagging":
        return replace(self, tags_parts=False)

    def as_texts(self, texts: Any) -> list:
        given = enumerate(as_list(texts, "texts"))
        return [text if isinstance(text, str) else as_words(text, index) for index, text in given]

    def serving_settings(self) -> dict[str, object]:
        return super().serving_settings() | {"tags": self.tags, "inner": self.inner, "has_entities": self.has_entities}


@dataclass(frozen=True)
class WordCrossEntropy(Objective[Tagging]):
    """An example is one window of a text, and its key is the window's number."""

    words_per_example: float = 1.0  # on average
    parts_per_example: float = 1.0

    @property
    def inputs(self) -> WordInputs:
        assert isinstance(self.split.inputs, WordInputs)
        return self.split.inputs

    def for_training(self, options: TaggerOptions) -> "WordCrossEntropy":
        parts = np.count_nonzero(np.concatenate(self.split.truth().rows) != NO_TAG)
        words = len(self._given_tags())
        return replace(self, words_per_example=words / self.size, parts_per_example=parts / self.size)

    def describe(self) -> str:
        return f"tags:    {describe_counts(self._given_tags(), self.task.names)}"

    @property
    def size(self) -> int:
        return len(self.inputs.windows_of(self.split.indices))

    @property
    def rows_per_example(self) -> int:
        return max(1, int(self.words_per_example / SENTENCE_WORDS))

    def epoch(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(self.inputs.windows_of(self.split.indices))

    def example(self, key: int, rng: np.random.Generator) -> Example:
        window = self.inputs.window(key)
        targets, has_loss = self.target(self.split.targets.rows[window.row][window.parts])
        return Example([window.tokens], (window.firsts, targets, has_loss * self.split.weights[window.row]))

    def target(self, encoded: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:  # each [parts]
        tags = np.array(encoded, dtype=np.int64)
        has_loss = (tags != NO_TAG) & (tags < len(self.task.tags))
        return np.where(has_loss, tags, 0), has_loss

    def row_losses(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:  # outputs: [parts, tags]
        return F.cross_entropy(outputs, targets, reduction="none") * weights

    def loss(self, model: nn.Module, examples: list[Example]) -> Tensor:
        device = next(model.parameters()).device
        batch = Batch.pack([example.sequences[0] for example in examples])
        first_pieces, targets, weights = zip(*(example.target for example in examples), strict=True)
        starts = batch.first_rows.tolist()
        rows = np.concatenate([start + places for start, places in zip(starts, first_pieces, strict=True)])
        logits = model(batch.to(device), send(torch.from_numpy(rows), device))  # [parts, tags]
        total = self.row_losses_from_host(logits, np.concatenate(targets), np.concatenate(weights)).sum()
        # The divisor is the usual number of parts and not this batch's, so that passes and processes add up exactly.
        return total / (len(examples) * self.parts_per_example)

    def targets_of(self, split: TokenizedSplit) -> tuple[np.ndarray, np.ndarray]:  # each [parts]
        truth = split.truth()
        targets, has_loss = self.target(tuple(tag for row in truth.rows for tag in row))
        return targets, has_loss * truth.weights.repeat(list(map(len, truth.rows)))

    @property
    def update_weight(self) -> float:
        """Sentences that are picked for a new tag have far more of it than others do, so they count little.

        Where it is rehearsed as O, rehearsal does not hold a new tag back, so a smaller weight is enough.
        """
        return 0.01 if "O" in self.task.names else 0.1

    def as_rehearsed(self, outputs: Tensor, new_outputs: list[int]) -> Tensor:  # outputs: [parts, tags]
        """The earlier rows gave O to the kinds of entity that are new now. So here a new tag counts as O."""
        if "O" not in self.task.names:
            return outputs
        outside = self.task.names.index("O")
        merged = outputs.clone()
        merged[:, outside] = outputs[:, [outside, *new_outputs]].logsumexp(dim=1)
        merged[:, new_outputs] = -1e4  # Minus infinity, times a target of 0, would be NaN.
        return merged

    def dev_loss(self, dev: TokenizedSplit, outputs: np.ndarray) -> float:
        return float(self.row_losses_from_host(torch.from_numpy(outputs), *self.targets_of(dev)).mean())

    def _given_tags(self) -> np.ndarray:
        truth = self.split.truth()
        return np.concatenate(truth.rows)[scored_parts(truth)]


def new_task(options: TaggerOptions, texts: Any, labels: Any, kept: Tagging | None) -> tuple[Tagging, Split]:
    tag_names = as_tag_names(options.tag_names) or (kept.tag_names if kept else {})
    train = named(as_tagged(texts, labels), tag_names)
    known = set(kept.names if kept else ())
    rows = [_tags_in(row, known) for row in train.labels]
    if kept:
        _check_can_go_on(kept, train, tag_names)
        rows.insert(0, kept.tags)
    by_name = {_name(tag): tag for row in rows for tag in row if tag is not None}
    if not 2 <= len(by_name) <= MAX_LABELS:
        raise MinibertError(f"the training data have {len(by_name):,} tag(s), where 2 to {MAX_LABELS:,} are needed")
    are_numbers = not any(isinstance(tag, str) for tag in by_name.values())
    task = Tagging(sorted(by_name.values()) if are_numbers else sorted(by_name), tag_names)

    if task.has_entities:  # A kept head goes on tagging the parts of its words as it has learned to.
        task = replace(task, inner=inner_tags(task.names) | (kept.inner if kept else {}))

    odd = [name for name in by_name if name != "O" and not TAG.fullmatch(name)]
    if task.has_entities and odd:
        warn(f"these tags are neither O nor like B-PER, so their words count as in no entity: {some(odd)}")
    if options.metric == "entity_f1" and not task.has_entities:
        raise MinibertError(f"entity_f1 needs tags such as B-PER, I-PER and O, and these are {some(task.names)}")
    return task, train


def _check_can_go_on(kept: Tagging, train: Split, tag_names: TagNames) -> None:
    has_spans = isinstance(train.texts[0], str)
    if (has_spans and not kept.has_entities) or tag_names.keys() & set(kept.names):
        cause = f"the model's tags ({some(kept.names)}) are not of the same kind as the rows'"
        raise MinibertError(f"{cause}: drop them with {argument('warm_start', False)}")


def saved_task(checkpoint: Checkpoint, head: Head, form: InputFormat) -> Tagging:
    as_given = checkpoint.minibert_section.get("tags", [])
    are_renamed = list(map(str, as_given)) != head.outputs
    tag_names = as_tag_names(checkpoint.minibert_section.get("tag_names"))
    places = checkpoint.minibert_section.get("inner_tags", [])
    if not set(places) <= set(range(len(head.outputs))):
        raise ValueError("its inner_tags are not among its tags")
    inner = {name: head.outputs[place] for name, place in zip(head.outputs, places, strict=bool(places))}
    return Tagging(list(head.outputs) if are_renamed else as_given, tag_names, inner)


def _tags_in(row: Sequence[Tag | None] | MarkedText, known: Collection[str]) -> Sequence[Tag | None]:
    return tags_needed(row, known) if isinstance(row, MarkedText) else row


def _name(tag: object) -> str:
    """Tags are told apart by their case too, unlike labels: some sets have both "n" and "N"."""
    return str(tag).strip()

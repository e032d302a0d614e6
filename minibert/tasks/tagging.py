"""Tagging: a tag per word, read from the word's first piece as in BERT's paper."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..checkpoint.config import Head
from ..checkpoint.reading import Checkpoint
from ..data.arrays import as_list, as_tagged
from ..data.labels import MAX_LABELS, is_blank
from ..data.rows import Split
from ..errors import MinibertError, argument, some, warn
from ..fast.acceleration import Hints
from ..inference import run_by_token
from ..model.batch import Batch, send
from ..model.config import Config
from ..model.heads import FineTunedModel, TaggerModel
from ..runtime import Runtime
from ..text.inputs import InputFormat, Inputs
from ..text.word_inputs import WordInputs
from ..text.wordpiece import Tokenizer
from ..training.examples import Example
from ..training.options import choice
from .entities import TAG, entity_scores, marks_entities
from .metrics import single_label_scores
from .options import METRIC_HELP, FitOptions
from .single_label import warn_if_one_class
from .task import Objective, Scores, Task
from .tokenized import Targets, TokenizedSplit, Truth, describe_counts, warn_of_unseen

NO_TAG = -1  # A word that the data give no tag counts neither in the loss nor in a score.
SENTENCE_WORDS = 20  # A text with many more counts as several, where the number of rows decides something.
Tag = str | int


@dataclass(frozen=True, kw_only=True)
class TaggerOptions(FitOptions):
    metric: str | None = choice(None, ("accuracy", "macro_f1", "entity_f1"), METRIC_HELP)


@dataclass(frozen=True)
class Tagging(Task):
    """Its logits are [words, tags], with one text's words after another's."""

    kind = "tag"
    is_per_token = True
    has_output_per_label = True

    tags: list[Tag]  # in the type in which the user gave them

    @property
    def names(self) -> list[str]:
        return [str(tag) for tag in self.tags]

    @property
    def has_entities(self) -> bool:
        return marks_entities(self.names)

    def build(self, config: Config, pooling: str) -> TaggerModel:
        return TaggerModel(config, len(self.tags))

    def as_split(self, texts: Any, labels: Any) -> Split:
        return as_tagged(texts, labels)

    def tokenize(self, texts: Sequence[Sequence[str]], form: InputFormat, tokenizer: Tokenizer) -> WordInputs:
        return WordInputs(texts, form, tokenizer)

    def encode(self, labels: Sequence[Sequence[Tag | None]], split: str) -> Targets:
        places = {name: place for place, name in enumerate(self.names)}

        def place_of(tag: Tag | None) -> int:
            """A tag that the model lacks gets the next free place."""
            return NO_TAG if is_blank(tag) else places.setdefault(_name(tag), len(places))

        rows = [tuple(map(place_of, row)) for row in labels]
        unseen = list(places)[len(self.tags) :]
        if len(unseen) > MAX_LABELS:
            raise MinibertError(f"more than {MAX_LABELS:,} of the {split} rows' tags are unknown: are these the tags?")
        present = [self.labels_in(row) for row in rows]
        warn_of_unseen(split, present, self.names, unseen)
        return Targets(rows, [bool(tags) for tags in present], list(places), unseen)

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

    def evaluate(self, blocks: Iterable[np.ndarray], truth: Truth) -> Scores:
        true = np.concatenate(truth.rows)  # [words]
        predicted = np.concatenate([logits.argmax(axis=1) for logits in blocks])  # [words]
        owners = np.arange(len(truth.rows)).repeat(list(map(len, truth.rows)))  # [words] the text that each is in
        is_tagged = true != NO_TAG
        true, predicted, owners = true[is_tagged], predicted[is_tagged], owners[is_tagged]

        # Each word is scored as a classifier's text would be.
        words = Truth([(tag,) for tag in true.tolist()], truth.names, truth.weights[owners])
        scores = single_label_scores(words, [(tag,) for tag in predicted.tolist()])
        scores |= {"rows": len(truth.rows), "words": len(true), "entity_f1": None}
        if not self.has_entities:
            return scores

        def names_by_text(tags: np.ndarray) -> list[list[str]]:
            text_starts = np.flatnonzero(np.diff(owners)) + 1
            return [[truth.names[tag] for tag in text] for text in np.split(tags, text_starts)]

        return scores | entity_scores(names_by_text(true), names_by_text(predicted), truth.weights)

    def worth_in_rows(self, truth: Truth) -> int:
        return max(len(truth.rows), sum(map(len, truth.rows)) // SENTENCE_WORDS)

    def warn_if_poor(self, scores: Scores, truth: Truth) -> None:
        if scores["entity_f1"] == 0 and any(each["support"] for each in scores["per_entity"].values()):
            warn(f"the model finds none of the entities: try a higher {argument('lr')}, or more {argument('epochs')}")
        else:
            warn_if_one_class(scores)

    def resembles(self, labels: Any) -> bool:
        """Whether the rows share a tag with it. O does not count, since unrelated sets of tags have that too."""
        known = set(self.names) - {"O"}
        rows = (row for row in as_list(labels, "tags") if isinstance(row, Iterable))
        return any(_name(tag) in known for row in rows for tag in row)

    def kept_labels(self, earlier: Task) -> list[int]:
        return self.places_of(earlier)

    def is_known(self, targets: np.ndarray, earlier: np.ndarray, is_absent: np.ndarray, labels: Any) -> np.ndarray:
        """Whoever marks only some kinds of entity gives O to the other kinds, so there O does not overrule the head."""
        is_outside = np.array(self.names)[targets] == "O"
        return ~(is_outside & is_absent[earlier.argmax(axis=1)])

    def settings(self) -> dict[str, Any]:
        return {"tags": self.tags}


@dataclass(frozen=True)
class WordCrossEntropy(Objective[Tagging]):
    """An example is one window of a text, and its key is the window's number."""

    words_per_example: float = 1.0  # on average

    @property
    def inputs(self) -> WordInputs:
        assert isinstance(self.split.inputs, WordInputs)
        return self.split.inputs

    def for_training(self, options: TaggerOptions) -> "WordCrossEntropy":
        return replace(self, words_per_example=len(self._given_tags()) / self.size)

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
        targets, has_loss = self.target(self.split.targets.rows[window.row][window.words])
        return Example([window.tokens], (window.firsts, targets, has_loss * self.split.weights[window.row]))

    def target(self, encoded: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:  # each [words]
        tags = np.array(encoded, dtype=np.int64)
        has_loss = (tags != NO_TAG) & (tags < len(self.task.tags))
        return np.where(has_loss, tags, 0), has_loss

    def row_losses(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:  # outputs: [words, tags]
        return F.cross_entropy(outputs, targets, reduction="none") * weights

    def loss(self, model: nn.Module, examples: list[Example]) -> Tensor:
        device = next(model.parameters()).device
        batch = Batch.pack([example.sequences[0] for example in examples])
        first_pieces, targets, weights = zip(*(example.target for example in examples), strict=True)
        starts = batch.first_rows.tolist()
        rows = np.concatenate([start + places for start, places in zip(starts, first_pieces, strict=True)])
        logits = model(batch.to(device), send(torch.from_numpy(rows), device))  # [words, tags]
        total = self.row_losses_from_host(logits, np.concatenate(targets), np.concatenate(weights)).sum()
        # The divisor is the usual number of words and not this batch's, so that passes and processes add up exactly.
        return total / (len(examples) * self.words_per_example)

    def targets_of(self, split: TokenizedSplit) -> tuple[np.ndarray, np.ndarray]:  # each [words]
        truth = split.truth()
        targets, has_loss = self.target(tuple(tag for row in truth.rows for tag in row))
        return targets, has_loss * truth.weights.repeat(list(map(len, truth.rows)))

    def dev_loss(self, dev: TokenizedSplit, outputs: np.ndarray) -> float:
        return float(self.row_losses_from_host(torch.from_numpy(outputs), *self.targets_of(dev)).mean())

    def _given_tags(self) -> np.ndarray:
        tags = np.concatenate(self.split.truth().rows)
        return tags[tags != NO_TAG]


def new_task(options: TaggerOptions, texts: Any, labels: Any, kept: Tagging | None) -> tuple[Tagging, Split]:
    train = as_tagged(texts, labels)
    rows = [kept.tags, *train.labels] if kept else train.labels
    by_name = {_name(tag): tag for row in rows for tag in row if not is_blank(tag)}
    if not 2 <= len(by_name) <= MAX_LABELS:
        raise MinibertError(f"the training data have {len(by_name):,} tag(s), where 2 to {MAX_LABELS:,} are needed")
    are_numbers = not any(isinstance(tag, str) for tag in by_name.values())
    task = Tagging(sorted(by_name.values()) if are_numbers else sorted(by_name))

    odd = [name for name in by_name if name != "O" and not TAG.fullmatch(name)]
    if task.has_entities and odd:
        warn(f"these tags are neither O nor like B-PER, so their words count as in no entity: {some(odd)}")
    if options.metric == "entity_f1" and not task.has_entities:
        raise MinibertError(f"entity_f1 needs tags such as B-PER, I-PER and O, and these are {some(task.names)}")
    return task, train


def saved_task(checkpoint: Checkpoint, head: Head, form: InputFormat) -> Tagging:
    as_given = checkpoint.minibert_section.get("tags", [])
    are_renamed = list(map(str, as_given)) != head.outputs
    return Tagging(list(head.outputs) if are_renamed else as_given)


def _name(tag: object) -> str:
    """Tags are told apart by their case too, unlike labels: some sets have both "n" and "N"."""
    return str(tag).strip()

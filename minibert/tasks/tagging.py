"""A tag per word, read from the word's first piece as in BERT's paper. Each window of a text is one example."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..data.arrays import as_list, as_tagged
from ..data.labels import MAX_LABELS, is_blank
from ..data.tables import Split
from ..errors import MinibertError, argument, some, warn
from ..fast.acceleration import Hints
from ..inference import run_by_token
from ..model.batch import Batch, send
from ..model.config import Config
from ..model.heads import TaggerModel
from ..runtime import Runtime
from ..text.inputs import InputFormat
from ..text.word_inputs import WordInputs
from ..text.wordpiece import Tokenizer
from ..training.examples import Example
from .entities import TAG, entity_scores, marks_entities
from .metrics import Truth, single_label_scores
from .splits import Targets, TokenizedSplit
from .summaries import describe_counts, warn_of_unseen
from .task import Target, Task

METRICS = ("accuracy", "macro_f1", "entity_f1")
NO_TAG = -1  # a word that the data give no tag counts neither in the loss nor in a score


@dataclass(eq=False)
class Tagging(Task):
    kind = "tag"

    tags: list[Any]  # as the user gave them
    words_per_example: float = 1.0  # on average, in training

    @staticmethod
    def discover(rows: Sequence[Sequence[Any]]) -> "Tagging":
        found = {_name(tag): tag for row in rows for tag in row if not is_blank(tag)}
        if not 2 <= len(found) <= MAX_LABELS:
            raise MinibertError(f"the training data have {len(found):,} tag(s), where 2 to {MAX_LABELS:,} are needed")
        are_numbers = not any(isinstance(tag, str) for tag in found.values())
        if marks_entities(list(found)) and (odd := [tag for tag in found if tag != "O" and not TAG.fullmatch(tag)]):
            warn(f"these tags are neither O nor like B-PER, so their words count as in no entity: {some(odd)}")
        return Tagging(sorted(found.values() if are_numbers else found))

    @property
    def names(self) -> list[str]:
        return [str(tag) for tag in self.tags]

    @property
    def has_entities(self) -> bool:
        return marks_entities(self.names)

    @property
    def usual_metric(self) -> str:
        return "entity_f1" if self.has_entities else "accuracy"

    def build(self, config: Config, pooling: str) -> TaggerModel:
        return TaggerModel(config, len(self.tags))

    def run(self, network: Any, runtime: Runtime, hints: Hints | None, inputs: Any, rows: list[int]) -> np.ndarray:
        """[words, tags]: one text's words after another's."""
        windows = [inputs.window(number) for number in inputs.windows_of(rows)]
        logits = run_by_token(network, runtime, hints, (window.tokens for window in windows))
        picked = [each[window.firsts] for each, window in zip(logits, windows, strict=True)]
        return np.concatenate(picked) if picked else np.zeros((0, len(self.tags)), np.float32)

    def answer(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(dim=1)

    def knows(self, targets: Any) -> bool:
        """Nearly every set of tags has an O."""
        known = set(self.names) - {"O"}
        rows = (row for row in as_list(targets, "tags") if isinstance(row, Iterable))
        return any(_name(tag) in known for row in rows for tag in row)

    def as_split(self, texts: Any, targets: Any) -> Split:
        return as_tagged(texts, targets)

    def tokenize(self, texts: Sequence[Any], form: InputFormat, tokenizer: Tokenizer) -> WordInputs:
        return WordInputs(texts, form, tokenizer)

    def encode(self, targets: Sequence[Any], split: str) -> Targets:
        places = {name: place for place, name in enumerate(self.names)}  # it grows by the tags that the model lacks
        rows = [
            tuple(NO_TAG if is_blank(tag) else places.setdefault(_name(tag), len(places)) for tag in row)
            for row in targets
        ]
        present, unseen = list(map(self.labels_in, rows)), list(places)[len(self.tags) :]
        if len(unseen) > MAX_LABELS:
            raise MinibertError(f"more than {MAX_LABELS:,} of the {split} rows' tags are unknown: are these the tags?")
        warn_of_unseen(split, present, self.names, unseen)
        return Targets(rows, list(map(bool, present)), list(places), unseen)

    def labels_in(self, true: tuple) -> tuple[int, ...]:
        return tuple(sorted(set(true) - {NO_TAG}))

    def learn(self, train: TokenizedSplit) -> str:
        tags = np.concatenate(train.counted().rows)
        self.words_per_example = np.count_nonzero(tags != NO_TAG) / self.count_examples(train)
        return f"tags:    {describe_counts(tags[tags != NO_TAG], self.names)}"

    def count_examples(self, split: TokenizedSplit) -> int:
        return len(split.inputs.windows_of(split.rows))

    def keys(self, split: TokenizedSplit, rng: np.random.Generator) -> np.ndarray:
        return np.array(split.inputs.windows_of(split.rows))

    def example(self, split: TokenizedSplit, key: int) -> Example:
        window = split.inputs.window(key)
        right, weights = self.target(split.truth[window.row][window.words], 0)
        return Example([window.tokens], (window.firsts, right, weights * split.weights[window.row]))

    def target(self, true: tuple, question: int) -> Target:
        tags = np.array(true, dtype=np.int64)
        has_loss = (tags != NO_TAG) & (tags < len(self.tags))
        return np.where(has_loss, tags, 0), has_loss

    def losses(self, outputs: Tensor, right: Tensor, weights: Tensor) -> Tensor:
        return F.cross_entropy(outputs, right, reduction="none") * weights

    def loss(self, model: nn.Module, examples: list[Example]) -> Tensor:
        device, batch = next(model.parameters()).device, Batch.pack([example.sequences[0] for example in examples])
        firsts, right, weights = zip(*(example.target for example in examples), strict=True)
        rows = np.concatenate([start + places for start, places in zip(batch.first_rows.tolist(), firsts, strict=True)])
        logits = model(batch.to(device), send(torch.from_numpy(rows), device))  # [words, tags]
        # Divided by the usual number of words and not by this batch's, so that passes and processes add up exactly.
        total = self.each_loss(logits, np.concatenate(right), np.concatenate(weights)).sum()
        return total / (len(examples) * self.words_per_example)

    def dev_loss(self, dev: TokenizedSplit, outputs: np.ndarray) -> float:
        truth = dev.counted()
        right, has_loss = self.target(tuple(tag for row in truth.rows for tag in row), 0)
        weights = has_loss * truth.weights.repeat(list(map(len, truth.rows)))
        return float(self.each_loss(torch.from_numpy(outputs), right, weights).mean())

    def evaluate(self, blocks: Iterable[np.ndarray], truth: Truth) -> dict[str, Any]:
        true, ours = np.concatenate(truth.rows), np.concatenate([logits.argmax(axis=1) for logits in blocks])  # [words]
        is_tagged, owners = true != NO_TAG, np.arange(len(truth.rows)).repeat(list(map(len, truth.rows)))
        true, ours, owners = true[is_tagged], ours[is_tagged], owners[is_tagged]
        # Each word is scored as a classifier's text would be, with no tag weighing more than another.
        words = Truth([(tag,) for tag in true.tolist()], truth.names, truth.weights[owners])
        scores = single_label_scores(words, [(int(tag),) for tag in ours], np.ones(len(self.tags)))
        scores |= {"rows": len(truth.rows), "words": len(true), "entity_f1": None}
        if not self.has_entities:
            return scores

        def by_text(tags: np.ndarray) -> list[list[str]]:
            return [[truth.names[tag] for tag in text] for text in np.split(tags, np.flatnonzero(np.diff(owners)) + 1)]

        return scores | entity_scores(by_text(true), by_text(ours), truth.weights)

    def warn_of(self, scores: dict[str, Any], truth: Truth) -> None:
        if scores["entity_f1"] == 0 and any(each["support"] for each in scores["per_entity"].values()):
            warn(f"the model finds none of the entities: try a higher {argument('lr')}, or more {argument('epochs')}")

    def finish(self, head: nn.Linear, quiet: bool) -> None:
        self.words_per_example = 1.0  # it is training's alone, and a folder does not keep it

    def settings(self) -> dict[str, Any]:
        return {"tags": self.tags}


def _name(tag: Any) -> str:
    """Tags are told apart by their case too, unlike labels: some sets have both "n" and "N"."""
    return str(tag).strip()

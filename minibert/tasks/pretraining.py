"""Post-training as a task for the training loop: BERT4TC's Algorithm 2."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..engine.batches import move, pack, round_up
from ..engine.runtime import Runtime
from ..engine.task import Example
from ..engine.working_copy import for_prediction
from ..errors import MinibertError
from ..model.batch import Batch
from ..model.heads import PretrainingModel
from ..text.masking import mask_tokens, pick_second
from ..text.sentences import split_sentences
from ..text.sequences import join, share_room
from ..text.store import TokenStore
from ..text.wordpiece import Tokenizer

HELD_OUT_SHARE = 0.05
MAX_HELD_OUT = 1000  # examples


class Masked(NamedTuple):
    positions: np.ndarray  # [masked]
    ids: np.ndarray  # [masked] what stood there
    nsp_label: int


class Corpus:
    """The sentences of some documents, tokenized."""

    def __init__(self, texts: Iterable[str], tokenizer: Tokenizer) -> None:
        owners = []

        def sentences() -> Iterable[str]:
            for document, text in enumerate(texts):
                for sentence in split_sentences(text):
                    owners.append(document)
                    yield sentence

        self.tokenizer = tokenizer
        self.store = TokenStore(tokenizer, sentences())
        self.sentences = np.flatnonzero(self.store.lengths)  # rows of the store, without the empty ones
        self.documents = np.array(owners, dtype=np.int64)[self.sentences]  # [sentences]

    def split(self, nsp: bool, max_length: int, seed: int) -> tuple["PretrainingTask", "PretrainingTask"]:
        """The training task, and a held-out one that shares no sentence with it and has MLM alone."""
        count = len(self.sentences)
        if nsp and len(set(self.documents.tolist())) < 2:
            raise MinibertError("NSP draws sentences from other documents, and there is only one: use --objective mlm")
        if nsp and not (np.diff(self.documents) == 0).any():
            raise MinibertError("NSP needs a next sentence, and every document has only one: use --objective mlm")
        if count < 2:
            raise MinibertError(f"the corpus has {count} sentence(s), too few to train on some and hold out others")
        # Whole documents are held out, as far as they fit.
        rank = np.random.default_rng([seed, 2]).permutation(self.documents[-1] + 1)
        order = np.argsort(rank[self.documents], kind="stable")
        held_out, kept = np.split(order, [min(MAX_HELD_OUT, max(1, round(HELD_OUT_SHARE * count)))])
        task = PretrainingTask(self, np.sort(kept), nsp, max_length)
        if nsp and (task.size == 0 or task.documents[0] == task.documents[-1]):
            raise MinibertError("the corpus is too small for NSP once some of it is held out: use --objective mlm")
        return task, PretrainingTask(self, np.sort(held_out), False, max_length)


class PretrainingTask:
    """An example is a sentence; or, with NSP, a sentence that has a next one, and a second sentence."""

    used_ids: np.ndarray | None = None  # the MLM head gives every word embedding a gradient

    def __init__(self, corpus: Corpus, chosen: np.ndarray, nsp: bool, max_length: int) -> None:
        self.store, self.tokenizer, self.nsp, self.max_length = corpus.store, corpus.tokenizer, nsp, max_length
        self.sentences, self.documents = corpus.sentences[chosen], corpus.documents[chosen]
        self.keys = np.flatnonzero(np.diff(self.documents) == 0) if nsp else np.arange(len(chosen))
        self.size = len(self.keys)

    def epoch(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(self.keys)

    def example(self, key: int, rng: np.random.Generator) -> Example:
        """Masks and second sentences are drawn afresh each time."""
        first, label = self.store[self.sentences[key]], 0
        if self.nsp:
            other, label = pick_second(key, self.documents, rng)
            second = self.store[self.sentences[other]]
            first_room, second_room = share_room(len(first), len(second), self.max_length - 3)
            tokens = join(self.tokenizer, first[:first_room], second[:second_room])
        else:
            tokens = join(self.tokenizer, first[: self.max_length - 2])
        damaged, positions = mask_tokens(tokens, self.tokenizer, rng)
        return Example([damaged], Masked(positions, tokens.ids[positions], label))

    def targets(self, examples: list[Example]) -> list[Tensor]:
        masked: list[Masked] = [example.target for example in examples]
        starts = np.cumsum([0, *(example.length for example in examples[:-1])])
        rows = np.concatenate([start + each.positions for start, each in zip(starts, masked, strict=True)])
        ids = np.concatenate([each.ids for each in masked])
        # Algorithm 2 averages over examples, so each one's masked tokens share a weight of 1.
        weights = np.concatenate([np.full(len(each.ids), 1 / len(each.ids), np.float32) for each in masked])
        spare = round_up(len(rows), 32) - len(rows)  # of no weight; they keep the number of shapes small
        padded = [torch.from_numpy(np.pad(array, (0, spare))) for array in (rows, ids, weights)]
        return [*padded, torch.tensor([each.nsp_label for each in masked])]

    def loss(self, model: PretrainingModel, batch: Batch, targets: list[Tensor]) -> Tensor:
        rows, ids, weights, nsp_labels = targets
        mlm_logits, nsp_logits = model(batch, rows)
        loss = (F.cross_entropy(mlm_logits.float(), ids, reduction="none") * weights).sum()
        if self.nsp:
            loss = loss + F.cross_entropy(nsp_logits[: len(nsp_labels)].float(), nsp_labels, reduction="sum")
        return loss

    @torch.no_grad()
    def mean_loss(self, model: PretrainingModel, runtime: Runtime) -> float:
        """With the same masks at every call, so that two results can be compared."""
        rng, working, total = np.random.default_rng(0), for_prediction(model, runtime), 0.0
        for keys in np.array_split(self.keys, -(-self.size // 32)):
            examples = sorted((self.example(key, rng) for key in keys), key=lambda example: example.length)
            batch = move(pack([example.sequences[0] for example in examples], 8), runtime.device)
            total += float(self.loss(working, batch, [move(t, runtime.device) for t in self.targets(examples)]))
        return total / self.size

"""BERT's own two tasks: masked language modelling (MLM) and next-sentence prediction (NSP).

`pretrain` and `post_train` both train on them, as BERT4TC's Algorithm 2 describes.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import MinibertError, argument
from ..inference import predicting
from ..model.batch import Batch, send
from ..model.heads import PretrainingModel
from ..runtime import Runtime
from ..text.masking import IS_NEXT, mask_tokens, pick_second
from ..text.passages import split_sentences
from ..text.sequences import join_cut
from ..text.store import TokenStore
from ..text.tokenizer import Tokenizer
from ..training.examples import Example
from ..training.options import RunOptions, choice, count

HELD_OUT_SHARE = 0.05
MAX_HELD_OUT = 1000  # sentences
SCORED_AT_ONCE = 32  # examples


@dataclass(frozen=True, kw_only=True)
class MaskedLMOptions(RunOptions):
    epochs: int = count(3, "Passes over the data")
    batch_size: int = count(24, "Examples in a batch, over all processes")
    lr: float
    objective: str = choice("mlm", ("mlm", "mlm-nsp"), "Masked tokens, or next sentences too")

    @property
    def has_nsp(self) -> bool:
        return self.objective == "mlm-nsp"


class MaskedTarget(NamedTuple):
    positions: np.ndarray  # [masked]
    ids: np.ndarray  # [masked] what stood there
    nsp_label: int


@dataclass(frozen=True)
class Corpus:
    """Documents, tokenized and cut into sentences. As in BERT's paper, any run of text may serve as a "sentence"."""

    tokenizer: Tokenizer
    store: TokenStore
    sentences: np.ndarray  # [sentences] rows of the store
    documents: np.ndarray  # [sentences] the document that each is from, in rising order

    @staticmethod
    def of(tokenizer: Tokenizer, store: TokenStore, owners: list[int]) -> "Corpus":
        """`owners` has the document of each row of the store. Rows with no tokens are left out."""
        sentences = np.flatnonzero(store.lengths)
        return Corpus(tokenizer, store, sentences, np.array(owners, dtype=np.int64)[sentences])

    @staticmethod
    def of_sentences(texts: Iterable[str], tokenizer: Tokenizer) -> "Corpus":
        owners: list[int] = []

        def each_sentence() -> Iterator[str]:
            for document, text in enumerate(texts):
                for sentence in split_sentences(text):
                    owners.append(document)
                    yield sentence

        store = TokenStore.of(tokenizer, each_sentence())
        return Corpus.of(tokenizer, store, owners)

    def arrays(self) -> list[np.ndarray]:
        """What a resumed run knows its data by."""
        return [self.store.ids, self.store.offsets, self.documents]

    def only(self, places: np.ndarray) -> "Corpus":
        places = np.sort(places)
        return Corpus(self.tokenizer, self.store, self.sentences[places], self.documents[places])

    def with_next(self) -> np.ndarray:
        """The places of the sentences that another follows in the same document."""
        return np.flatnonzero(np.diff(self.documents) == 0)

    @property
    def has_several_documents(self) -> bool:
        return len(self.documents) > 0 and self.documents[0] != self.documents[-1]

    def split(self, has_nsp: bool, max_length: int, seed: int) -> tuple["MaskedExamples", "MaskedExamples"]:
        """The training examples, and held-out ones that share no sentence with them and have MLM alone."""
        total = len(self.sentences)
        remedy = f"use {argument('objective', 'mlm')}"
        if has_nsp and not self.has_several_documents:
            raise MinibertError(f"NSP draws sentences from other documents, and there is only one: {remedy}")
        if has_nsp and len(self.with_next()) == 0:
            raise MinibertError(f"NSP needs a next sentence, and every document has only one: {remedy}")
        if total < 2:
            raise MinibertError(f"the corpus has {total} sentence(s), too few to train on some and hold out others")

        # Whole documents are held out, as far as they fit.
        document_ranks = np.random.default_rng([seed, 2]).permutation(self.documents[-1] + 1)
        shuffled = np.argsort(document_ranks[self.documents], kind="stable")
        held = min(MAX_HELD_OUT, max(1, round(HELD_OUT_SHARE * total)))
        held_out, train = self.only(shuffled[:held]), self.only(shuffled[held:])
        if has_nsp and not (train.has_several_documents and len(train.with_next()) > 0):
            raise MinibertError(f"the corpus is too small for NSP once some of it is held out: {remedy}")
        return MaskedExamples(train, has_nsp, max_length), MaskedExamples(held_out, False, max_length)


@dataclass(frozen=True)
class MaskedExamples:
    """An example is a sentence, and with NSP a second one too. Its key is the first sentence's place in the corpus."""

    corpus: Corpus
    has_nsp: bool
    max_length: int
    used_ids = None  # The MLM head gives every word embedding a gradient.

    @property
    def keys(self) -> np.ndarray:
        return self.corpus.with_next() if self.has_nsp else np.arange(len(self.corpus.sentences))

    @property
    def size(self) -> int:
        return len(self.keys)

    @property
    def idle_parts(self) -> list[str]:
        """The parts of the network that get no gradient."""
        return [] if self.has_nsp else ["pooler", "nsp"]

    def epoch(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(self.keys)

    def example(self, key: int, rng: np.random.Generator) -> Example:
        """The masks and the second sentence are drawn afresh each time."""
        corpus = self.corpus
        first = corpus.store[corpus.sentences[key]]
        second, nsp_label = None, IS_NEXT
        if self.has_nsp:
            other, nsp_label = pick_second(key, corpus.documents, rng)
            second = corpus.store[corpus.sentences[other]]
        tokens = join_cut(corpus.tokenizer, first, second, self.max_length)
        masked, positions = mask_tokens(tokens, corpus.tokenizer, rng)
        return Example([masked], MaskedTarget(positions, tokens.ids[positions], nsp_label))

    def loss(self, model: nn.Module, examples: list[Example]) -> Tensor:
        token_losses, nsp_loss = self._losses(model, examples)
        mlm_loss = token_losses.sum() / len(examples)
        return mlm_loss + nsp_loss if self.has_nsp else mlm_loss

    def _losses(self, model: nn.Module, examples: list[Example]) -> tuple[Tensor, Tensor]:
        """Each masked token's part of its example's MLM loss, and the mean NSP loss."""
        device = next(model.parameters()).device
        batch = Batch.pack([example.sequences[0] for example in examples])
        targets: list[MaskedTarget] = [example.target for example in examples]

        def joined(parts: Iterable[np.ndarray]) -> Tensor:
            return send(torch.from_numpy(np.concatenate(list(parts))), device)

        starts = batch.first_rows.tolist()
        masked_rows = joined(start + target.positions for start, target in zip(starts, targets, strict=True))
        right_ids = joined(target.ids for target in targets).long()
        # Algorithm 2 averages over examples, so each one's masked tokens share a weight of 1.
        weights = joined(np.full(len(target.ids), 1 / len(target.ids), np.float32) for target in targets)
        nsp_labels = joined(np.array([target.nsp_label]) for target in targets).long()

        mlm_logits, nsp_logits = model(batch.to(device), masked_rows)  # [masked, vocab] and [examples, 2]
        token_losses = F.cross_entropy(mlm_logits.float(), right_ids, reduction="none") * weights  # [masked]
        return token_losses, F.cross_entropy(nsp_logits.float(), nsp_labels)

    def mlm_losses(self, network: PretrainingModel, runtime: Runtime) -> np.ndarray:  # [examples]
        """Every call draws the same masks, so that two results can be compared."""
        rng = np.random.default_rng(0)
        losses = []
        with predicting(network, runtime) as fast:
            for keys in np.array_split(self.keys, math.ceil(self.size / SCORED_AT_ONCE)):
                examples = sorted((self.example(key, rng) for key in keys), key=lambda example: example.length)
                token_losses, _ = self._losses(fast, examples)
                counts = [len(example.target.ids) for example in examples]
                losses += [float(part.sum()) for part in token_losses.cpu().split(counts)]
        return np.array(losses)

"""BERT's own two tasks, as the examples of a run: BERT4TC's Algorithm 2."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import MinibertError, argument, warn
from ..inference import predicting
from ..model.batch import Batch, send
from ..model.heads import PretrainingModel
from ..runtime import Runtime
from ..text.masking import mask_tokens, pick_second
from ..text.sentences import split_sentences
from ..text.sequences import join, share_room
from ..text.store import TokenStore
from ..text.wordpiece import Tokenizer
from ..training.examples import Example
from ..training.options import RunOptions, choice
from ..training.resume import Progress
from ..training.run import Run

HELD_OUT_SHARE = 0.05
MAX_HELD_OUT = 1000  # examples


@dataclass(kw_only=True, eq=False, repr=False)
class MaskedOptions(RunOptions):
    objective: str = choice("mlm", ("mlm", "mlm-nsp"), "Masked tokens, or next sentences too")


class Masked(NamedTuple):
    positions: np.ndarray  # [masked]
    ids: np.ndarray  # [masked] what stood there
    nsp_label: int


class Corpus:
    """Some documents, tokenized and cut into "sentences": as in the BERT paper, any run of text may serve as one."""

    def __init__(self, tokenizer: Tokenizer, store: TokenStore, owners: list[int]) -> None:
        """`owners` has the document of each row of the store."""
        self.tokenizer, self.store = tokenizer, store
        self.sentences = np.flatnonzero(store.lengths)  # rows of the store, without the empty ones
        self.documents = np.array(owners, dtype=np.int64)[self.sentences]  # [sentences]
        self.arrays = [store.ids, store.offsets, self.documents]  # by which a resumed run knows its data

    @staticmethod
    def of_sentences(texts: Iterable[str], tokenizer: Tokenizer) -> "Corpus":
        owners: list[int] = []

        def sentences() -> Iterable[str]:
            for document, text in enumerate(texts):
                for sentence in split_sentences(text):
                    owners.append(document)
                    yield sentence

        store = TokenStore.of(tokenizer, sentences())
        return Corpus(tokenizer, store, owners)

    def split(self, nsp: bool, max_length: int, seed: int) -> tuple["MaskedExamples", "MaskedExamples"]:
        """The training examples, and held-out ones that share no sentence with them and have MLM alone."""
        count, remedy = len(self.sentences), f"use {argument('objective', 'mlm')}"
        if nsp and len(set(self.documents.tolist())) < 2:
            raise MinibertError(f"NSP draws sentences from other documents, and there is only one: {remedy}")
        if nsp and not (np.diff(self.documents) == 0).any():
            raise MinibertError(f"NSP needs a next sentence, and every document has only one: {remedy}")
        if count < 2:
            raise MinibertError(f"the corpus has {count} sentence(s), too few to train on some and hold out others")
        # Whole documents are held out, as far as they fit.
        rank = np.random.default_rng([seed, 2]).permutation(self.documents[-1] + 1)
        order = np.argsort(rank[self.documents], kind="stable")
        held_out, kept = np.split(order, [min(MAX_HELD_OUT, max(1, round(HELD_OUT_SHARE * count)))])
        task = MaskedExamples(self, np.sort(kept), nsp, max_length)
        if nsp and (task.size == 0 or task.documents[0] == task.documents[-1]):
            raise MinibertError(f"the corpus is too small for NSP once some of it is held out: {remedy}")
        return task, MaskedExamples(self, np.sort(held_out), False, max_length)


class MaskedExamples:
    """An example is a sentence; or, with NSP, a sentence that has a next one, and a second sentence."""

    used_ids: np.ndarray | None = None  # the MLM head gives every word embedding a gradient

    def __init__(self, corpus: Corpus, chosen: np.ndarray, nsp: bool, max_length: int) -> None:
        self.store, self.tokenizer, self.nsp, self.max_length = corpus.store, corpus.tokenizer, nsp, max_length
        self.sentences, self.documents = corpus.sentences[chosen], corpus.documents[chosen]
        self.keys = np.flatnonzero(np.diff(self.documents) == 0) if nsp else np.arange(len(chosen))
        self.size = len(self.keys)
        self.idle_parts = [] if nsp else ["pooler", "nsp"]  # MLM alone gives them no gradient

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

    def loss(self, model: Any, examples: list[Example]) -> Tensor:
        masked: list[Masked] = [example.target for example in examples]
        starts = np.cumsum([0, *(example.length for example in examples[:-1])])
        arrays = (
            np.concatenate([start + each.positions for start, each in zip(starts, masked, strict=True)]),
            np.concatenate([each.ids for each in masked]),
            # Algorithm 2 averages over examples, so each one's masked tokens share a weight of 1.
            np.concatenate([np.full(len(each.ids), 1 / len(each.ids), np.float32) for each in masked]),
            np.array([each.nsp_label for each in masked]),
        )
        device = next(model.parameters()).device
        rows, ids, weights, nsp_labels = (send(torch.from_numpy(array), device) for array in arrays)
        mlm_logits, nsp_logits = model(Batch.pack([example.sequences[0] for example in examples]).to(device), rows)
        loss = (F.cross_entropy(mlm_logits.float(), ids, reduction="none") * weights).sum() / len(examples)
        return loss + F.cross_entropy(nsp_logits.float(), nsp_labels) if self.nsp else loss

    def mean_loss(self, network: PretrainingModel, runtime: Runtime) -> float:
        """With the same masks at every call, so that two results can be compared."""
        rng, total = np.random.default_rng(0), 0.0
        with predicting(network, runtime) as fast:
            for keys in np.array_split(self.keys, -(-self.size // 32)):
                examples = sorted((self.example(key, rng) for key in keys), key=lambda example: example.length)
                total += float(self.loss(fast, examples)) * len(examples)
        return total / self.size


def train_and_report(
    run: Run, examples: MaskedExamples, held_out: MaskedExamples, report: dict[str, Any], save: Callable[..., None]
) -> dict[str, Any]:
    """Train, and have `save(weights, **record)` keep the result. Returns `report`, with the held-out loss added."""
    network = run.network.to(run.runtime.device)
    assert isinstance(network, PretrainingModel)
    for name in examples.idle_parts:
        network.get_submodule(name).requires_grad_(False)
    report |= {"examples": examples.size, "held_out": held_out.size}
    report["mlm_loss_before"] = held_out.mean_loss(network, run.runtime)

    def finish(progress: Progress) -> None:
        report["mlm_loss_after"] = held_out.mean_loss(network, run.runtime)
        if report["mlm_loss_after"] > 1.5 * report["mlm_loss_before"]:
            losses = f"from {report['mlm_loss_before']:.2f} to {report['mlm_loss_after']:.2f}"
            warn(f"the held-out MLM loss rose {losses}, so the model got worse: lower {argument('lr')}")
        save(network.state_dict(), run=run.folder.settings, history=progress.history, report=report, finished=True)

    run.train(finish)
    return report

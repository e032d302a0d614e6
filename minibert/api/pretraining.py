"""Pre-training: a new vocabulary and a new BERT, from unlabelled texts alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from ..checkpoint.blank import without_values
from ..checkpoint.writing import Contents, without_parts, write_model
from ..data.arrays import as_texts
from ..data.documents import as_documents
from ..data.overlap import without
from ..errors import MinibertError, argument, check_share, tell
from ..model.config import Config
from ..model.heads import PretrainingModel, initialize
from ..runtime import Runtime
from ..tasks.pretraining import Corpus, MaskedOptions, train_and_report
from ..text.learning import learn_tokenizer
from ..text.passages import cut_passages
from ..training.folder import RunFolder, run_folder
from ..training.options import check_options, count, option, positive
from ..training.processes import training_together
from ..training.resume import Weights
from ..training.run import Run, Snapshots
from ..training.signatures import show_options

HEAD_SIZE = 64  # in all of Google's models


@dataclass(kw_only=True, eq=False, repr=False)
class PretrainingOptions(MaskedOptions):
    model: ClassVar[None] = None  # type: ignore[misc, assignment]  # no option, as there is none to start from
    batch_size: int = count(64, "Sequences in a batch, over all processes")
    lr: float = positive(1.5e-3, "The peak learning rate; lower it for a larger network")
    max_length: int = count(64, "Tokens in a sequence, and the most that the model will ever read", minimum=5)
    layers: int = count(2, "Transformer layers")
    hidden_size: int = count(128, "Numbers in each token's vector")
    heads: int | None = count(None, f"Attention heads; by default one for each {HEAD_SIZE} of the hidden size")
    feed_forward_size: int | None = count(None, "By default four times the hidden size")
    vocab_size: int = count(8000, "Word pieces to learn, at most; the MLM head's time grows with it", minimum=32)
    dropout: float = option(0.0, "While pre-training; the saved model has 0.1, for fine-tuning", float, check_share)
    snapshot_every: int | None = count(None, "Keep the model in snapshots/step-N, at the start and every N updates")


def pretrain(
    texts: Any,
    out: str | Path,
    *,
    exclude: Any = (),
    resume: bool = False,
    overwrite: bool = False,
    on_step: Callable[[int, int], object] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Learn an uncased vocabulary and train a BERT from random weights. Saves to `out`, which then serves as a `model`.

    Returns `documents`, `excluded`, `vocab_size`, `parameters`, `examples`, `held_out`, and the held-out
    `mlm_loss_before` and `mlm_loss_after`. Under torchrun, all processes must call it.

    >>> pretrain(reviews, "my-bert", layers=2, hidden_size=128, vocab_size=8000)
    >>> Bert.load("my-bert").fill_mask("A very [MASK] film.")

    Parameters
    ----------
    texts : documents of any length, in a list or an iterator: up to 10 million, and 500 million characters in all.
    exclude : texts, such as a test set. A document is left out if it is one of them or a part of one, or quotes one.
    resume, overwrite : go on with the stopped run in `out`, or replace what is there.
    on_step : `on_step(updates, tokens)` is called after each update.
    """
    check_options(chosen := PretrainingOptions(**options))
    config = _config(chosen)
    runtime = Runtime.choose(chosen.device, chosen.precision, training=True)
    with training_together(runtime) as processes, run_folder(out, resume, overwrite, processes) as folder:
        documents = [document for document in as_documents(texts) if document.strip()]
        kept = without(documents, as_texts(exclude))
        report = {"documents": len(kept), "excluded": len(documents) - len(kept)}
        return _run(kept, report, config, chosen, runtime, folder, on_step)


def _config(options: PretrainingOptions) -> Config:
    hidden = options.hidden_size
    heads = options.heads or max(1, hidden // HEAD_SIZE)
    if hidden % heads:
        raise MinibertError(
            f"{argument('hidden_size', hidden)} cannot be shared among {heads} heads: "
            f"give {argument('heads')} a number that divides it"
        )
    feed_forward = options.feed_forward_size or 4 * hidden
    # No position beyond `max_length` would ever be trained, so the model has none.
    return Config(options.vocab_size, hidden, options.layers, heads, feed_forward, max_positions=options.max_length)


def _run(
    documents: list[str],
    report: dict[str, Any],
    config: Config,
    options: PretrainingOptions,
    runtime: Runtime,
    folder: RunFolder,
    on_step: Callable[[int, int], object] | None,
) -> dict[str, Any]:
    tokenizer, nsp = learn_tokenizer(documents, options.vocab_size), options.objective == "mlm-nsp"
    config = replace(config, vocab_size=len(tokenizer.vocabulary))
    corpus = Corpus(tokenizer, *cut_passages(documents, tokenizer, options.max_length, paired=nsp))
    examples, held_out = corpus.split(nsp, options.max_length, options.seed)
    pieces = np.frombuffer("\n".join(tokenizer.vocabulary).encode(), np.uint8)
    folder.begin(options, runtime, None, [pieces, *corpus.arrays])
    if folder.finished:
        return folder.finished.ours["training"]["report"]
    if folder.path and not folder.earlier and any(folder.path.glob("snapshots/step-*")):
        raise MinibertError(
            f"{folder.path / 'snapshots'} is from another run, and would be taken for this one's: "
            f"move or delete it, or choose another {argument('out')}"
        )

    with without_values():
        network = PretrainingModel(replace(config, hidden_dropout=options.dropout, attention_dropout=options.dropout))
    initialize(network.float().to_empty(device="cpu"), torch.Generator().manual_seed(options.seed))
    report |= {"vocab_size": config.vocab_size, "parameters": sum(weight.numel() for weight in network.parameters())}
    sizes = f"{len(corpus.store.ids):,} tokens, {config.vocab_size:,} word pieces, {report['parameters']:,} weights"
    tell(f"{len(documents):,} documents: {sizes}", options.quiet)

    def save(weights: Weights, within: str = "", **training: Any) -> None:
        if folder.writes and folder.path:
            meant = without_parts(weights, () if nsp else ("nsp",))  # the pooler stays, for fine-tuning to train
            write_model(folder.path / within, Contents(meant, config, tokenizer, {"training": training}))

    def snapshot(step: int) -> None:
        save(network.state_dict(), f"snapshots/step-{step}", step=step)

    snapshots = Snapshots(options.snapshot_every, snapshot) if options.snapshot_every else None
    run = Run(network.eval(), examples, options, runtime, folder, save, on_step, snapshots=snapshots)
    return train_and_report(run, examples, held_out, report, save)


show_options(pretrain, PretrainingOptions)

"""Training on unlabelled texts, by masked language modelling.

`pretrain` makes a new vocabulary and a new BERT. `post_train` adapts an existing one to a domain, as BERT4TC does.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from ..checkpoint import migrations
from ..checkpoint.describing import config_of
from ..checkpoint.families import family_of
from ..checkpoint.tensors import without_values
from ..data.arrays import as_documents, as_texts
from ..data.overlap import without
from ..errors import MinibertError, argument, check_share, tell, warn
from ..finetuning.models import PretrainedModel
from ..model.config import Config
from ..model.heads import PretrainingModel, initialize
from ..tasks.intervals import MIN_CASES, bootstrap_intervals
from ..tasks.masked_lm import Corpus, MaskedExamples, MaskedLMOptions
from ..text.coverage import can_read, lost_share, warn_if_unreadable
from ..text.learning import learn_tokenizer
from ..text.passages import cut_passages
from ..text.tokenizer import Tokenizer
from ..text.wordpiece import MAX_WORD_LENGTH
from ..training.options import count, option, positive, show_options
from ..training.resuming import begin_run, find_earlier_run
from ..training.run import Run, open_run
from ..training.trainer import Recipe, Snapshots, start_training
from .bert import start_from

HEAD_SIZE = 64  # in all of Google's models
Report = dict[str, float]


@dataclass(frozen=True, kw_only=True)
class PostTrainingOptions(MaskedLMOptions):
    lr: float = positive(5e-5, "The peak learning rate")
    max_length: int = count(128, "Tokens in a sequence", minimum=5)


@dataclass(frozen=True, kw_only=True)
class PretrainingOptions(MaskedLMOptions):
    model: ClassVar[None] = None  # type: ignore[misc]  # It is no option here, as there is none to start from.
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


def post_train(
    texts: Any,
    out: str | Path,
    *,
    exclude: Any = (),
    resume: bool = False,
    overwrite: bool = False,
    on_step: Callable[[int, int], object] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Post-train on documents, and save to `out`, which then serves as a `model`.

    `model` may be a `Bert`, whose frozen weights then stay as they are.
    Returns `documents`, `excluded`, `examples`, `held_out`, and the held-out `mlm_loss_before` and `mlm_loss_after`.

    Parameters
    ----------
    exclude : texts, such as a test set. A document is left out if it is one of them or a part of one, or quotes one.
    resume, overwrite : go on with the stopped run in `out`, or replace what is there.
    on_step : `on_step(updates, tokens)` is called after each update.
    """
    checked = PostTrainingOptions(**options)
    checked.check_each()
    with open_run(checked, out, resume, overwrite, on_step) as run:
        given = _single_texts(texts)
        start = start_from(checked.model)
        family = family_of(start.config)
        if checked.has_nsp and not family.has_nsp:
            remedy = f"use {argument('objective', 'mlm')}"
            raise MinibertError(f"{start.name} is a {family.title}, which has no NSP (next sentence) head: {remedy}")
        length, limit = checked.max_length, start.config.max_positions
        if length > limit:
            cause = f"{argument('max_length')} is {length}, but {start.name} reads {limit} at most"
            raise MinibertError(f"{cause}: use {argument('max_length', limit)}")

        earlier = find_earlier_run(run, start)
        documents = migrations.corpus_as_begun(earlier.required_settings, given, as_texts(exclude))
        corpus = Corpus.of_sentences(documents, start.tokenizer)
        examples, held_out = corpus.split(checked.has_nsp, length, checked.seed)
        run, finished = begin_run(run, earlier, checked.values(), start, corpus.arrays())
        if finished:
            return finished.minibert_section["training"]["report"]

        report: Report = {"documents": len(documents), "excluded": len(given) - len(documents)}
        _tell_corpus(report, corpus, examples, held_out, checked.quiet)
        warn_if_unreadable(start.tokenizer, documents)
        network, absent = start.network(lambda: PretrainingModel(start.config), seed=checked.seed)
        untrained = [part for part in absent if part in examples.idle_parts]
        if new_parts := [part for part in absent if part not in untrained]:
            warn(f"{start.name} has no {' or '.join(new_parts)} weights; they start from random values")
        model = PretrainedModel(network, config_of(network), start.tokenizer, start.max_length, untrained)
        model = replace(model, record={"base": start.base})
        run.check_saveable(model)
        return _train(model, examples, held_out, report, checked, run)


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
    checked = PretrainingOptions(**options)
    checked.check_each()
    config = _config(checked)
    with open_run(checked, out, resume, overwrite, on_step) as run:
        earlier = find_earlier_run(run, start=None)
        given = [document for document in as_documents(texts) if document.strip()]
        documents = without(given, as_texts(exclude))
        keeps_marks = migrations.vocabulary_keeps_marks(earlier.required_settings)
        tokenizer = learn_tokenizer(documents, checked.vocab_size, keeps_marks)
        config = replace(config, vocab_size=len(tokenizer.vocabulary))
        passages, owners = cut_passages(documents, tokenizer, checked.max_length, paired=checked.has_nsp)
        corpus = Corpus.of(tokenizer, passages, owners)
        examples, held_out = corpus.split(checked.has_nsp, checked.max_length, checked.seed)
        vocabulary = np.frombuffer("\n".join(tokenizer.vocabulary).encode(), np.uint8)
        settings = checked.values() | {"keeps_marks": keeps_marks}
        run, finished = begin_run(run, earlier, settings, None, [vocabulary, *corpus.arrays()])
        if finished:
            return finished.minibert_section["training"]["report"]
        _check_no_snapshots(run)
        if not run.is_resumed:
            _warn_if_lossy(tokenizer, documents, checked.vocab_size)

        network = _random_network(config, checked)
        weights = sum(weight.numel() for weight in network.parameters())
        report: Report = {"documents": len(documents), "excluded": len(given) - len(documents)}
        report |= {"vocab_size": config.vocab_size, "parameters": weights}
        sizes = f"{len(corpus.store.ids):,} tokens, {config.vocab_size:,} word pieces, {weights:,} weights"
        tell(f"{len(documents):,} documents: {sizes}", checked.quiet)
        untrained = [] if checked.has_nsp else ["nsp"]  # The pooler is saved in any case, for fine-tuning to train.
        model = PretrainedModel(network, config, tokenizer, config.max_positions, untrained)
        return _train(model, examples, held_out, report, checked, run, checked.snapshot_every)


def _train(
    model: PretrainedModel,
    examples: MaskedExamples,
    held_out: MaskedExamples,
    report: Report,
    options: MaskedLMOptions,
    run: Run,
    snapshot_every: int | None = None,
) -> Report:
    """Train the model and save it. Returns the report, with the held-out loss before and after."""
    network = model.network.to(run.runtime.device)
    for part in examples.idle_parts:
        network.get_submodule(part).requires_grad_(False)
    before = held_out.mlm_losses(network, run.runtime)

    recipe = Recipe(options.epochs, options.batch_size, options.lr)
    snapshots = Snapshots(snapshot_every, model) if snapshot_every else None
    with run.resumable():
        with start_training(network, examples, recipe, run, snapshots=snapshots) as trainer:
            while not trainer.is_done():
                epoch = trainer.train_epoch()
                trainer.end_epoch(epoch, model)

        after = held_out.mlm_losses(network, run.runtime)
        _warn_if_worse(before, after, model.config.vocab_size)
        losses = {"mlm_loss_before": before, "mlm_loss_after": after}
        report = report | {"examples": examples.size, "held_out": held_out.size}
        report |= _means(losses)
        record = {"run": run.settings, "history": trainer.progress.history, "report": report, "finished": True}
        if held_out.size >= MIN_CASES:
            record["intervals"] = bootstrap_intervals(held_out.size, partial(_means, losses))
        run.save_model(replace(model, record=model.record | record))
    return report


def _means(losses: dict[str, np.ndarray], draws: np.ndarray | None = None) -> Report:
    return {name: float(np.average(each, weights=draws)) for name, each in losses.items()}


def _warn_if_worse(before: np.ndarray, after: np.ndarray, vocab_size: int) -> None:  # each [examples]
    """On a few sentences a loss may rise by luck, but hardly above that of a blind guess."""
    is_believable = len(after) >= MIN_CASES or after.mean() > np.log(vocab_size)
    if is_believable and after.mean() > 1.5 * before.mean():
        rise = f"the held-out MLM loss rose from {before.mean():.2f} to {after.mean():.2f}"
        warn(f"{rise}, so the model got worse: lower {argument('lr')}")


def _single_texts(texts: Any) -> list[str]:
    checked = as_texts(texts)
    singles = [text for text in checked if isinstance(text, str)]
    if len(singles) < len(checked):
        raise MinibertError("post-training takes single texts, not pairs")
    return singles


def _tell_corpus(report: Report, corpus: Corpus, train: MaskedExamples, held_out: MaskedExamples, quiet: bool) -> None:
    if excluded := report["excluded"]:
        tell(f"left out {excluded:,} documents that are excluded texts or parts of them, or quote one", quiet)
    examples = f"{train.size:,} examples"
    if train.has_nsp:
        examples += " (half with their next sentence, and half with another document's)"
    tell(f"{report['documents']:,} documents: {examples}, and {held_out.size:,} sentences held out", quiet)
    if cut := np.count_nonzero(corpus.store.lengths > corpus.tokenizer.room(train.max_length)):
        warn(f"{cut:,} of {len(corpus.sentences):,} sentences are cut to {train.max_length} tokens")


def _warn_if_lossy(tokenizer: Tokenizer, documents: list[str], size: int) -> None:
    if can_read(tokenizer, documents):
        return
    if len(tokenizer.vocabulary) == size:
        remedy = f"raise {argument('vocab_size')}, to make room for every character"
    else:
        remedy = f"put spaces between words, since one of over {MAX_WORD_LENGTH} characters is unknown"
    warn(f"{lost_share(tokenizer, documents):.0%} of the text is lost to the new vocabulary: {remedy}")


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


def _random_network(config: Config, options: PretrainingOptions) -> PretrainingModel:
    with without_values():
        network = PretrainingModel(replace(config, hidden_dropout=options.dropout, attention_dropout=options.dropout))
    initialize(network.float().to_empty(device="cpu"), torch.Generator().manual_seed(options.seed))
    return network.eval()


def _check_no_snapshots(run: Run) -> None:
    if run.out and not run.is_resumed and any(run.out.glob("snapshots/step-*")):
        raise MinibertError(
            f"{run.out / 'snapshots'} is from another run, and would be taken for this one's: "
            f"move or delete it, or choose another {argument('out')}"
        )


show_options(post_train, PostTrainingOptions)
show_options(pretrain, PretrainingOptions)

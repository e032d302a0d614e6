"""Domain post-training: go on with BERT's own pre-training, on the user's unlabelled texts."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..checkpoint.describing import config_of
from ..checkpoint.migrations import without_whole_texts
from ..checkpoint.reading import Checkpoint
from ..checkpoint.writing import Contents, without_parts, write_model
from ..data.arrays import as_texts
from ..data.overlap import without
from ..errors import MinibertError, argument, tell, warn
from ..model.heads import PretrainingModel
from ..runtime import Runtime
from ..tasks.pretraining import Corpus, MaskedOptions, train_and_report
from ..training.folder import RunFolder, run_folder
from ..training.options import check_options, count, positive
from ..training.processes import training_together
from ..training.resume import Weights
from ..training.run import Run
from ..training.signatures import show_options


@dataclass(kw_only=True, eq=False, repr=False)
class PostTrainingOptions(MaskedOptions):
    lr: float = positive(5e-5, "The peak learning rate")
    max_length: int = count(128, "Tokens in a sequence", minimum=5)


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

    Returns `documents`, `excluded`, `examples`, `held_out`, and the held-out `mlm_loss_before` and `mlm_loss_after`.

    Parameters
    ----------
    exclude : texts, such as a test set. A document is left out if it is one of them or a part of one, or quotes one.
    resume, overwrite : go on with the stopped run in `out`, or replace what is there.
    on_step : `on_step(updates, tokens)` is called after each update.
    """
    check_options(chosen := PostTrainingOptions(**options))
    runtime = Runtime.choose(chosen.device, chosen.precision, training=True)
    with training_together(runtime) as processes, run_folder(out, resume, overwrite, processes) as folder:
        documents = as_texts(texts)
        if not all(isinstance(document, str) for document in documents):
            raise MinibertError("post-training takes single texts, not pairs")
        kept = (without if folder.rules > 1 else without_whole_texts)(documents, as_texts(exclude))
        report = {"documents": len(kept), "excluded": len(documents) - len(kept)}
        return _run(kept, report, chosen, runtime, folder, on_step)


def _run(
    documents: list[str],
    report: dict[str, Any],
    options: PostTrainingOptions,
    runtime: Runtime,
    folder: RunFolder,
    on_step: Callable[[int, int], object] | None,
) -> dict[str, Any]:
    start, length = Checkpoint(options.model), options.max_length
    if length > (limit := start.config.max_positions):
        raise MinibertError(f"{argument('max_length')} is {length}, but {start.name} reads {limit} at most")
    corpus = Corpus.of_sentences(documents, start.tokenizer)
    examples, held_out = corpus.split(options.objective == "mlm-nsp", length, options.seed)
    folder.begin(options, runtime, start, corpus.arrays)
    if folder.finished:
        return folder.finished.ours["training"]["report"]

    if report["excluded"]:
        tell(
            f"left out {report['excluded']:,} documents that are excluded texts or parts of them, or quote one",
            options.quiet,
        )
    balance = " (half with their next sentence, and half with another document's)" * examples.nsp
    sizes = f"{examples.size:,} examples{balance}, and {held_out.size:,} sentences held out"
    tell(f"{len(documents):,} documents: {sizes}", options.quiet)
    if cut := int((corpus.store.lengths > length - 2).sum()):
        warn(f"{cut:,} of {len(corpus.sentences):,} sentences are cut to {length} tokens")

    network, absent = start.load(lambda: PretrainingModel(start.config), seed=options.seed)
    if new := [name for name in absent if name not in examples.idle_parts]:
        warn(f"{start.name} has no {' or '.join(new)} weights; they start from random values")
    config = config_of(network)

    def save(weights: Weights, **training: Any) -> None:
        if folder.writes and folder.path:
            meant = without_parts(weights, set(absent) - set(new))
            write_model(
                folder.path, Contents(meant, config, start.tokenizer, {"training": training}, None, start.max_length)
            )

    run = Run(network, examples, options, runtime, folder, save, on_step)
    return train_and_report(run, examples, held_out, report, save)


show_options(post_train, PostTrainingOptions)

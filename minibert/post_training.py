"""Domain post-training: go on with BERT's own pre-training, on the user's unlabelled texts."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .checkpoint.hub import DEFAULT_MODEL
from .checkpoint.reading import Checkpoint
from .checkpoint.writing import write_model
from .data.arrays import as_texts
from .data.overlap import without
from .engine.runtime import Runtime
from .engine.task import Recipe
from .engine.training import train
from .errors import MinibertError, check_choice, check_count, is_first_process, tell, warn
from .model.heads import PretrainingModel
from .tasks.pretraining import Corpus
from .tasks.runs import check_run_folder, describe_run, open_run

OBJECTIVES = ("mlm", "mlm-nsp")


def post_train(
    texts: Any,
    out: str | Path,
    *,
    model: str | Path = DEFAULT_MODEL,
    objective: str = "mlm",
    exclude: Any = (),
    epochs: int = 3,
    batch_size: int = 24,
    lr: float = 5e-5,
    max_length: int = 128,
    seed: int = 0,
    accumulate: int = 1,
    gradient_checkpointing: bool = False,
    compile: bool | None = None,
    device: str = "auto",
    precision: str = "auto",
    resume: bool = False,
    overwrite: bool = False,
    on_step: Callable[[int, int], object] | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Post-train on documents, and save to `out`, which then serves as a `model`.

    Documents that are among the texts in `exclude`, such as a test set, are left out.
    Returns `documents`, `excluded`, `examples`, `held_out`, and the held-out `mlm_loss_before` and `mlm_loss_after`.
    """
    out = Path(out).expanduser()
    check_choice("objective", objective, OBJECTIVES)
    check_count("max_length", max_length, 5)
    recipe = Recipe(epochs, batch_size, lr, lr, seed, accumulate, None, gradient_checkpointing, compile)
    runtime = Runtime.choose(device, precision, training=True)
    check_run_folder(out, resume, overwrite)
    checkpoint = Checkpoint(model)
    if max_length > checkpoint.config.max_positions:
        raise MinibertError(
            f"--max-length is {max_length}, but {model} reads {checkpoint.config.max_positions} at most"
        )
    documents = as_texts(texts)
    if not all(isinstance(document, str) for document in documents):
        raise MinibertError("post-training takes single texts, not pairs")

    given, documents = len(documents), without(documents, as_texts(exclude))
    if excluded := given - len(documents):
        tell(f"left out {excluded:,} documents that are among the excluded texts", quiet)

    corpus = Corpus(documents, checkpoint.tokenizer)
    task, held_out = corpus.split(objective == "mlm-nsp", max_length, seed)
    settings = {"model": str(model), "objective": objective, "max_length": max_length, **asdict(recipe)}
    description = describe_run(settings, runtime, [corpus.store.ids, corpus.store.offsets, corpus.documents])
    state, finished = open_run(out, description, runtime, resume, overwrite, quiet)
    if finished:
        return finished.ours["training"]["report"]
    report: dict[str, Any] = {
        "documents": len(documents),
        "excluded": excluded,
        "examples": task.size,
        "held_out": held_out.size,
    }
    tell(f"{len(documents):,} documents: {task.size:,} examples, and {held_out.size:,} sentences held out", quiet)
    if cut := int((corpus.store.lengths > max_length - 2).sum()):
        warn(f"{cut:,} of {len(corpus.sentences):,} sentences are cut to {max_length} tokens")

    with runtime.running(), runtime.own_randomness():
        network, absent = checkpoint.load(lambda: PretrainingModel(checkpoint.config), seed=seed)
        if absent:
            warn(f"{model} has no {' or '.join(absent)} weights; they start from random values")
        network.to(runtime.device)
        for part in (network.pooler, network.nsp):
            part.requires_grad_(task.nsp)  # MLM alone gives them no gradient
        report["mlm_loss_before"] = held_out.mean_loss(network, runtime)

        def save(**training: Any) -> None:
            if is_first_process():
                write_model(
                    out,
                    network.state_dict(),
                    network.config,
                    checkpoint.tokenizer,
                    {"training": training},
                    max_length=checkpoint.max_length,
                )

        progress = train(network, task, recipe, runtime, deliver=save, state=state, on_step=on_step, quiet=quiet)
        report["mlm_loss_after"] = held_out.mean_loss(network, runtime)
    save(run=state.run, history=progress.history, report=report, finished=True)
    state.remove()
    return report

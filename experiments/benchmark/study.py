"""`make benchmark-experiments`: what an intervention costs, and patching and scoring beside the same in transformers.

The sentences that transformers gets have equal lengths, so it runs whole batches with no padding.
"""

import argparse
import itertools
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from minibert import Bert, load_dataset

from ..report.markdown import table
from ..runner.arguments import parse_timing
from ..runner.records import Record, save_measurement, slug
from ..runner.speaking import exit_status
from .report import ratio

SUBJECTS = ("key", "picture", "student", "dog", "book", "farmer", "window", "letter")
PLACES = ("near it", "behind us", "by them", "with me", "for you", "after him")
MASK_POSITION = 5
COPIES_PER_BATCH = 128
TITLES = {
    "ablation": "`embed` with a head of each layer ablated, against no intervention",
    "replacement": "`embed` with a function of the first layer's output, against none",
    "patching": "`patching`, against batched hooks on transformers",
    "likelihood": "`pseudo_log_likelihood`, against the same sums with transformers",
}
Job = Callable[[], np.ndarray]


def sentences(count: int, template: str) -> list[str]:
    frames = itertools.islice(itertools.product(PLACES, SUBJECTS), count)
    return [template.format(subject=subject, place=place) for place, subject in frames]


@torch.no_grad()
def patching_with_hooks(model: Any, clean: Tensor, corrupted: Tensor, plural: int, singular: int) -> np.ndarray:
    """The mean effects [layers, tokens]. A batch has a copy of each corrupted text for each of its tokens."""
    pairs, length = clean.shape

    def metric(output: Any) -> Tensor:
        return output.logits[:, MASK_POSITION, plural] - output.logits[:, MASK_POSITION, singular]

    def patch(source: Tensor, _layer: object, _inputs: object, output: Tensor) -> Tensor:
        is_patched = torch.eye(length, dtype=torch.bool).repeat(pairs, 1)[:, :, None]  # [copies, tokens, 1]
        return torch.where(is_patched, source.repeat_interleave(length, dim=0), output)

    clean_run = model(clean, output_hidden_states=True)
    high, low = metric(clean_run)[:, None], metric(model(corrupted))[:, None]  # each [pairs, 1]
    effects = []
    for layer, source in zip(model.base_model.encoder.layer, clean_run.hidden_states[1:], strict=True):
        with layer.register_forward_hook(partial(patch, source)):
            patched = metric(model(corrupted.repeat_interleave(length, dim=0))).view(pairs, length)
        effects.append(((patched - low) / (high - low)).mean(dim=0))
    return torch.stack(effects).numpy()


@torch.no_grad()
def summed_log_probabilities(model: Any, ids: Tensor, mask: int) -> np.ndarray:  # ids: [texts, tokens]
    texts, length = ids.shape
    copies = ids.repeat_interleave(length - 2, dim=0)
    positions = torch.arange(1, length - 1).repeat(texts)  # [copies]
    terms = []
    for some, places in zip(copies.split(COPIES_PER_BATCH), positions.split(COPIES_PER_BATCH), strict=True):
        rows = torch.arange(len(some))
        logits = model(some.index_put((rows, places), torch.tensor(mask))).logits[rows, places]  # [copies, vocab]
        terms.append(logits.log_softmax(dim=1)[rows, some[rows, places]])
    return torch.cat(terms).view(texts, -1).sum(dim=1).numpy()


def comparisons(model: str, out: Path) -> dict[str, tuple[int, Job, Job]]:
    """For each task, how many texts or pairs it has, our job, and the job that it is measured against."""
    import transformers

    folder = out / f"study-{slug(model)}"
    Bert.load(model, device="cpu").save(folder, overwrite=True)
    bert = Bert.load(folder, device="cpu")
    theirs = transformers.AutoModelForMaskedLM.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    scale = max(1, 768 // theirs.config.hidden_size)  # A small model gets more texts, so that its times mean something.

    texts = load_dataset("demo").train.texts[: 32 * scale]
    clean = sentences(2 * scale, "the {subject}s {place} [MASK] old")
    corrupted = sentences(2 * scale, "the {subject} {place} [MASK] old")
    whole = sentences(8 * scale, "the {subject}s {place} are very old .")
    plural, singular = bert.token_id("are"), bert.token_id("is")

    def ids(some: list[str]) -> Tensor:
        return tokenizer(some, return_tensors="pt").input_ids

    def metric(trace: Any) -> Tensor:
        return trace.mlm_logits[MASK_POSITION, plural] - trace.mlm_logits[MASK_POSITION, singular]

    def embed() -> np.ndarray:
        return bert.embed(texts, pooling="cls")

    def embed_under(**intervention: Any) -> np.ndarray:
        with bert.intervene(**intervention):
            return embed()

    heads = [(layer, 0) for layer in range(theirs.config.num_hidden_layers)]
    return {
        "ablation": (len(texts), partial(embed_under, ablate_heads=heads), embed),
        "replacement": (len(texts), partial(embed_under, replace={"layers.0.output": torch.neg}, positions=[1]), embed),
        "patching": (
            len(clean),
            lambda: bert.patching(clean, corrupted, metric).effects,
            lambda: patching_with_hooks(theirs, ids(clean), ids(corrupted), plural, singular),
        ),
        "likelihood": (
            len(whole),
            lambda: bert.pseudo_log_likelihood(whole),
            lambda: summed_log_probabilities(theirs, ids(whole), tokenizer.mask_token_id),
        ),
    }


def measure(model: str, out: Path, rounds: int) -> Record:
    """The two jobs take turns in one process. A first round warms them up, and compares their results."""
    tasks = {}
    for name, (count, ours, other) in comparisons(model, out).items():
        task: Record = {"texts": count, "difference": float(np.abs(ours() - other()).max()), "ours": [], "other": []}
        turns = [("ours", ours), ("other", other)]
        for _ in range(rounds):
            for whose, job in turns:
                started = time.perf_counter()
                job()
                task[whose].append(round(time.perf_counter() - started, 4))
            turns.reverse()
        tasks[name] = task
    return {"model": model, "precision": "fp32", "transformers": version("transformers"), "tasks": tasks}


def describe(records: list[Record]) -> str:
    """A column for each model."""
    rows = [["Times as fast (95% interval)", *(f"`{record['model']}`" for record in records)]]
    for name, title in TITLES.items():
        tasks = [record["tasks"][name] for record in records]
        rows.append([title, *(str(ratio(task["ours"], task["other"])) for task in tasks)])
    return f"{table(rows, aligned=False)}\n\nIn fp32, on {records[0]['hardware']}."


def main(args: argparse.Namespace) -> None:
    results = measure(args.model, args.out, args.rounds)
    path = (args.records or args.out) / f"experiments-{slug(args.model)}.json"
    print(describe([save_measurement(path, **results)]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmark.study", description=__doc__)
    parser.add_argument("--model", default="bert-base-uncased", help="an uncased BERT of any size")
    args = parse_timing(parser, rounds=3)
    sys.exit(exit_status(main, args, stopped="stopped: nothing was recorded"))

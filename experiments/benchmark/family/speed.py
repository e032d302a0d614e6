"""Prediction, from strings to scores, in minibert and in transformers."""

import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

from minibert import Classifier

from ...runner.machine import best_precision
from ...runner.records import Record, slug
from ...runner.samples import whole_split
from .. import peers, prediction
from ..processes import in_fresh_process
from ..rounds import Contender, alternate
from ..workloads import evenly, write_classifier

MODELS = ("bert-base-uncased", "distilbert-base-uncased", "roberta-base", "xlm-roberta-base", "modernbert-base")
LONG_MODEL = "modernbert-base"
BATCH_SIZE, BATCHES = 16, 2
LONG_TOKENS, WARM_UP_TOKENS = 4096, 600


def classifier_folder(model: str, out: Path) -> str:
    folder = out / slug(model)
    if not (folder / "config.json").exists():
        in_fresh_process(write_classifier, model, folder)
    return str(folder)


def short_texts(out: Path, rounds: int) -> Record:
    """All take turns in one process, on the same sentences of SST-5. A first round warms them up."""
    folders = {model: classifier_folder(model, out) for model in MODELS}
    sentences, _ = whole_split("sst5", "test")
    texts = evenly(folders[MODELS[0]], "cpu", sentences, [0] * len(sentences), BATCH_SIZE, BATCHES).texts
    results: Record = {}
    calls: list[tuple[list[float], Callable[[list[str]], object]]] = []
    for model, folder in folders.items():
        ours = Classifier.load(folder, device="cpu")
        parameters = sum(weight.numel() for weight in ours.network.encoder.parameters())
        results[model] = {"parameters": parameters, "minibert": [], "transformers": []}
        calls.append((results[model]["minibert"], ours.predict_proba))
        calls.append((results[model]["transformers"], peers.predictor("transformers", folder, BATCH_SIZE)))

    for is_counted in [False] + [True] * rounds:
        for seconds, predict in calls:
            started = time.perf_counter()
            predict(texts)
            if is_counted:
                seconds.append(round(time.perf_counter() - started, 4))
        calls.reverse()
    return _about() | {"texts": len(texts), "models": results}


def long_text(out: Path, rounds: int) -> Record:
    """Each in a process of its own, so that its peak memory is its own."""
    folder = classifier_folder(LONG_MODEL, out)
    calls, warm_up = [[reviews_of(LONG_TOKENS, folder)]], [reviews_of(WARM_UP_TOKENS, folder)]
    contenders: dict[str, Contender] = {
        name: partial(prediction.in_calls, name, folder, calls, 1, warm_up=warm_up)
        for name in ("minibert", "transformers")
    }
    tokens = len(peers.tokenizer_of(folder).encode(calls[0][0]))
    return _about() | {"tokens": tokens, "contenders": alternate(contenders, rounds)}


def reviews_of(tokens: int, folder: str) -> str:
    """IMDB's reviews, one after another, as one text of so many tokens, [CLS] and [SEP] among them."""
    reviews, _ = whole_split("imdb", "test")
    text = " ".join(reviews[:100])
    _, end = peers.tokenizer_of(folder).encode(text).offsets[tokens - 2]
    return text[:end]


def _about() -> Record:
    return {"precision": best_precision("cpu"), "transformers": version("transformers")}

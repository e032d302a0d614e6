"""The checks. Each returns what it found, or raises."""

import contextlib
import signal
import tempfile
import time
import warnings

import torch

from minibert import Classifier

from . import made_up
from .route import BATCH_SIZE, Arrays, Route, require

UPDATES_TO_LEARN = 40
LARGE_LIMIT_GB = 16


def updates(route: Route) -> str:
    """Without dropout, which each device draws in its own way."""
    found = route.change(route.having(dropout=0.0).fit(route.updates))
    expected = route.change(route.reference.having(dropout=0.0).fit(route.updates))
    return route.compare({"updates": found}, {"updates": expected}, "the CPU's")


def learning(route: Route) -> str:
    seen = UPDATES_TO_LEARN * BATCH_SIZE
    texts, labels = route.rows(made_up.lengths("short", seen + 500))
    with route.taken():
        accuracy = _trained(route).score(texts[seen:], labels[seen:])
    return require(accuracy > 0.95, f"held-out accuracy {accuracy:.3f}")


def prediction(route: Route) -> str:
    def answers(route: Route, folder: str) -> Arrays:
        texts, _ = route.rows([1, 510, 3, *made_up.lengths("short", 60), *made_up.lengths("long", 5)])
        with route.taken():
            classifier = Classifier.load(folder, device=route.device, precision=route.precision)
            found = {"predict_proba": classifier.predict_proba(texts), "embed": route.bert().embed(texts)}
        # What all the texts share would hide errors, so it is taken away.
        return {name: rows - rows.mean(axis=0) for name, rows in found.items()}

    with tempfile.TemporaryDirectory(dir=route.scratch) as folder:
        _trained(route).save(folder)
        return route.compare(answers(route, folder), answers(route.reference, folder), "the CPU's")


def resuming(route: Route) -> str:
    """With dropout, which must go on as if there had been no stop."""
    steps: list[int] = []

    def stop_halfway(step: int, tokens: int) -> None:
        if step == route.updates // 2:
            signal.raise_signal(signal.SIGTERM)

    with tempfile.TemporaryDirectory(dir=route.scratch) as out:
        with contextlib.suppress(KeyboardInterrupt):
            route.fit(route.updates, out=out, on_step=stop_halfway)
        resumed = route.fit(route.updates, out=out, resume=True, on_step=lambda step, tokens: steps.append(step))
    require(0 < len(steps) <= route.updates // 2, f"the resumed run made {len(steps)} of the {route.updates} updates")
    found = route.change(resumed)
    expected = route.change(route.fit(route.updates))
    return route.compare({"updates": found}, {"updates": expected}, "an unbroken run's")


def checkpointing(route: Route) -> str:
    """With dropout, which must be drawn the same when a layer runs again."""
    found = route.change(route.having(gradient_checkpointing=True).fit(route.updates))
    expected = route.change(route.fit(route.updates))
    return route.compare({"updates": found}, {"updates": expected}, "those without it")


def study(route: Route) -> str:
    def values(route: Route, folder: str) -> Arrays:
        texts, labels = route.rows(made_up.lengths("short", 8))
        bert = route.bert()
        classifier = Classifier.load(folder, device=route.device, precision=route.precision)
        with route.taken():
            classifier.inspect(texts[0])
            with bert.intervene(ablate_heads=[(0, 1)], patch={"layers.0.query": bert.trace("w9 no")}):
                changed = bert.trace("w8 yes").hidden_states
            return {
                "trace": bert.trace(texts[0], texts[1]).attentions,
                "intervene": changed,
                "fill_mask": [probability for _, probability in bert.fill_mask("w9 [MASK] yes")[0]],
                "next_sentence": bert.next_sentence(texts[0], texts[1]),
                "explain": [word.attribution for word in classifier.explain(texts[0]).words],
                "head_importance": classifier.head_importance(texts, labels),
            }

    with tempfile.TemporaryDirectory(dir=route.scratch) as folder:
        route.fit(route.updates).save(folder)
        return route.compare(values(route, folder), values(route.reference, folder), "the CPU's")


def no_waiting(route: Route) -> str:
    """In its debug mode, PyTorch warns whenever the host waits for the GPU."""
    first, last = 10, 40  # the steps between which waits are counted
    times = []

    def watch(step: int, tokens: int) -> None:
        if step in (first, last):
            times.append(time.perf_counter())
            torch.cuda.set_sync_debug_mode("warn" if step == first else "default")
        if step == first:
            torch.ones(1, device=route.device).item()  # This planted wait shows that waits are noticed.

    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "called a synchronizing")
        route.fit(last, on_step=watch)
    # PyTorch gives this warning no class of its own, so only its words tell it from others.
    waits = [f"{wait.filename}:{wait.lineno}" for wait in caught if "called a synchronizing" in str(wait.message)]
    require(bool(waits), "PyTorch did not report a wait that was planted")
    count = len(waits) - 1
    allowed = 1 + int(times[-1] - times[0])  # To show progress, the loss is read once a second.
    finding = f"{count} wait(s) in {last - first} steps, where showing progress may take {allowed}"
    require(count <= allowed, f"{finding}; most at {max(waits, key=waits.count)}")
    return finding


def large_memory(route: Route) -> str:
    """Length 512 and batch 16, with gradient checkpointing."""
    texts, _ = route.rows([510] * 32)
    route = route.having(batch_size=16, gradient_checkpointing=True)
    with route.taken():
        route.classifier().fit(texts, [0, 1] * 16).predict_proba(texts)
    peak = route.peak_gb()
    finding = f"{peak:.1f} GB for {route.config.layers} layers, of {LARGE_LIMIT_GB} allowed"
    return require(peak < LARGE_LIMIT_GB, finding)


def _trained(route: Route) -> Classifier:
    return route.having(lr=2e-3).fit(UPDATES_TO_LEARN)

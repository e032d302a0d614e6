"""What `Bert` and the estimators share: a network that users may hold and edit, and the ways to study it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..checkpoint.claims import claimed
from ..checkpoint.outputs import check_output
from ..checkpoint.writing import write_model
from ..data.arrays import as_list, as_texts
from ..errors import MinibertError
from ..fast.acceleration import Hints
from ..model.batch import Batch
from ..model.heads import Model
from ..runtime import Runtime
from ..study.activations import collect
from ..study.interventions import Part, as_indices, intervene
from ..study.patching import Pair, Patching, patch_pairs
from ..study.probes import Probe, probe
from ..study.trace import Metric, Trace, Tracer
from ..text.inputs import Text
from ..text.sequences import Tokens
from ..text.words import Worded
from ..training.run import Saveable


def text_or_pair(text: str, pair: str | None) -> Text:
    """The arguments of a method that reads one text, or one pair, checked."""
    return single_texts([text if pair is None else (text, pair)])[0]


def single_texts(arguments: list[Any]) -> list[Text]:
    """Arguments that are one text each. A list is many texts, so it must not pass for the two segments of one."""
    if any(isinstance(argument, list) for argument in arguments):
        raise MinibertError(
            "a list is many texts, and this reads one at a time: make a call for each, "
            "or give the two segments of one text as a tuple"
        )
    return as_texts(arguments)


class NetworkHolder(ABC):
    device: str
    precision: str
    _network: Model
    _hints: Hints | None  # It keeps packed weights between calls, and is None once the user may edit the network.

    @property
    def network(self) -> Any:
        """The plain `nn.Module`, with `.encoder` and `.config`. Edit it, hook it or train it: the next call sees that.

        Once it has been read, no packed copy of its weights is kept between calls, so each starts a little later.
        """
        network = self._placed()
        self._hints = None
        return network

    @contextmanager
    def intervene(
        self,
        *,
        ablate_heads: Iterable[tuple[int, int]] = (),
        ablate_layers: Iterable[int] = (),
        replace: Mapping[str, Callable[[Tensor], Tensor]] | None = None,
        patch: Mapping[str, Trace | Tensor] | None = None,
        positions: Iterable[int] | None = None,
        heads: Iterable[int] | None = None,
    ) -> Iterator[None]:
        """Change the model's inner values for this thread's calls inside the `with` block. Names are those of `trace`.

        `ablate_heads` zeroes the output of each (layer, head), and `ablate_layers` skips layers. `replace` passes each
        text's value through a function, and `patch` takes it from a tensor, or from the trace of another text of the
        same length. Both change the whole value, or only that at `positions` and in `heads`. Each window of a long
        text, and each of its pairs under AA and AWA, is a sequence of its own, and so counts as a text.
        """
        at_positions = None if positions is None else as_indices("positions", positions)
        in_heads = None if heads is None else as_indices("heads", heads)
        if patch is not None and not isinstance(patch, Mapping):
            raise MinibertError('patch must name its values, as in patch={"layers.0.output": trace}')
        if not patch and not replace and (positions is not None or heads is not None):
            raise MinibertError("positions and heads say where to change a value, so they need patch or replace")
        part = Part(at_positions, in_heads)
        with intervene(self._placed(), ablate_heads, ablate_layers, replace or {}, patch or {}, part):
            yield

    def trace(self, text: str | Batch, pair: str | None = None, *, metric: Metric | None = None) -> Trace:
        """Every value inside the model as it reads a text, or a pair. Under AA and AWA, the pair of the best label.

        To start from token ids, give a `Batch` of one sequence. With a `metric`, such as
        `lambda t: t.mlm_logits[3, 2024]`, `trace.gradient(name)` is its gradient at a value.
        """
        tracer = self._tracer()
        if isinstance(text, Batch):
            if pair is not None:
                raise MinibertError("a batch holds both of its segments: leave pair out")
            tracer.check_batch(text)
            return tracer.trace(text, metric)
        [tokens] = self._traced([text if pair is None else (text, pair)])
        return tracer.trace(tokens, metric)

    def activations(self, texts: Any, names: str | Iterable[str], *, by: str = "token") -> dict[str, list[np.ndarray]]:
        """Named values over many texts: {name: an array per text}. Names, and shapes by token, are those of `trace`.

        With `by="word"` there is a row per word, the mean of its pieces', and none for [CLS] and [SEP]. A text is a
        string, a tuple of two, or a list of words. It is read alone, with no auxiliary sentence or windows.
        """
        read = self._worded(as_list(texts, "texts"))
        wanted = [names] if isinstance(names, str) else list(names)
        return collect(self._placed(), self._runtime(), self._hints, read, wanted, by)

    def patching(
        self,
        clean: Any,
        corrupted: Any,
        metric: Metric | Sequence[Metric],
        *,
        value: str = "output",
        estimate: bool = False,
    ) -> Patching:
        """Where does the difference between two texts of as many tokens travel? A tuple is one text's two segments.

        The corrupted text is run with one part of the clean one's `value` put in, for each part in turn. `effects` is
        [layers, tokens], or [layers, heads] for "heads" and the other values inside attention: 0 is the corrupted
        run's `metric(trace)`, and 1 the clean run's. With `estimate`, one backward pass stands in for all those runs.
        Under AA and AWA, both texts are read with the clean one's best label.

        Given two lists of texts, `effects` is the mean over the pairs, and `each` has every pair's own result.
        `metric` may then be a list too. A tagger takes a list of strings with no spaces for one text's words.
        """
        cleans, corrupteds = self._one_or_many(clean, "clean"), self._one_or_many(corrupted, "corrupted")
        metrics = [metric] * len(cleans) if callable(metric) else as_list(metric, "metric, if it is no function,")
        if not cleans or not len(cleans) == len(corrupteds) == len(metrics) or not all(map(callable, metrics)):
            raise MinibertError(
                "patching needs one or more clean texts, as many corrupted ones, and one metric function or as many: "
                f"there are {len(cleans)}, {len(corrupteds)} and {sum(map(callable, metrics))}"
            )
        pairs = []
        for index, texts in enumerate(zip(cleans, corrupteds, strict=True)):
            source, base = self._traced(list(texts))
            pairs.append(Pair(source, base, metrics[index], label=f"in pair {index}, " if len(cleans) > 1 else ""))
        return patch_pairs(self._tracer(), pairs, value, estimate)

    def probe(self, texts: Any, labels: Any, *, test: Any = None, limit: int = 30_000, seed: int = 0) -> Probe:
        """How well a linear model reads labels from each layer, scored on held-out texts and beside a control.

        For a label per text, a text's vector is the mean of its tokens'. For a tag per word, each text is a list of
        words, and each label a list of tags. `test` is (texts, labels); by default a fifth of the texts is held out.
        At most `limit` vectors are trained on, and as many scored: each takes 40 kB in BERT-base.
        """
        layers = range(len(self._placed().encoder.layers))
        names = ["embeddings.output", *(f"layers.{layer}.output" for layer in layers)]
        return probe(lambda some, by: self.activations(some, names, by=by), (texts, labels), test, limit, seed)

    @abstractmethod
    def _traced(self, texts: list[Any]) -> list[Tokens]:
        """The one sequence that a trace of each text follows."""

    @abstractmethod
    def _worded(self, texts: list[Any]) -> list[Worded]:
        """Texts as `activations` reads them."""

    @abstractmethod
    def _tracer(self) -> Tracer:
        """The network, with what a trace must know of it."""

    def _one_or_many(self, texts: Any, what: str) -> list[Any]:
        """An argument that is one text or a list of them, as a list."""
        return [texts] if isinstance(texts, str | tuple) else as_list(texts, f"{what}, if it is no text,")

    def _hold(self, network: Model) -> None:
        is_in_users_hands = getattr(self, "_network", None) is network and self._hints is None
        self._network = network
        self._hints = None if is_in_users_hands else Hints()
        self._placed_on: torch.device | None = None

    def _placed(self) -> Any:
        """The network. It moves when `device` changes, and otherwise stays where the user or a loop has put it."""
        network = self._network
        device = Runtime.choose(self.device, self.precision).device
        with torch.inference_mode(False):  # Weights that are made in that mode could never be trained.
            if device != self._placed_on:
                network.to(device)
                self._placed_on = device
            elif self._hints is None and len({weight.device for weight in network.parameters()}) > 1:
                network.to(next(network.parameters()).device)  # A loop has moved the encoder alone. The heads follow.
        return network

    def _runtime(self) -> Runtime:
        device = next(self._placed().parameters()).device
        return Runtime.choose(device, self.precision)

    def _save(self, model: Saveable, folder: str | Path, overwrite: bool) -> None:
        model.check_saveable()
        path = Path(folder).expanduser()
        with claimed(path):
            check_output(path, overwrite)
            write_model(path, model.contents())

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        if state.get("_hints"):  # Packed weights cannot be pickled.
            state["_hints"] = Hints()
        return state

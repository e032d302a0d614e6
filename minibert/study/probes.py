"""A linear probe per layer: what can logistic regression read from the layer's vectors?

A probe can also learn by itself. So beside each is a control, after Hewitt and Liang (2019): the same probe, on labels
that are drawn at random for each distinct word, or text. It can score only by learning those by heart.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.arrays import as_list
from ..data.labels import Labels, is_blank
from ..errors import MinibertError, check_count, some, warn
from .pictures import Picture

HELD_OUT_SHARE = 0.2
PENALTY = 30.0  # on the squared weights, against the summed loss: scikit-learn's 1 / C
ITERATIONS = 100
Activations = Callable[[list, str], dict[str, list[np.ndarray]]]  # (texts, by) to each layer's vectors


@dataclass(frozen=True)
class Probe(Picture):
    """Held-out accuracy for each layer, from the embeddings up. It draws itself in a notebook."""

    accuracy: list[float]
    control: list[float]  # on random labels
    majority_baseline: float
    unit: str  # "word" or "text"
    trained: int  # how many of those were trained on,
    held_out: int  # and scored
    is_sample: bool  # there were more than the limit

    def _draw(self, figure: Any) -> None:
        figure.set_size_inches(6.5, 3.6)
        axis, layers = figure.add_subplot(), range(len(self.accuracy))
        axis.plot(layers, self.accuracy, "o-", color="#2563eb", label="probe")
        axis.plot(layers, self.control, "s-", color="#d97706", label="control: random labels")
        axis.axhline(self.majority_baseline, linestyle="--", color="#6b7280", label="commonest label")
        axis.set_xticks(layers, ["emb.", *map(str, layers[:-1])])
        title = (
            f"Trained on {'a sample of ' * self.is_sample}{self.trained:,} {self.unit}s, scored on {self.held_out:,}"
        )
        axis.set(title=title, xlabel="layer", ylabel="accuracy", ylim=(0, 1.02))
        axis.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside lower center", ncols=3, frameon=False)


class Row(NamedTuple):
    text: Any
    units: list[Any]  # its words, or itself
    labels: list[Any]  # one for each; a word's may be blank

    @property
    def key(self) -> str:
        """What its copies share."""
        return " ".join(" ".join(self.units).casefold().split())


def probe(activations: Activations, given: tuple[Any, Any], test: Any, limit: int, seed: int) -> Probe:
    check_count("limit", limit)
    check_count("seed", seed, 0)
    rng, rows = np.random.default_rng(seed), _rows(*given)
    is_tagged = bool(rows) and rows[0].units is rows[0].text
    sides = _hold_out(rows, rng) if test is None else (rows, _rows(*test))
    train, held_out = (_sample(side, limit, rng) for side in sides)
    if not train or not held_out:
        raise MinibertError(
            "there are too few distinct labelled texts to train a probe on some, and score it on others"
        )
    if any((row.units is row.text) != is_tagged for row in (*train, *held_out)):
        raise MinibertError("give either a label for every text, or a list of words and one of tags for every text")

    if copies := len({row.key for row in train} & {row.key for row in held_out}):
        warn(f"{copies:,} of the held-out texts are trained on too, which flatters the probe")

    units, labels = ([each for row in (*train, *held_out) for each in row[column]] for column in (1, 2))
    is_labelled = np.array([not is_blank(label) for label in labels])
    count = int(is_labelled[: sum(len(row.units) for row in train)].sum())
    units, labels = (list(itertools.compress(each, is_labelled)) for each in (units, labels))
    true = _encode(labels, count)
    drawn = dict(zip(units, rng.choice(true[:count].numpy(), len(units)).tolist(), strict=True))
    targets = torch.stack([true, torch.tensor([drawn[unit] for unit in units])], dim=1)  # [units, (true, control)]

    layers, scores = activations([row.text for row in (*train, *held_out)], "word" if is_tagged else "token"), []
    for name in list(layers):
        vectors = torch.from_numpy(np.vstack([each if is_tagged else each.mean(axis=0) for each in layers.pop(name)]))
        answers = _fit_and_answer(vectors[is_labelled], targets[:count])
        scores.append((answers == targets[count:]).double().mean(dim=0).tolist())
    accuracy, control = map(list, zip(*scores, strict=True))
    majority = float((true[count:] == true[:count].mode().values).double().mean())
    is_sample = len(train) + len(held_out) < sum(map(len, sides))
    return Probe(accuracy, control, majority, "word" if is_tagged else "text", count, len(units) - count, is_sample)


def _encode(labels: list[Any], count: int) -> Tensor:
    """The first `count` are trained on. A label that only the others have counts as wrong."""
    known = Labels.discover(labels[:count], False)
    encoded, unseen = known.encode(labels)
    if all(label >= len(known.classes) for (label,) in encoded[count:]):
        raise MinibertError(f"the held-out rows have only labels that the others lack ({some(unseen)})")
    return torch.tensor([label for (label,) in encoded])


def _rows(texts: Any, labels: Any) -> list[Row]:
    texts, labels, rows = as_list(texts, "texts"), as_list(labels, "labels"), []
    if len(texts) != len(labels):
        raise MinibertError(f"there are {len(texts):,} texts and {len(labels):,} labels")
    for index, (text, label) in enumerate(zip(texts, labels, strict=True)):
        if isinstance(label, list | tuple | np.ndarray):
            if isinstance(text, str) or len(text) != len(label):
                raise MinibertError(f"text {index} has {len(label)} tags, so it must be a list of {len(label)} words")
            rows.append(Row(words := list(text), words, list(label)))
        elif not is_blank(label):
            rows.append(Row(text, [str(text)], [label]))
    if blank := len(texts) - len(rows):
        warn(f"{blank:,} row(s) left out for a blank label")
    return rows


def _hold_out(rows: list[Row], rng: np.random.Generator) -> tuple[list[Row], list[Row]]:
    """Copies of a text stay on one side."""
    distinct = list(dict.fromkeys(row.key for row in rows))
    held = {distinct[index] for index in rng.permutation(len(distinct))[: round(HELD_OUT_SHARE * len(distinct))]}
    return [row for row in rows if row.key not in held], [row for row in rows if row.key in held]


def _sample(rows: list[Row], limit: int, rng: np.random.Generator) -> list[Row]:
    shuffled = [rows[index] for index in rng.permutation(len(rows))]
    return shuffled[: np.searchsorted(np.cumsum([len(row.units) for row in shuffled]), limit, side="right")]


@torch.inference_mode(False)
def _fit_and_answer(vectors: Tensor, targets: Tensor) -> Tensor:  # [units, hidden], [trained, tasks]
    """Logistic regression for each task on the first vectors, and its answers [others, tasks] for the rest."""
    (count, tasks), classes, targets = targets.shape, int(targets.max()) + 1, targets.clone()
    x = (vectors - vectors[:count].mean(dim=0)) / (vectors[:count].std(dim=0) + 1e-6)
    weight, bias = (
        x.new_zeros(shape, requires_grad=True) for shape in ((classes * tasks, x.shape[1]), classes * tasks)
    )
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=ITERATIONS, history_size=20, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        logits = F.linear(x[:count], weight, bias).view(count, classes, tasks)
        value = (F.cross_entropy(logits, targets, reduction="sum") + PENALTY / 2 * weight.square().sum()) / count
        value.backward()
        return value.detach()

    optimizer.step(loss)
    return F.linear(x[count:], weight, bias).view(-1, classes, tasks).argmax(dim=1)

"""A linear probe per layer: what can logistic regression read from the layer's vectors?

A probe can also learn by itself. So beside each is a control, after Hewitt and Liang (2019): the same probe, on labels
that are drawn at random for each distinct word, or text. It can score only by learning those by heart.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.arrays import as_list
from ..data.labels import Labels, is_blank
from ..errors import MinibertError, check_count, some, warn
from .pictures import Picture

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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
    trained: int  # how many words or texts were trained on
    held_out: int  # how many were scored
    is_sample: bool  # whether there were more than the limit

    def _draw(self, figure: "Figure") -> None:
        figure.set_size_inches(6.5, 3.6)
        axes = figure.add_subplot()
        depths = range(len(self.accuracy))
        axes.plot(depths, self.accuracy, "o-", color="#2563eb", label="probe")
        axes.plot(depths, self.control, "s-", color="#d97706", label="control: random labels")
        axes.axhline(self.majority_baseline, linestyle="--", color="#6b7280", label="commonest label")
        axes.set_xticks(depths, [str(depth - 1) if depth > 0 else "emb." for depth in depths])
        trained = f"a sample of {self.trained:,}" if self.is_sample else f"{self.trained:,}"
        title = f"Trained on {trained} {self.unit}s, scored on {self.held_out:,}"
        axes.set(title=title, xlabel="layer", ylabel="accuracy", ylim=(0, 1.02))
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside lower center", ncols=3, frameon=False)


class Row(NamedTuple):
    """One labelled text. A unit is what gets a vector and a label: each word of a tagged text, or else the text."""

    text: Any
    is_tagged: bool
    units: list[str]
    labels: list[Any]  # one for each unit; a word's may be blank

    @property
    def key(self) -> str:
        """The same for all copies of a text, whatever their case and spacing."""
        words = " ".join(self.units).casefold().split()
        return " ".join(words)


def probe(activations: Activations, given: tuple[Any, Any], test: Any, limit: int, seed: int) -> Probe:
    """`given` is (texts, labels), and so is `test`, if it is not None."""
    check_count("limit", limit)
    check_count("seed", seed, 0)
    rng = np.random.default_rng(seed)

    rows = _rows(*given)
    all_train, all_held_out = _hold_out(rows, rng) if test is None else (rows, _rows(*test))
    train = _sample(all_train, limit, rng)
    held_out = _sample(all_held_out, limit, rng)
    is_sample = len(train) < len(all_train) or len(held_out) < len(all_held_out)
    is_tagged = bool(rows) and rows[0].is_tagged
    _check_sides(train, held_out, is_tagged)

    # From here on the units that are trained on come first, and the held-out ones follow.
    rows = train + held_out
    trained = sum(not is_blank(label) for row in train for label in row.labels)
    units = [unit for row in rows for unit in row.units]
    labels = [label for row in rows for label in row.labels]
    is_labelled = np.array([not is_blank(label) for label in labels])  # [all units]
    targets = _targets(list(compress(units, is_labelled)), list(compress(labels, is_labelled)), trained, rng)

    accuracy, control = [], []
    layers = activations([row.text for row in rows], "word" if is_tagged else "token")
    for name in list(layers):
        vectors = _unit_vectors(layers.pop(name), is_tagged)  # Popping frees each layer's memory in turn.
        answers = _fit_and_answer(vectors[is_labelled], targets[:trained])
        on_true_labels, on_random_labels = (answers == targets[trained:]).double().mean(dim=0).tolist()
        accuracy.append(on_true_labels)
        control.append(on_random_labels)

    commonest = targets[:trained, 0].mode().values
    majority = float((targets[trained:, 0] == commonest).double().mean())
    unit = "word" if is_tagged else "text"
    return Probe(accuracy, control, majority, unit, trained, len(targets) - trained, is_sample)


def _rows(texts: Any, labels: Any) -> list[Row]:
    texts = as_list(texts, "texts")
    labels = as_list(labels, "labels")
    if len(texts) != len(labels):
        raise MinibertError(f"there are {len(texts):,} texts and {len(labels):,} labels")
    rows = []
    for index, (text, label) in enumerate(zip(texts, labels, strict=True)):
        if isinstance(label, list | tuple | np.ndarray):
            if isinstance(text, str) or len(text) != len(label):
                raise MinibertError(f"text {index} has {len(label)} tags, so it must be a list of {len(label)} words")
            words = list(text)
            rows.append(Row(words, is_tagged=True, units=words, labels=list(label)))
        elif not is_blank(label):
            rows.append(Row(text, is_tagged=False, units=[str(text)], labels=[label]))
    if len(rows) < len(texts):
        warn(f"{len(texts) - len(rows):,} row(s) left out for a blank label")
    return rows


def _hold_out(rows: list[Row], rng: np.random.Generator) -> tuple[list[Row], list[Row]]:
    """The rows to train on, and those to score. Copies of a text stay on one side."""
    distinct = list(dict.fromkeys(row.key for row in rows))
    count = round(HELD_OUT_SHARE * len(distinct))
    held = {distinct[index] for index in rng.permutation(len(distinct))[:count]}
    return [row for row in rows if row.key not in held], [row for row in rows if row.key in held]


def _sample(rows: list[Row], limit: int, rng: np.random.Generator) -> list[Row]:
    """Whole rows at random, with at most `limit` units in all."""
    shuffled = [rows[index] for index in rng.permutation(len(rows))]
    units_so_far = np.cumsum([len(row.units) for row in shuffled])
    return shuffled[: np.count_nonzero(units_so_far <= limit)]


def _check_sides(train: list[Row], held_out: list[Row], is_tagged: bool) -> None:
    if not train or not held_out:
        raise MinibertError(
            "there are too few distinct labelled texts to train a probe on some, and score it on others"
        )
    if any(row.is_tagged != is_tagged for row in train + held_out):
        raise MinibertError("give either a label for every text, or a list of words and one of tags for every text")
    on_both_sides = {row.key for row in train} & {row.key for row in held_out}
    if on_both_sides:
        warn(f"{len(on_both_sides):,} of the held-out texts are trained on too, which flatters the probe")


def _targets(units: list[str], labels: list[Any], trained: int, rng: np.random.Generator) -> Tensor:
    """[units, 2]: each unit's true class and its control's. A label that is not trained on counts as wrong."""
    known = Labels.discover(labels[:trained], False)
    encoded, unseen = known.encode(labels)
    true = [label for [label] in encoded]
    if all(label >= len(known.classes) for label in true[trained:]):
        raise MinibertError(f"the held-out rows have only labels that the others lack ({some(unseen)})")

    # Random labels are as common as the true ones, and all copies of a unit get the same.
    draws = rng.choice(true[:trained], len(units)).tolist()
    random_labels = dict(zip(units, draws, strict=True))
    return torch.tensor([[label, random_labels[unit]] for unit, label in zip(units, true, strict=True)])


def _unit_vectors(by_text: list[np.ndarray], is_tagged: bool) -> Tensor:  # [units, hidden]
    if not is_tagged:
        by_text = [tokens.mean(axis=0) for tokens in by_text]
    return torch.from_numpy(np.vstack(by_text))


@torch.inference_mode(False)
def _fit_and_answer(vectors: Tensor, targets: Tensor) -> Tensor:  # [units, hidden], [trained, tasks]
    """Logistic regression for each task on the first vectors, and its answers [others, tasks] for the rest."""
    trained, tasks = targets.shape
    classes = int(targets.max()) + 1
    targets = targets.clone()  # Autograd refuses a tensor that was made in the caller's inference mode.
    mean = vectors[:trained].mean(dim=0)
    deviation = vectors[:trained].std(dim=0)
    x = (vectors - mean) / (deviation + 1e-6)

    weight = x.new_zeros(classes * tasks, x.shape[1], requires_grad=True)
    bias = x.new_zeros(classes * tasks, requires_grad=True)
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=ITERATIONS, history_size=20, line_search_fn="strong_wolfe")

    def logits(x: Tensor) -> Tensor:  # [units, classes, tasks]
        return F.linear(x, weight, bias).view(-1, classes, tasks)

    def loss() -> Tensor:
        optimizer.zero_grad()
        cross_entropy = F.cross_entropy(logits(x[:trained]), targets, reduction="sum")
        penalty = PENALTY / 2 * weight.square().sum()
        value = (cross_entropy + penalty) / trained
        value.backward()
        return value.detach()

    optimizer.step(loss)
    return logits(x[trained:]).argmax(dim=1)

"""From labelled texts to a trained classifier: check, summarise, load, train, save."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ..checkpoint.describing import config_of
from ..checkpoint.reading import Checkpoint
from ..data.labels import Labels
from ..data.tables import Split
from ..errors import MinibertError, argument, some, tell, warn
from ..fast.runtime import Runtime
from ..model.heads import ClassifierModel
from ..text.inputs import InputFormat, Inputs
from ..training.folder import RunFolder
from ..training.resume import Progress, Weights
from ..training.run import Judge, Run
from .multi_label import TUNINGS
from .options import ClassifierOptions
from .predictor import Predictor, choose_task, words_for
from .splits import LabelledExamples, TokenizedSplit, cut_dev
from .summaries import summarize, warn_of_collapse, warn_of_cuts
from .task import Task


class FineTuning:
    """Making one prepares the data, and refuses all that can be refused. No weights are loaded before `run`."""

    def __init__(
        self,
        options: ClassifierOptions,
        form: InputFormat,
        runtime: Runtime,
        folder: RunFolder,
        labels: Labels,
        splits: dict[str, Split],
        weights: np.ndarray | None,
    ) -> None:
        self.options, self.runtime, self.folder, self.labels = options, runtime, folder, labels
        self.start = Checkpoint(options.model)
        self.form = self._fit_to_model(replace(form, pairs=not isinstance(splits["train"].texts[0], str)))
        self.words = words_for(labels, [name.replace("_", " ") for name in labels.names], options.label_words)
        self.task = choose_task(labels, self.form, options.negatives)
        if options.multi_label and options.threshold not in TUNINGS:
            self.task = self.task.with_threshold(options.threshold)  # type: ignore[arg-type]

        def tokenize(texts: list) -> Inputs:
            return Inputs(texts, self.form, self.start.tokenizer, self.words)

        self.train = TokenizedSplit.prepare(splits["train"], labels, tokenize, "train", weights)
        self.others = {name: TokenizedSplit.prepare(splits[name], labels, tokenize, name) for name in list(splits)[1:]}
        if "dev" not in self.others:
            self._cut_dev()
        self.dev = self.others.get("dev")
        needs_dev = {"threshold": options.threshold in TUNINGS, "patience": options.patience, "metric": options.metric}
        for name in (name for name, is_given in needs_dev.items() if is_given and self.dev is None):
            remedy = f"give {argument('dev')}, or a larger {argument('dev_share')}"
            raise MinibertError(f"{argument(name, getattr(options, name))} needs dev rows: {remedy}")

        self.examples = LabelledExamples(self.train, self.task)
        true_labels = np.fromiter((label for row in self.examples.truth for label in row), np.int64)
        self.counts = np.bincount(true_labels, minlength=len(labels.classes))
        row_weights = np.repeat(self.train.weights[self.train.rows], list(map(len, self.examples.truth)))
        self.weighted_counts = np.bincount(true_labels, row_weights, len(labels.classes))
        as_the_loss = self.task.weigh(options.class_weights, self.weighted_counts)
        self.metric = options.metric or (as_the_loss if folder.rules > 1 else self.task.usual_metric)
        self.rated: list[tuple[Task, dict[str, Any]]] = []  # the last epochs: a resumed run has not seen them all

    def run(self, order: list[Any], columns: dict[str, list[str]], on_step: Callable | None) -> Predictor:
        """The trained classifier, with its labels in `order`."""
        options, folder = self.options, self.folder
        folder.begin(options, self.runtime, self.start, self._data())
        if folder.finished:
            predictor = Predictor.load(folder.finished)
            predictor.network.to(self.runtime.device)
            predictor.put_in_order(order)
            return predictor

        for line in summarize(self.train, self.others, self.counts, self.labels.names):
            tell(line, options.quiet)
        warn_of_cuts(self.train.inputs.count_cut(), len(self.train.inputs), self.form)
        network = self._load()
        self.predictor = predictor = Predictor(network, self.start.tokenizer, self.form, self.words, self.task, columns)
        config = config_of(network)

        def save(weights: Weights) -> None:
            if folder.writes and folder.path:
                predictor.save(folder.path, weights, config)

        def finish(progress: Progress) -> None:
            record = {
                "history": progress.history,
                "best_epoch": progress.best_epoch,
                "dev": self._best_scores(progress),
            }
            predictor.training = {"run": folder.settings, **record, "metric": self.metric, "finished": True}
            predictor.task.weights = np.ones(len(order))  # they are training's alone, and a folder does not keep them
            predictor.put_in_order(order)
            save(network.state_dict())

        judge = Judge(self.metric, self._rate, options.patience) if self.dev else None
        head_lr = options.head_lr or self.task.head_lr(options.lr, config.hidden_size)
        run = Run(network, self.examples, options, self.runtime, folder, save, on_step, judge)
        run.train(finish, own_rates={network.classifier: head_lr})
        return predictor

    def test_split(self, test: Split, predictor: Predictor) -> TokenizedSplit:
        """As it was checked before training, but for the labels' final order."""
        truth = predictor.task.labels.encode(test.labels)[0]
        return replace(self.others["test"], truth=truth, inputs=predictor.inputs(test.texts))

    def _fit_to_model(self, form: InputFormat) -> InputFormat:
        start, limit = self.start, self.start.config.max_positions
        if start.config.segments < 2 and (form.pairs or form.aux != "none"):
            raise MinibertError(f"{start.name} has one segment only, so it cannot read pairs")
        length = self.options.max_length or (start.max_length if self.folder.rules > 1 else limit)
        if length > limit:
            raise MinibertError(
                f"{argument('max_length')} is {length}, but {start.name} reads at most {limit} tokens at a time: "
                f"for longer texts use {argument('long', 'windows')}"
            )
        return replace(form, max_length=length)

    def _cut_dev(self) -> None:
        whole = self.train
        copies = whole.first_copies() if self.folder.rules > 1 else np.arange(len(whole.rows))
        is_dev = cut_dev(whole.counted(self.labels).rows, copies, self.options.dev_share, self.options.seed)
        if is_dev.any():
            self.train, self.others = whole.only(~is_dev), {"dev": whole.only(is_dev), **self.others}

    def _load(self) -> ClassifierModel:
        options, start, config = self.options, self.start, self.start.config
        if (rate := options.dropout) is not None:
            config = replace(config, hidden_dropout=rate, attention_dropout=rate, classifier_dropout=None)
        network, absent = start.load(
            lambda: ClassifierModel(config, len(self.task.outputs), options.pooling),
            fresh=("classifier",),
            seed=options.seed,
        )
        if absent:
            warn(f"{start.name} has no {absent[0]}, which starts from random values")
        if self.task.starts_at_prior if options.prior_bias is None else options.prior_bias:
            network.classifier.bias.detach().copy_(self.task.prior_bias(self.weighted_counts, self.examples.size))
        where = f"{self.runtime.device} in {self.runtime.precision}"
        tell(f"model:   {start.name} on {where}; its classifier starts from random values", options.quiet)
        return network.to(self.runtime.device)

    def _rate(self) -> dict[str, float]:
        """Scores dev, of which each process takes a share, and gives the predictor the thresholds that did best."""
        assert self.dev is not None
        dev, predictor, processes = self.dev, self.predictor, self.folder.processes
        mine = np.array_split(dev.rows, processes.count)[processes.rank]
        outputs = np.concatenate(processes.gather(predictor.outputs(dev.inputs, mine, self.runtime, None)))
        if not np.isfinite(outputs).all():
            return {"dev_score": math.nan}
        logits, truth = predictor.as_logits(outputs), dev.counted(self.labels)
        predictor.task = self.task.tuned(self.options.threshold, logits, truth.rows)
        scores = predictor.task.evaluate([logits], truth)
        self.rated.append((predictor.task, scores))
        score = {"dev_score": scores.get(self.metric, scores[self.task.usual_metric])}  # the same, if all weights are 1
        return score | ({"dev_loss": self._dev_loss(dev, outputs)} if self.folder.rules > 1 else {})

    def _dev_loss(self, dev: TokenizedSplit, outputs: np.ndarray) -> float:
        """A row with a label that the model lacks has no loss."""
        questions, examples = range(self.task.questions), LabelledExamples(dev, self.task)
        is_known = np.array([max(true, default=0) < len(self.words) for true in examples.truth])
        targets = [examples.target(row, question) for row in dev.rows[is_known].tolist() for question in questions]
        known_outputs = torch.from_numpy(outputs[is_known.repeat(len(questions))])
        return float(examples.mean_loss(known_outputs, targets)) if targets else 0.0

    def _best_scores(self, progress: Progress) -> dict[str, Any] | None:
        if self.dev is None:
            return None
        later_epochs = len(progress.history) - progress.best_epoch
        if later_epochs >= len(self.rated):  # it was rated before this run was resumed
            self._rate()
            later_epochs = 0
        self.predictor.task, scores = self.rated[-1 - later_epochs]
        warn_of_collapse(scores, self.dev.counted(self.labels).rows)
        tell(f"keeping epoch {progress.best_epoch}, the best on dev", self.options.quiet)
        if self.options.threshold in TUNINGS:
            chosen = zip(self.labels.names, self.predictor.task.thresholds or (), strict=True)
            tell(f"thresholds chosen on dev: {some([f'{name} {x:.3f}' for name, x in chosen], 12)}", self.options.quiet)
        return {name: value for name, value in scores.items() if isinstance(value, int | float)}

    def _data(self) -> list[np.ndarray]:
        """What must not change if the run is resumed."""
        arrays = [np.array([str(label) for label in self.labels.classes])]
        for part in filter(None, (self.train, self.dev)):
            truth = np.fromiter((label for row in part.truth for label in (*row, -1)), np.int64)
            stores = (part.inputs.first, part.inputs.second)
            arrays += [part.rows, truth, *(array for store in stores for array in (store.ids, store.offsets))]
        return arrays if (self.train.weights == 1).all() else [*arrays, self.train.weights]

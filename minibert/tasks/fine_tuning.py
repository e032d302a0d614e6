"""From texts and their targets to a trained model, for any task: check, summarise, load, train, save."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..checkpoint.describing import config_of
from ..checkpoint.reading import Checkpoint
from ..data.tables import Split
from ..errors import MinibertError, argument, tell, warn
from ..fast.runtime import Runtime
from ..model.heads import FineTunedModel
from ..text.inputs import InputFormat
from ..training.folder import RunFolder
from ..training.resume import Progress, Weights
from ..training.run import Judge, Run
from .examples import LabelledExamples
from .metrics import ERRORS
from .options import FineTuningOptions
from .predictor import Predictor
from .splits import TokenizedSplit, cut_dev
from .summaries import summarize, warn_of_cuts
from .task import Task


class FineTuning:
    """Making one prepares the data, and refuses all that can be refused. No weights are loaded before `run`."""

    def __init__(
        self,
        options: FineTuningOptions,
        runtime: Runtime,
        folder: RunFolder,
        task: Task,
        splits: dict[str, Split],
        weights: np.ndarray | None,
    ) -> None:
        self.options, self.runtime, self.folder, self.task = options, runtime, folder, task
        self.start = Checkpoint(options.model)
        self.form = self._fit_to_model(replace(options._form(), pairs=isinstance(splits["train"].texts[0], tuple)))
        self.train = self._prepare(splits["train"], "train", weights)
        self.others = {name: self._prepare(splits[name], name) for name in list(splits)[1:]}
        if "dev" not in self.others:
            self._cut_dev()
        self.dev = self.others.get("dev")
        for name in options._needing_dev() if self.dev is None else ():
            remedy = f"give {argument('dev')}, or a larger {argument('dev_share')}"
            raise MinibertError(f"{argument(name, getattr(options, name))} needs dev rows: {remedy}")

        self.summary = summarize(self.train, self.others, task.learn(self.train))
        self.metric = options.metric or (task.loss_metric if folder.rules > 1 else task.usual_metric)
        self.rated: list[tuple[Task, dict[str, Any]]] = []  # the last epochs: a resumed run has not seen them all

    def run(self, columns: dict[str, list[str]], on_step: Callable | None) -> Predictor:
        options, folder = self.options, self.folder
        folder.begin(options, self.runtime, self.start, self._data())
        if folder.finished:
            return Predictor.load(folder.finished)

        for line in self.summary:
            tell(line, options.quiet)
        warn_of_cuts(self.train.inputs.count_cut(), len(self.train.inputs), self.form)
        network = self._load()
        self.predictor = predictor = Predictor(network, self.start.tokenizer, self.form, self.task, columns)
        config = config_of(network)

        def save(weights: Weights) -> None:
            if folder.writes and folder.path:
                predictor.save(folder.path, weights, config)

        def finish(progress: Progress) -> None:
            record = {"history": progress.history, "best_epoch": progress.best_epoch, "dev": self._best(progress)}
            predictor.training = {"run": folder.settings, **record, "metric": self.metric, "finished": True}
            predictor.task.finish(network.classifier, options.quiet)
            save(network.state_dict())

        judge = Judge(self.metric, self._rate, options.patience, self.metric in ERRORS) if self.dev else None
        head_lr = options.head_lr or self.task.head_lr(options.lr, config.hidden_size)
        run = Run(network, LabelledExamples(self.train, self.task), options, self.runtime, folder, save, on_step, judge)
        run.train(finish, own_rates={network.classifier: head_lr})
        return predictor

    def _fit_to_model(self, form: InputFormat) -> InputFormat:
        start, limit = self.start, self.start.config.max_positions
        if start.config.segments < 2 and (form.pairs or form.aux != "none"):
            raise MinibertError(f"{start.name} has one segment only, so it cannot read pairs")
        length = self.options.max_length or (start.max_length if self.folder.rules > 1 else limit)
        if length > limit:
            raise MinibertError(
                f"{argument('max_length')} is {length}, but {start.name} reads at most {limit} tokens at a time"
                + f": for longer texts use {argument('long', 'windows')}" * (form.long != "windows")
            )
        return replace(form, max_length=length)

    def _prepare(self, split: Split, name: str, weights: np.ndarray | None = None) -> TokenizedSplit:
        targets = self.task.encode(split.labels, name)
        inputs = self.task.tokenize(split.texts, self.form, self.start.tokenizer)
        return TokenizedSplit.prepare(inputs, targets, name, weights)

    def _cut_dev(self) -> None:
        whole, options = self.train, self.options
        copies = whole.first_copies() if self.folder.rules > 1 else np.arange(len(whole.rows))
        is_dev = cut_dev(list(map(self.task.labels_in, whole.counted().rows)), copies, options.dev_share, options.seed)
        if is_dev.any():
            self.train, self.others = whole.only(~is_dev), {"dev": whole.only(is_dev), **self.others}

    def _load(self) -> FineTunedModel:
        options, start, config = self.options, self.start, self.start.config
        if (rate := options.dropout) is not None:
            config = replace(config, hidden_dropout=rate, attention_dropout=rate, classifier_dropout=None)
        pooling = getattr(options, "pooling", "cls")
        network, absent = start.load(lambda: self.task.build(config, pooling), fresh=("classifier",), seed=options.seed)
        if absent:
            warn(f"{start.name} has no {absent[0]}, which starts from random values")
        self.task.start_head(network.classifier)
        where = f"{self.runtime.device} in {self.runtime.precision}"
        tell(f"model:   {start.name} on {where}; its head starts from random values", options.quiet)
        return network.to(self.runtime.device)

    def _rate(self) -> dict[str, float]:
        """Scores dev, of which each process takes a share, and gives the predictor what was chosen on it."""
        assert self.dev is not None
        dev, predictor, processes = self.dev, self.predictor, self.folder.processes
        mine = np.array_split(dev.rows, processes.count)[processes.rank]
        outputs = np.concatenate(processes.gather(predictor.outputs(dev.inputs, mine, self.runtime, None)))
        if not np.isfinite(outputs).all():
            return {"dev_score": math.nan}
        logits, truth = self.task.as_logits(outputs), dev.counted()
        predictor.task = self.task.tuned(logits, truth)
        scores = predictor.task.evaluate([logits], truth)
        self.rated.append((predictor.task, scores))
        score = {"dev_score": scores.get(self.metric, scores[self.task.usual_metric])}  # the same, if all weights are 1
        return score | ({"dev_loss": self.task.dev_loss(dev, outputs)} if self.folder.rules > 1 else {})

    def _best(self, progress: Progress) -> dict[str, Any] | None:
        """The best epoch's overall scores on dev."""
        if self.dev is None:
            return None
        later_epochs = len(progress.history) - progress.best_epoch
        if later_epochs >= len(self.rated):  # it was rated before this run was resumed
            self._rate()
            later_epochs = 0
        self.predictor.task, scores = self.rated[-1 - later_epochs]
        self.task.warn_of(scores, self.dev.counted())
        tell(f"keeping epoch {progress.best_epoch}, the best on dev", self.options.quiet)
        return {name: value for name, value in scores.items() if isinstance(value, int | float)}

    def _data(self) -> list[np.ndarray]:
        """What must not change if the run is resumed."""
        arrays = [np.array(self.task.names)]
        for part in filter(None, (self.train, self.dev)):
            arrays += [part.rows, np.array([each for row in part.truth for each in (*row, -1)]), *part.inputs.arrays()]
        return arrays if (self.train.weights == 1).all() else [*arrays, self.train.weights]

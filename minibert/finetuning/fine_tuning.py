"""From texts and their targets to a trained model, for any task: check, summarise, load, train, save."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from ..checkpoint.describing import config_of
from ..checkpoint.reading import Checkpoint
from ..data.tables import Split
from ..errors import MinibertError, argument, tell, warn
from ..model.heads import ClassifierModel, FineTunedModel
from ..runtime import Runtime
from ..tasks.examples import LabelledExamples
from ..tasks.metrics import ERRORS
from ..tasks.options import FineTuningOptions
from ..tasks.splits import TokenizedSplit, cut_dev
from ..tasks.summaries import summarize, warn_of_cuts
from ..tasks.task import Task
from ..text.inputs import InputFormat
from ..training.folder import RunFolder
from ..training.freezing import frozen
from ..training.resume import Progress, Weights
from ..training.run import Judge, Run
from . import recipe
from .calibration import temperature
from .predictor import Predictor
from .warm_start import Kept


class FineTuning:
    """Making one prepares the data, and refuses all that can be refused. No weights are loaded before `run`."""

    def __init__(
        self,
        options: FineTuningOptions,
        runtime: Runtime,
        folder: RunFolder,
        start: Checkpoint,
        kept: Kept | None,
        task: Task,
        splits: dict[str, Split],
        weights: np.ndarray | None,
    ) -> None:
        self.runtime, self.folder, self.task, self.start, self.kept = runtime, folder, task, start, kept
        self.chosen = folder.begun.get("chosen", []) if folder.begun else recipe.left_open(options)
        width = start.config.hidden_size
        self.options = recipe.as_begun(options, folder.begun, task, width) if folder.begun else options
        if kept and kept.form.pairs not in (None, isinstance(splits["train"].texts[0], tuple)):
            warn(f"the kept head was trained on {'pairs' if kept.form.pairs else 'single texts'}, unlike these rows")
        if (options.freeze or 0) > start.config.layers:
            raise MinibertError(
                f"{argument('freeze')} is {options.freeze}, but {start.name} has {start.config.layers} layers"
            )
        self.form = self._fit_to_model(replace(options._form(), pairs=isinstance(splits["train"].texts[0], tuple)))
        self.train = self._prepare(splits["train"], "train", weights)
        self._choose_reading()
        self.others = {name: self._prepare(splits[name], name) for name in list(splits)[1:]}
        self.dev_rows = np.zeros(0, dtype=int)  # those of the training split that are cut off
        if "dev" not in self.others:
            self._cut_dev()
        self.dev = self.others.get("dev")
        for name in options._needing_dev() if self.dev is None else ():
            remedy = f"give {argument('dev')}, or a larger {argument('dev_share')}"
            raise MinibertError(f"{argument(name, getattr(options, name))} needs dev rows: {remedy}")

        self.summary = summarize(self.train, self.others, task.learn(self.train))
        examples = task.count_examples(self.train)
        self.options = recipe.with_rates(self.options, width, task, examples, kept.task if kept else None)
        self.summary.append(recipe.describe(self.options, self.chosen, examples))
        self.metric = options.metric or (task.loss_metric if folder.rules > 1 else task.usual_metric)
        self.keeps_last = recipe.keeps_last_epoch(options, self.chosen, len(self.dev_rows))
        self.rated: list[tuple[Task, dict[str, Any]]] = []  # the last epochs: a resumed run has not seen them all

    def run(self, columns: dict[str, list[str]], on_step: Callable | None) -> Predictor:
        options, folder = self.options, self.folder
        folder.begin(options, self.runtime, self.start, self._data())
        folder.settings["chosen"] = self.chosen  # for the record: a resumed run may give the same values itself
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
            record = {
                "history": progress.history,
                "best_epoch": progress.best_epoch,
                "dev": self._best(progress),
                "metric": self.metric,
            }
            predictor.training = {"run": folder.settings, **record, "finished": True}
            predictor.updates = progress.updates
            predictor.task.finish(network.classifier, options.quiet)
            save(network.state_dict())

        judge = Judge(self.metric, self._rate, options.patience, self.metric in ERRORS, self.keeps_last)
        examples = LabelledExamples(self.train, self.task, self.task.kept_together if folder.rules > 1 else 1)
        run = Run(network, examples, options, self.runtime, folder, save, on_step, judge if self.dev else None)
        with frozen(network.encoder, options.freeze):
            run.train(finish, own_rates={network.classifier: options.head_lr})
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

    def _choose_reading(self) -> None:
        self.options = recipe.with_reading(self.options, self.start, self.train.inputs, self.kept)
        if (long := self.options._form().long) != self.form.long:
            self.form = replace(self.form, long=long)
            self.train = replace(self.train, inputs=self.train.inputs.read_as(long))

    def _prepare(self, split: Split, name: str, weights: np.ndarray | None = None) -> TokenizedSplit:
        targets = self.task.encode(split.labels, name)
        inputs = self.task.tokenize(split.texts, self.form, self.start.tokenizer)
        return TokenizedSplit.prepare(inputs, targets, name, weights)

    def _cut_dev(self) -> None:
        whole, options = self.train, self.options
        copies = whole.first_copies() if self.folder.rules > 1 else np.arange(len(whole.rows))
        is_dev = cut_dev(list(map(self.task.labels_in, whole.counted().rows)), copies, options.dev_share, options.seed)
        if is_dev.any():
            self.dev_rows = whole.rows[is_dev]
            self.train, self.others = whole.only(~is_dev), {"dev": whole.only(is_dev), **self.others}

    def _load(self) -> FineTunedModel:
        options, start, config = self.options, self.start, self.start.config
        if (rate := options.dropout) is not None:
            config = replace(config, hidden_dropout=rate, attention_dropout=rate, classifier_dropout=None)
        pooling, kept = getattr(options, "pooling", "cls"), self.kept
        built, fresh = (kept.task, ()) if kept else (self.task, ("classifier",))
        network, absent = start.load(lambda: built.build(config, pooling), fresh=fresh, seed=options.seed)
        if not kept and isinstance(network, ClassifierModel) and recipe.skips_pooler(pooling, self.form.long, start):
            nn.init.eye_(network.pooler.dense.weight)
            nn.init.zeros_(network.pooler.dense.bias)
        elif absent:
            warn(f"{start.name} has no {absent[0]}, which starts from random values")
        if kept:
            network.classifier = kept.grown(network.classifier, self.task, options.seed)
        else:
            self.task.start_head(network.classifier)
        head = kept.describe(self.task) if kept else "its head starts from random values"
        where = f"{self.runtime.device} in {self.runtime.precision}"
        tell(f"model:   {start.name} on {where}; {head}", options.quiet)
        return network.to(self.runtime.device)

    def _dev_outputs(self) -> np.ndarray:
        """Each process takes a share."""
        assert self.dev is not None
        processes = self.folder.processes
        mine = np.array_split(self.dev.rows, processes.count)[processes.rank]
        return np.concatenate(processes.gather(self.predictor.outputs(self.dev.inputs, mine, self.runtime, None)))

    def _rate(self, outputs: np.ndarray | None = None) -> dict[str, float]:
        """Scores dev, and gives the predictor what was chosen on it."""
        assert self.dev is not None
        dev, predictor, outputs = self.dev, self.predictor, self._dev_outputs() if outputs is None else outputs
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
        if getattr(self.options, "calibrate", False):
            self._rate(self._calibrated(self.dev))
            later_epochs = 0
        elif later_epochs >= len(self.rated):  # it was rated before this run was resumed
            self._rate()
            later_epochs = 0
        self.predictor.task, scores = self.rated[-1 - later_epochs]
        self.task.warn_of(scores, self.dev.counted())
        why = f"the last: {len(self.dev.rows)} dev rows are too few to choose" if self.keeps_last else "the best on dev"
        tell(f"keeping epoch {progress.best_epoch}, {why}", self.options.quiet)
        return {name: value for name, value in scores.items() if isinstance(value, int | float)}

    def _calibrated(self, dev: TokenizedSplit) -> np.ndarray:
        """The head itself is scaled, so that every reader of the model gets the same. Returns its outputs on dev."""
        outputs = self._dev_outputs()
        found = temperature(self.task, self.task.as_logits(outputs), dev.counted())  # type: ignore[arg-type]
        for weight in self.predictor.network.classifier.parameters():
            weight.detach().div_(found)
        tell(f"calibrated on {len(dev.rows):,} dev rows: the logits are divided by {found:.3f}", self.options.quiet)
        return outputs / found

    def _data(self) -> list[np.ndarray]:
        """What must not change if the run is resumed."""
        arrays = self.task.arrays()
        for part in filter(None, (self.train, self.dev)):
            arrays += [part.rows, np.array([each for row in part.truth for each in (*row, -1)]), *part.inputs.arrays()]
        return arrays if (self.train.weights == 1).all() else [*arrays, self.train.weights]

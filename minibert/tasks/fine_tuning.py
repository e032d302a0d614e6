"""From labelled texts to a fitted classifier: check, summarise, load, train, save."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..checkpoint.reading import Checkpoint
from ..data.labels import Labels
from ..data.tables import Split
from ..engine.inference import Predictor
from ..engine.runtime import Runtime
from ..engine.task import Recipe
from ..engine.training import train
from ..errors import MinibertError, check_choice, check_count, check_share, is_first_process, some, tell, warn
from ..model.heads import POOLINGS, ClassifierModel
from ..text.inputs import InputFormat, Inputs
from .classification import ClassificationTask, cut_dev
from .decisions import TUNINGS, Decider
from .fitted import Fitted, words_for
from .labelled import Labelled, summarize, warn_of_collapse, warn_of_cuts
from .runs import describe_run, open_run

# Divided by the hidden size, since an Adam step moves a logit in proportion to the number of its inputs.
MULTI_LABEL_HEAD_LR = 6.4  # chosen on Reuters' dev split; see docs/results.md


@dataclass(frozen=True)
class Plan:
    """A classifier's options, checked as far as they can be without the data."""

    options: dict[str, Any]
    runtime: Runtime
    recipe: Recipe
    form: InputFormat
    checkpoint: Checkpoint

    @staticmethod
    def check(options: dict[str, Any]) -> "Plan":
        runtime = Runtime.choose(options["device"], options["precision"], training=True)
        form = InputFormat(**{name: options[name] for name in ("long", "max_windows", "aux", "question", "template")})
        head_lr = options["lr"] if options["head_lr"] is None else options["head_lr"]
        recipe = Recipe(**{**{field.name: options[field.name] for field in fields(Recipe)}, "head_lr": head_lr})
        check_choice("pooling", options["pooling"], POOLINGS)
        check_share("dev_share", options["dev_share"])
        if options["dropout"] is not None:
            check_share("dropout", options["dropout"])
        if not isinstance(options["class_weights"], Mapping | None):
            check_choice("class_weights, if not a dict,", options["class_weights"], ("balanced",))
        if options["negatives"] is not None:
            check_count("negatives", options["negatives"])
            if not form.per_label:
                raise MinibertError("--negatives applies only with --aux aa or awa")
        if isinstance(options["threshold"], str):
            check_choice("threshold, if not a number,", options["threshold"], TUNINGS)
        if options["threshold"] != 0.5 and not options["multi_label"]:
            raise MinibertError("--threshold applies only with --multi-label")

        checkpoint = Checkpoint(options["model"])
        if options["head_lr"] is None and options["multi_label"] and not form.per_label:
            recipe = replace(recipe, head_lr=MULTI_LABEL_HEAD_LR / checkpoint.config.hidden_size)
        limit = checkpoint.config.max_positions
        form = replace(
            form, max_length=checkpoint.max_length if options["max_length"] is None else options["max_length"]
        )
        if form.max_length > limit:
            raise MinibertError(
                f"--max-length is {form.max_length}, but {checkpoint.name} reads at most {limit} tokens at a time: "
                "for longer texts use --long windows"
            )
        return Plan(options, runtime, recipe, form, checkpoint)


class FineTuning:
    """Making one prepares the data, and refuses all that can be refused. No weights are loaded before `run`."""

    def __init__(self, plan: Plan, labels: Labels, splits: dict[str, Split]) -> None:
        options, tokenizer = plan.options, plan.checkpoint.tokenizer
        self.plan, self.labels = plan, labels
        self.form = replace(plan.form, pairs=not isinstance(splits["train"].texts[0], str))
        if plan.checkpoint.config.segments < 2 and (self.form.pairs or self.form.aux != "none"):
            raise MinibertError(f"{plan.checkpoint.name} has one segment only, so it cannot read pairs")
        self.words = words_for(labels, [name.replace("_", " ") for name in labels.names], options["label_words"])
        self.tuning = options["threshold"] if isinstance(options["threshold"], str) else None
        self.decider = Decider(labels, self.form.per_label, [0.5] * len(labels.classes))
        if labels.multi_label and not self.tuning:
            self.decider = self.decider.with_threshold(options["threshold"])

        self.others = {
            name: Labelled.prepare(split, labels, lambda texts: Inputs(texts, self.form, tokenizer, self.words), name)
            for name, split in splits.items()
        }
        self.train = self.others.pop("train")
        if "dev" not in self.others:
            kept, cut = cut_dev(self.train.counted_truth, options["dev_share"], plan.recipe.seed)
            if len(cut):
                self.others = {"dev": self.train.only(cut), **self.others}
            self.train = self.train.only(kept)
        self.dev = self.others.get("dev")
        if self.dev is None and (self.tuning or plan.recipe.patience):
            raise MinibertError("tuning a threshold and --patience need dev rows: give --dev, or a larger --dev-share")
        self.task = ClassificationTask(
            self.train.inputs, self.train.truth, self.train.rows, labels, options["negatives"], options["class_weights"]
        )
        self.dev_scores: dict[str, Any] | None = None

    def run(self, out: Path | None, resume: bool, overwrite: bool, on_step: Callable | None) -> Fitted:
        plan, quiet = self.plan, self.plan.options["quiet"]
        description = describe_run(plan.options, plan.runtime, self._data())
        state, finished = open_run(out, description, plan.runtime, resume, overwrite, quiet) if out else (None, None)
        if finished:
            fitted = Fitted.load(finished)
            fitted.model.to(plan.runtime.device)
            self.dev_scores = fitted.training.get("dev")
            return fitted

        tell(summarize(self.train, self.others, self.task.counts, self.labels.names), quiet)
        warn_of_cuts(self.train.inputs.count_cut(), len(self.train.inputs), self.form)
        fitted = Fitted(self._start(), plan.checkpoint.tokenizer, self.form, self.words, self.decider)
        metric = "micro_f1" if self.labels.multi_label else "accuracy"
        rated: list[tuple[Decider, dict[str, Any]]] = []  # the last epochs: a resumed run has not seen them all

        def score() -> float:
            fitted.decider, scores = self._rate(fitted)
            rated.append((fitted.decider, scores))
            return scores[metric]

        def save() -> None:
            if out and is_first_process():
                fitted.save(out)

        progress = train(
            fitted.model,
            self.task,
            plan.recipe,
            plan.runtime,
            score=score if self.dev else None,
            score_name=metric,
            deliver=save,
            state=state,
            on_step=on_step,
            quiet=quiet,
        )
        if self.dev:
            by_epoch = dict(enumerate(rated, len(progress.history) - len(rated) + 1))
            fitted.decider, self.dev_scores = by_epoch.get(progress.best_epoch) or self._rate(fitted)
            warn_of_collapse(self.dev_scores)
            self.dev_scores = {name: value for name, value in self.dev_scores.items() if isinstance(value, int | float)}
            tell(f"keeping epoch {progress.best_epoch}, the best on dev", quiet)
            if self.tuning:
                chosen = zip(self.labels.names, fitted.decider.thresholds, strict=True)
                tell(f"thresholds chosen on dev: {some([f'{name} {value:.3f}' for name, value in chosen], 12)}", quiet)
        fitted.training = {
            "run": state.run if state else {**description, "model": str(description["model"])},
            "history": progress.history,
            "best_epoch": progress.best_epoch,
            "dev": self.dev_scores,
            "finished": True,
        }
        save()
        if state:
            state.remove()
        return fitted

    def _start(self) -> ClassifierModel:
        plan, options = self.plan, self.plan.options
        config = plan.checkpoint.config
        if options["dropout"] is not None:
            config = replace(config, hidden_dropout=options["dropout"], attention_dropout=options["dropout"])
            config = replace(config, classifier_dropout=None)
        outputs = 2 if self.form.per_label else len(self.labels.classes)
        model, absent = plan.checkpoint.load(
            lambda: ClassifierModel(config, outputs, options["pooling"]), fresh=("classifier",), seed=plan.recipe.seed
        )
        if absent:
            warn(f"{plan.checkpoint.name} has no {absent[0]}, which starts from random values")
        if self.task.independent if options["prior_bias"] is None else options["prior_bias"]:
            model.classifier.bias.detach().copy_(self.task.prior_bias())
        where = f"{plan.runtime.device} in {plan.runtime.precision}"
        tell(f"model:   {plan.checkpoint.name} on {where}; its classifier starts from random values", options["quiet"])
        return model.to(plan.runtime.device)

    def _rate(self, fitted: Fitted) -> tuple[Decider, dict[str, Any]]:
        """The scores on dev, with the thresholds that gave them."""
        assert self.dev is not None
        logits = fitted.logits(Predictor(fitted.model, self.plan.runtime), self.dev.inputs, self.dev.rows)
        if not np.isfinite(logits).all():
            return self.decider, dict.fromkeys(("micro_f1", "accuracy"), math.nan)
        truth = self.dev.counted_truth
        decider = self.decider.tuned(logits, truth, self.tuning == "per-label") if self.tuning else self.decider
        return decider, decider.evaluate(logits, truth, self.dev.unseen)

    def _data(self) -> list[np.ndarray]:
        arrays = [np.array(self.labels.names)]
        for part in filter(None, (self.train, self.dev)):
            truth = np.fromiter((label for row in part.truth for label in (*row, -1)), np.int64)
            stores = (part.inputs.first, part.inputs.second)
            arrays += [part.rows, truth, *(array for store in stores for array in (store.ids, store.offsets))]
        return arrays

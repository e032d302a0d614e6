"""`Classifier`: fine-tune BERT on labelled texts, in the manner of a scikit-learn estimator."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .checkpoint.claims import claimed
from .checkpoint.hub import DEFAULT_MODEL
from .checkpoint.outputs import check_output
from .checkpoint.reading import Checkpoint
from .data.arrays import as_split, as_texts, is_matrix
from .data.labels import Labels
from .engine.runtime import Runtime
from .errors import MinibertError, is_first_process
from .loaded import Loaded
from .study.attribution import Explanation, explain
from .study.importance import head_importance
from .study.page import Page, render
from .study.trace import Trace, record
from .tasks.classification import ClassificationTask
from .tasks.fine_tuning import FineTuning, Plan
from .tasks.fitted import Fitted
from .tasks.labelled import Labelled, warn_of_collapse, warn_of_cuts
from .tasks.runs import FREE_SETTINGS, check_run_folder
from .text.auxiliary import QUESTION, TEMPLATE
from .text.inputs import Text
from .text.store import chunks

Threshold = float | Mapping[Any, float] | None
LabelWords = Mapping[Any, str] | None


class Classifier(Loaded):
    """A text is a string, or a pair of strings. The options are described in docs/python.md."""

    def __init__(
        self,
        model: str | Path = DEFAULT_MODEL,
        *,
        epochs: int = 3,
        batch_size: int = 24,
        lr: float = 2e-5,
        max_length: int | None = None,
        seed: int = 0,
        aux: str = "none",
        question: str = QUESTION,
        template: str = TEMPLATE,
        label_words: LabelWords = None,
        negatives: int | None = None,
        pooling: str = "cls",
        long: str = "head",
        max_windows: int = 16,
        multi_label: bool = False,
        threshold: float | str | Mapping[Any, float] = 0.5,
        head_lr: float | None = None,
        prior_bias: bool | None = None,
        class_weights: str | Mapping[Any, float] | None = None,
        dev_share: float = 0.1,
        patience: int | None = None,
        dropout: float | None = None,
        accumulate: int = 1,
        gradient_checkpointing: bool = False,
        compile: bool | None = None,
        device: str = "auto",
        precision: str = "auto",
        quiet: bool = False,
    ) -> None:
        # scikit-learn's `clone` needs the options stored as they are, so they are checked in `fit`.
        self.model, self.epochs, self.batch_size, self.lr = model, epochs, batch_size, lr
        self.max_length, self.seed, self.pooling = max_length, seed, pooling
        self.aux, self.question, self.template = aux, question, template
        self.label_words, self.negatives, self.long, self.max_windows = label_words, negatives, long, max_windows
        self.multi_label, self.threshold, self.head_lr, self.prior_bias = multi_label, threshold, head_lr, prior_bias
        self.class_weights, self.dev_share, self.patience, self.dropout = class_weights, dev_share, patience, dropout
        self.accumulate, self.gradient_checkpointing, self.compile = accumulate, gradient_checkpointing, compile
        self.device, self.precision, self.quiet = device, precision, quiet

    def fit(
        self,
        texts: Any,
        labels: Any,
        *,
        dev: tuple[Any, Any] | None = None,
        test: tuple[Any, Any] | None = None,
        out: str | Path | None = None,
        resume: bool = False,
        overwrite: bool = False,
        on_step: Callable[[int, int], object] | None = None,
    ) -> "Classifier":
        """Train, and keep the epoch that is best on `dev`, or on a share cut from the training rows.

        `dev` and `test` are (texts, labels); `test` is scored once, at the end, into `test_scores_`. With `out`, the
        best model so far and the state for `resume` are saved there. `on_step(updates, tokens)` follows each update.
        """
        folder = None if out is None else Path(out).expanduser()
        check_run_folder(folder, resume, overwrite)
        plan = Plan.check(self.get_params())
        splits = {"train": as_split(texts, labels)}
        for name, given in (("dev", dev), ("test", test)):
            if given is not None:
                if not isinstance(given, tuple | list) or len(given) != 2:
                    raise MinibertError(f"{name} must be (texts, labels)")
                splits[name] = as_split(*given)
        if self.multi_label and is_matrix(splits["train"].labels):
            known = Labels(list(range(len(splits["train"].labels[0]))), multi_label=True, matrix=True)
        else:
            known = Labels.discover(splits["train"].labels, bool(self.multi_label))
        tuning = FineTuning(plan, known, splits)
        with plan.runtime.running(), plan.runtime.own_randomness():
            self._adopt(tuning.run(folder, resume, overwrite, on_step))
        self.test_scores_ = self._evaluate(tuning.others["test"], None) if test is not None else None
        return self

    def predict(self, texts: Any, *, threshold: Threshold = None, label_words: LabelWords = None) -> Any:
        """A label per text, or a list of labels if multi-label. A list for a list, and an array for an array."""
        labels = [label for label, _ in self._stream(as_texts(texts), threshold, label_words)]
        is_ragged = self._fitted.labels.multi_label and not self._fitted.labels.matrix
        return np.array(labels) if hasattr(texts, "__array__") and not is_ragged else labels

    def predict_proba(self, texts: Any, *, label_words: LabelWords = None) -> np.ndarray:
        """[texts, labels], in the order of `classes_`. A row sums to 1 unless the model is multi-label."""
        scores = [scores for _, scores in self._stream(as_texts(texts), None, label_words)]
        return np.array(scores).reshape(-1, len(self.classes_))

    def evaluate(
        self, texts: Any, labels: Any, *, threshold: Threshold = None, label_words: LabelWords = None
    ) -> dict[str, Any]:
        """The scores that `minibert evaluate --json` prints."""
        return self._evaluate(self._labelled(texts, labels, label_words), threshold)

    def score(self, texts: Any, labels: Any) -> float:
        """Accuracy, or micro F1 if multi-label."""
        return self.evaluate(texts, labels)["micro_f1" if self._fitted.labels.multi_label else "accuracy"]

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        if is_first_process():
            with claimed(Path(folder).expanduser()):
                check_output(Path(folder).expanduser(), overwrite)
                self._fitted.save(Path(folder).expanduser())

    @classmethod
    def load(
        cls, folder: str | Path, *, device: str = "auto", precision: str = "auto", quiet: bool = False
    ) -> "Classifier":
        """A classifier that minibert saved, or a `BertForSequenceClassification` folder or hub id."""
        Runtime.choose(device, precision)
        fitted = Fitted.load(Checkpoint(folder))
        classifier = cls(folder, device=device, precision=precision, quiet=quiet, multi_label=fitted.labels.multi_label)
        options = classifier.get_params().keys() - FREE_SETTINGS
        classifier.set_params(**{k: v for k, v in fitted.training.get("run", {}).items() if k in options})
        classifier._adopt(fitted)
        return classifier

    def trace(self, text: str, pair: str | None = None) -> Trace:
        """Every value inside the model as it reads a text. Under AA and AWA, the pair of the best label."""
        inputs = self._fitted.inputs(as_texts([text if pair is None else (text, pair)]))
        label = int(self._fitted.logits(self._predictor(), inputs)[0].argmax()) if inputs.form.per_label else 0
        first, *others = inputs.sequences(0, label)
        if others:
            raise MinibertError(f"a trace covers one window, of {inputs.form.max_length} tokens: shorten the text")
        warn_of_cuts(inputs.count_cut(), 1, inputs.form)
        return record(self._plain_model(), self._fitted.tokenizer, first)

    def explain(self, text: str, pair: str | None = None, *, label: Any = None) -> Explanation:
        """How much each word adds to a label's logit, by integrated gradients. By default, the best label's."""
        fitted, texts = self._fitted, as_texts([text if pair is None else (text, pair)])
        scores = self.predict_proba(texts)[0]
        index = int(scores.argmax()) if label is None else fitted.labels.index(label)
        model, column = self._plain_model(), 0 if fitted.form.per_label else index
        words, logit, baseline_logit = explain(
            model, lambda *batch: fitted.forward(model, *batch)[:, column], fitted.inputs(texts), texts[0], index
        )
        by_name = dict(zip(fitted.labels.names, scores.tolist(), strict=True))
        return Explanation(fitted.labels.classes[index], by_name, logit, baseline_logit, words)

    def head_importance(self, texts: Any, labels: Any) -> np.ndarray:
        """[layers, heads]: how strongly the loss on these rows depends on each attention head."""
        data, model = self._labelled(texts, labels, None), self._plain_model()
        if data.unseen:
            raise MinibertError(f"the model has no label {data.unseen[0]!r}, so there is no loss for its rows")
        task = ClassificationTask(data.inputs, data.truth, data.rows, self._fitted.labels, None, None)
        return head_importance(model, task, self.quiet)

    def inspect(self, text: str, pair: str | None = None) -> Page:
        """An interactive page of the attention, scores and attributions: `save` it, or show it in a notebook."""
        return render(self.trace(text, pair), explain=lambda: self.explain(text, pair))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(Classifier).parameters}

    def set_params(self, **params: Any) -> "Classifier":
        if unknown := params.keys() - self.get_params().keys():
            raise MinibertError(f"Classifier has no option {min(unknown)!r}")
        vars(self).update(params)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags  # only scikit-learn calls this

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags(multi_label=bool(self.multi_label)),
            input_tags=InputTags(two_d_array=False, string=True),
        )

    def __repr__(self) -> str:
        defaults = inspect.signature(Classifier).parameters
        changed = [f"{name}={value!r}" for name, value in self.get_params().items() if value != defaults[name].default]
        return f"Classifier({', '.join(changed)})"

    def _adopt(self, fitted: Fitted) -> None:
        self._parts = fitted
        self._hold(fitted.model)
        classes = fitted.labels.classes
        self.classes_ = np.array(classes, dtype=object if any(isinstance(label, str) for label in classes) else None)
        self.thresholds_ = np.array(fitted.decider.thresholds) if fitted.labels.multi_label else None
        self.history_ = fitted.training.get("history", [])
        self.dev_scores_ = fitted.training.get("dev")

    @property
    def _fitted(self) -> Fitted:
        self._check_loaded()
        return self._parts

    def _labelled(self, texts: Any, labels: Any, label_words: LabelWords) -> Labelled:
        fitted = self._fitted
        return Labelled.prepare(
            as_split(texts, labels), fitted.labels, lambda t: fitted.inputs(t, label_words), "given"
        )

    def _evaluate(self, data: Labelled, threshold: Threshold) -> dict[str, Any]:
        decider = self._fitted.decider.with_threshold(threshold)
        logits = self._fitted.logits(self._predictor(), data.inputs, data.rows)
        scores = decider.evaluate(logits, data.counted_truth, data.unseen)
        warn_of_cuts(data.inputs.count_cut(), len(data.inputs), data.inputs.form)
        warn_of_collapse(scores)
        return scores

    def _stream(self, texts: Iterable[Text], threshold: Threshold, words: LabelWords) -> Iterator[tuple[Any, Any]]:
        """(label, scores) for each text in order, a chunk at a time, so that memory stays flat."""
        fitted, cut, rows = self._fitted, 0, 0
        decider = fitted.decider.with_threshold(threshold)
        for chunk in chunks(texts):
            inputs = fitted.inputs(chunk, words)
            scores = decider.scores(fitted.logits(self._predictor(), inputs))
            cut, rows = cut + inputs.count_cut(), rows + len(chunk)
            yield from zip(fitted.labels.decode(decider.choose(scores)), scores, strict=True)
        warn_of_cuts(cut, rows, fitted.form)

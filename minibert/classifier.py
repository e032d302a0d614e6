"""`Classifier`: fine-tune BERT on labelled texts, in the manner of a scikit-learn estimator."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .checkpoint.reading import Checkpoint
from .data.arrays import as_columns, as_split, as_texts, as_weights, column_names, each_text
from .data.labels import Labels, is_matrix
from .errors import MinibertError, in_command, some, warn
from .estimator import Estimator
from .fast.known import under_study
from .fast.room import Hints
from .fast.runtime import Runtime
from .study.activations import read_texts
from .study.attribution import Explanation, explain
from .study.decision import describe_decision, leading_label
from .study.importance import head_importance
from .study.page import Page, render
from .study.reading import Reading
from .study.trace import Tracer
from .study.weights import check_layers
from .tasks.fine_tuning import FineTuning
from .tasks.options import ClassifierOptions, check_together
from .tasks.predictor import Predictor
from .tasks.splits import LabelledExamples, TokenizedSplit
from .tasks.summaries import warn_of_collapse, warn_of_cuts
from .text.sequences import Tokens
from .text.store import chunks
from .text.words import Worded
from .training.folder import FREE_SETTINGS, run_folder
from .training.options import describe
from .training.processes import training_together

Threshold = float | Mapping[Any, float] | None
LabelWords = Mapping[Any, str] | None


class Prediction(NamedTuple):
    label: Any  # a list of labels, if multi-label
    scores: np.ndarray  # [labels], in the order of `classes_`


@dataclass(kw_only=True, eq=False, repr=False)
class Classifier(ClassifierOptions, Estimator):
    """Fine-tunes BERT to label texts. It is a scikit-learn estimator, without needing scikit-learn.

    Texts are a list, an array or a column, of strings or of pairs of strings. Labels come back in the type that was
    given. With `multi_label`, they are lists, or a 0/1 matrix. Options are stored as they are, and checked in `fit`.

    >>> classifier = Classifier("bert-tiny", lr=5e-4).fit(texts, labels)
    >>> classifier.predict(["Where has my parcel got to?"])

    Attributes
    ----------
    classes_ : the labels, in the order of `predict_proba`'s columns
    class_names_ : the labels as strings; after a DataFrame of 0 and 1, whose classes are numbers, its columns' names
    thresholds_ : one per label if multi-label, or else None
    history_ : for each epoch, its loss, dev score, tokens and seconds
    dev_scores_, test_scores_ : the chosen epoch's overall scores on dev, and all its scores on test; or None
    network : the plain `nn.Module`

    Parameters
    ----------
    """

    def fit(
        self,
        texts: Any,
        labels: Any,
        *,
        sample_weight: Any = None,
        dev: tuple[Any, Any] | None = None,
        test: tuple[Any, Any] | None = None,
        out: str | Path | None = None,
        resume: bool = False,
        overwrite: bool = False,
        on_step: Callable[[int, int], object] | None = None,
        columns: Mapping[str, list[str]] | None = None,
    ) -> "Classifier":
        """Train anew from `model`, and keep the epoch that is best on dev. Under torchrun, all processes must call it.

        Parameters
        ----------
        sample_weight : how much each row counts, in the loss and in a dev share. A row of weight 0 is left out.
        dev : (texts, labels) on which the epoch is chosen; by default `dev_share` of the rows.
        test : (texts, labels) that are scored once, at the end, into `test_scores_`.
        out : a folder for the best model so far, and for the state from which `resume` goes on.
        overwrite : replace the model or the stopped run in `out`.
        on_step : `on_step(updates, tokens)` is called after each update.
        columns : such as {"text": ["subject"]}; saved, so that the commands read the same columns of other files.
        """
        if self.__sklearn_is_fitted__() and self._network.encoder in under_study.get():
            raise MinibertError("fit makes a new network, which this intervention would not reach: fit outside it")
        form, runtime = check_together(self), Runtime.choose(self.device, self.precision, training=True)
        with training_together(runtime) as processes, run_folder(out, resume, overwrite, processes) as folder:
            splits = {"train": as_split(texts, labels)}
            is_table = bool(self.multi_label) and is_matrix(splits["train"].labels)
            names = column_names(labels) if is_table and folder.rules > 1 else None
            known = Labels.discover(splits["train"].labels, bool(self.multi_label), is_table, names)
            remembered = as_columns(columns or {})
            if is_table:
                remembered["label"] = names or []
            for name, given in (("dev", dev), ("test", test)):
                if given is not None:
                    if not isinstance(given, tuple | list) or len(given) != 2:
                        raise MinibertError(f"{name} must be (texts, labels)")
                    splits[name] = as_split(*given, known)
            weights = as_weights(sample_weight, len(splits["train"].texts))
            tuning = FineTuning(self, form, runtime, folder, known, splits, weights)
            # Commands show 1, 2, 10, but scikit-learn's metrics take the columns to be in np.unique's order.
            self._adopt(tuning.run(known.classes if in_command.get() else known.sorted_classes, remembered, on_step))
            self._is_writer = processes.is_first
            if test is not None:
                self.test_scores_: Any = self._evaluate(tuning.test_split(splits["test"], self._parts), None)
        return self

    def predict(self, texts: Any, *, threshold: Threshold = None, label_words: LabelWords = None) -> Any:
        """A label per text, or a list of labels if multi-label. A list for a list, and an array for an array.

        `threshold` is a number or a dict by label, in place of `thresholds_`. `label_words` is as in the options.
        """
        known = self._parts.task.labels
        labels = [each.label for each in self.stream(as_texts(texts), threshold=threshold, label_words=label_words)]
        if known.matrix:
            labels = [[int(label in row) for label in known.classes] for row in labels]
        is_ragged = known.multi_label and not known.matrix
        return np.array(labels, self.classes_.dtype) if hasattr(texts, "__array__") and not is_ragged else labels

    def predict_proba(self, texts: Any, *, label_words: LabelWords = None) -> np.ndarray:
        """[texts, labels], in the order of `classes_`. A row sums to 1 unless the model is multi-label."""
        width, given = len(self._parts.label_words), as_texts(texts)
        scores = np.empty((len(given), width))
        for row, prediction in enumerate(self.stream(given, label_words=label_words)):
            scores[row] = prediction.scores
        return scores

    def stream(
        self, texts: Iterable[Any], *, threshold: Threshold = None, label_words: LabelWords = None
    ) -> Iterator[Prediction]:
        """(label, scores) for each text in order. It reads a few thousand ahead, so an iterator may be endless."""
        parts, hints, cut, rows, blank = self._parts, self._hints or Hints(), 0, 0, []
        task = parts.task.with_threshold(threshold)
        for chunk in chunks(each_text(texts)):
            inputs = parts.inputs(chunk, label_words)
            for logits in parts.logits(inputs, np.arange(len(chunk)), self._runtime(), hints):
                scores = task.scores(logits)
                yield from map(Prediction, task.labels.decode(task.choose(scores)), scores)
            blank += [rows + index for index, text in enumerate(chunk) if not "".join(text).strip()]
            cut, rows = cut + inputs.count_cut(), rows + len(chunk)
        if blank and not in_command.get():  # a command names their lines
            warn(f"{len(blank):,} text(s) are blank, so their labels mean nothing, at index {some(blank)}")
        warn_of_cuts(cut, rows, parts.form)

    def evaluate(
        self,
        texts: Any,
        labels: Any,
        *,
        threshold: Threshold = None,
        label_words: LabelWords = None,
        sample_weight: Any = None,
    ) -> dict[str, Any]:
        """The scores that `minibert evaluate --json` prints: accuracy, F1, precision and recall, also per label."""
        return self._evaluate(self._tokenized(texts, labels, label_words, sample_weight), threshold)

    def score(self, texts: Any, labels: Any, *, sample_weight: Any = None) -> float:
        """Accuracy, or micro F1 if multi-label."""
        return self.evaluate(texts, labels, sample_weight=sample_weight)[self._parts.task.usual_metric]

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write a model folder, with any edits to `network`. Of processes that trained together, the first writes."""
        parts = self._parts
        if self._is_writer:
            with self._saving(folder, overwrite, len(parts.task.outputs)) as (path, config):
                parts.save(path, parts.network.state_dict(), config)

    @classmethod
    def load(
        cls, folder: str | Path, *, device: str = "auto", precision: str = "auto", quiet: bool = False
    ) -> "Classifier":
        """A classifier that minibert saved, or a `BertForSequenceClassification` folder or hub id."""
        Runtime.choose(device, precision)
        parts = Predictor.load(Checkpoint(folder))
        classifier = cls(folder, device=device, precision=precision, quiet=quiet)
        trained_with = {"multi_label": parts.task.labels.multi_label, **parts.training.get("run", {})}
        names = classifier.get_params().keys() - FREE_SETTINGS
        classifier.set_params(**{name: value for name, value in trained_with.items() if name in names})
        classifier._adopt(parts)
        return classifier

    def explain(self, text: str, pair: str | None = None, *, label: Any = None) -> Explanation:
        """How much each word adds to a label's logit, by integrated gradients. By default, the best label's."""
        parts, texts = self._parts, as_texts([text if pair is None else (text, pair)])
        task, inputs = parts.task, parts.inputs(texts)
        scores = self._scores(inputs)
        index = int(scores.argmax()) if label is None else task.labels.index(label)
        question = task.question_about(index)
        warn_of_cuts(inputs.count_cut(), 1, parts.form)
        words, logit, baseline_logit = explain(
            parts.network, lambda outputs: task.label_logits(outputs)[:, index - question], inputs, texts[0], question
        )
        by_name = dict(zip(task.labels.names, scores.tolist(), strict=True))
        return Explanation((task.labels.columns or task.labels.classes)[index], by_name, logit, baseline_logit, words)

    def head_importance(self, texts: Any, labels: Any) -> np.ndarray:
        """[layers, heads]: how strongly the loss on these rows depends on each attention head."""
        parts, data = self._parts, self._tokenized(texts, labels, None, None)
        if data.unseen:
            raise MinibertError(f"the model has no label {data.unseen[0]!r}, so there is no loss for its rows")
        return head_importance(parts.network, LabelledExamples(data, parts.task), self.quiet)

    def inspect(self, text: str, pair: str | None = None, *, layers: Iterable[int] | None = None) -> Page:
        """An interactive page of the decision, attributions and attention: `save` it, or show it in a notebook.

        It holds the `layers` listed; by default all, or as many as fit in 10 MB. Of windows, it shows the strongest.
        """
        parts, texts = self._parts, as_texts([text if pair is None else (text, pair)])
        task, inputs, chosen = parts.task, parts.inputs(texts), check_layers(layers, len(parts.network.encoder.layers))
        label = leading_label(task, self._scores(inputs))
        explanation = self.explain(text, pair, label=task.labels.classes[label])
        reading = Reading(inputs, texts[0], parts.label_words, task.question_about(label))
        reading.show_strongest_window(explanation.words)
        trace = self._tracer().trace(reading.tokens())
        name = parts.name or f"{parts.training['run']['model']}, fine-tuned"
        return render(name, reading, trace, chosen, decision=describe_decision(task, explanation))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags  # only scikit-learn calls this

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags(multi_label=bool(self.multi_label)),
            input_tags=InputTags(two_d_array=False, string=True),
        )

    @property
    def _parts(self) -> Predictor:
        self._placed()
        return self._predictor

    def _adopt(self, parts: Predictor) -> None:
        self._predictor, self._is_writer = parts, True
        self._hold(parts.network)
        self._placed()
        classes, thresholds = parts.task.labels.classes, parts.task.thresholds
        self.classes_ = np.array(classes, dtype=object if any(isinstance(label, str) for label in classes) else None)
        self.class_names_ = parts.task.labels.names
        # Read-only, since an edit would change nothing: `predict` takes a threshold.
        self.thresholds_ = np.broadcast_to(thresholds, len(classes)) if thresholds else None
        self.history_ = parts.training.get("history", [])
        self.dev_scores_ = parts.training.get("dev")
        self.test_scores_ = None

    def _traced(self, texts: list[Any]) -> list[Tokens]:
        parts, inputs = self._parts, self._parts.inputs(texts)
        best = int(self._scores(inputs).argmax()) if parts.task.questions > 1 else 0  # for the first text
        documents = [inputs.sequences(row, parts.task.question_about(best)) for row in range(len(texts))]
        if any(len(windows) > 1 for windows in documents):
            raise MinibertError(f"a trace covers one window, of {parts.form.max_length} tokens: shorten the text")
        warn_of_cuts(inputs.count_cut(), len(texts), parts.form)
        return [tokens for (tokens,) in documents]

    def _worded(self, texts: list[Any]) -> list[Worded]:
        return read_texts(texts, self._parts.tokenizer, self._parts.form.max_length, masks=False)

    def _tracer(self) -> Tracer:
        return Tracer(self._parts.network, self._parts.tokenizer)

    def _scores(self, inputs: Any) -> np.ndarray:  # [labels], of one text
        [logits] = self._parts.logits(inputs, np.arange(1), self._runtime(), self._hints or Hints())
        return self._parts.task.scores(logits)[0]

    def _tokenized(self, texts: Any, labels: Any, label_words: LabelWords, sample_weight: Any) -> TokenizedSplit:
        parts = self._parts
        split = as_split(texts, labels, parts.task.labels)
        weights = as_weights(sample_weight, len(split.texts))
        return TokenizedSplit.prepare(
            split, parts.task.labels, lambda t: parts.inputs(t, label_words), "given", weights
        )

    def _evaluate(self, data: TokenizedSplit, threshold: Threshold) -> dict[str, Any]:
        parts = self._parts
        task, truth = parts.task.with_threshold(threshold), data.counted(parts.task.labels)
        scores = task.evaluate(parts.logits(data.inputs, data.rows, self._runtime(), self._hints or Hints()), truth)
        warn_of_cuts(data.inputs.count_cut(), len(data.inputs), parts.form)
        warn_of_collapse(scores, truth.rows)
        return scores | {"unseen_labels": data.unseen}


Classifier.__doc__ = f"{inspect.getdoc(Classifier)}\n{describe(Classifier)}"

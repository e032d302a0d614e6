"""What `Classifier`, `Regressor` and `Tagger` share: fitting, scoring, saving and loading, for any task."""

import tempfile
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from ..checkpoint.reading import Checkpoint
from ..data.arrays import as_columns, as_texts, as_weights
from ..data.pages import Page
from ..data.tables import Split
from ..errors import MinibertError, in_command, silent, some, warn
from ..evaluation.report import Report, report
from ..export.folder import export
from ..fast.acceleration import Hints
from ..fast.known import under_study
from ..finetuning.fine_tuning import FineTuning
from ..finetuning.predictor import AnyTask, Predictor
from ..finetuning.recipe import RECIPE
from ..finetuning.warm_start import Kept, without_head
from ..runtime import Runtime
from ..study.activations import read_texts
from ..study.importance import head_importance
from ..study.page import render
from ..study.reading import Reading
from ..study.trace import Tracer
from ..study.weights import check_layers
from ..tasks.examples import LabelledExamples
from ..tasks.kinds import saved_head
from ..tasks.options import FineTuningOptions
from ..tasks.splits import TokenizedSplit
from ..tasks.summaries import warn_of_cuts
from ..text.inputs import Inputs
from ..text.sequences import Tokens
from ..text.store import chunks
from ..text.words import Worded
from ..training.folder import FREE_SETTINGS, RunFolder, run_folder
from ..training.options import check_options
from ..training.processes import training_together
from .estimator import Estimator

Self = TypeVar("Self", bound="FineTuned")


class FineTuned(FineTuningOptions, Estimator, Generic[AnyTask]):
    _kind: ClassVar[str]  # of its task

    def fit(
        self: Self,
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
    ) -> Self:
        """Train from `model`, and keep the epoch that is best on dev. Under torchrun, all processes must call it.

        With `warm_start=True`, a model that is fitted or loaded goes on from where it is.

        Parameters
        ----------
        labels : for each text, its label or labels, its number, or its words' tags.
        sample_weight : how much each row counts, in the loss and in a dev share. A row of weight 0 is left out.
        dev : (texts, labels) on which the epoch is chosen; by default `dev_share` of the rows. If those are
            under 100, and `epochs` is left open, the last epoch is kept.
        test : (texts, labels) that are scored once, at the end, into `test_scores_`.
        out : a folder for the best model so far, and for the state from which `resume` goes on.
        overwrite : replace the model or the stopped run in `out`.
        on_step : `on_step(updates, tokens)` is called after each update.
        columns : such as {"text": ["subject"]}; saved, so that the commands read the same columns of other files.
        """
        if self.__sklearn_is_fitted__() and self._network.encoder in under_study.get():
            raise MinibertError("fit makes a new network, which this intervention would not reach: fit outside it")
        check_options(self)
        if self.warm_start and self.__sklearn_is_fitted__():
            self._predictor.check_spared(out, "loaded model")
        runtime, remembered = Runtime.choose(self.device, self.precision, training=True), as_columns(columns or {})
        labels = list(labels) if isinstance(labels, Iterator) else labels  # they are looked at twice
        with (
            training_together(runtime) as processes,
            run_folder(out, resume, overwrite, processes) as folder,
            self._start() as start,
        ):
            kept = Kept.find(self, self._kind, start, labels, folder)
            (options := kept.settle(self) if kept else without_head(self))._check()
            task, train = self._new_task(options, texts, labels, folder, kept and kept.task)
            splits = {"train": train}
            for name, given in (("dev", dev), ("test", test)):
                if given is not None:
                    if not isinstance(given, tuple | list) or len(given) != 2:
                        raise MinibertError(f"{name} must be (texts, labels)")
                    splits[name] = task.as_split(*given)
            weights = as_weights(sample_weight, len(train.texts))
            tuning = FineTuning(options, runtime, folder, start, kept, task, splits, weights)
            parts = tuning.run((remembered or (start.columns if kept else {})) | task.columns, on_step)
            parts.task.arrange_as(task, parts.network.classifier)
            self._adopt(parts)
            self._is_writer, self.dev_rows_ = processes.is_first, tuning.dev_rows
            if test is not None:
                with silent():  # these rows were checked before training
                    data = self._tokenized(self._parts, *splits["test"])
                self._test(data)
        return self

    def evaluate(self, texts: Any, labels: Any, *, sample_weight: Any = None) -> dict[str, Any]:
        """The scores that `minibert evaluate --json` prints."""
        return self._evaluate(self._parts, self._tokenized(self._parts, texts, labels, sample_weight))

    def score(self, texts: Any, labels: Any, *, sample_weight: Any = None) -> float:
        """Accuracy; or micro F1 if multi-label, R² for numbers, and entity F1 for tags that mark entities."""
        return self.evaluate(texts, labels, sample_weight=sample_weight)[self._parts.task.usual_metric]

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write a model folder, with any edits to `network`. Of processes that trained together, the first writes."""
        self._placed()
        if self._is_writer:
            self._write(folder, overwrite)

    def export(self, folder: str | Path, *, precision: str = "fp32", overwrite: bool = False) -> dict[str, Any]:
        """Write `model.onnx`, `tokenizer.json` and `labels.json`, in fp32 or int8, once ONNX Runtime agrees with them.

        Returns `out`, `precision`, the graph's `bytes`, and the largest `difference` that the check found.
        """
        return export(self._parts, Path(folder).expanduser(), precision, overwrite)

    def report(self, texts: Any, labels: Any) -> Report:
        """A page of the scores with their intervals, and of the mistakes. Its `scores` are those of `evaluate`."""
        return self._report(self._parts, texts, labels)

    @classmethod
    def load(
        cls: type[Self], folder: str | Path, *, device: str = "auto", precision: str = "auto", quiet: bool = False
    ) -> Self:
        """A model of this kind that minibert or `transformers` saved: a folder, or a hub id."""
        Runtime.choose(device, precision)
        saved_head(checkpoint := Checkpoint(folder), cls._kind)
        parts, loaded = Predictor.load(checkpoint), cls(folder, device=device, precision=precision, quiet=quiet)
        trained_with = {"multi_label": checkpoint.is_multi_label, **parts.training.get("run", {})}
        names = loaded.get_params().keys() - {*FREE_SETTINGS, "warm_start", *trained_with.get("chosen", ())}
        loaded.set_params(**{name: value for name, value in trained_with.items() if name in names})
        loaded._adopt(parts)
        return loaded

    def head_importance(self, texts: Any, labels: Any) -> np.ndarray:
        """[layers, heads]: how strongly the loss on these rows depends on each attention head."""
        parts, data = self._parts, self._tokenized(self._parts, texts, labels)
        if unseen := data.targets.unseen:
            raise MinibertError(f"the model has no label {unseen[0]!r}, so there is no loss for its rows")
        return head_importance(parts.network, LabelledExamples(data, parts.task), self.quiet)

    def inspect(self, text: str, pair: str | None = None, *, layers: Iterable[int] | None = None) -> Page:
        """An interactive page of every head's attention: `save` it, or show it in a notebook.

        It holds the `layers` listed; by default all, or as many as fit in 10 MB. Of windows, it shows the first.
        """
        parts, texts = self._parts, as_texts([text if pair is None else (text, pair)])
        return self._page(Reading(Inputs(texts, parts.form, parts.tokenizer, []), texts[0]), layers)

    @abstractmethod
    def _new_task(
        self, options: Any, texts: Any, labels: Any, folder: RunFolder, earlier: Any
    ) -> tuple[AnyTask, Split]:
        """The task for these rows, with all that the `earlier` task of a kept head has; and the rows as plain lists."""

    def _test(self, data: TokenizedSplit) -> None:
        self.test_scores_: Any = self._evaluate(self._parts, data)

    @contextmanager
    def _start(self) -> Iterator[Checkpoint]:
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            yield Checkpoint(self.model)
            return
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # so a failed fit leaves it as it was
            self._write(folder, overwrite=False)
            start = Checkpoint(folder)
            start.name = start.public_name = self._predictor.name or self._predictor.training["run"]["model"]
            yield start

    def _write(self, folder: str | Path, overwrite: bool) -> None:
        parts = self._parts
        with self._saving(folder, overwrite, lambda config: parts.task.build(config, "cls")) as (path, config):
            parts.save(path, parts.network.state_dict(), config)

    @property
    def _parts(self) -> Predictor[AnyTask]:
        self._placed()
        return self._predictor

    def _adopt(self, parts: Predictor[AnyTask]) -> None:
        self._predictor, self._is_writer = parts, True
        self._hold(parts.network)
        self._placed()
        self.recipe_ = {name: value for name, value in parts.training.get("run", {}).items() if name in RECIPE}
        self.history_ = parts.training.get("history", [])
        self.updates_ = parts.updates
        self.dev_scores_ = parts.training.get("dev")
        self.test_scores_ = None

    def _logits(self, parts: Predictor, inputs: Inputs, rows: np.ndarray | None = None) -> Iterator[np.ndarray]:
        rows = np.arange(len(inputs)) if rows is None else rows
        return parts.logits(inputs, rows, self._runtime(), self._hints or Hints())

    def _stream(self, parts: Predictor, texts: Iterable[Any]) -> Iterator[np.ndarray]:
        """The logits of one block of texts after another, and at the end any warning about them."""
        hints, cut, rows, blank = self._hints or Hints(), 0, 0, []
        for chunk in chunks(texts):
            inputs = parts.inputs(chunk)
            yield from parts.logits(inputs, np.arange(len(chunk)), self._runtime(), hints)
            blank += [rows + index for index, text in enumerate(chunk) if not "".join(text).strip()]
            cut, rows = cut + inputs.count_cut(), rows + len(chunk)
        if blank and not in_command.get():  # a command names their lines
            warn(f"{len(blank):,} text(s) are blank, so their labels mean nothing, at index {some(blank)}")
        warn_of_cuts(cut, rows, parts.form)

    def _tokenized(self, parts: Predictor, texts: Any, labels: Any, sample_weight: Any = None) -> TokenizedSplit:
        split = parts.task.as_split(texts, labels)
        weights, targets = as_weights(sample_weight, len(split.texts)), parts.task.encode(split.labels, "given")
        return TokenizedSplit.prepare(parts.inputs(split.texts), targets, "given", weights)

    def _report(self, parts: Predictor, texts: Any, labels: Any) -> Report:
        split = parts.task.as_split(texts, labels)
        data = self._tokenized(parts, *split)
        logits = np.concatenate(list(self._logits(parts, data.inputs, data.rows)))
        scores, counted = self._evaluate(parts, data, [logits]), [split.texts[row] for row in data.rows]
        return report(self._name, parts.task, counted, data.counted(), logits, scores)

    @property
    def _name(self) -> str:
        return self._parts.name or f"{self._parts.training['run']['model']}, fine-tuned"

    def _evaluate(self, parts: Predictor, data: TokenizedSplit, logits: Any = None) -> dict[str, Any]:
        scores = parts.task.evaluate(logits or self._logits(parts, data.inputs, data.rows), truth := data.counted())
        warn_of_cuts(data.inputs.count_cut(), len(data.inputs), parts.form)
        parts.task.warn_of(scores, truth)
        return scores | ({"unseen_labels": data.targets.unseen} if "per_label" in scores else {})

    def _page(self, reading: Reading, layers: Iterable[int] | None, decision: Any = None) -> Page:
        parts = self._parts
        chosen, trace = check_layers(layers, len(parts.network.encoder.layers)), self._tracer().trace(reading.tokens())
        return render(self._name, reading, trace, chosen, decision=decision)

    def _traced(self, texts: list[Any]) -> list[Tokens]:
        return self._one_window(self._parts.inputs(as_texts(texts)))

    def _one_window(self, inputs: Inputs, question: int = 0) -> list[Tokens]:
        documents = [inputs.sequences(row, question) for row in range(len(inputs))]
        if any(len(windows) > 1 for windows in documents):
            raise MinibertError(f"a trace covers one window, of {inputs.form.max_length} tokens: shorten the text")
        warn_of_cuts(inputs.count_cut(), len(inputs), inputs.form)
        return [tokens for (tokens,) in documents]

    def _worded(self, texts: list[Any]) -> list[Worded]:
        return read_texts(texts, self._parts.tokenizer, self._parts.form.max_length, masks=False)

    def _tracer(self) -> Tracer:
        return Tracer(self._parts.network, self._parts.tokenizer)

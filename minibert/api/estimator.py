"""The base class of `Classifier` and the other estimators: a fitted model, with scikit-learn's conventions.

`fit` hands its work to `finetuning/fit.py`. scikit-learn itself is imported only when it calls us.
"""

import copy
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import numpy as np

from ..checkpoint.reading import Checkpoint
from ..data.arrays import as_columns, as_weights
from ..data.origins import TextsWithOrigin, origin_of
from ..data.pages import Page
from ..data.rows import Split
from ..errors import MinibertError, in_command, noting_warnings, silent, some, warn
from ..evaluation.report import Report, Section, make_report, score_table
from ..export.folder import export
from ..export.servable import servable_model
from ..fast.acceleration import Hints
from ..finetuning.copying import copy_back
from ..finetuning.fit import fine_tune, overall_scores
from ..finetuning.models import FittedModel
from ..finetuning.recipe import RECIPE
from ..finetuning.splits import Given
from ..finetuning.start import MemoryStart, Start, refuse_intervention
from ..runtime import Runtime
from ..study.activations import read_texts
from ..study.decision import Decision
from ..study.importance import head_importance
from ..study.page import check_layers, render
from ..study.reading import Reading
from ..study.trace import Tracer
from ..tasks.kinds import KINDS, Kind
from ..tasks.task import AnyTask, Scores
from ..tasks.tokenized import TokenizedSplit, Truth, warn_of_truncation
from ..text.coverage import checked_chunks, warn_if_unreadable
from ..text.inputs import Inputs
from ..text.sequences import Tokens
from ..text.words import Worded
from ..training.options import docstring_with
from ..training.resuming import FREE_OPTIONS
from ..training.run import check_spared, open_run
from .bert import start_from
from .holder import NetworkHolder, single_texts, text_or_pair

Self = TypeVar("Self", bound="Estimator")


class NotFitted(MinibertError, AttributeError):
    pass


class Estimator(NetworkHolder, Generic[AnyTask]):
    """A subclass names its kind of task, and adds `predict`. `regressor.py` is the shortest example."""

    _kind: ClassVar[Kind]
    _fitted: FittedModel[AnyTask]
    quiet: bool

    def __init_subclass__(cls, kind: str | None = None, **others: Any) -> None:
        """The kind's options become the subclass's parameters. They are stored as given, and checked in `fit`."""
        super().__init_subclass__(**others)
        if kind:
            cls._kind = KINDS[kind]
            # A dataclass's `__init__` only stores each argument under its name, which is what scikit-learn asks for.
            cls.__init__ = cls._kind.options.__init__  # type: ignore[method-assign, assignment]
            cls.__init__.__qualname__ = f"{cls.__name__}.__init__"  # Python names it when an option is misspelt.
            cls.__doc__ = docstring_with(cls, cls._kind.options)

    if TYPE_CHECKING:

        def __init__(self, model: Any = ..., **options: Any) -> None: ...

        def predict(self, texts: Any) -> Any: ...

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
        """Fine-tune `model`, and keep the epoch that is best on dev. Under torchrun, all processes must call it.

        `model` may be a `Bert`: its network is copied as it stands, with your own modules and frozen weights.
        With `warm_start=True`, a model that is fitted or loaded goes on from where it is.

        Parameters
        ----------
        labels : for each text, its label or labels, its number, its words' tags, its spans, or its answer's span.
        sample_weight : how much each row counts, in the loss and in a dev share. A row of weight 0 is left out.
        dev : (texts, labels) on which the epoch is chosen; by default `dev_share` of the rows. If that share is
            under 100 rows, the last epoch is kept, unless `metric` or `patience` is given.
        test : (texts, labels) that are scored once, at the end, into `test_scores_`.
        out : a folder for the best model so far, and for the state from which `resume` goes on.
        overwrite : replace the model or the stopped run in `out`.
        on_step : `on_step(updates, tokens)` is called after each update.
        columns : such as {"text": ["subject"]}; saved, so that the commands read the same columns of other files.
        """
        # Both are read more than once.
        texts = list(texts) if isinstance(texts, Iterator) else texts
        labels = list(labels) if isinstance(labels, Iterator) else labels
        given = Given(texts, labels, sample_weight, dev, test, as_columns(columns or {}))
        return self._fit(self._kind, given, out, resume, overwrite, on_step)

    def _fit(
        self: Self,
        kind: Kind,
        given: Given,
        out: str | Path | None,
        resume: bool,
        overwrite: bool,
        on_step: Callable[[int, int], object] | None,
    ) -> Self:
        options = kind.options(**self.get_params())
        options.check_each()
        is_fitted = self.__sklearn_is_fitted__()
        if is_fitted:
            refuse_intervention(self._network)
        goes_on = bool(options.warm_start) and is_fitted
        if goes_on:
            check_spared(out, self._fitted.folder, "the loaded model's folder")

        with open_run(options, out, resume, overwrite, on_step) as run:
            start = self._own_start() if goes_on else start_from(options.model)
            fit = fine_tune(kind, start, given, options, run)
            model = fit.model
            if goes_on:  # A copy was trained, so that a fit that fails leaves the model as it was.
                copy_back(model.network, self._fitted.network)
                model = replace(model, network=self._fitted.network)
            self._adopt(model)
            self._is_writer = run.processes.is_first
            self.updates_ = fit.updates
            self.dev_rows_ = fit.dev_rows
            if fit.test:
                self._score_test(fit.test)
                if fit.updates:  # A run that had ended already leaves its folder as it is.
                    run.save_model(self._model)  # It is saved again, so that its card has the test scores.
        return self

    def evaluate(self, texts: Any, labels: Any, *, sample_weight: Any = None) -> dict[str, Any]:
        """The scores that `minibert evaluate --json` prints."""
        return self._evaluate(self._model, texts, labels, sample_weight)

    def score(self, texts: Any, labels: Any, *, sample_weight: Any = None) -> float:
        """Accuracy; or micro F1 if multi-label, R² for numbers, entity F1 for entities, and F1 for answers."""
        task = self._model.task
        score = self.evaluate(texts, labels, sample_weight=sample_weight)[task.usual_metric]
        return -score if task.usual_metric in task.error_metrics else score  # A search takes the highest for the best.

    def report(self, texts: Any, labels: Any) -> Report:
        """A page of the scores with their intervals, and of the mistakes. Its `scores` are those of `evaluate`."""
        return self._report(self._model, texts, labels)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write a model folder, with any edits to `network`. Of processes that trained together, the first writes."""
        model = self._model
        if self._is_writer:
            self._save(model, folder, overwrite)

    def export(
        self, folder: str | Path, *, precision: str = "fp32", overwrite: bool = False, texts: Any = None
    ) -> dict[str, Any]:
        """Write `model.onnx` in fp32 or int8, and `serve.py`, which answers as `predict` does without minibert.

        The script is first checked on a few trial texts, and on up to 200 of your own `texts`. Returns `out`,
        `precision`, the graph's `bytes`, the largest `difference` of a score, the number of your `texts` that were
        tried, and the share of those that got `predict`'s answer, as `agreement`.
        """
        model = servable_model(self._model)
        return export(model, Path(folder).expanduser(), precision, overwrite, texts, lambda some: self.predict(some))

    @classmethod
    def load(
        cls: type[Self], folder: str | Path, *, device: str = "auto", precision: str = "auto", quiet: bool = False
    ) -> Self:
        """A model of this kind that minibert or `transformers` saved: a folder, or a hub id with any @revision."""
        Runtime.choose(device, precision)  # A wrong device is refused before any download.
        model = FittedModel.load(Checkpoint(folder), cls._kind)
        estimator = cls(folder, device=device, precision=precision, quiet=quiet)
        # It gets the options that it was trained with, apart from those that a later fit should choose again.
        trained_with = model.task.implied_options | model.record.get("run", {})
        chosen_again = [*FREE_OPTIONS, "warm_start", *trained_with.get("chosen", [])]
        for name in estimator.get_params():
            if name in trained_with and name not in chosen_again:
                setattr(estimator, name, trained_with[name])
        estimator._adopt(model)
        return estimator

    def head_importance(self, texts: Any, labels: Any) -> np.ndarray:
        """[layers, heads]: how strongly the loss on these rows depends on each attention head."""
        model = self._model
        split = _tokenized(model, model.task.as_split(texts, labels))
        if unseen := split.targets.unseen:
            raise MinibertError(f"the model has no label {unseen[0]!r}, so there is no loss for its rows")
        return head_importance(model.network, model.task.objective(split), self.quiet)

    def inspect(self, text: str, pair: str | None = None, *, layers: Iterable[int] | None = None) -> Page:
        """An interactive page of every head's attention: `save` it, or show it in a notebook.

        It holds the `layers` listed; by default, as many heads as fit in 10 MB. Of windows, it shows the first.
        """
        model, checked = self._model, text_or_pair(text, pair)
        warn_if_unreadable(model.tokenizer, [checked])
        return self._page(Reading(Inputs([checked], model.form, model.tokenizer, []), checked), layers)

    # scikit-learn's conventions.

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options, by name."""
        return {name: getattr(self, name) for name in self._kind.options().values()}

    def set_params(self: Self, **params: Any) -> Self:
        """Change options. The device, the precision and `quiet` hold at once, and the others from the next `fit`."""
        if unknown := params.keys() - self.get_params().keys():
            raise MinibertError(f"{type(self).__name__} has no option {min(unknown)!r}")
        vars(self).update(params)
        return self

    def set_fit_request(self: Self, *, sample_weight: bool | str | None) -> Self:
        """For scikit-learn's metadata routing: whether `fit` is to be given weights, or under which name."""
        return self._request_weights("fit", sample_weight)

    def set_score_request(self: Self, *, sample_weight: bool | str | None) -> Self:
        """For scikit-learn's metadata routing: whether `score` is to be given weights, or under which name."""
        return self._request_weights("score", sample_weight)

    def get_metadata_routing(self) -> Any:
        """What scikit-learn may route to this estimator."""
        from sklearn.utils.metadata_routing import MetadataRequest

        if hasattr(self, "_metadata_request"):  # This is the name under which `clone` carries it over.
            return copy.deepcopy(self._metadata_request)
        request = MetadataRequest(type(self).__name__)
        request.fit.add_request(param="sample_weight", alias=None)
        request.score.add_request(param="sample_weight", alias=None)
        return request

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(None, TargetTags(required=True), input_tags=InputTags(two_d_array=False, string=True))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __repr__(self) -> str:
        defaults = self._kind.options().values()
        given = {name: repr(value) for name, value in self.get_params().items()}
        changed = [f"{name}={given[name]}" for name in given if given[name] != repr(defaults[name])]
        return f"{type(self).__name__}({', '.join(changed)})"

    def _request_weights(self: Self, method: str, alias: bool | str | None) -> Self:
        self._metadata_request: Any = self.get_metadata_routing()
        getattr(self._metadata_request, method).add_request(param="sample_weight", alias=alias)
        return self

    # The fitted model.

    @property
    def _model(self) -> FittedModel[AnyTask]:
        """The fitted model, with its network on the device that is asked for."""
        self._placed()
        return self._fitted

    def _placed(self) -> Any:
        if not self.__sklearn_is_fitted__():
            # Only a program that has imported scikit-learn can be waiting for its exception.
            theirs = sys.modules.get("sklearn.exceptions")
            error = type("NotFitted", (NotFitted, theirs.NotFittedError), {}) if theirs else NotFitted
            raise error(f"this {type(self).__name__} has no model yet: call fit or load first")
        return super()._placed()

    def _adopt(self, model: FittedModel[AnyTask]) -> None:
        """Take a model that was fitted or loaded. A subclass sets its own public attributes here."""
        self._fitted = model
        self._is_writer = True
        self._hold(model.network)
        self._placed()
        self.recipe_ = {name: value for name, value in model.record.get("run", {}).items() if name in RECIPE}
        self.history_ = model.record.get("history", [])
        self.updates_ = []
        self.dev_scores_ = model.record.get("dev")
        self.test_scores_: Any = None

    def _own_start(self) -> Start:
        model = self._model
        return MemoryStart(model, model.name or model.record["run"]["model"], model.folder)

    @property
    def _name(self) -> str:
        return self._fitted.name or f"{self._fitted.record['run']['model']}, fine-tuned"

    # Predicting and scoring. A call passes its `model`, since it may have changed the task's thresholds or words.

    def _logits(self, model: FittedModel, inputs: Inputs, rows: np.ndarray) -> Iterator[np.ndarray]:
        return model.logits(inputs, rows, self._runtime(), self._hints or Hints())

    def _stream(self, model: FittedModel, texts: Iterable[Any]) -> Iterator[np.ndarray]:
        """The logits of one block of texts after another, and at the end any warning about the texts."""
        hints = self._hints or Hints()
        seen, cut, blank = 0, 0, []
        for chunk in checked_chunks(model.tokenizer, texts):
            inputs = model.inputs(chunk)
            yield from model.logits(inputs, np.arange(len(chunk)), self._runtime(), hints)
            blank += [row for row, text in enumerate(chunk, seen) if not "".join(text).strip()]
            cut += inputs.count_cut()
            seen += len(chunk)
        if blank and not in_command.get():  # A command names their lines.
            warn(f"{len(blank):,} text(s) are blank, so their labels mean nothing, at index {some(blank)}")
        warn_of_truncation(cut, seen, model.form)

    def _evaluate(self, model: FittedModel, texts: Any, labels: Any, sample_weight: Any) -> Scores:
        split = _tokenized(model, model.task.as_split(texts, labels), sample_weight)
        return _scores(model, split, self._logits(model, split.inputs, split.indices))

    def _score_test(self, test: Split) -> None:
        model = self._model
        with silent():  # These rows were checked before training.
            split = _tokenized(model, test)
        self.test_scores_ = _scores(model, split, self._test_logits(split))
        self._fitted = replace(model, record=model.record | {"test": overall_scores(self.test_scores_)})

    def _test_logits(self, test: TokenizedSplit) -> Iterator[np.ndarray]:
        return self._logits(self._model, test.inputs, test.indices)

    def _report(self, model: FittedModel[AnyTask], texts: Any, labels: Any) -> Report:
        warnings: list[str] = []  # Those about the machine, which come as the network runs, change no score.
        with noting_warnings(warnings):
            rows = model.task.as_split(texts, labels)
            split = _tokenized(model, rows)
        scored = split.indices.tolist()
        origin = origin_of(texts, len(rows.texts)).only(scored)
        scored_texts = TextsWithOrigin((rows.texts[row] for row in scored), origin)

        truth = split.truth()
        blocks = self._logits(model, split.inputs, split.indices)
        scores, sections = self._scores_and_sections(model.task, scored_texts, truth, blocks)
        with noting_warnings(warnings):
            scores = _with_advice(model, split, truth, scores)
        return make_report(self._name, origin, warnings, scores, sections)

    def _scores_and_sections(
        self, task: AnyTask, texts: list, truth: Truth, blocks: Iterator[np.ndarray]
    ) -> tuple[Scores, list[Section]]:
        logits = np.concatenate(list(blocks))
        scores = task.evaluate([logits], truth)
        return scores, self._sections(task, texts, truth, logits, scores)

    def _sections(self, task: AnyTask, texts: list, truth: Truth, logits: np.ndarray, scores: Scores) -> list[Section]:
        """The sections of the report. A subclass may show more than the scores."""
        return [score_table(scores)]

    # Study.

    def _page(self, reading: Reading, layers: Iterable[int] | None, decision: Decision | None = None) -> Page:
        chosen = check_layers(layers, len(self._placed().encoder.layers))
        return render(self._name, reading, self._tracer().trace(reading.tokens()), chosen, decision=decision)

    def _traced(self, texts: list[Any]) -> list[Tokens]:
        return only_windows(self._studied(single_texts(texts)))

    def _studied(self, texts: list[Any]) -> Inputs:
        """The few texts of one trace or explanation, tokenized."""
        warn_if_unreadable(self._model.tokenizer, texts)
        return self._model.inputs(texts)

    def _worded(self, texts: list[Any]) -> list[Worded]:
        return read_texts(texts, self._model.tokenizer, self._model.form.max_length, masks=False)

    def _tracer(self) -> Tracer:
        return Tracer(self._model.network, self._model.tokenizer)


def only_windows(inputs: Inputs, auxiliary: int = 0) -> list[Tokens]:
    """Each text's one sequence, for a trace. A text that needs several windows is refused."""
    documents = [inputs.sequences(row, auxiliary) for row in range(len(inputs))]
    if any(len(windows) > 1 for windows in documents):
        raise MinibertError(f"a trace covers one window, of {inputs.form.max_length} tokens: shorten the text")
    warn_of_truncation(inputs.count_cut(), len(inputs), inputs.form)
    return [tokens for (tokens,) in documents]


def _tokenized(model: FittedModel, rows: Split, sample_weight: Any = None) -> TokenizedSplit:
    weights = as_weights(sample_weight, len(rows.texts))
    targets = model.task.encode(rows.labels, "given")
    warn_if_unreadable(model.tokenizer, rows.texts)
    return TokenizedSplit.of(model.inputs(rows.texts), targets, "given", weights)


def _scores(model: FittedModel, split: TokenizedSplit, logits: Iterable[np.ndarray]) -> Scores:
    truth = split.truth()
    return _with_advice(model, split, truth, model.task.evaluate(logits, truth))


def _with_advice(model: FittedModel, split: TokenizedSplit, truth: Truth, scores: Scores) -> Scores:
    """Warn of what the scores hide, and add the labels that the model lacks."""
    warn_of_truncation(split.inputs.count_cut(), len(split.inputs), model.form)
    model.task.advise(scores, truth)
    if "per_label" in scores:
        scores["unseen_labels"] = split.targets.unseen
    return scores

"""`distill`: teach a small BERT to answer as a large classifier does."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..data.arrays import as_texts
from ..data.rows import Split
from ..errors import MinibertError, argument, one_voice, silent, some, tell
from ..finetuning.splits import Given, dev_share, stratified_dev
from ..runtime import Runtime
from ..tasks.classification import Classification
from ..tasks.distillation import Teacher
from ..tasks.metrics import METRICS
from ..tasks.options import METRIC_HELP, WholeTextOptions
from ..text.augmentation import variations
from ..text.inputs import Text
from ..training.options import MODEL_HELP, choice, count, option, positive, show_options
from ..training.run import check_run_folder, check_spared
from .bert import start_from
from .classifier import Classifier


@dataclass(frozen=True, kw_only=True)
class DistillOptions(WholeTextOptions):
    model: Any = option("bert-tiny", f"The student. {MODEL_HELP}")
    metric: str | None = choice(None, METRICS, METRIC_HELP)
    temperature: float = positive(2.0, "How much the teacher's scores are softened")
    copies: int = count(6, "Augmented copies of each text, which the teacher answers too", minimum=0)


def distill(
    teacher: Classifier | str | Path,
    texts: Any,
    labels: Any = None,
    *,
    unlabelled: Any = (),
    dev: tuple[Any, Any] | None = None,
    test: tuple[Any, Any] | None = None,
    out: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    on_step: Callable[[int, int], object] | None = None,
    **options: Any,
) -> Classifier:
    """Train a small `model` on a teacher's scores. It is a plain `Classifier`, with the teacher's labels.

    Parameters
    ----------
    teacher : any `Classifier`, or its folder.
    labels : the true ones, if known. Without them, a dev share is scored by how often it agrees with the teacher.
    unlabelled : more texts, for the teacher alone to answer.
    dev, test, out, resume, overwrite, on_step : as in `Classifier.fit`.
    """
    checked = DistillOptions(**options)
    checked.check_each()
    Runtime.choose(checked.device, checked.precision, training=True)  # A mistake is refused before the teacher works.
    check_run_folder(out, resume, overwrite)
    if checked.warm_start:
        raise MinibertError(f"a student always gets a new head, so {argument('warm_start')} does not apply")
    teacher = _as_classifier(teacher, checked)
    model = teacher._model
    check_spared(out, model.folder, "the teacher's folder")
    known = model.task.labels

    with one_voice():
        rows = _checked_rows(model.task, texts, labels)
        cut_rows = None
        if dev is None:  # It is cut off before any copies are made, so that no copy of a dev text is trained on.
            rows, dev, cut_rows = _with_dev(model.task, rows, checked)
            if dev and labels is None:
                dev = Split(dev.texts, known.as_given(_answers(teacher, dev.texts)[0]))
        asked = [*rows.texts, *as_texts(unlabelled)]
        asked += variations(asked, checked.copies, checked.seed)
        tell(f"the teacher answers {len(asked):,} texts", checked.quiet)
        answers, scores = _answers(teacher, asked)

    # The student is given the true labels where there are any, and the teacher's for the other texts.
    true = [] if labels is None else rows.labels
    targets = true + known.as_given(answers[len(true) :])
    given = Given(asked, targets, dev=dev, test=test, columns=model.columns, cut_rows=cut_rows)
    head_weights = next(model.network.classifier.parameters()).detach().float().cpu().numpy()
    taught = Teacher(model.task, scores, len(true), checked.temperature, head_weights)
    kind = Classifier._kind._replace(
        new_task=taught.student_task, objective=taught.student_objective, check_labels=None
    )
    return _student(teacher, checked)._fit(kind, given, out, resume, overwrite, on_step)


def _as_classifier(teacher: object, options: DistillOptions) -> Classifier:
    if isinstance(teacher, str | Path):
        return Classifier.load(teacher, device=options.device, precision=options.precision)
    if not isinstance(teacher, Classifier):
        raise MinibertError(f"the teacher must be a Classifier or its folder, not a {type(teacher).__name__}")
    return teacher


def _checked_rows(task: Classification, texts: Any, labels: Any) -> Split:
    """The rows, with the teacher's own names for their labels; or with None for each, if there are no labels."""
    if labels is None:
        texts = as_texts(texts)
        return Split(texts, [None] * len(texts))
    rows = task.as_split(texts, labels)
    encoded, unseen = task.labels.encode(rows.labels)
    if unseen:
        raise MinibertError(f"the teacher lacks the labels {some(unseen)}: leave their rows out, or give no labels")
    if not task.labels.multi_label and () in encoded:
        raise MinibertError(f"text {encoded.index(())} has a blank label: give such texts as {argument('unlabelled')}")
    return Split(rows.texts, task.labels.as_given(task.labels.decode(encoded)))


def _with_dev(task: Classification, rows: Split, options: DistillOptions) -> tuple[Split, Split | None, np.ndarray]:
    """The training rows, the dev rows, and the places of those."""
    firsts: dict[Text, int] = {}
    copies = np.array([firsts.setdefault(text, row) for row, text in enumerate(rows.texts)], dtype=int)
    encoded, _ = task.labels.encode(rows.labels)
    is_dev = stratified_dev(encoded, copies, dev_share(options, task, len(encoded)), options.seed)

    def picked(is_picked: np.ndarray) -> Split:
        places = np.flatnonzero(is_picked).tolist()
        return Split([rows.texts[row] for row in places], [rows.labels[row] for row in places])

    return picked(~is_dev), picked(is_dev) if is_dev.any() else None, np.flatnonzero(is_dev)


def _answers(teacher: Classifier, texts: list[Text]) -> tuple[list[Any], np.ndarray]:
    """The teacher's labels, and its scores [texts, labels]."""
    if not texts:
        raise MinibertError("there are no texts to learn from")
    labels = []
    scores = np.empty((len(texts), len(teacher.classes_)), np.float32)
    with silent():  # The student's run warns of blank and long texts.
        for row, prediction in enumerate(teacher.stream(texts)):
            labels.append(prediction.label)
            scores[row] = prediction.scores
    return labels, scores


def _student(teacher: Classifier, options: DistillOptions) -> Classifier:
    """A plain classifier that reads as much of a text as its teacher does, unless it is told otherwise."""
    form = teacher._model.form
    positions = start_from(options.model).config.max_positions
    has_own_windows = options.max_windows != DistillOptions.max_windows
    long: str | None = form.long
    max_length: int | None = min(form.max_length, positions)
    if long == "head" and form.max_length > positions:  # Left to choose, it takes windows if the texts need them.
        long = max_length = None
    shared = {name: value for name, value in options.values().items() if name in teacher.get_params()}
    return Classifier(**shared).set_params(
        long=options.long or long,
        max_length=options.max_length or max_length,
        max_windows=options.max_windows if has_own_windows else form.max_windows,
        aux="none",
        multi_label=teacher._model.task.labels.multi_label,
        warm_start=False,
        dev_share=0,
    )


show_options(distill, DistillOptions)

"""`distill`: teach a small BERT to answer as a large classifier does."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from ..checkpoint.reading import Checkpoint
from ..data.arrays import as_texts
from ..data.tables import Split
from ..errors import MinibertError, argument, one_voice, silent, some, tell
from ..runtime import Runtime
from ..tasks.distillation import Distilling, Lessons, MultiLabelStudent, SingleLabelStudent
from ..tasks.metrics import METRICS
from ..tasks.options import WholeTextOptions
from ..tasks.splits import cut_dev
from ..text.augmentation import variations
from ..training.folder import check_run_folder
from ..training.options import MODEL_HELP, check_options, choice, count, option, positive, values
from ..training.signatures import show_options
from .classifier import Classifier


@dataclass(kw_only=True, eq=False, repr=False)
class DistillOptions(WholeTextOptions):
    model: str | Path = option("bert-tiny", f"The student. {MODEL_HELP}")
    metric: str | None = choice(None, METRICS, "The dev score that chooses the epoch")
    temperature: float = positive(2.0, "How much the teacher's scores are softened")
    copies: int = count(6, "Damaged copies of each text, which the teacher answers too", minimum=0)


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
    check_options(chosen := DistillOptions(**options))
    Runtime.choose(chosen.device, chosen.precision, training=True)
    check_run_folder(out, resume, overwrite)
    if chosen.warm_start:
        raise MinibertError(f"a student always gets a new head, so {argument('warm_start')} does not apply")
    if isinstance(teacher, str | Path):
        teacher = Classifier.load(teacher, device=chosen.device, precision=chosen.precision)
    if not isinstance(teacher, Classifier):
        raise MinibertError(f"the teacher must be a Classifier or its folder, not a {type(teacher).__name__}")
    teacher._parts.check_spared(out, "teacher")
    known = teacher._parts.task.labels

    with one_voice():
        rows = _rows(teacher, texts, labels)
        if dev is None:
            rows, dev = _cut_dev(teacher, rows, chosen)
            if dev and labels is None:
                dev = dev[0], known.as_given(_answers(teacher, dev[0])[0])
        asked = [*rows.texts, *as_texts(unlabelled)]
        asked += variations(asked, chosen.copies, chosen.seed)
        tell(f"the teacher answers {len(asked):,} texts", chosen.quiet)
        answers, scores = _answers(teacher, asked)
    true = [] if labels is None else rows.labels

    student, head = Student(**_student_options(teacher, chosen)), teacher._parts.network.classifier.weight
    student.teacher = teacher
    student.lessons = Lessons(scores, len(true), chosen.temperature, head.detach().float().cpu().numpy())
    targets = true + known.as_given(answers[len(true) :])
    folder: dict[str, Any] = {"out": out, "resume": resume, "overwrite": overwrite}
    student.fit(asked, targets, dev=dev, test=test, on_step=on_step, columns=teacher._parts.columns, **folder)
    return student.graduate()


class Student(Classifier):
    teacher: Classifier
    lessons: Lessons

    def graduate(self) -> Classifier:
        """A plain classifier that keeps nothing of its teacher."""
        plain = Classifier(**self.get_params())
        vars(self._predictor.task).pop("lessons", None)
        vars(plain).update({name: value for name, value in vars(self).items() if name not in ("teacher", "lessons")})
        return plain

    def _new_task(self, options: Any, texts: Any, labels: Any, *_: Any) -> tuple[Distilling, Split]:
        taught = self.teacher._parts.task
        task = (MultiLabelStudent if taught.labels.multi_label else SingleLabelStudent)(taught.labels)
        task.lessons, task.thresholds = self.lessons, taught.thresholds
        return task, Split(texts, labels)


def _rows(teacher: Classifier, texts: Any, labels: Any) -> Split:
    """With the teacher's own names for their labels, or None for each if there are none."""
    if labels is None:
        return Split(texts := as_texts(texts), [None] * len(texts))
    task = teacher._parts.task
    split = task.as_split(texts, labels)
    rows, unseen = task.labels.encode(split.labels)
    if unseen:
        raise MinibertError(f"the teacher lacks the labels {some(unseen)}: leave their rows out, or give no labels")
    if not task.labels.multi_label and not all(rows):
        raise MinibertError(f"text {rows.index(())} has a blank label: give such texts as {argument('unlabelled')}")
    return Split(split.texts, task.labels.as_given(task.labels.decode(rows)))


def _cut_dev(teacher: Classifier, rows: Split, options: DistillOptions) -> tuple[Split, Split | None]:
    """Before any copies are made, so that none of a dev text is trained on."""
    firsts: dict[Any, int] = {}
    copies = np.array([firsts.setdefault(text, row) for row, text in enumerate(rows.texts)], dtype=int)
    is_dev = cut_dev(teacher._parts.task.labels.encode(rows.labels)[0], copies, options.dev_share, options.seed)
    train, dev = (Split(*([column[n] for n in np.flatnonzero(side)] for column in rows)) for side in (~is_dev, is_dev))
    return train, dev if dev.texts else None


def _answers(teacher: Classifier, texts: list[Any]) -> tuple[list[Any], np.ndarray]:
    if not texts:
        raise MinibertError("there are no texts to learn from")
    labels, scores = [], np.empty((len(texts), len(teacher.classes_)), np.float32)
    with silent():  # the student's run warns of blank and long texts
        for row, prediction in enumerate(teacher.stream(texts)):
            labels.append(prediction.label)
            scores[row] = prediction.scores
    return labels, scores


def _student_options(teacher: Classifier, chosen: DistillOptions) -> dict[str, Any]:
    """It reads as much of a text as its teacher, unless told otherwise."""
    parts, own = teacher._parts, {each.name for each in fields(Classifier)}
    options = {name: value for name, value in values(chosen).items() if name in own}
    length = min(parts.form.max_length, Checkpoint(chosen.model).config.max_positions)
    reading = {"long": chosen.long or parts.form.long, "max_length": chosen.max_length or length}
    if chosen.max_windows == DistillOptions.max_windows:
        reading["max_windows"] = parts.form.max_windows
    plain = {"aux": "none", "multi_label": parts.task.labels.multi_label, "warm_start": False, "dev_share": 0}
    return options | reading | plain


show_options(distill, DistillOptions)

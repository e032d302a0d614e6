import json
import pickle

import numpy as np
import pandas as pd
import pytest

from experiments.distillation import main as study
from minibert import Classifier, MinibertError, distill, load_dataset
from tests.support import FAST, examples, tiny

TEXTS, LABELS = examples()


def test_with_no_labels_a_student_learns_the_teachers_scores(classifier, tmp_path):
    student = distill(classifier, TEXTS, **FAST, out=tmp_path)
    assert type(student) is Classifier and student.classes_.tolist() == classifier.classes_.tolist()
    assert abs(student.predict_proba(TEXTS) - classifier.predict_proba(TEXTS)).mean() < 0.05
    assert student.dev_scores_["rows"] == len(student.dev_rows_) == 9
    assert len(pickle.dumps(student)) < 1.01 * len(pickle.dumps(classifier))
    assert np.array_equal(
        Classifier.load(tmp_path, precision="fp32").predict_proba(TEXTS), student.predict_proba(TEXTS)
    )


@pytest.mark.parametrize("options", [{"aux": "aa", "epochs": 8}, {"multi_label": True}])
def test_any_teacher_gives_a_plain_student_that_can_be_exported(options, tmp_path):
    teacher = tiny(**options).fit(TEXTS, LABELS)
    student = distill(teacher, TEXTS[::3], LABELS[::3], unlabelled=TEXTS, copies=0, dev_share=0, **FAST)
    assert student.score(TEXTS, LABELS) > 0.9 and student.export(tmp_path)["difference"] < 1e-4


def test_true_labels_count_beside_the_teacher_and_a_stopped_run_resumes(classifier, tmp_path):
    def stop(step, _):
        if step == 14:
            raise InterruptedError

    given = {"labels": ["city"] * 96, "copies": 0, "dev_share": 0, "head_lr": 1e-3, **FAST}
    teacher = tiny(head_lr=1e-3).fit(TEXTS, LABELS)
    whole = distill(teacher, TEXTS, **given).predict_proba(TEXTS)
    assert whole[:, 1].mean() > teacher.predict_proba(TEXTS)[:, 1].mean() + 0.2
    with pytest.raises(InterruptedError):
        distill(teacher, TEXTS, **given, out=tmp_path, on_step=stop)
    assert np.array_equal(distill(teacher, TEXTS, **given, out=tmp_path, resume=True).predict_proba(TEXTS), whole)
    with pytest.raises(MinibertError, match="other data"):
        distill(classifier, TEXTS, **given, out=tmp_path, resume=True)
    with pytest.raises(MinibertError, match="the teacher lacks the labels colour"):
        distill(classifier, ["red"], ["colour"])


def test_a_teacher_of_a_table_with_numbers_for_names():
    table = pd.get_dummies(LABELS).astype(int).set_axis([1, 2, 3], axis=1)
    student = distill(tiny(multi_label=True).fit(TEXTS, table), iter(TEXTS), copies=0, **FAST)
    assert student.score(TEXTS, table) > 0.9 and student.dev_scores_["micro_f1"] > 0.8


def test_the_command(saved, table, cli, tmp_path):
    (plain := tmp_path / "texts.txt").write_text("\n".join(TEXTS))
    flags = ("--out", tmp_path / "m", "--overwrite", "--epochs", 2, "--lr", 1e-3, "--copies", 1, "--json")
    result = cli("distill", saved, table, "--unlabelled", plain, "--test", table, *flags)
    assert "the teacher answers 366 texts" in result.err and json.loads(result.out)["test"]["accuracy"] > 0.8
    assert "has no labels" in cli("distill", saved, plain, *flags).err
    (partly := tmp_path / "partly.jsonl").write_text('{"text": "dog"}\n{"text": "paris", "label": "city"}\n')
    assert "line 1: no label column" in cli("distill", saved, partly, *flags).err
    assert "the teacher's folder" in cli("distill", saved, plain, "--out", saved, "--overwrite").err


@pytest.mark.filterwarnings("ignore:the model never predicts")  # Three epochs on 40 rows teach little.
def test_the_study_trains_each_model_once(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("experiments.distillation.dataset", lambda name: load_dataset("demo"))
    monkeypatch.setattr("minibert.finetuning.recipe.MAX_EPOCHS", 3)
    flags = ["--datasets", "trec", "--teacher", "bert-tiny", "--rows", "40", "--out", str(tmp_path)]
    assert study(flags) == 0 and "trec: student" in capsys.readouterr().err
    assert study(flags) == 0 and not (said := capsys.readouterr()).err.count("trec: ")
    assert said.out.count("trec, 40 rows") == 3

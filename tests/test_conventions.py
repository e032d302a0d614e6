"""minibert in its caller's world: scikit-learn, threads, forks, gradient modes and the process's settings."""

import itertools
import json
import platform
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.utils import estimator_checks

from minibert import Bert, Classifier, MinibertError, MinibertWarning, post_train
from minibert.data.arrays import as_list
from tests.support import ROOT, examples, flat_weights, tiny

TEXTS, LABELS = examples()
FEW = TEXTS[::4], LABELS[::4]


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (("ham", "Spam", "eggs"), {}),
        (("ham", "Spam", "eggs"), {"aux": "aa", "epochs": 10, "lr": 3e-4}),
        (("1", "2", "10"), {"class_weights": "balanced"}),
        ((10, -2, 1), {}),
        (("é", "z", "_"), {}),
    ],
)
def test_columns_follow_np_unique(names, options, tmp_path):
    labels = np.array(names)[np.unique(LABELS, return_inverse=True)[1]]
    words = {"label_words": dict(zip(names, sorted(set(LABELS)), strict=True))} if "aux" in options else {}
    trained = tiny(**options, **words).fit(TEXTS, labels, test=(TEXTS, labels), out=tmp_path)
    assert list(trained.test_scores_["per_label"]) == np.unique(labels).astype(str).tolist()
    for model in (trained, Classifier.load(tmp_path)):
        assert model.classes_.tolist() == np.unique(labels).tolist()
        assert (model.classes_[model.predict_proba(TEXTS).argmax(axis=1)] == labels).mean() > 0.9
    assert trained.test_scores_["accuracy"] > 0.9


def test_thresholds_go_with_their_labels_into_that_order():
    labels = [[{"animal": "b", "city": "C", "food": "a"}[label]] for label in LABELS]
    model = tiny(multi_label=True, threshold={"C": 0.25, "a": 0.75}).fit(TEXTS, labels)
    assert dict(zip(model.classes_, model.thresholds_, strict=True)) == {"C": 0.25, "a": 0.75, "b": 0.5}
    assert model.classes_.tolist() == ["C", "a", "b"] and model.predict(["paris"]) == [["C"]]


def test_scikit_learns_metrics_and_calibration_read_the_right_column():
    labels = np.where(np.array(LABELS) == "city", "Spam", "ham")
    assert cross_val_score(tiny(), TEXTS, labels, cv=2, scoring="roc_auc", error_score="raise").min() > 0.9
    assert CalibratedClassifierCV(tiny(), cv=2).fit(TEXTS, labels).score(TEXTS, labels) > 0.9


@pytest.mark.parametrize("weighted", [False, True])
def test_a_search_over_a_pipeline_with_metadata_routing(weighted):
    with sklearn.config_context(enable_metadata_routing=True):
        model = tiny(dev_share=0)
        if weighted:
            model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        search = GridSearchCV(Pipeline([("bert", model)]), {"bert__lr": [1e-3]}, cv=2, error_score="raise")
        search.fit(TEXTS, LABELS, **({"sample_weight": np.linspace(1, 2, 96)} if weighted else {}))
    assert search.best_score_ > 0.6


class OnNumbers(Classifier):
    """scikit-learn's checks make rows of numbers. This spells each row as a text."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(self.spelled(X), y, sample_weight=sample_weight)

    def predict(self, X):
        return super().predict(self.spelled(X))

    def predict_proba(self, X):
        return super().predict_proba(self.spelled(X))

    def score(self, X, y, sample_weight=None):
        return super().score(self.spelled(X), y, sample_weight=sample_weight)

    @staticmethod
    def spelled(X):
        return np.array([" ".join(str(round(float(number))) for number in row) for row in as_list(X, "texts")])


# The others are about numeric features: their count, dtype, sparsity and NaN, or how well blobs are told apart.
CHECKS = """check_estimator_cloneable check_estimator_tags_renamed check_valid_tag_types check_estimator_repr
check_no_attributes_set_in_init check_fit_score_takes_y check_estimators_overwrite_params check_mixin_order
check_dont_overwrite_parameters check_estimators_fit_returns_self check_readonly_memmap_input check_estimators_unfitted
check_do_not_raise_errors_in_init_or_set_params check_parameters_default_constructible check_get_params_invariance
check_set_params check_sample_weights_pandas_series check_sample_weights_not_an_array check_sample_weights_list
check_all_zero_sample_weights_error check_sample_weights_shape check_sample_weights_not_overwritten
check_pipeline_consistency check_estimators_pickle check_classifier_data_not_an_array check_classifiers_one_label
check_supervised_y_no_nan check_methods_sample_order_invariance check_dict_unchanged check_fit_idempotent
check_fit_check_is_fitted check_requires_y_none""".split()  # noqa: SIM905


@pytest.mark.filterwarnings("ignore:(the model|.* labels that the training data lack)")  # the data are noise
@pytest.mark.parametrize("check", CHECKS)
def test_scikit_learns_own_checks(check):
    getattr(estimator_checks, check)("Classifier", OnNumbers(**tiny(epochs=1, batch_size=32).get_params()))


def test_a_label_matrix_is_matched_by_its_columns_names(tmp_path):
    frame = pd.get_dummies(pd.Series(LABELS))
    backwards = frame[frame.columns[::-1]]
    trained = tiny(multi_label=True).fit(TEXTS, frame, dev=(TEXTS, backwards), out=tmp_path)
    assert trained.dev_scores_["micro_f1"] > 0.9
    for model in (trained, Classifier.load(tmp_path)):
        assert model.score(TEXTS, backwards) == model.score(TEXTS, frame) > 0.9
        with pytest.raises(MinibertError, match="in training they were animal, city, food"):
            model.score(TEXTS, frame.rename(columns={"city": "town"}))
        with pytest.raises(MinibertError, match="look unlabelled"):
            model.score(TEXTS, -np.ones(frame.shape))
        assert model.predict(["soup"], threshold={"city": 0}) == [[0, 1, 1]]


def test_a_table_of_0_and_1_passes_between_python_and_the_commands(cli, tmp_path):
    frame = pd.get_dummies(pd.Series(LABELS), dtype=int)
    frame.assign(text=TEXTS).to_csv(data := tmp_path / "rows.csv")
    tiny(multi_label=True).fit(TEXTS, frame, out=tmp_path / "python", columns={"text": "text"})
    assert json.loads(cli("evaluate", tmp_path / "python", data, "--json").out)["per_label"]["city"]["f1"] > 0.9
    assert json.loads(cli("predict", tmp_path / "python", "--text", "soup", "--json").out)["labels"] == ["food"]
    assert cli("explain", tmp_path / "python", "soup").out.startswith("food")

    flags = [f"--label-column={name}" for name in frame.columns] + ["--epochs", 4]
    cli("train", data, "--out", tmp_path / "command", "--model", "bert-tiny", "--lr", 1e-3, "--batch-size", 8, *flags)
    assert Classifier.load(tmp_path / "command").score(TEXTS, frame[frame.columns[::-1]]) > 0.9


def test_whole_numbers_stay_whole_beside_a_missing_one_and_stream_reads_what_predict_does(classifier):
    with pytest.warns(MinibertWarning, match="blank label"):
        model = tiny(epochs=1).fit(TEXTS[:3], pd.Series([7, None, 8], dtype="Int64"))
    assert repr(model.classes_.tolist()) == "[7, 8]"
    frame = pd.DataFrame({"text": FEW[0]})
    assert [each.label for each in classifier.stream(frame)] == classifier.predict(frame).tolist()
    assert next(classifier.stream(itertools.repeat("soup"))).label == "food"
    with pytest.raises(MinibertError, match="must be a list"):
        next(classifier.stream("soup"))


def test_calls_on_several_threads_get_their_own_results(saved):
    model = Classifier.load(saved, device="cpu", precision="fp32")
    calls = [
        lambda text: model.trace(text).attentions.numpy(),
        lambda text: [word.attribution for word in model.explain(text).words],
        lambda text: model.predict_proba([text]),
        lambda text: model.head_importance([text], ["food"]),
    ]
    jobs = [(call, text) for text in TEXTS[::8] for call in calls]
    for _ in range(2):
        expected = [call(text) for call, text in jobs]
        with ThreadPoolExecutor(4) as pool:
            for ours, alone in zip(pool.map(lambda job: job[0](job[1]), jobs), expected, strict=True):
                np.testing.assert_allclose(ours, alone, atol=1e-5)
        assert not any(module._forward_hooks for module in model.network.modules())  # and again, with no packed copy


def test_no_thread_turns_dropout_back_on_for_another(saved):
    model = Classifier.load(saved, device="cpu", precision="fp32")
    model.network.classifier = torch.nn.Sequential(torch.nn.Dropout(0.5), model.network.classifier)
    expected = model.predict_proba(TEXTS)
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(scores, expected) for scores in pool.map(model.predict_proba, [TEXTS] * 40))


def test_an_intervention_keeps_to_its_thread(bert):
    def run():
        return bert.embed(["a dog", "two cats"]), bert.trace("a dog").hidden_states.numpy()

    plain = run()
    with bert.intervene(ablate_heads=[(0, 0)], ablate_layers=[1]), ThreadPoolExecutor(1) as pool:
        for own, other, expected in zip(run(), pool.submit(run).result(), plain, strict=True):
            assert np.array_equal(other, expected) and abs(own - expected).max() > 0.1


def test_two_runs_on_two_threads_end_as_each_would_alone():
    in_step = threading.Barrier(2)
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(tiny(seed=n, dev_share=0).fit, *FEW, on_step=lambda *_: in_step.wait(60)) for n in (1, 2)]
    for seed, run in enumerate(runs, 1):
        assert torch.equal(flat_weights(run.result()), flat_weights(tiny(seed=seed, dev_share=0).fit(*FEW)))


@pytest.fixture
def doubles():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def everything(folder):
    model = tiny(dev_share=0).fit(*FEW)
    report = post_train(TEXTS[:30], folder, model="bert-tiny", epochs=1, device="cpu", precision="fp32", quiet=True)
    return [
        *model.predict_proba(["a dog"])[0],
        model.explain("a dog").words[1].attribution,
        model.head_importance(["a dog"], ["food"])[0, 0],
        float(model.trace("a dog").class_logits[0]),
        report["mlm_loss_after"],
        Bert.load(folder, device="cpu").fill_mask("a [MASK]")[0][0].probability,
    ]


@pytest.fixture(scope="module")
def as_usual(tmp_path_factory):
    return everything(tmp_path_factory.mktemp("usual"))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu", torch.bfloat16)])
def test_the_callers_gradient_mode_and_autocast_change_nothing(mode, as_usual, tmp_path):
    with mode():
        inside = everything(tmp_path / "inside")
    assert inside == as_usual


def test_the_default_dtype_changes_nothing(as_usual, doubles, tmp_path):
    assert everything(tmp_path) == pytest.approx(as_usual, abs=1e-5)


IN_A_NEW_PROCESS = """
import os, signal, numpy, torch
from tests.support import examples, tiny
texts, labels = examples()
torch.set_num_threads(2)
model = tiny(epochs=1, dev_share=0).fit(texts, labels)
scores = model.predict_proba(texts)

resident = lambda: int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
before = resident()
numpy.ones(40_000_000).sum()
print(resident() - before)

if not os.fork():
    signal.alarm(30)
    os._exit(int(not numpy.array_equal(model.predict_proba(texts), scores)))
print(os.wait()[1], numpy.array_equal(model.predict_proba(texts), scores), torch.get_num_threads())
"""


@pytest.fixture(scope="module")
def printed():
    if sys.platform != "linux":
        pytest.skip("forking and /proc are usual on Linux only")
    command = [sys.executable, "-c", IN_A_NEW_PROCESS]
    return subprocess.check_output(command, cwd=ROOT, text=True, timeout=120).splitlines()


def test_a_process_may_fork_after_predicting(printed):
    assert printed[1] == "0 True 2"


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is tuned")
def test_memory_that_the_caller_frees_afterwards_goes_back_to_the_system(printed):
    assert int(printed[0]) < 20e6

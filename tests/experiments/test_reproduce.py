import csv
import json
import re
import signal
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import transformers
from scipy.stats import binomtest, permutation_test
from sklearn.dummy import DummyClassifier

from experiments.papers import bert4tc, docbert
from experiments.papers.cells import Cell
from experiments.report import charts, comparisons, recorded, tables
from experiments.report.outcomes import Outcome
from experiments.runner import estimate, plan, records, reproduce, runs, samples
from minibert import MinibertError, post_train
from minibert.checkpoint.hub import SHORT_NAMES
from tests.support import ROOT, examples, needs_data


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    """The runner at the quick scale, on fewer rows still. Returns its output and its records."""
    monkeypatch.setattr(Cell, "max_rows", lambda cell, split: 10_000 if cell.model == "SVM" else 48)
    monkeypatch.setattr(estimate, "tokens_per_second", lambda model, device: 1000.0)

    def run(*arguments, status=0, draws=False, scale="quick"):
        if scale:
            arguments = ("--scale", scale, *arguments)
        with monkeypatch.context() as patch:
            if not draws:  # A chart takes longer than a cell's training.
                patch.setattr(charts, "dots", lambda *_: None)
            assert reproduce.main(["--out", str(tmp_path), *arguments]) == status
        return *capsys.readouterr(), records.read(tmp_path / "records.jsonl")

    return run


def table_rows(markdown):
    return [
        tuple(cell.strip() for cell in line.split("|")[1:-1]) for line in markdown.splitlines() if "---" not in line
    ]


def test_table_8_is_the_papers_grid():
    cells = {(line.cell.dataset, line.title): line for line in bert4tc.TABLE_8}
    assert len(cells) == 28 and cells["sst5", "AA"].paper["accuracy"] == 0.8294
    expected = {"aux": "awa", "pooling": "cls", "epochs": 3, "batch_size": 24, "max_length": 512, "lr": 1e-5}
    assert cells["imdb", "AWA"].cell.options == expected | {"long": "head-tail"}


@needs_data
def test_a_table_is_planned_run_written_and_shared(run, tmp_path):
    _, err, done = run("table8", "--datasets", "trec", "--plan")
    assert "4 run(s) to do" in err and not done and "subset" not in err
    before_the_plan = err.partition("Timing")[0]
    assert "project's own" in before_the_plan and "sst5" not in before_the_plan
    assert ("trec", "AQ", "97.40", "97.20", "95.4–98.3", "", "18.80", "") in table_rows(before_the_plan)

    out, _, done = run("table8", "--datasets", "trec", "--runs", "AA,S", draws=True)
    assert [record["aux"] for record in done] == ["none", "aa"]  # the cheapest first
    fields = "table dataset aux scale model seed train_rows settings accuracy pair_accuracy seconds precision commit"
    assert done[1].keys() >= set(fields.split())
    assert "quick" in out and "97.60 / 97.93 / 98.19" in out and f"{100 * done[1]['pair_accuracy']:.2f}" in out
    assert (tmp_path / "table8-quick.md").read_text().strip() == out.strip()
    assert len(list(csv.reader((tmp_path / "table8-quick.csv").read_text().splitlines()))) == 1 + 28
    assert "ours, per pair" in (tmp_path / "table8-quick.svg").read_text()

    assert "0 run(s) to do" in run("table7", "--datasets", "trec", "--runs", "cls")[1]
    train, test = (samples.sample(bert4tc.cell("trec").at("quick", 0), split) for split in ("train", "test"))
    truth = test.labels
    for record in done:
        wrong = [row for row, (true, ours) in enumerate(zip(truth, record["predictions"], strict=True)) if true != ours]
        assert record["wrong_rows"] == wrong and record["accuracy"] == pytest.approx(1 - len(wrong) / len(truth))
        assert record["majority_baseline"] == max(map(truth.count, truth)) / len(truth)
        assert record["training_majority"] == DummyClassifier().fit(*train).score(*test) < record["majority_baseline"]
    assert "AT CHANCE" in out and "at chance" in (tmp_path / "table8-quick.svg").read_text()

    narrower, _, done = run("table8", "--datasets", "trec", "--runs", "S", "--seeds", "0,1")
    assert [record["seed"] for record in done] == [0, 0, 1] and "s.d." in narrower
    other = run("table8", "--datasets", "rt", "--runs", "S", "--epochs", "1")[0]
    assert set(table_rows(narrower)) - set(table_rows(other)) == {
        row for row in table_rows(narrower) if row[:2] == ("rt", "S")
    }
    assert "Won / lost" in other


@needs_data
def test_an_interrupted_cell_is_resumed(run, monkeypatch):
    fit, steps = runs.Classifier.fit, []

    def interrupt_once(step, tokens):
        steps.append(step)
        if steps == [1, 2, 3]:
            raise KeyboardInterrupt

    monkeypatch.setattr(
        runs.Classifier, "fit", lambda *inputs, **options: fit(*inputs, **options, on_step=interrupt_once)
    )
    _, said, done = run("table8", "--datasets", "trec", "--runs", "S", status=130)
    assert not done and "begun" not in said
    _, said, done = run("table8", "--datasets", "trec", "--runs", "S")
    assert len(done) == 1 and "begun" in said and steps == [1, 2, 3, 3, 4]


@needs_data
def test_a_missing_dataset_costs_only_its_own_rows(run, monkeypatch):
    load = samples.dataset

    def without_rt(name):
        if name == "rt":
            raise MinibertError("put it there")
        return load(name)

    monkeypatch.setattr(samples, "dataset", without_rt)
    out, err, done = run("table8", "--datasets", "rt,agnews", "--runs", "S")
    assert "not run: no rt data" in out and "put it there" in err
    assert [record["dataset"] for record in done] == ["agnews"] and ("subset" in out) == load("agnews").is_subset
    assert ("48 rows (subset)" in err) == (" of 110,000 training rows" in err) == load("agnews").is_subset
    assert "nothing to run" in run("table8", "--datasets", "rt", scale=None, status=2)[1]


@needs_data
def test_post_training_comes_first_and_is_begun_again_when_there_is_more_to_leave_out(run, monkeypatch):
    imdb_test_texts = []  # It is missing at first. All its 25,000 would take long to leave out.

    def dataset(name):
        if name != "imdb":
            return samples.dataset(name)
        if not imdb_test_texts:
            raise MinibertError("put it there")
        return replace(samples.dataset("rt"), test=samples.Split(imdb_test_texts, []))

    monkeypatch.setattr(runs, "dataset", dataset)
    flags = ["table11", "--datasets", "sst2", "--runs", "S after rt"]
    with monkeypatch.context() as patch:
        patch.setattr(runs, "post_train", partial(post_train, on_step=lambda *_: signal.raise_signal(signal.SIGINT)))
        assert "imdb is missing" in run(*flags, status=130)[1]

    imdb_test_texts += samples.sample(bert4tc.CORPORA["rt"].at("quick", 0), "train").texts[:8]
    _, _, [record] = run(*flags)
    assert record["settings"]["corpus"]["dataset"] == "rt" and record["excluded"] >= 8


@needs_data
@pytest.mark.parametrize("reviews", [250, 500])
def test_a_part_of_a_corpus_is_never_taken_for_the_whole(reviews):
    cells = {line.title: line.cell for line in bert4tc.TABLE_11_PART}
    part = cells[f"S after scaledata_mlm ({reviews} reviews)"]
    whole = next(line.cell for line in bert4tc.TABLE_11 if line.title == "S after scaledata_mlm")
    assert len(cells) == 6 and samples.row_counts(part) == samples.row_counts(whole)
    assert sum(samples.row_counts(part.corpus).values()) == len(samples.sample(part.corpus, "train")[0]) == reviews
    assert sum(samples.row_counts(part.at("quick", 0).corpus).values()) == 60
    assert records.find([records.identity(part)], part) and not records.find([records.identity(part)], whole)


def test_the_heads_that_are_compared_still_differ_at_the_quick_scale():
    assert [line.cell.at("quick", 0).options for line in docbert.HEADS] == [line.cell.options for line in docbert.HEADS]


@needs_data
def test_the_svm_reaches_docberts_figure_on_the_whole_of_reuters(run):
    out, _, [record] = run("docbert-table2", "--datasets", "reuters", "--runs", "SVM")
    assert record["rows"] == 3019 and record["micro_f1"] == pytest.approx(0.861, abs=0.015)
    assert "Quoted, not run" in out and len(record["wrong_rows"]) == round(3019 * (1 - record["accuracy"]))


def test_a_users_own_file_goes_through_the_four_forms(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(samples, "own_files", {})
    rows = [f"{text};{label}\n" for text, label in zip(*examples(), strict=True)]
    (tmp_path / "=my $x$.csv").write_text("".join(["wording;kind\n", *rows]))
    flags = ["table8", "--data", "=my $x$.csv", "--epochs", "1", "--against", "AQ"]
    assert "--text-column" in run(*flags, status=2)[1]
    out, _, done = run(*flags, "--text-column", "wording", "--label-column", "kind", draws=True)
    assert {record["aux"] for record in done} == {"none", "aq", "aa", "awa"} and "Paper" not in out
    [written] = tmp_path.glob("table8*differences.csv")
    assert [row[:3] for row in csv.reader(written.read_text().splitlines())][1] == ["'=my $x$.csv", "S", "AQ"]

    (tmp_path / "=my $x$.csv").write_text("".join(["text;label\n", *rows[1:]]))
    assert "4 run(s) to do" in run(*flags, "--plan")[1]
    assert "4 run(s) to do" in run("table8", "--datasets", "demo", "--plan")[1]


def test_the_wrong_rows_of_a_multi_label_file_are_those_that_its_accuracy_counts(run, tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "own_files", {})
    rows = [f'{text},"all, {label}"\n' for text, label in zip(*examples(), strict=True)]
    (tmp_path / "trec").write_text("".join(["text,label\n", *rows]))
    flags = ["--data", str(tmp_path / "trec"), "--format", "csv", "--multi-label", "--runs", "S", "--epochs", "8"]
    [record] = run("table8", *flags)[2]
    assert 0 < record["accuracy"] == pytest.approx(1 - len(record["wrong_rows"]) / record["rows"])
    assert record["training_majority"] == pytest.approx(2 / 3) and record["dataset"] == "./trec"


@needs_data
def test_a_long_plan_comes_with_cheaper_ones(run, monkeypatch):
    monkeypatch.setattr(plan, "LONG_PLAN_SECONDS", 0)
    err = run("table8", "--datasets", "trec,rt", "--scale", "paper", "--plan")[1]
    assert re.search(r"8 run.*\n.*\n +\d+ \w+  SCALE=small.*\n +\d+ \w+  SCALE=quick.*\n.* DATASETS=trec", err)


@pytest.fixture
def speeds(monkeypatch):
    """The seconds that a cell takes at each scale, for a test to set. A run is stopped as soon as it starts."""
    seconds = {}

    def estimated(cell, device):
        if cell.scale not in seconds:
            raise MinibertError("no such model")
        return seconds[cell.scale]

    monkeypatch.setattr(estimate, "seconds", estimated)
    monkeypatch.setattr(runs, "run", lambda *_: signal.default_int_handler(signal.SIGINT, None))
    return seconds


@pytest.mark.parametrize(
    ("hours", "expected"),
    [
        ({"paper": 4, "small": 1, "quick": 0}, "Taking SCALE=paper, the largest"),
        ({"paper": 5, "small": 4, "quick": 0}, "Taking SCALE=small, the largest"),
        ({"paper": 99, "small": 5, "quick": 4}, "Taking SCALE=quick, the largest"),
        ({"paper": 99, "small": 9, "quick": 5}, "Taking SCALE=quick, the smallest"),
        ({"small": 4, "quick": 0}, "SCALE=paper could not be timed"),
    ],
)
def test_with_no_scale_the_largest_that_fits_is_taken(run, speeds, hours, expected):
    speeds.update({scale: 3600 * total / 4 for scale, total in hours.items()})  # There are four forms.
    assert expected in run("table8", "--datasets", "demo", "--plan", scale=None)[1]


def test_a_rerun_keeps_its_scale_whatever_the_speed_and_another_request_does_not(run, speeds, monkeypatch):
    def scale_of(*flags, status=130):
        said = run("table8", "--datasets", "demo", *flags, scale=None, status=status)[1]
        return re.search(r"to do at SCALE=(\w+)", said)[1]

    speeds.update(paper=1, small=1, quick=1)
    assert scale_of("--plan", status=0) == "paper"
    speeds.update(paper=1e6)
    assert scale_of("--scale", "quick") == "quick"
    assert scale_of() == "small"  # Neither a plan nor a given scale was a choice.
    speeds.update(paper=1)
    assert scale_of() == "small" and scale_of("--scale", "paper") == "paper" and scale_of("--runs", "S") == "paper"
    speeds.update(paper=1e6, small=1e6)
    assert scale_of() == "small" and scale_of("--device", "mps") == "quick"

    demo = samples.dataset("demo")
    monkeypatch.setattr(samples, "dataset", lambda name: replace(demo, is_subset=True))
    assert scale_of() == "quick"


@needs_data
def test_the_tables_of_one_command_share_its_four_hours_and_their_runs(run, speeds):
    speeds.update(paper=3000, small=1)
    flags = ["--datasets", "trec", "--plan"]
    assert "4 run(s) to do at SCALE=paper" in run("table7", *flags, scale=None)[1]
    assert "7 run(s) to do at SCALE=small" in run("table7", "table8", *flags, scale=None)[1]


def test_a_releases_majority_which_was_the_test_splits_own_is_not_shown():
    [record] = records.read(ROOT / "tests" / "stored" / "format-1" / "records.jsonl")
    [line] = [line for line in bert4tc.TABLE_8 if records.find([record], line.cell)]
    for rows in (tables.rows, tables.brief_rows):
        shown = str(rows([Outcome(line, [record])]))
        assert "96.40" in shown and "27.60" not in shown
        assert "18.80" in rows([Outcome(line, [record, record | {"seed": 1, "training_majority": 0.188}])])[1]


def test_the_small_scales_records_have_todays_recipe_and_are_well_above_the_majority():
    done = [each for each in recorded.outcomes("table8", "small") if each.records]
    assert len(done) == len(records.read(recorded.RESULTS / "small.jsonl")) == 28
    for each in done:
        lowest, _ = each.interval(each.mean("accuracy"))
        assert lowest > each.mean("majority_baseline") + 0.1, each.line.cell
        has_fewer_pairs = each.line.cell.dataset in ("dbpedia", "sst5") and each.line.title in ("AA", "AWA")
        assert ("wrong label" in each.note) == has_fewer_pairs


@needs_data
def test_table_6_counts_the_texts_that_fit(run):
    out, _, [record] = run("table6", "--datasets", "agnews", "--runs", "52")
    texts = samples.sample(bert4tc.TABLE_6[0].cell.at("quick", 0), "train")[0]
    ids = transformers.BertTokenizer.from_pretrained(SHORT_NAMES["bert-tiny"][0])(texts).input_ids
    assert record["within_length"] == np.mean([len(each) <= 52 for each in ids])
    assert f"57.60 / {100 * record['within_length']:.2f}" in out


def test_a_run_that_left_out_only_whole_test_texts_does_not_count():
    cell = next(line.cell for line in bert4tc.TABLE_11 if line.cell.corpus)
    earlier = records.identity(cell)
    del earlier["settings"]["corpus"]["exclude_parts"]
    assert not records.find([earlier], cell)


@pytest.mark.parametrize(("won", "lost"), [(0, 0), (7, 1), (30, 45), (0, 12), (900, 1000)])
def test_with_one_seed_the_paired_test_is_mcnemars(won, lost):
    gains = np.array([1] * won + [-1] * lost + [0] * 50)
    assert comparisons.sign_flip_test(gains) == pytest.approx(binomtest(won, won + lost).pvalue if won + lost else 1)
    low, high = comparisons.paired_interval(gains)
    assert low < gains.mean() < high and (low < 0 < high) == (comparisons.sign_flip_test(gains) > 0.05 and won != 7)


@pytest.mark.parametrize("seed", range(3))
def test_with_several_seeds_it_is_scipys_permutation_test(seed):
    gains = np.random.default_rng(seed).integers(-2, 4, 11)
    expected = permutation_test((gains,), np.sum, permutation_type="samples", n_resamples=np.inf)
    assert comparisons.sign_flip_test(gains) == pytest.approx(expected.pvalue)


def test_only_like_runs_on_the_same_texts_are_paired():
    def outcome(line, wrong, **more):
        about = {
            "rows": 100,
            "accuracy": 1 - len(wrong) / 100,
            "wrong_rows": wrong,
            "test_digest": "a",
            "subset": False,
        }
        return Outcome(line, [records.identity(line.cell) | about | more])

    plain, other = bert4tc.TABLE_8[:2]
    base = outcome(plain, [0, 1, 2, 3, 4, 5, 6])
    assert {"+5.00", "6 / 1", "0.12"} <= set(comparisons.rows([base, outcome(other, [0, 9])])[1])
    assert "unpaired" in comparisons.rows([base, outcome(other, [0, 9], test_digest="b")])[1]
    assert not comparisons.rows([base, outcome(other, [0, 9], seed=1)])

    mixed = [base, outcome(other, [0, 9])]
    for each, accuracy in zip(mixed, (0.5, 0.9), strict=True):  # one more seed, which kept no predictions
        each.records.append(records.identity(each.line.cell) | {"seed": 1, "rows": 100, "accuracy": accuracy})
    assert {"+5.00", "6 / 1", "0.12", "0: +5.00"} <= set(comparisons.rows(mixed)[1])

    assert "AT CHANCE" in tables.rows([outcome(plain, list(range(45)), majority_baseline=0.5)])[1]
    assert not outcome(plain, list(range(39)), majority_baseline=0.5).seeds_at_chance


@pytest.mark.parametrize(("right", "count"), [(488, 500), (0, 10), (1200, 2210)])
def test_the_interval_is_scipys(right, count):
    found = Outcome(bert4tc.TABLE_8[0], [{"rows": count}]).interval(right / count)
    assert found == pytest.approx(binomtest(right, count).proportion_ci(method="wilson"), abs=1e-6)


@pytest.mark.parametrize(("a", "b", "interval"), [(0.9, 0.3, (0.1705, 0.8090)), (1, 0, (0.6075, 1))])
def test_the_interval_of_a_difference_is_that_in_newcombes_1998_paper(a, b, interval):
    assert comparisons.newcombe_interval(a, b, 10) == pytest.approx(interval, abs=5e-5)


def test_records_survive_a_cut_line_and_refuse_a_newer_format(tmp_path, capsys):
    path = tmp_path / "records.jsonl"
    path.write_text('{"format_version": 1, "see')
    records.append(path, {"seed": 3})
    assert records.read(path) == [{"format_version": 2, "seed": 3}] and "line 1" in capsys.readouterr().err
    path.write_text(json.dumps({"format_version": 3}))
    with pytest.raises(MinibertError, match="format 3.*upgrade"):
        records.read(path)

import csv
import json

import pytest
from scipy.stats import binomtest

from experiments.papers import bert4tc, docbert
from experiments.papers.cells import Cell
from experiments.report import tables
from experiments.runner import estimate, records, reproduce, runs, samples
from minibert import MinibertError
from tests.support import needs_data


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    """The runner at the quick scale, on fewer rows still. Returns its output and its records."""
    monkeypatch.setattr(Cell, "cap", lambda cell, split: 10_000 if cell.model == "SVM" else 48)
    monkeypatch.setattr(estimate, "tokens_per_second", lambda model, device: 1000.0)

    def run(*arguments, status=0):
        assert reproduce.main([*arguments, "--scale", "quick", "--out", str(tmp_path)]) == status
        return *capsys.readouterr(), records.read(tmp_path / "records.jsonl")

    return run


def test_table_8_is_the_papers_grid():
    cells = {(line.cell.dataset, line.title): line for line in bert4tc.TABLE_8}
    assert len(cells) == 28 and cells["sst5", "AA"].paper["accuracy"] == 0.8294
    expected = {"aux": "awa", "pooling": "cls", "epochs": 3, "batch_size": 24, "max_length": 512, "lr": 1e-5}
    assert cells["imdb", "AWA"].cell.options == expected | {"long": "head-tail"}


@needs_data
def test_a_table_is_planned_run_written_and_shared(run, tmp_path):
    _, err, done = run("table8", "--datasets", "trec", "--plan")
    assert "4 run(s) to do" in err and not done

    out, _, done = run("table8", "--datasets", "trec", "--runs", "AA,S")
    assert [record["aux"] for record in done] == ["none", "aa"]  # the cheapest first
    fields = "table dataset aux scale model seed train_rows settings accuracy pair_accuracy seconds hardware commit"
    assert done[1].keys() >= set(fields.split())
    assert "quick" in out and "97.60 / 97.93 / 98.19" in out and f"{100 * done[1]['pair_accuracy']:.2f}" in out
    assert (tmp_path / "table8-quick.md").read_text().strip() == out.strip()
    assert len(list(csv.reader((tmp_path / "table8-quick.csv").read_text().splitlines()))) == 3
    assert "ours, per pair" in (tmp_path / "table8-quick.svg").read_text()

    assert "0 run(s) to do" in run("table7", "--datasets", "trec", "--runs", "cls")[1]
    assert [record["seed"] for record in run("table8", "--datasets", "trec", "--runs", "S", "--seeds", "0,1")[2]] == [
        0,
        0,
        1,
    ]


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
    assert not run("table8", "--datasets", "trec", "--runs", "S", status=130)[2]
    assert len(run("table8", "--datasets", "trec", "--runs", "S")[2]) == 1 and steps == [1, 2, 3, 3, 4]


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


@needs_data
def test_post_training_comes_first_in_table_11(run):
    [record] = run("table11", "--datasets", "sst2", "--runs", "S after rt")[2]
    assert record["settings"]["corpus"]["dataset"] == "rt" and record["excluded"] > 0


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
    assert "Quoted, not run" in out


@pytest.mark.parametrize(("right", "count"), [(488, 500), (0, 10), (1200, 2210)])
def test_the_interval_is_scipys(right, count):
    assert tables.wilson(right / count, count) == pytest.approx(
        binomtest(right, count).proportion_ci(method="wilson"), abs=1e-6
    )


@pytest.mark.parametrize(("a", "b", "interval"), [(0.9, 0.3, (0.1705, 0.8090)), (1, 0, (0.6075, 1))])
def test_the_interval_of_a_difference_is_that_in_newcombes_1998_paper(a, b, interval):
    assert tables.newcombe(a, b, 10) == pytest.approx(interval, abs=5e-5)


def test_records_survive_a_cut_line_and_refuse_a_newer_format(tmp_path, capsys):
    path = tmp_path / "records.jsonl"
    path.write_text('{"format_version": 1, "see')
    records.append(path, {"seed": 3})
    assert records.read(path) == [{"format_version": 2, "seed": 3}] and "line 1" in capsys.readouterr().err
    path.write_text(json.dumps({"format_version": 3}))
    with pytest.raises(MinibertError, match="format 3.*upgrade"):
        records.read(path)

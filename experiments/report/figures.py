"""The manual's figures, as Markdown, from the project's own records."""

import dataclasses
import json
import statistics
from pathlib import Path
from typing import Any

from minibert import Classifier, Regressor, Tagger

from ..benchmark import int8, scale
from ..benchmark import report as benchmark
from ..gpu import report as gpu
from ..papers import TABLES
from ..papers.bert import TASKS
from ..papers.cells import Line
from ..runner import records
from ..runner.estimate import duration
from . import bert, findings, tables, tradeoff
from . import defaults as defaults_study
from .markdown import table as aligned_table
from .plots import by_dataset
from .tables import Outcome, newcombe, percent

RESULTS = Path(__file__).parents[1] / "results"
COST = {"bert-base-uncased": 1.0, "bert-large-uncased": 24 * 1024**2 / (12 * 768**2), "bert-tiny": 1 / 30}
# (task, our contender, the peer, the ratio aimed at)
SPEED_TARGETS = [
    ("Fine-tuning, short texts", "minibert", "transformers bf16", 2.5),
    ("Fine-tuning, short texts", "minibert", "transformers tuned", 1.3),
    ("Fine-tuning, long texts", "minibert", "transformers bf16", 3.0),
    *(
        (f"Prediction, {kind} texts", *contest)
        for kind in ("short", "long")
        for contest in (
            ("minibert", "transformers bf16", 1.3),
            ("minibert", "OpenVINO", 1.0),
            ("minibert int8", "ONNX Runtime int8", 1.25),
        )
    ),
]


def table(rows: list[list[str]]) -> str:
    return aligned_table(tables.without_empty_columns(rows), aligned=False)


def measured(name: str) -> dict[str, Any]:
    return json.loads((RESULTS / f"{name}.json").read_text(encoding="utf-8"))


def outcomes(name: str, scale: str = "paper", epochs: int | None = None) -> list[Outcome]:
    """Unless `epochs` is given, a cell's shorter run is shown until there is a whole one; its note says so."""
    done = records.read(RESULTS / ("records.jsonl" if scale == "paper" else "quick.jsonl"))

    def outcome(line: Line) -> Outcome:
        cells = [line.cell.at(scale, seed, epochs=epochs) for seed in range(3)]
        found = [record for cell in cells if (record := (records.find if epochs else records.longest)(done, cell))]
        return Outcome(line, [record for record in found if record["settings"] == found[0]["settings"]])

    return [outcome(line) for line in TABLES[name].lines]


def _run(name: str, scale: str = "paper", epochs: int | None = None) -> list[Outcome]:
    return [each for each in outcomes(name, scale, epochs) if each.records]


def options() -> str:
    rows = [["Option", "Default", "Meaning", "For"]]
    for each in dataclasses.fields(Classifier):
        choices = ", ".join(f"`{choice}`" for choice in each.metadata.get("choices", ()))
        meaning = each.metadata["help"] + f". One of {choices}" * bool(choices)
        takers = [kind.__name__[0] for kind in (Classifier, Regressor, Tagger) if each.name in kind().get_params()]
        rows.append([f"`{each.name}`", f"`{each.default!r}`", meaning, " ".join(takers)])
    return table(rows)


def table8_headline() -> str:
    rows = [["BERT-base", "The paper's accuracy", "Ours per text", "Ours per pair", "Note"]]
    cells = outcomes("table8")
    for each in (each for each in cells if each.records):
        scores = [each.line.paper["accuracy"], each.mean("accuracy"), each.mean("pair_accuracy")]
        rows.append([f"{each.line.cell.dataset}, {each.line.title}", *map(percent, scores), each.note])
    left = sum(not each.records for each in cells)
    return f"{table(rows)}\n\nThe other {left} cells are not run with BERT-base."


def table7() -> str:
    compared = [group for group in by_dataset(_run("table7")).values() if len(group) > 1]  # cls alone is in Table 8
    return table(tables.rows([each for group in compared for each in group]))


def table8() -> str:
    return table(tables.rows(_run("table8")))


def sst5_one_epoch() -> str:
    rows = [["SST-5, one epoch", "Dev accuracy", "Test Acc / F1 / P, per text"]]
    for each in by_dataset(_run("table8", epochs=1))["sst5"]:
        rows.append([each.line.title, percent(each.mean("dev_accuracy")), percent(*map(each.mean, tables.SCORES))])
    return table(rows)


def auxiliary_effect() -> str:
    """Each form that has a plain run of as many epochs, or a short run would read as the effect of its form."""
    rows = [["Dataset", "Form", "Accuracy per text, less S", "95% interval", "Tokens, over S", "Time, over S", "Note"]]
    for dataset, (_, *others) in by_dataset(outcomes("table8")).items():
        for other in (each for each in others if each.records):
            plain = by_dataset(outcomes("table8", epochs=other.records[0]["settings"]["epochs"]))[dataset][0]
            if plain.records:
                costs = _costs(other.records[0], plain.records[0])
                rows.append([dataset, other.line.title, *_gain(other, plain), *costs, other.note])
    return table(rows)


def post_training_effect() -> str:
    rows = [["Run on rt", "Accuracy per text", "Gain", "95% interval", "The paper's gain, from all reviews", "Note"]]
    ran = _run("table11-part")
    without = {each.line.cell.options["aux"]: each for each in ran if not each.line.cell.corpus}
    for after in (each for each in ran if each.line.cell.corpus):
        before = without[after.line.cell.options["aux"]]
        paper = tables.difference(after.line.paper["accuracy"], before.line.paper["accuracy"])
        rows.append([after.line.title, percent(after.mean("accuracy")), *_gain(after, before), paper, after.note])
    return table(rows)


def _gain(run: Outcome, base: Outcome) -> list[str]:
    a, b = run.mean("accuracy") or 0, base.mean("accuracy") or 0
    low, high = newcombe(a, b, base.records[0]["rows"])
    return [tables.difference(a, b), f"{100 * low:+.1f} to {100 * high:+.1f}"]


def _costs(run: records.Record, plain: records.Record) -> list[str]:
    """The tokens and the time of training, over the plain form's. Times compare only on the same hardware."""
    tokens, time = (f"{run[name] / plain[name]:.1f}×" for name in ("training_tokens", "training_seconds"))
    return [tokens, time if run["hardware"] == plain["hardware"] else ""]


def docbert() -> str:
    return table(tables.rows(_run("docbert-table2")))


def docbert_models() -> list[tradeoff.Model]:
    return tradeoff.models(measured("tradeoff"), records.read(RESULTS / "records.jsonl"))


def docbert_costs() -> str:
    return f"{measured('tradeoff')['hardware']}:\n\n{table(tradeoff.rows(docbert_models()))}"


def logistic_regression() -> str:
    rows = [[each.line.title, percent(each.mean("dev_micro_f1"), each.mean("micro_f1"))] for each in _run("docbert-lr")]
    return table([["Logistic regression on Reuters", "Dev / test micro F1"], *rows])


def bert_tasks() -> str:
    done = records.read(RESULTS / "bert-tasks.jsonl")
    wanted = {name: {"task": name, "model": task.model, "subset": False} for name, task in TASKS.items()}
    return table(bert.rows({name: records.matching(done, about) for name, about in wanted.items()}))


def heads() -> str:
    rows = [[each.line.title, percent(each.mean("dev_micro_f1"))] for each in _run("docbert-heads")]
    return table([["BERT tiny, the whole of Reuters", "Dev micro F1"], *rows])


def defaults() -> str:
    return table(tables.rows(outcomes("docbert-defaults")))


def no_flags() -> str:
    return table(defaults_study.rows(records.read(RESULTS / "defaults.jsonl")))


def quick() -> str:
    parts = []
    for name, each in TABLES.items():
        # At this scale the first only repeats Table 11's runs. The others are small already, and are shown in full.
        if name not in ("table11-part", "docbert-heads", "docbert-lr") and (ran := _run(name, "quick")):
            # The paper's figures and the differences from them would invite a comparison that means nothing.
            columns = [
                column for column in zip(*tables.rows(ran), strict=True) if column[0][:4] not in ("Pape", "Diff")
            ]
            parts.append(f"## {each.title}\n\n{table([list(row) for row in zip(*columns, strict=True)])}")
    return "\n\n".join(parts)


def not_run() -> str:
    tokens, done = measured("tokens"), records.read(RESULTS / "records.jsonl")
    timed = [run for run in done if run["model"] == "bert-base-uncased" and "training_tokens" in run]
    rates = [run["training_tokens"] / run["training_seconds"] for run in timed]
    rate = statistics.median(rates)
    rows = [["Command", "Cells, and the estimated time of each"]]
    for name in TABLES:
        for dataset, group in by_dataset(outcomes(name)).items():
            left = []
            for each in group:
                cell, cost = each.line.cell, tokens.get(f"{name}/{dataset}/{each.line.title}")
                if not each.records or each.records[0]["settings"] != cell.settings:
                    time = f" ({duration(cost * COST[cell.model] / rate)})" if cost else ""
                    left.append(each.line.title + time + (f" [run for {each.note} only]" if each.records else ""))
            if left:
                target = "docbert" if name in ("docbert-table2", "docbert-figure2") else name
                figure = "Figure 2: " * (name == "docbert-figure2")
                rows.append([f"`make reproduce-{target} DATASETS={dataset}`", figure + ", ".join(left)])
    spread = f"which range from {min(rates):.0f} to {max(rates):.0f}"
    return f"Times are at {rate:.0f} tokens a second, the median of our BERT-base runs, {spread}.\n\n{table(rows)}"


def _ratio(task: str, ours: str, peer: str, of: str = "tokens_per_second") -> float:
    results = benchmark.by_task(measured("benchmark-cpu"))[task]
    return results[ours][of] / results[peer][of]


def speed_headline() -> str:
    peers = ("transformers bf16", "transformers tuned")
    rows = [[f"BERT-base, {measured('benchmark-cpu')['hardware']}", "Over `transformers` bf16", "Over its tuned form"]]
    for task, results in benchmark.by_task(measured("benchmark-cpu")).items():
        rows.append([task, *(f"{_ratio(task, 'minibert', peer):.2f}×" if peer in results else "" for peer in peers)])
    return table(rows)


def speed_targets() -> str:
    rows = [["Task", "Against", "Target", "Measured", ""]]
    for task, ours, peer, target in SPEED_TARGETS:
        ratio = _ratio(task, ours, peer)
        title = f"{task}, int8" if "int8" in ours else task
        rows.append([title, peer, f"{target:g}×", f"{ratio:.2f}×", "met" if ratio >= target else "**missed**"])
    memory = _ratio(*SPEED_TARGETS[2][:3], of="peak_gb")
    verdict = "met" if memory <= 0.5 else "**missed**"
    rows.append(["Fine-tuning, long texts: memory", SPEED_TARGETS[2][2], "at most 0.5×", f"{memory:.2f}×", verdict])
    return table(rows)


def gpu_targets() -> str:
    return gpu.targets(gpu.gpu_records(RESULTS))


def gpu_results() -> str:
    return gpu.section(gpu.gpu_records(RESULTS))


def speed() -> str:
    return benchmark.tables(measured("benchmark-cpu"), aligned=False)


def int8_accuracy() -> str:
    return f"{measured('int8')['hardware']}:\n\n{int8.as_table(measured('int8'))}"


def million_rows() -> str:
    return f"{measured('scale')['hardware']}:\n\n{scale.as_table(measured('scale'))}"


def parts_of_speech() -> str:
    record = measured("parts-of-speech")
    trained = f"{'a sample of ' * record['is_sample']}{record['trained']:,} words"
    sizes = f"Each probe is trained on {trained}, and scored on {record['held_out']:,}."
    return f"{sizes}\n\n{table(findings.parts_of_speech(record))}"


def dependencies() -> str:
    return table(findings.dependencies(measured("dependencies")))


def agreement() -> str:
    record = measured("agreement")
    return (
        f"BERT-base prefers the right verb in both sentences of {record['both_right']} of the {record['pairs']} pairs. "
        f"The mean effects:\n\n{table(findings.agreement(record))}\n\n"
        "Over all cells, the estimate from gradients correlates with the exact map at "
        f"{record['estimate_correlation']:.2f}. At the subject after layer 0 it is {record['estimate_at_subject']:.2f}."
    )


def pretraining() -> str:
    record = measured("pretraining")
    run, settings = record["pretraining"], record["pretraining"]["settings"]
    return (
        f"The network has {settings['layers']} layers of size {settings['hidden_size']}, and {run['vocab_size']:,} "
        f"word pieces. It read {run['tokens'] / 1e6:.1f} million tokens in {run['cpu_seconds'] / 60:.0f} minutes of "
        f"processor time, and its held-out MLM loss fell from {run['mlm_loss_before']:.2f} to "
        f"{run['mlm_loss_after']:.2f}.\n\n{table(findings.pretraining(record))}"
    )


def large_memory() -> str:
    record = measured("large")
    return (
        f"{record['steps']} updates of BERT-large at length 512 and batch 16, with gradient checkpointing, and a "
        f"prediction, peak at **{record['peak_gb']:.1f} GB** of resident memory ({record['hardware']})."
    )

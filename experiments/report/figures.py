"""The manual's figures, as Markdown, from the project's own records."""

import inspect
import itertools
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from minibert import Classifier, Regressor, Tagger

from .. import distillation
from ..benchmark import int8, scale, tricks
from ..benchmark import report as benchmark
from ..gpu import report as gpu
from ..papers import TABLES
from ..papers.bert import TASKS
from ..runner import records
from . import bert, comparisons, findings, tables, tradeoff
from . import defaults as defaults_study
from .markdown import table as aligned_table
from .outcomes import Outcome, by_dataset, recorded
from .tables import percent

RESULTS = Path(__file__).parents[1] / "results"


def table(rows: list[list[str]]) -> str:
    return aligned_table(tables.without_empty_columns(rows), aligned=False)


def measured(name: str) -> dict[str, Any]:
    return json.loads((RESULTS / f"{name}.json").read_text(encoding="utf-8"))


def every_outcome(name: str, scale: str = "paper") -> list[list[Outcome]]:
    done = records.read(RESULTS / ("records.jsonl" if scale == "paper" else f"{scale}.jsonl"))
    return recorded(TABLES[name].lines, done, scale)


def outcomes(name: str, scale: str = "paper") -> list[Outcome]:
    """A cell's shorter run is shown until there is a whole one; its note says so."""
    lines = TABLES[name].lines
    return [[*found, Outcome(line, [])][0] for line, found in zip(lines, every_outcome(name, scale), strict=True)]


def _run(name: str, scale: str = "paper") -> list[Outcome]:
    return [each for each in outcomes(name, scale) if each.records]


def options() -> str:
    """The estimators' options, from the entries of the classifier's docstring."""
    rows = [["Option", "Default", "Meaning", "For"]]
    entries = re.findall(r"^(\w+) : default (.+)\n +(.+)\.$", inspect.getdoc(Classifier) or "", re.MULTILINE)
    for name, default, description in entries:
        meaning, one_of, choices = description.partition(". One of ")
        if choices:
            meaning += one_of + ", ".join(f"`{choice}`" for choice in choices.split(", "))
        takers = [kind.__name__[0] for kind in (Classifier, Regressor, Tagger) if name in kind().get_params()]
        rows.append([f"`{name}`", f"`{default}`", meaning, " ".join(takers)])
    return table(rows)


def table7() -> str:
    compared = [group for group in by_dataset(_run("table7")).values() if len(group) > 1]  # cls alone is in Table 8
    return table(tables.rows([each for group in compared for each in group]))


def table8() -> str:
    return table(tables.rows(_run("table8")))


def table8_small() -> str:
    """A row for each dataset. Beside S, a form's accuracy has the p of its paired test."""
    rows = [["MiniLM-L6", "Training rows", "Majority", "S", "AQ", "AA", "AWA"]]
    for dataset, forms in by_dataset(outcomes("table8", "small")).items():
        header, *compared = comparisons.rows(forms)
        tests = {row[header.index("Run")]: f" (p {row[header.index('p')]})" for row in compared}
        cells = [percent(each.mean("accuracy")) + tests.get(each.line.title, "") for each in forms]
        first = forms[0].records[0]
        name = dataset + " (subset)" * first["subset"]
        rows.append([name, f"{first['train_rows']:,}", percent(first["majority_baseline"]), *cells])
    return table(rows)


def table8_small_time() -> str:
    done = records.read(RESULTS / "small.jsonl")
    rows = [["Run on", "Precision", "Cells", "Training tokens", "Minutes"]]
    for where in sorted({(each["hardware"], each["precision"]) for each in done}):
        there = [each for each in done if (each["hardware"], each["precision"]) == where]
        tokens, seconds = (sum(each[name] for each in there) for name in ("training_tokens", "seconds"))
        rows.append([*where, str(len(there)), f"{tokens / 1e6:.1f} M", f"{seconds / 60:.0f}"])
    return table(rows)


def auxiliary_effect() -> str:
    return table(comparisons.rows(list(itertools.chain(*every_outcome("table8")))))


def post_training_effect() -> str:
    plain = [each for each in _run("table11-part") if each.line.title.startswith("S")]
    return f"{table(tables.rows(plain[1:]))}\n\n{table(comparisons.rows(plain))}"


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


def distilling() -> str:
    return table(distillation.rows(records.read(RESULTS / "distillation.jsonl")))


def speed_records(section: str = "tasks") -> list[benchmark.Record]:
    """One for each kind of processor."""
    every = [measured(path.stem) for path in sorted(RESULTS.glob("speed-*.json"))]
    return [record for record in every if section in record]


def _by_processor(show: Callable[..., str], section: str = "tasks") -> str:
    records = speed_records(section)
    return "\n\n".join(f"{benchmark.about(record)}:\n\n{show(record, aligned=False)}" for record in records)


def speed_targets() -> str:
    return _by_processor(benchmark.targets)


def speed_tricks() -> str:
    return _by_processor(tricks.gains, "tricks")


def gpu_targets() -> str:
    return gpu.targets(gpu.gpu_records(RESULTS))


def gpu_results() -> str:
    return gpu.section(gpu.gpu_records(RESULTS))


def speed() -> str:
    return "\n\n".join(benchmark.tables(record, aligned=False) for record in speed_records())


def int8_accuracy() -> str:
    return int8.as_table(records.read(RESULTS / "int8.jsonl"))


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
        f"{record['estimate_correlation']:.2f}. "
        f"At the subject after layer 0, the estimated effect is {record['estimate_at_subject']:.2f}."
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

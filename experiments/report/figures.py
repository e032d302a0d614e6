"""The manual's figures, as Markdown, from the project's records. A page's marker names one of these functions."""

import inspect
import re

from minibert import Classifier, Regressor, Tagger

from .. import distillation
from .. import entities as entities_study
from .. import family as family_study
from .. import squad as squad_study
from .. import updates as updates_study
from ..benchmark import int8, scale, tradeoff, tricks
from ..benchmark import report as benchmark
from ..benchmark import study as study_benchmark
from ..benchmark.family import report as family_benchmark
from ..defaults import few_rows as few_rows_study
from ..defaults import study as defaults_study
from ..gpu import report as gpu
from ..papers.bert import TASKS
from ..runner import bert_tasks as bert
from ..runner import records
from ..runner.records import Record
from . import comparisons, findings, headlines, markdown, tables
from .markdown import Rows, percent
from .outcomes import Outcome, by_dataset
from .recorded import RESULTS, outcomes, runs


def table(rows: Rows) -> str:
    return markdown.table(markdown.without_empty_columns(rows), aligned=False)


def measured(name: str) -> Record:
    return records.read_json(RESULTS / f"{name}.json")


def _finished(name: str) -> list[Outcome]:
    return [outcome for outcome in outcomes(name) if outcome.records]


def options() -> str:
    """The estimators' options, from the entries of the classifier's docstring."""
    rows = [["Option", "Default", "Meaning", "Only"]]
    entries = re.findall(r"^(\w+) : default (.+)\n +(.+)\.$", inspect.getdoc(Classifier) or "", re.MULTILINE)
    for name, default, description in entries:
        meaning, one_of, choices = description.partition(". One of ")
        if choices:
            meaning += one_of + ", ".join(f"`{choice}`" for choice in choices.split(", "))
        takers = [kind.__name__[0] for kind in (Classifier, Regressor) if name in kind().get_params()]
        is_common = name in Tagger().get_params()
        rows.append([f"`{name}`", f"`{default}`", meaning, "" if is_common else " ".join(takers)])
    return table(rows)


def readme() -> str:
    table8 = headlines.table8(_finished("table8"))
    docbert = headlines.docbert(_finished("docbert-defaults")[0])
    return "\n".join([table8, docbert, headlines.speed(speed_records()[0])])


def table8() -> str:
    return table(tables.brief_rows(_finished("table8")))


def table8_small() -> str:
    """A row for each dataset. Each form's accuracy has the p of its paired test against S."""
    rows = [["MiniLM-L6", "Training rows", "Majority", "S", "AQ", "AA", "AWA"]]
    for dataset, forms in by_dataset(outcomes("table8", "small")).items():
        cells = {form.line.title: percent(form.mean("accuracy")) for form in forms}
        header, *compared = comparisons.rows(forms)
        for row in compared:
            by_column = dict(zip(header, row, strict=True))
            cells[by_column["Run"]] += f" (p {by_column['p']})"
        first = forms[0].records[0]
        name = f"{dataset} (subset)" if first["subset"] else dataset
        rows.append([name, f"{first['train_rows']:,}", percent(first["training_majority"]), *cells.values()])
    return table(rows)


def docbert() -> str:
    rows = tables.brief_rows(_finished("docbert-table2"))
    return table([row[1:] for row in rows])  # The first column would say "reuters" in every row.


def docbert_models() -> list[tradeoff.Model]:
    return tradeoff.models(measured("tradeoff"), runs("records"))


def bert_tasks() -> str:
    done = runs("bert-tasks")
    wanted = {name: {"task": name, "model": task.model, "subset": False} for name, task in TASKS.items()}
    return table(bert.rows({name: records.matching(done, about) for name, about in wanted.items()}))


def defaults() -> str:
    return table([row[1:] for row in tables.brief_rows(outcomes("docbert-defaults"))])


def no_flags() -> str:
    return table(defaults_study.summary(runs("defaults")))


def few_rows() -> str:
    return table(few_rows_study.rows(runs("few-rows")))


def updates() -> str:
    return table(updates_study.summary(runs("updates")))


def distilling() -> str:
    return table(distillation.rows(runs("distillation")))


def speed_records(section: str = "tasks") -> list[Record]:
    """Those that have this section. There is one for each kind of processor."""
    every = [records.read_json(path) for path in sorted(RESULTS.glob("speed-*.json"))]
    return [record for record in every if section in record]


def speed_ratios() -> str:
    return "\n\n".join(
        f"{benchmark.about(record)}:\n\n{benchmark.ratios(record, aligned=False)}" for record in speed_records()
    )


def speed_tricks() -> str:
    return tricks.largest_gains(speed_records("tricks"))


def gpu_results() -> str:
    return gpu.section(gpu.gpu_records(RESULTS))


def exported_graphs() -> str:
    return int8.graphs_table(runs("int8"), speed_records()[0])


def int8_accuracy() -> str:
    return int8.as_table(runs("int8"))


def million_rows() -> str:
    return f"{measured('scale')['hardware']}:\n\n{scale.as_table(measured('scale'))}"


def _picture(name: str) -> str:
    return f"![{findings.VIEWS[name].title}](findings/{name}.svg)"


def _finding(name: str) -> str:
    return f"{_picture(name)}\n\n{findings.VIEWS[name].text(measured(name))}"


def parts_of_speech() -> str:
    return _finding("parts-of-speech")


def dependencies() -> str:
    return _finding("dependencies")


def agreement() -> str:
    return _finding("agreement")


def blimp() -> str:
    """The picture has each phenomenon, so its table is left to the command."""
    return f"{_picture('blimp')}\n\n{findings.blimp_overall(measured('blimp'))}"


def pruning() -> str:
    return _finding("pruning")


def layers() -> str:
    return _finding("layers")


def pretraining() -> str:
    return _finding("pretraining")


def entities() -> str:
    return table(entities_study.rows(runs("entities")))


def squad() -> str:
    return table(squad_study.rows(runs("squad")))


def family_speed() -> str:
    short, long = measured("family-short"), measured("family-long")
    accuracies = family_study.accuracy_columns(runs("family"))
    return f"{family_benchmark.short_texts(short, accuracies)}\n\n{family_benchmark.long_text(long)}"


def experiment_speed() -> str:
    return study_benchmark.describe([measured(f"experiments-{model}") for model in ("bert-base-uncased", "bert-tiny")])


def family_rates() -> str:
    return table(family_study.rate_rows(runs("family")))


def family_memory() -> str:
    return family_benchmark.memory(measured("family-memory"))


def family_parity() -> str:
    return family_benchmark.parity(measured("family-parity"))


def large_memory() -> str:
    record = measured("large")
    return (
        f"{record['steps']} updates of BERT-large at length 512 and batch 16, with gradient checkpointing, and a "
        f"prediction, peak at **{record['peak_gb']:.1f} GB** of resident memory ({record['hardware']})."
    )

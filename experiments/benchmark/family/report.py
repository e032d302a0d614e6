"""The family's records, as Markdown."""

from collections.abc import Mapping
from statistics import geometric_mean

from ...report.markdown import table
from ...runner.records import Record
from ..report import ratio


def texts_a_second(record: Record, model: str, library: str = "minibert") -> float:
    return record["texts"] / geometric_mean(record["models"][model][library])


def short_texts(record: Record, more_columns: Mapping[str, Mapping[str, str]] | None = None) -> str:
    """`more_columns` has, by title, each model's cell."""
    more = more_columns or {}
    titles = ["Model", "Encoder's parameters", "Texts a second", "In transformers", "Times as fast (95% interval)"]
    rows = [[*titles, *more]]
    for model, result in record["models"].items():
        speeds = [f"{texts_a_second(record, model, library):.1f}" for library in ("minibert", "transformers")]
        lead = ratio(result["minibert"], result["transformers"])
        others = [column.get(model, "not run") for column in more.values()]
        rows.append([f"`{model}`", f"{result['parameters'] / 1e6:.0f} M", *speeds, str(lead), *others])
    return f"Predicting {record['texts']} of SST-5's sentences {_about(record)}:\n\n{table(rows, aligned=False)}"


def long_text(record: Record) -> str:
    ours, theirs = record["contenders"]["minibert"], record["contenders"]["transformers"]
    return (
        f"Predicting one text of {record['tokens']:,} tokens {_about(record)}, ModernBERT takes "
        f"{geometric_mean(ours['seconds']):.1f} s and peaks at {ours['peak_gb']:.2f} GB. In transformers it takes "
        f"{geometric_mean(theirs['seconds']):.1f} s and {theirs['peak_gb']:.2f} GB. So it is "
        f"{ratio(ours['seconds'], theirs['seconds'])} as fast here, over {len(ours['seconds'])} rounds."
    )


def memory(record: Record) -> str:
    return (
        f"An update on one text of {record['tokens']:,} tokens peaks at {record['training_gb']:.1f} GB of resident "
        f"memory, and a prediction at {record['prediction_gb']:.1f} GB ({record['hardware']})."
    )


def parity(record: Record) -> str:
    """The largest errors of any checkpoint, on either path."""
    values, gradients = [], []
    for model, errors in record["errors"].items():
        values += [error for where, error in errors.items() if "gradients" not in where]
        gradients += [(error, model) for where, error in errors.items() if "gradients" in where]
    worst, model = max(gradients)
    of_others = max(error for error, other in gradients if other != model)
    return (
        f"In {len(record['errors'])} checkpoints, the largest error of a value is {max(values):.0e} of its norm. "
        f"For gradients it is {of_others:.0e}, and in `{model}` {worst:.0e}."
    )


def _about(record: Record) -> str:
    return f"in {record['precision']} ({record['hardware']}; transformers {record['transformers']})"

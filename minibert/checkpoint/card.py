"""The model card: a folder's README.md, with the metadata that the hub reads. It holds no training text and no path.

A README.md that the user wrote or edited stays where it is: it is never replaced, and never copied.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import EvalResult, ModelCardData

from ..errors import printable, warn
from ..model.config import Config
from .config import Head
from .families import family_of
from .hub import HUB_ID, REVISION
from .seal import is_users_file, sealed
from .settings import JSON

CARD_FILE = "README.md"
SEAL = b"<!-- minibert rewrites this card at each save, until you edit it. Checksum: %b -->\n"
# Of a run's settings only these are shown, since another could name a folder.
RECIPE = (
    *("objective", "epochs", "batch_size", "accumulate", "lr", "head_lr", "dropout", "freeze", "class_weights"),
    *("max_length", "long", "pooling", "aux", "temperature", "copies", "seed", "device", "precision"),
)


class Purpose(NamedTuple):
    title: str
    pipeline: str | None = None  # the hub's name for the task
    outputs: str = "Outputs"
    command: str = 'minibert predict MODEL --text "A text."'


ANSWERING = 'minibert predict MODEL --text "Who left?" --pair "Then Ada left."'
PURPOSES = {  # by the kind of head
    "classify": Purpose("classifier", "text-classification", "Labels"),
    "regress": Purpose("regressor", "text-classification"),
    "tag": Purpose("tagger", "token-classification", "Tags"),
    "answer": Purpose("question answerer", "question-answering", command=ANSWERING),
}
ENCODER = Purpose("encoder", "feature-extraction", command="minibert embed texts.txt --model MODEL --out vectors.npy")


class Card(NamedTuple):
    """What a card is made from."""

    config: Config
    record: Mapping[str, Any]  # of the model's training
    head: Head | None = None
    labels: Sequence[str] = ()

    @property
    def purpose(self) -> Purpose:
        return PURPOSES.get(self.head.kind, Purpose("model")) if self.head else ENCODER

    @property
    def title(self) -> str:
        return f"{family_of(self.config).title} {self.purpose.title}"


def write_card(card: Card, folder: Path, staging: Path, export: str = "") -> None:
    """Put the card in `staging`, among the files that will replace those of `folder`, unless the user's is there.

    For an exported model, `export` is the Markdown that says how to run it.
    """
    if is_users_file(folder / CARD_FILE, SEAL):
        warn_of_users_card(folder)
    else:
        (staging / CARD_FILE).write_bytes(_content(card, export))


def warn_of_users_card(folder: Path) -> None:
    if is_users_file(folder / CARD_FILE, SEAL):
        warn(f"{folder / CARD_FILE} has your own text, so it is kept: check that it describes the new model")


def _content(card: Card, export: str) -> bytes:
    if export:
        use = f"## This export\n\n{export.strip()}\n\nAny scores above were measured before the export.\n\n"
    else:
        use = f"## Use\n\n`MODEL` is this folder, or its name on the hub.\n\n    {card.purpose.command}\n\n"
    text = _description(card, is_export=bool(export)) + "\n" + use
    return sealed(text.encode(errors="backslashreplace"), SEAL)


def _description(card: Card, is_export: bool) -> str:
    config = card.config
    base = _base(card.record)
    scores = _scores(card.record)
    run = card.record.get("run", {})
    recipe = {name: run[name] for name in RECIPE if run.get(name) is not None}
    paragraphs = [
        f"---\n{_metadata(card, base, scores, is_export)}\n---",
        f"# {card.title}",
        f"Made with minibert. It has {config.layers} layers, and a hidden size of {config.hidden_size}.",
        _origin(base),
        *_section(card.purpose.outputs, {str(number): label for number, label in enumerate(card.labels)}),
        *_section("Recipe", recipe),
    ]
    for split, values in scores.items():
        paragraphs += _section(f"Scores on {split} rows, at the end of training", values)
        if values.get("rows") and values.keys() & {"accuracy", "exact_match"}:
            margin = values["rows"] ** -0.5  # half the width of a 95% interval, where that is widest
            paragraphs.append(f"From these rows, the share that is right is uncertain by up to ±{margin:.3f}.")
    return "\n\n".join(paragraphs) + "\n"


def _base(record: Mapping[str, Any]) -> JSON | None:
    """The record may come from anyone's config.json, so it counts only if it has the form of a name on the hub."""
    base = record.get("base")
    if not isinstance(base, dict):
        return None
    is_sound = HUB_ID.fullmatch(str(base.get("model"))) and REVISION.fullmatch(str(base.get("revision", "")))
    return base if is_sound else None


def _origin(base: JSON | None) -> str:
    if base is None:
        return "It has no known base model on the hub."
    sentence = f"Its base model, with the revision, is `{base['model']}@{base['revision']}`."
    if not base.get("is_direct"):
        sentence += " It was made from a model in a folder or in memory, which descends from that one."
    return sentence


def _scores(record: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """Each split's scores, by the metric's name."""
    splits = {"dev": record.get("dev"), "test": record.get("test")}
    losses = {name: value for name, value in record.get("report", {}).items() if name.startswith("mlm_loss")}
    if losses:
        splits["held-out"] = {"rows": record["report"]["held_out"], **losses}
    return {split: _rounded(scores) for split, scores in splits.items() if scores}


def _rounded(scores: Mapping[str, object]) -> dict[str, float]:
    """As Python's own numbers, since YAML would write NumPy's in a form that the hub cannot read."""
    numbers = {name: score for name, score in scores.items() if isinstance(score, int | float)}
    return {name: score if isinstance(score, int) else round(float(score), 4) for name, score in numbers.items()}


def _metadata(card: Card, base: JSON | None, scores: dict[str, dict[str, float]], is_export: bool) -> str:
    pipeline = card.purpose.pipeline
    results = [
        EvalResult(pipeline or "other", "custom", f"{split} rows", name, value, dataset_split=split)
        for split, values in scores.items()
        for name, value in values.items()
        if name != "rows"
    ]
    opens_in_transformers = not (is_export or (card.head and card.head.is_hidden))
    metadata = ModelCardData(
        library_name="transformers" if opens_in_transformers else "minibert",
        pipeline_tag=pipeline,
        base_model=base["model"] if base else None,
        base_model_revision=base["revision"] if base else None,
        tags=["minibert", "onnx"] if is_export else ["minibert"],
        model_name=card.title,
        eval_results=results or None,
    )
    return metadata.to_yaml()


def _section(heading: str, values: Mapping[str, object]) -> list[str]:
    """A heading and an indented block of code, in which nothing that a user wrote is taken for Markdown or HTML."""
    if not values:
        return []
    width = max(map(len, values))
    lines = []
    for name, value in values.items():
        shown = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        lines.append(printable(f"    {name:{width}}  {shown}"))
    return [f"## {heading}", "\n".join(lines)]

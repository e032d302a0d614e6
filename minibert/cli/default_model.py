"""The model that a command trains from when the user names none: an English BERT, unless it cannot read the texts."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from ..checkpoint.atomic import current_file
from ..checkpoint.hub import DEFAULT_MODEL
from ..checkpoint.reading import Checkpoint
from ..errors import warn
from ..text.coverage import can_read
from ..training.state import StateFile

MULTILINGUAL_MODEL = "bert-base-multilingual-cased"


def model_for(texts: Sequence[Sequence[str]], args: Namespace, default: str = DEFAULT_MODEL) -> dict[str, str]:
    """The option `model`, if it is to be other than the user's or the command's `default`."""
    if "model" in args:
        return {}
    if begun_with := _model_of_resumed_run(args):
        return {"model": MULTILINGUAL_MODEL} if begun_with == MULTILINGUAL_MODEL else {}
    if can_read(Checkpoint(default).tokenizer, texts):
        return {}
    warn(
        f"{default} reads English, and cannot read these texts, so {MULTILINGUAL_MODEL} is used, "
        "which is a download of 714 MB the first time; --model chooses another"
    )
    return {"model": MULTILINGUAL_MODEL}


def _model_of_resumed_run(args: Namespace) -> str | None:
    """A run goes on with the model that it began with, whatever would be chosen today."""
    if not args.resume:
        return None
    out = Path(args.out).expanduser().absolute()
    if StateFile(out).exists():
        return StateFile(out).header()["run"]["model"]
    if args.overwrite or not current_file(out, "config.json"):
        return None
    return Checkpoint(out).minibert_section.get("training", {}).get("run", {}).get("model")

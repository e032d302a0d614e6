"""A checkpoint's word pieces. A lost line moves every later id, and nothing else would show it."""

import hashlib
from pathlib import Path

from ..errors import MinibertError
from ..text.wordpiece import Tokenizer
from .hub import Source
from .settings import Settings

SEAL = "vocabulary_sha256"  # among our own settings
GOOGLE_SIZES = (21128, 28996, 30522, 105879, 119547)


def seal(pieces: list[str]) -> str:
    return hashlib.sha256("\n".join(pieces).encode()).hexdigest()


def read_vocabulary(source: Source, pipeline: Settings, ours: Settings) -> tuple[Path, list[str]]:
    """The file that holds the pieces, and the pieces in the order of their ids."""
    model = pipeline.section("model")
    ids = model.get("vocab", {})
    if not isinstance(ids, dict):
        raise model.refusal("vocab", "minibert reads only WordPiece vocabularies: choose another model")
    if not all(type(index) is int and 0 <= index < 2 * len(ids) for index in ids.values()):
        raise source.damaged(source.require("tokenizer.json"), "its ids do not count up from 0")

    path = source.find("vocab.txt") or source.require("vocab.txt", "tokenizer.json")  # transformers 5 has no vocab.txt
    if path.name == "vocab.txt":  # not splitlines(): some tokens are characters that it takes for line ends
        pieces = source.read_text(path).removesuffix("\n").split("\n")
        if any(index >= len(pieces) or pieces[index].strip() != token.strip() for token, index in ids.items()):
            raise MinibertError(f"{path} and tokenizer.json hold different vocabularies: delete the one that is wrong")
    elif not ids:
        raise source.damaged(path, "it has no vocabulary")
    else:  # an id has no token where vocab.txt had one twice; and no word holds a line end, as no line of that can
        tokens = {index: token for token, index in ids.items() if "\n" not in token and "\r" not in token}
        pieces = [tokens.get(index, f"[no token {index}]") for index in range(max(ids.values()) + 1)]
    if SEAL in ours and ours[SEAL] != seal(pieces):
        raise MinibertError(
            f"{path} is not the vocabulary that the model was saved with, but cut short or changed: copy it again; "
            f"or, if the change is meant, delete {SEAL} from config.json"
        )
    return path, pieces


def check_size(path: Path, tokenizer: Tokenizer, vocab_size: int) -> None:
    spare = vocab_size - len(tokenizer.vocabulary)
    # Some models round their embedding table up, and some add rows to one of Google's, but never many.
    may_have_spare_rows = vocab_size % 8 == 0 or len(tokenizer.pieces) in GOOGLE_SIZES
    if len(tokenizer.pieces) > vocab_size or spare > (1024 if may_have_spare_rows else 0):
        remedy = "; if the last rows are really unused, add a token for each" if spare > 0 else ""
        raise MinibertError(
            f"{path} has {len(tokenizer.vocabulary):,} tokens, but vocab_size in config.json is {vocab_size:,}: "
            f"it is cut short, or belongs to another model{remedy}"
        )

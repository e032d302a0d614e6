"""A checkpoint's vocabulary: its word pieces, and the tokens that were added after them.

A lost line moves every later id, and nothing else would show it. So whatever can be compared is compared.
"""

import hashlib
import math
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from ..errors import MinibertError
from ..text.tokenizer import AddedToken, Tokenizer
from ..text.wordpiece import WordPiece
from .hub import Source
from .settings import Settings

CHECKSUM_KEY = "vocabulary_sha256"  # the key of the vocabulary's checksum, in the minibert section of config.json
GOOGLE_SIZES = (21128, 28996, 30522, 105879, 119547)
MAX_SPARE_ROWS = 1024
# The files list these among the added tokens, but in a user's text they are plain text.
BERT_TOKENS = {
    "unk_token": "[UNK]",
    "cls_token": "[CLS]",
    "sep_token": "[SEP]",
    "mask_token": "[MASK]",
    "pad_token": "[PAD]",
}


def checksum(pieces: list[str]) -> str:
    return hashlib.sha256("\n".join(pieces).encode()).hexdigest()


def own_pieces(tokenizer: Tokenizer) -> list[str]:
    """The pieces that the vocabulary's file holds. vocab.txt leaves out the added tokens."""
    return tokenizer.pieces if isinstance(tokenizer, WordPiece) else tokenizer.vocabulary


def check_unchanged(path: Path, pieces: list[str], minibert_section: Settings) -> None:
    if CHECKSUM_KEY in minibert_section and minibert_section[CHECKSUM_KEY] != checksum(pieces):
        raise MinibertError(
            f"{path} is not the vocabulary that the model was saved with, but cut short or changed: copy it again; "
            f"or, if the change is meant, delete {CHECKSUM_KEY} from config.json"
        )


def read_pieces(source: Source, pipeline: Settings, minibert_section: Settings) -> tuple[Path, list[str]]:
    """The file that holds the word pieces, and the pieces in the order of their ids. `pipeline` is tokenizer.json."""
    model = pipeline.section("model")
    ids = model.get("vocab", {})
    if not isinstance(ids, dict):
        raise model.refusal("vocab", "WordPiece maps each piece to its id: copy the tokenizer's files again")
    if not all(type(index) is int and 0 <= index < 2 * len(ids) for index in ids.values()):
        raise source.damaged(source.require("tokenizer.json"), "its ids do not count up from 0")

    # `transformers` 5 writes no vocab.txt. It is asked for alone first, or a cached tokenizer.json would always win.
    path = source.find("vocab.txt") or source.require("vocab.txt", "tokenizer.json")
    if path.name == "vocab.txt":
        # Some pieces are characters that splitlines() takes for line ends.
        pieces = source.read_text(path).removesuffix("\n").split("\n")
        if any(index >= len(pieces) or pieces[index].strip() != piece.strip() for piece, index in ids.items()):
            raise MinibertError(f"{path} and tokenizer.json hold different vocabularies: delete the one that is wrong")
    elif ids:
        pieces = _in_order_of_ids(ids)
    else:
        raise source.damaged(path, "it has no vocabulary")

    check_unchanged(path, pieces, minibert_section)
    return path, pieces


def _in_order_of_ids(ids: dict[str, int]) -> list[str]:
    """An id has no piece where the original vocab.txt had one twice, so it gets a placeholder."""
    pieces = [f"[no token {index}]" for index in range(max(ids.values()) + 1)]
    for piece, index in ids.items():
        if "\n" not in piece and "\r" not in piece:  # No word holds a line end, and no line of vocab.txt could.
            pieces[index] = piece
    return pieces


def check_size(name: str, tokenizer: Tokenizer, vocab_size: int) -> None:
    """Refuse a vocabulary that does not fit an embedding table of `vocab_size` rows."""
    spare_rows = vocab_size - len(tokenizer.vocabulary)
    # Some models round their embedding table up, and some add rows to one of Google's, but never many.
    # Only vocab.txt can lose its last lines and still be read.
    pieces = own_pieces(tokenizer)
    may_have_spare_rows = vocab_size % 8 == 0 or len(pieces) in GOOGLE_SIZES or not isinstance(tokenizer, WordPiece)
    allowed = MAX_SPARE_ROWS if may_have_spare_rows else 0
    if len(pieces) <= vocab_size and spare_rows <= allowed:
        return
    message = (
        f"{name} has {len(tokenizer.vocabulary):,} tokens, but vocab_size in config.json is {vocab_size:,}: "
        "it is cut short, or belongs to another model"
    )
    if spare_rows > 0:
        message += "; if the last rows are really unused, add a token for each"
    raise MinibertError(message)


class ListedToken(NamedTuple):
    """An added token, as one of the files lists it."""

    token: AddedToken
    id: int | None  # None for a special token that is only named
    file: Settings


def read_added_tokens(
    tokenizer_config: Settings, pipeline: Settings, added_ids: Settings, special_map: Settings, plain: Collection[str]
) -> list[ListedToken]:
    """The added tokens in the order of their ids. The `plain` ones are those that are not looked for in a text.

    `transformers` keeps them in up to four files. These are read here so that the one it prefers comes last.
    """
    listed: dict[str, ListedToken] = {}
    for file in (tokenizer_config, special_map):
        for token in _special_tokens(file):
            listed[token.content] = ListedToken(token, None, file)

    for content in added_ids:
        token = listed[content].token if content in listed else AddedToken(content)
        listed[content] = ListedToken(token, added_ids.read(content, int), added_ids)

    for item in pipeline.read("added_tokens", list, []):
        token = read_token(pipeline, "added_tokens", item)
        index = item.get("id") if isinstance(item, dict) else None
        listed[token.content] = ListedToken(token, index, pipeline)

    for key, item in tokenizer_config.section("added_tokens_decoder").items():
        if not key.isdecimal():
            raise tokenizer_config.refusal("added_tokens_decoder", "its keys must be ids")
        token = read_token(tokenizer_config, "added_tokens_decoder", item)
        listed[token.content] = ListedToken(token, int(key), tokenizer_config)

    added = [entry for content, entry in listed.items() if content]
    has_special = any(entry.token.special and entry.token.content not in plain for entry in added)
    if tokenizer_config.read("split_special_tokens", bool) and has_special:
        reason = "minibert keeps every added token whole: set it to false"
        raise tokenizer_config.refusal("split_special_tokens", reason)
    return sorted(added, key=lambda entry: entry.id if isinstance(entry.id, int) else math.inf)


def _special_tokens(file: Settings) -> list[AddedToken]:
    """Those under a key of their own, such as "bos_token", and those in the lists of further ones."""
    tokens = []
    for key, item in file.items():
        if key.endswith("_token") and isinstance(item, str | dict):
            tokens.append(read_token(file, key, item, special=True))
    for key in ("additional_special_tokens", "extra_special_tokens"):
        items = file[key].values() if isinstance(file.get(key), dict) else file.read(key, list, [])
        tokens += [read_token(file, key, item, special=True) for item in items]
    return tokens


def read_token(file: Settings, key: str, item: object, special: bool = False) -> AddedToken:
    """A token is stored as a string, or as an object with that string as its "content", and with flags."""
    stored = item if isinstance(item, dict) else {"content": item}
    content = stored.get("content")
    if not isinstance(content, str):
        raise file.refusal(key, "a token must be a string, or an object with one as its content")
    flags = Settings(file.model, file.file, stored, f"{key}.")
    special = flags.read("special", bool, False) or special
    return AddedToken(
        content,
        normalized=flags.read("normalized", bool, not special),
        single_word=flags.read("single_word", bool, False),
        lstrip=flags.read("lstrip", bool, False),
        rstrip=flags.read("rstrip", bool, False),
        special=special,
    )


def check_added_ids(added: list[ListedToken], tokenizer: Tokenizer, vocab_size: int) -> None:
    """Refuse an added token that has not got the id that its file gives it, or has no embedding."""
    for token, listed_id, file in added:
        index = tokenizer.ids[token.content]
        cause = f"cannot open {file.model}: its {file.file} has the added token {token.content!r}"
        if listed_id not in (None, index) or tokenizer.vocabulary[index] != token.content:
            raise MinibertError(f"{cause} at an id that does not fit its vocabulary: copy the tokenizer's files again")
        if index >= vocab_size:
            raise MinibertError(
                f"{cause}, beyond the vocab_size of {vocab_size:,}: remove it, or resize the model's embeddings"
            )

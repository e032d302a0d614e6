"""Tokens added to a vocabulary. `transformers` has kept them in four files over the years."""

from dataclasses import fields
from typing import Any, NamedTuple

from ..errors import MinibertError
from ..text.wordpiece import AddedToken, Tokenizer
from .settings import Settings

# The files list these among the added tokens, but in a user's text they are plain text.
OWN_TOKENS = {f"{name}_token": f"[{name.upper()}]" for name in ("unk", "cls", "sep", "mask", "pad")}
SPECIAL_LISTS = ("additional_special_tokens", "extra_special_tokens")


class Entry(NamedTuple):
    token: AddedToken
    id: int | None  # None for a special token that is only named
    file: Settings


def read_added(settings: Settings, pipeline: Settings, listed: Settings, special: Settings) -> list[Entry]:
    """In the order of their ids. A token that several files describe is taken from the one `transformers` prefers."""
    named = [entry for file in (settings, special) for entry in _named_special(file)]
    entries = {entry.token.content: entry for entry in named}
    for word in listed:
        token = entries[word].token if word in entries else AddedToken(word)
        entries[word] = Entry(token, listed.read(word, int), listed)
    for item in pipeline.read("added_tokens", list, []):
        token = _token(pipeline, "added_tokens", item)
        entries[token.content] = Entry(token, item.get("id") if isinstance(item, dict) else None, pipeline)
    for index, item in settings.section("added_tokens_decoder").items():
        if not index.isdecimal():
            raise settings.refusal("added_tokens_decoder", "its keys must be ids")
        token = _token(settings, "added_tokens_decoder", item)
        entries[token.content] = Entry(token, int(index), settings)

    added = [entry for word, entry in entries.items() if word and word not in OWN_TOKENS.values()]
    if settings.read("split_special_tokens", bool) and any(entry.token.special for entry in added):
        raise settings.refusal("split_special_tokens", "minibert keeps every added token whole: set it to false")
    return sorted(added, key=lambda entry: entry.id if isinstance(entry.id, int) else float("inf"))


def check_ids(added: list[Entry], tokenizer: Tokenizer, vocab_size: int) -> None:
    for token, stated, file in added:
        index = tokenizer.ids[token.content]
        start = f"cannot open {file.model}: its {file.file} has the added token {token.content!r}"
        if stated not in (None, index) or tokenizer.vocabulary[index] != token.content:
            raise MinibertError(f"{start} at an id that does not fit its vocabulary: copy the tokenizer's files again")
        if index >= vocab_size:
            raise MinibertError(
                f"{start}, beyond the vocab_size of {vocab_size:,}: remove it, or resize the model's embeddings"
            )


def content(file: Settings, key: str, item: Any) -> str:
    """A token is stored as a string, or as an object with flags."""
    word = item.get("content") if isinstance(item, dict) else item
    if not isinstance(word, str):
        raise file.refusal(key, "a token must be a string, or an object with one as its content")
    return word


def _token(file: Settings, key: str, item: Any, special: bool = False) -> AddedToken:
    flags = Settings(file.model, file.file, item if isinstance(item, dict) else {}, f"{key}.")
    special = special or flags.read("special", bool, False)
    usual = {"special": special, "normalized": not special}
    stated = {each.name: flags.read(each.name, bool, usual.get(each.name, False)) for each in fields(AddedToken)[1:]}
    return AddedToken(content(file, key, item), **stated | {"special": special})


def _named_special(file: Settings) -> list[Entry]:
    items = [(key, item) for key, item in file.items() if key.endswith("_token") and isinstance(item, str | dict)]
    for key in SPECIAL_LISTS:
        group = file[key].values() if isinstance(file.get(key), dict) else file.read(key, list, [])
        items += [(key, item) for item in group]
    return [Entry(_token(file, key, item, special=True), None, file) for key, item in items]

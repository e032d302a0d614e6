"""Open a tokenizer that is not WordPiece. Its tokenizer.json defines it, except where `transformers` overrules that."""

from dataclasses import asdict

from ..errors import MinibertError
from ..text.json_tokenizer import JsonTokenizer
from ..text.tokenizer import AddedToken
from .hub import Source
from .settings import JSON, Settings
from .vocabulary import ListedToken, check_size, check_unchanged, read_added_tokens, read_token

# These classes take the vocabulary from the files, and bring their own steps and special tokens.
OWN_CLASSES = ("RobertaTokenizer", "XLMRobertaTokenizer")
ROBERTA_TOKENS = {
    "bos": "<s>",
    "eos": "</s>",
    "cls": "<s>",
    "sep": "</s>",
    "unk": "<unk>",
    "pad": "<pad>",
    "mask": "<mask>",
}


def read_json_tokenizer(
    source: Source,
    class_name: str,
    files: tuple[Settings, Settings, Settings, Settings],
    minibert_section: Settings,
    vocab_size: int,
    has_segments: bool,
) -> JsonTokenizer:
    """`files` are tokenizer_config.json, tokenizer.json, added_tokens.json and special_tokens_map.json."""
    tokenizer_config, pipeline, _, special_map = files
    is_old_roberta = class_name == "RobertaTokenizer" and not pipeline and source.find("vocab.json") is not None
    path = source.require("vocab.json" if is_old_roberta else "tokenizer.json")
    model = _read_merges_and_vocabulary(source) if is_old_roberta else _read_model(pipeline)
    special = _read_special_tokens(class_name, tokenizer_config, special_map)
    listed = read_added_tokens(*files, plain=special.values())

    settings: JSON = {"tokenizer_class": class_name if class_name in OWN_CLASSES else "PreTrainedTokenizerFast"}
    if class_name in OWN_CLASSES or "add_prefix_space" in tokenizer_config:
        usual = class_name == "XLMRobertaTokenizer"
        settings["add_prefix_space"] = tokenizer_config.read("add_prefix_space", bool, usual)
    try:
        added = _added_tokens(model, listed, special)
        # minibert cuts texts itself, and pads none.
        definition = {**pipeline, "truncation": None, "padding": None, "model": model, "added_tokens": added}
        if class_name in OWN_CLASSES:
            definition |= _own_steps(class_name, definition, special, settings["add_prefix_space"])
        elif not definition.get("decoder"):  # It changes no id, but pieces are shown through it.
            is_byte_level = "ByteLevel" in str(definition.get("pre_tokenizer"))
            definition["decoder"] = _byte_level(False) if is_byte_level else _metaspace(True)
        tokenizer = JsonTokenizer(definition, special, settings, has_segments=has_segments)
    except MinibertError as error:
        raise MinibertError(f"cannot open the tokenizer of {source.name}: {error}") from error
    except Exception as error:  # The library raises no narrower class.
        raise source.damaged(path, error) from error
    check_unchanged(path, tokenizer.vocabulary, minibert_section)
    check_size(str(path), tokenizer, vocab_size)
    return tokenizer


def _read_model(pipeline: Settings) -> JSON:
    model = pipeline.section("model")
    if model.get("type") not in (None, "BPE", "Unigram"):
        raise model.refusal("type", "this tokenizer is read only as BPE or Unigram: choose another model")
    model.expect_unset("dropout", reason="it would split a text differently each time: set it to null")
    return dict(model)


def _read_merges_and_vocabulary(source: Source) -> JSON:
    """RoBERTa's BPE, from the two files that came before tokenizer.json."""
    lines = source.read_text(source.require("merges.txt")).split("\n")
    merges = [line for line in lines if line and not line.startswith("#version")]
    return {"type": "BPE", "vocab": source.read_json(source.require("vocab.json")), "merges": merges}


def _read_special_tokens(class_name: str, tokenizer_config: Settings, special_map: Settings) -> dict[str, str]:
    special = dict(ROBERTA_TOKENS) if class_name in OWN_CLASSES else {}
    # `transformers` reads the second file only beside an old tokenizer_config.json.
    for file in [tokenizer_config] if "added_tokens_decoder" in tokenizer_config else [tokenizer_config, special_map]:
        for role in ROBERTA_TOKENS:
            if item := file.get(f"{role}_token"):
                special[role] = read_token(file, f"{role}_token", item).content
    for role in ("unk", "mask"):
        if role not in special:
            raise tokenizer_config.refusal(f"{role}_token", "minibert needs that token: name it there")
    return special


def _added_tokens(model: JSON, listed: list[ListedToken], special: dict[str, str]) -> list[JSON]:
    """The added tokens of all the files, as tokenizer.json lists them. One that is no piece takes the next id."""
    vocabulary = model["vocab"]
    ids = dict(vocabulary) if isinstance(vocabulary, dict) else {piece: n for n, (piece, _) in enumerate(vocabulary)}
    if not all(0 <= index < 2 * len(ids) for index in ids.values()):
        raise ValueError("its ids do not count up from 0")
    tokens = {token.content: (token, listed_id) for token, listed_id, _ in listed}
    for content in special.values():
        tokens.setdefault(content, (AddedToken(content, normalized=False, special=True), None))

    added = []
    next_id = len(vocabulary)
    for content, (token, listed_id) in tokens.items():
        index = ids.get(content, next_id)
        if listed_id not in (None, index):
            raise MinibertError(f"the id of {content!r} does not fit the vocabulary: copy the tokenizer's files again")
        next_id = max(next_id, index + 1)
        added.append({"id": index, **asdict(token)})
    return sorted(added, key=lambda token: token["id"])


def _own_steps(class_name: str, definition: JSON, special: dict[str, str], add_prefix_space: bool) -> JSON:
    """The steps around the model, as RoBERTa's or XLM-R's class sets them, whatever the file says."""
    ids = {token["content"]: token["id"] for token in definition["added_tokens"]}
    frame = {role: [special[role], ids[special[role]]] for role in ("cls", "sep")}
    post_processor = {"type": "RobertaProcessing", **frame, "trim_offsets": True, "add_prefix_space": False}
    if class_name == "RobertaTokenizer":
        normalizer = None
        pre_tokenizer = _byte_level(add_prefix_space)
        decoder = _byte_level(False)
    else:
        stated = definition.get("normalizer") or {}
        normalizers = stated.get("normalizers", [stated])
        normalizer = next((step for step in normalizers if step.get("type") == "Precompiled"), None)
        decoder = _metaspace(add_prefix_space)
        pre_tokenizer = {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, decoder]}
    return {
        "normalizer": normalizer,
        "pre_tokenizer": pre_tokenizer,
        "post_processor": post_processor,
        "decoder": decoder,
    }


def _byte_level(add_prefix_space: bool) -> JSON:
    return {"type": "ByteLevel", "add_prefix_space": add_prefix_space, "trim_offsets": True}


def _metaspace(add_prefix_space: bool) -> JSON:
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always" if add_prefix_space else "never"}

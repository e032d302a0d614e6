"""A checkpoint's tokenizer. Its settings are spread over five files, and each is honoured or refused."""

import re
from typing import Any

from ..errors import warn
from ..text.wordpiece import MAX_WORD_LENGTH, Normalization, Tokenizer
from . import migrations
from .added_tokens import OWN_TOKENS, check_ids, content, read_added
from .hub import Source
from .layout import MORE_TOKENIZER_FILES
from .settings import Settings
from .vocabulary import SEAL, check_size, read_vocabulary

BERT_CLASSES = ("BertTokenizer", "BertTokenizerFast", "ElectraTokenizer", "ElectraTokenizerFast")
GENERAL_CLASSES = ("PreTrainedTokenizerFast", "TokenizersBackend")  # these do whatever tokenizer.json says
# The names in tokenizer_config.json, and in tokenizer.json's normalizer.
NORMALIZATION = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}
PAIR = [("[CLS]", 0), ("A", 0), ("[SEP]", 0), ("B", 1), ("[SEP]", 1)]  # each part with its segment


def read_tokenizer(source: Source, config: Settings, vocab_size: int) -> tuple[Tokenizer, Settings]:
    """The tokenizer, and tokenizer_config.json."""
    ours = config.section("minibert")
    if SEAL in ours:
        source.require("tokenizer_config.json")
    settings, pipeline, listed, special = (
        Settings(source.name, name, source.read_json(path) if (path := source.find(name)) else {})
        for name in ("tokenizer_config.json", *MORE_TOKENIZER_FILES)
    )
    listed, special = migrations.tokenizer_side_files(ours, settings, pipeline, listed, special)

    is_general = (settings.get("tokenizer_class") or config.get("tokenizer_class")) in GENERAL_CLASSES
    if pipeline:
        _check_pipeline(pipeline, is_general)
    _check_settings(settings, config, has_pipeline=bool(pipeline))
    for file in (settings, special):
        for key, token in OWN_TOKENS.items():
            if key != "pad_token" and file.get(key) is not None and content(file, key, file[key]) != token:
                raise file.refusal(key, f"minibert runs only BERT, where it is {token!r}: choose another model")

    path, vocabulary = read_vocabulary(source, pipeline, ours)
    added = read_added(settings, pipeline, listed, special)
    normalization = _normalization(settings, pipeline.section("normalizer"), config, is_general, vocabulary)
    tokenizer = Tokenizer(vocabulary, normalization, [entry.token for entry in added])
    check_size(path, tokenizer, vocab_size)
    check_ids(added, tokenizer, vocab_size)
    return tokenizer, settings


def _check_settings(settings: Settings, config: Settings, has_pipeline: bool) -> None:
    file = settings if settings.get("tokenizer_class") else config
    known = BERT_CLASSES + GENERAL_CLASSES if has_pipeline else BERT_CLASSES
    if file.read("tokenizer_class", str, known[0]) not in known:
        raise file.refusal("tokenizer_class", "minibert has only BERT's WordPiece tokenizer: choose another model")
    settings.expect(
        {"do_basic_tokenize": True, "truncation_side": "right", "auto_map": None, "fast_tokenizer_files": None}
    )
    if any(word not in OWN_TOKENS.values() for word in settings.read("never_split", list, [])):
        raise settings.refusal("never_split", "minibert splits every word: make those words added tokens")
    inputs = settings.read("model_input_names", list, ["token_type_ids"])
    if "token_type_ids" not in inputs and config.get("type_vocab_size") != 1:
        raise settings.refusal("model_input_names", "minibert gives a pair its token_type_ids: add them to the list")


def _check_pipeline(pipeline: Settings, is_general: bool) -> None:
    model = pipeline.section("model")
    model.expect({"type": "WordPiece", "merges": None, "unk_token": "[UNK]", "continuing_subword_prefix": "##"})
    model.expect({"max_input_chars_per_word": MAX_WORD_LENGTH})
    pipeline.section("normalizer").expect({"type": "BertNormalizer", "clean_text": True})
    pipeline.section("pre_tokenizer").expect({"type": "BertPreTokenizer"})
    pipeline.section("truncation").expect({"direction": "Right"})
    for step in ("normalizer", "pre_tokenizer", "post_processor"):
        if is_general and not pipeline.get(step):
            raise pipeline.refusal(step, "minibert runs only BERT, which has one: choose another model")
    if pipeline.get("post_processor") and not _joins_as_bert(pipeline.section("post_processor")):
        raise pipeline.refusal("post_processor", "minibert reads only [CLS] A [SEP] B [SEP]: choose another model")


def _joins_as_bert(processor: dict[str, Any]) -> bool:
    try:
        if processor["type"] == "BertProcessing":
            return (processor["cls"][0], processor["sep"][0]) == ("[CLS]", "[SEP]")
        single, pair = (
            [(part["id"], part["type_id"]) for item in processor[form] for part in item.values()]
            for form in ("single", "pair")
        )
    except (LookupError, TypeError, AttributeError):
        return False
    return single == PAIR[:3] and pair == PAIR


def _normalization(
    settings: Settings, normalizer: Settings, config: Settings, is_general: bool, vocabulary: list[str]
) -> Normalization:
    """Where the files disagree, the one that `transformers` follows counts."""
    values = []
    for key, other_name in NORMALIZATION.items():
        places = [(settings, key), (normalizer, other_name), (config, key)]
        if is_general:
            places.insert(0, places.pop(1))
        stated = [file.read(name, bool) for file, name in places if name in file]
        values.append(stated[0] if stated else None)
    lowercase, strip_accents, split_chinese = values
    if lowercase is None:
        lowercase = not any(re.fullmatch("[A-Z][a-z]+", token) for token in vocabulary)
        if not lowercase:
            warn(f"{settings.model} has no tokenizer settings; its vocabulary has capitals, so text is not lower-cased")
    return Normalization(lowercase, lowercase if strip_accents is None else strip_accents, split_chinese is not False)

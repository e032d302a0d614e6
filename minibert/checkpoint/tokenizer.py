"""A tokenizer's files, both ways. Its settings may be spread over five files, and each is honoured or refused."""

import json
import re
from dataclasses import asdict

import tokenizers

from ..errors import warn
from ..text.json_tokenizer import JsonTokenizer
from ..text.tokenizer import Tokenizer
from ..text.wordpiece import MAX_WORD_LENGTH, Normalization, WordPiece
from . import migrations
from .hub import Source
from .json_tokenizer import OWN_CLASSES, read_json_tokenizer
from .settings import JSON, Settings
from .vocabulary import (
    BERT_TOKENS,
    CHECKSUM_KEY,
    check_added_ids,
    check_size,
    read_added_tokens,
    read_pieces,
    read_token,
)

# The classes of `transformers`. Each has a twin whose name ends in "Fast".
BERT_CLASSES = ("BertTokenizer", "DistilBertTokenizer", "ElectraTokenizer")
GENERIC_CLASSES = ("PreTrainedTokenizer", "TokenizersBackend")  # These do whatever tokenizer.json says.
USUAL_CLASSES = {"roberta": "RobertaTokenizer", "xlm-roberta": "XLMRobertaTokenizer", "modernbert": "TokenizersBackend"}
CAPITALIZED = re.compile("[A-Z][a-z]+")
# The parts of BERT's input, each with its segment.
SINGLE_TEMPLATE = [("[CLS]", 0), ("A", 0), ("[SEP]", 0)]
PAIR_TEMPLATE = [*SINGLE_TEMPLATE, ("B", 1), ("[SEP]", 1)]


def read_tokenizer(source: Source, config_json: Settings, vocab_size: int) -> tuple[Tokenizer, Settings]:
    """The tokenizer, and the settings in tokenizer_config.json."""
    minibert_section = config_json.section("minibert")
    if CHECKSUM_KEY in minibert_section:  # minibert saved this folder, so without that file it is incomplete.
        source.require("tokenizer_config.json")
    tokenizer_config = source.read_settings("tokenizer_config.json")
    pipeline = source.read_settings("tokenizer.json")
    side_files = [source.read_settings(name) for name in ("added_tokens.json", "special_tokens_map.json")]
    added_ids, special_map = migrations.tokenizer_side_files(minibert_section, tokenizer_config, pipeline, *side_files)

    class_name = _read_class(tokenizer_config, config_json, has_pipeline=bool(pipeline))
    is_generic = class_name in GENERIC_CLASSES
    _check_tokenizer_config(tokenizer_config)
    pipeline.section("truncation").expect(direction="Right")
    has_segments = _has_segments(tokenizer_config, config_json)
    if class_name in OWN_CLASSES or (is_generic and not _is_wordpiece(pipeline)):
        files = (tokenizer_config, pipeline, added_ids, special_map)
        other = read_json_tokenizer(source, class_name, files, minibert_section, vocab_size, has_segments)
        return other, tokenizer_config

    _check_pipeline(pipeline, is_generic)
    _check_bert_tokens(tokenizer_config)
    _check_bert_tokens(special_map)
    path, pieces = read_pieces(source, pipeline, minibert_section)
    listed = read_added_tokens(tokenizer_config, pipeline, added_ids, special_map, BERT_TOKENS.values())
    added = [entry for entry in listed if entry.token.content not in BERT_TOKENS.values()]
    normalization = _read_normalization(tokenizer_config, pipeline, config_json, is_generic, pieces)
    tokenizer = WordPiece(pieces, normalization, [entry.token for entry in added], has_segments=has_segments)
    check_size(str(path), tokenizer, vocab_size)
    check_added_ids(added, tokenizer, vocab_size)
    return tokenizer, tokenizer_config


def read_max_length(tokenizer_config: Settings, config_json: Settings, positions: int) -> int:
    """The length to which texts are cut if nobody chooses one."""
    key = "max_len" if tokenizer_config.get("model_max_length") is None else "model_max_length"
    stated = min(tokenizer_config.read(key, float, positions), positions)  # Files say 1e30 for "no limit".
    has_room = stated >= min(3, positions)  # for [CLS], one piece and [SEP]
    if not has_room:
        raise tokenizer_config.refusal(key, "it must be at least 3")

    trained = config_json.section("minibert").section("input").read("max_length", int)
    if trained is None:
        return int(stated)
    if stated not in (trained, positions):
        raise tokenizer_config.refusal(key, f"minibert.input.max_length in config.json is {trained}: make them equal")
    # A model that was fine-tuned here keeps its length in its own settings. That was one run's choice, not the next's.
    return positions


def tokenizer_files(tokenizer: Tokenizer, max_length: int) -> dict[str, str]:
    """The text of each file that either library needs, by its name."""
    if isinstance(tokenizer, JsonTokenizer):
        files = {"tokenizer.json": tokenizer.definition}
        settings = tokenizer.settings | {f"{role}_token": token for role, token in tokenizer.special.items()}
        settings["model_input_names"] = ["input_ids", "token_type_ids", "attention_mask"]
    else:
        assert isinstance(tokenizer, WordPiece)
        files = {"vocab.txt": "\n".join(tokenizer.pieces)}
        settings = _wordpiece_settings(tokenizer)
        if tokenizer.second_segment == 0:  # It may be a ModernBERT's, for which `transformers` reads no vocab.txt.
            files["tokenizer.json"] = _wordpiece_definition(tokenizer)
            settings |= {key: token for key, token in BERT_TOKENS.items() if token in tokenizer.ids}
    if tokenizer.second_segment == 0:
        settings["model_input_names"] = ["input_ids", "attention_mask"]
    settings["model_max_length"] = int(max_length)
    return files | {"tokenizer_config.json": json.dumps(settings, indent=2)}


def _wordpiece_settings(tokenizer: WordPiece) -> JSON:
    settings: JSON = {
        "tokenizer_class": "BertTokenizer",
        "do_lower_case": tokenizer.normalization.lowercase,
        "strip_accents": tokenizer.normalization.strip_accents,
        "tokenize_chinese_chars": tokenizer.normalization.split_chinese,
    }
    if tokenizer.added:
        settings["added_tokens_decoder"] = {tokenizer.ids[token.content]: asdict(token) for token in tokenizer.added}
    return settings


def _wordpiece_definition(tokenizer: WordPiece) -> str:
    pipeline = tokenizer.copy_of_pipeline()
    pipeline.post_processor = tokenizers.processors.BertProcessing(("[SEP]", tokenizer.sep), ("[CLS]", tokenizer.cls))
    pipeline.decoder = tokenizers.decoders.WordPiece()
    return pipeline.to_str()


def as_read_back(tokenizer: Tokenizer) -> Tokenizer:
    """The tokenizer that its own files would give. They list the added tokens in the order of their ids."""
    if not isinstance(tokenizer, WordPiece):
        return tokenizer
    added = sorted(tokenizer.added, key=lambda token: tokenizer.ids[token.content])
    return WordPiece(tokenizer.pieces, tokenizer.normalization, added, has_segments=tokenizer.second_segment > 0)


def _read_normalization(
    tokenizer_config: Settings, pipeline: Settings, config_json: Settings, is_generic: bool, pieces: list[str]
) -> Normalization:
    normalizer = pipeline.section("normalizer")

    def read_flag(key: str, key_in_normalizer: str) -> bool | None:
        """Where the files disagree, the one that `transformers` follows counts."""
        places = [(tokenizer_config, key), (config_json, key)]
        places.insert(0 if is_generic else 1, (normalizer, key_in_normalizer))
        stated = [file.read(name, bool) for file, name in places if name in file]
        return stated[0] if stated else None

    lowercase = read_flag("do_lower_case", "lowercase")
    strip_accents = read_flag("strip_accents", "strip_accents")
    split_chinese = read_flag("tokenize_chinese_chars", "handle_chinese_chars")
    if lowercase is None:
        lowercase = not any(map(CAPITALIZED.fullmatch, pieces))
        if not lowercase:
            model = config_json.model
            warn(f"{model} has no tokenizer settings; its vocabulary has capitals, so text is not lower-cased")
    if strip_accents is None:
        strip_accents = lowercase
    if split_chinese is None:
        split_chinese = True
    return Normalization(lowercase, strip_accents, split_chinese)


def _read_class(tokenizer_config: Settings, config_json: Settings, has_pipeline: bool) -> str:
    """The class with which `transformers` would open the tokenizer."""
    file = tokenizer_config if tokenizer_config.get("tokenizer_class") else config_json
    usual = USUAL_CLASSES.get(config_json.read("model_type", str, "bert"), "BertTokenizer")
    name = file.read("tokenizer_class", str, usual).removesuffix("Fast")
    if name in GENERIC_CLASSES and not has_pipeline:
        raise file.refusal("tokenizer_class", "it needs a tokenizer.json: copy the tokenizer's files again")
    if name not in (*BERT_CLASSES, *OWN_CLASSES, *GENERIC_CLASSES):
        reason = "minibert reads BERT's, RoBERTa's and XLM-R's, or a plain tokenizer.json: choose another model"
        raise file.refusal("tokenizer_class", reason)
    return name


def _is_wordpiece(pipeline: Settings) -> bool:
    """Old files do not name the type, but only WordPiece has this setting."""
    model = pipeline.section("model")
    return model["type"] == "WordPiece" if "type" in model else "max_input_chars_per_word" in model


def _has_segments(tokenizer_config: Settings, config_json: Settings) -> bool:
    """Whether the network is told which text of a pair each token is in."""
    is_bert = config_json.read("model_type", str, "bert") == "bert"
    takes_segments = is_bert or config_json.read("type_vocab_size", int, 0) > 1
    return takes_segments and "token_type_ids" in tokenizer_config.read("model_input_names", list, ["token_type_ids"])


def _check_tokenizer_config(settings: Settings) -> None:
    settings.expect(do_basic_tokenize=True, truncation_side="right")
    settings.expect_unset("auto_map", "fast_tokenizer_files")
    if any(word not in BERT_TOKENS.values() for word in settings.read("never_split", list, [])):
        raise settings.refusal("never_split", "minibert splits every word: make those words added tokens")


def _check_bert_tokens(file: Settings) -> None:
    """Refuse other names for BERT's special tokens. Nothing is padded, so the padding token may have any."""
    for key, usual in BERT_TOKENS.items():
        if key == "pad_token" or file.get(key) is None:
            continue
        if read_token(file, key, file[key]).content != usual:
            raise file.refusal(key, f"WordPiece is read only with {usual!r} there: choose another model")


def _check_pipeline(pipeline: Settings, is_generic: bool) -> None:
    """Refuse a tokenizer.json with any step that is not BERT's."""
    if not pipeline:
        return
    model = pipeline.section("model")
    model.expect(type="WordPiece")
    model.expect_unset("merges")
    model.expect(unk_token="[UNK]", continuing_subword_prefix="##", max_input_chars_per_word=MAX_WORD_LENGTH)
    pipeline.section("normalizer").expect(type="BertNormalizer", clean_text=True)
    pipeline.section("pre_tokenizer").expect(type="BertPreTokenizer")
    if is_generic:  # BERT's own classes supply a step that the file leaves out, but a generic class goes without it.
        for step in ("normalizer", "pre_tokenizer", "post_processor"):
            if not pipeline.get(step):
                raise pipeline.refusal(step, "WordPiece is read only with BERT's: choose another model")
    if pipeline.get("post_processor") and not _is_berts_post_processor(pipeline.section("post_processor")):
        raise pipeline.refusal("post_processor", "minibert reads only [CLS] A [SEP] B [SEP]: choose another model")


def _is_berts_post_processor(processor: JSON) -> bool:
    try:
        if processor["type"] == "BertProcessing":
            return processor["cls"][0] == "[CLS]" and processor["sep"][0] == "[SEP]"
        return _template(processor["single"]) == SINGLE_TEMPLATE and _template(processor["pair"]) == PAIR_TEMPLATE
    except (LookupError, TypeError, AttributeError):
        return False


def _template(items: list[JSON]) -> list[tuple[str, int]]:
    """Each item looks like {"SpecialToken": {"id": "[CLS]", "type_id": 0}}."""
    return [(part["id"], part["type_id"]) for item in items for part in item.values()]

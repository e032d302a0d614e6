"""Small random models of BERT's descendants, which `transformers` writes, each with its own kind of tokenizer."""

import functools
import json

import tokenizers
import torch
import transformers

from tests.support import examples

FAMILIES = ("distilbert", "roberta", "xlm-roberta", "modernbert")
CLASS_NAMES = dict(zip(FAMILIES, ("DistilBert", "Roberta", "XLMRoberta", "ModernBert"), strict=True))
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
ROBERTA = SIZES | {"max_position_embeddings": 66, "type_vocab_size": 1, "layer_norm_eps": 1e-5}
SETTINGS = {
    "distilbert": {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 24, "max_position_embeddings": 64},
    "roberta": ROBERTA,
    "xlm-roberta": ROBERTA,
    # Its layers are global, local, local and global, and a window is far shorter than most texts.
    "modernbert": SIZES | {"num_hidden_layers": 4, "max_position_embeddings": 1024, "local_attention": 8},
}
BERT_SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
ROBERTA_SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
CHARACTERS = [chr(code) for code in range(33, 127)] + list("éë東")


def write_family(folder, family, head="ForMaskedLM", *, tokenizer=None, seed=0, **settings):
    """`head` is how a class's name ends, and `tokenizer` names another family whose kind of tokenizer is wanted."""
    words = small_tokenizer(tokenizer or family)
    ids = {"vocab_size": len(words)}
    if family == "modernbert":
        ids |= {"pad_token_id": words.pad_token_id, "cls_token_id": words.cls_token_id}
        ids |= {"sep_token_id": words.sep_token_id, "bos_token_id": None, "eos_token_id": None}
    config = transformers.AutoConfig.for_model(family, **SETTINGS[family] | ids | settings)
    model = getattr(transformers, CLASS_NAMES[family] + head)(config)
    # `transformers` starts each bias at 0 and each norm at 1, where a mix-up of two of them would not show.
    generator = torch.Generator().manual_seed(seed)
    for name, weight in model.named_parameters():
        is_norm = weight.dim() == 1 and name.endswith("weight")
        weight.detach().normal_(1.0 if is_norm else 0.0, 0.25, generator=generator)
    model.save_pretrained(folder)
    words.save_pretrained(folder)
    return folder


@functools.cache
def small_tokenizer(family):
    words = sorted({word for text in examples()[0] for word in text.split()})
    if family == "distilbert":
        pieces = dict.fromkeys([*BERT_SPECIALS, *CHARACTERS, *(f"##{each}" for each in CHARACTERS), *words])
        return transformers.DistilBertTokenizer({piece: index for index, piece in enumerate(pieces)})
    if family == "xlm-roberta":
        pieces = [*ROBERTA_SPECIALS[:4], "▁", *CHARACTERS, *(f"▁{word}" for word in words), "<mask>"]
        return transformers.XLMRobertaTokenizer([(piece, -5.0) for piece in pieces])
    if family == "roberta":
        learned = json.loads(_byte_pairs(ROBERTA_SPECIALS).to_str())["model"]
        return transformers.RobertaTokenizer(learned["vocab"], [tuple(merge) for merge in learned["merges"]])

    pipeline = _byte_pairs([*BERT_SPECIALS[:4], tokenizers.AddedToken("[MASK]", lstrip=True, special=True)])
    pipeline.normalizer = tokenizers.normalizers.NFC()
    frame = [(token, pipeline.token_to_id(token)) for token in ("[CLS]", "[SEP]")]
    pipeline.post_processor = tokenizers.processors.TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B [SEP]", frame
    )
    roles = {f"{token[1:-1].lower()}_token": token for token in BERT_SPECIALS}
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=pipeline, model_input_names=["input_ids", "attention_mask"], **roles
    )


def _byte_pairs(specials):
    pipeline = tokenizers.Tokenizer(tokenizers.models.BPE())
    pipeline.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    pipeline.decoder = tokenizers.decoders.ByteLevel()
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(special_tokens=specials, initial_alphabet=alphabet, show_progress=False)
    pipeline.train_from_iterator(examples()[0], trainer)
    return pipeline

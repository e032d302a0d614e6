"""A tokenizer.json that makes a model's input on its own: special tokens, any question, truncation and padding."""

import tokenizers
from tokenizers.processors import TemplateProcessing

from ..text.inputs import InputFormat
from ..text.wordpiece import Tokenizer


def whole_tokenizer(tokenizer: Tokenizer, form: InputFormat) -> tokenizers.Tokenizer:
    whole, single = tokenizer.copy_of_pipeline(), "[CLS] $A [SEP]"
    special: list = [("[CLS]", tokenizer.cls), ("[SEP]", tokenizer.sep)]
    room = form.max_length - 2
    for ids in form.auxiliary_ids(tokenizer, []):  # AQ's question
        special.append({"id": "question", "ids": ids, "tokens": [tokenizer.vocabulary[piece] for piece in ids]})
        single, room = f"{single} question:1 [SEP]:1", room - len(ids) - 1
    whole.post_processor = TemplateProcessing(single, "[CLS] $A [SEP] $B:1 [SEP]:1", special)
    overlap = room // 4 if form.long == "windows" and not form.pairs else 0
    whole.enable_truncation(form.max_length, stride=overlap, direction="left" if form.long == "tail" else "right")
    whole.enable_padding(pad_id=0, pad_token=tokenizer.vocabulary[0])
    return whole

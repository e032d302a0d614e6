"""A tokenizer.json that makes a model's input on its own: special tokens, any question, truncation and padding."""

import tokenizers
from tokenizers.processors import TemplateProcessing

from .inputs import InputFormat
from .wordpiece import Tokenizer


def standalone_tokenizer(tokenizer: Tokenizer, form: InputFormat) -> tokenizers.Tokenizer:
    """The tokenizer of an exported model, for programs that have the `tokenizers` library and not minibert."""
    # In a template, $A and $B are the texts, and ":1" puts a part in the second segment.
    single = "[CLS] $A [SEP]"
    pair = "[CLS] $A [SEP] $B:1 [SEP]:1"
    special_tokens: list[tuple[str, int] | dict[str, object]] = [("[CLS]", tokenizer.cls), ("[SEP]", tokenizer.sep)]
    room = tokenizer.room(form.max_length)
    if form.aux == "aq":
        [question] = form.auxiliary_ids(tokenizer, [])
        pieces = [tokenizer.vocabulary[index] for index in question]
        special_tokens.append({"id": "question", "ids": question, "tokens": pieces})
        single += " question:1 [SEP]:1"
        room = tokenizer.room(form.max_length, pair=True) - len(question)

    pipeline = tokenizer.copy_of_pipeline()
    pipeline.post_processor = TemplateProcessing(single, pair, special_tokens)
    overlap = room // 4 if form.long == "windows" and not form.pairs else 0
    pipeline.enable_truncation(form.max_length, stride=overlap, direction="left" if form.long == "tail" else "right")
    pipeline.enable_padding(pad_id=0, pad_token=tokenizer.vocabulary[0])
    return pipeline

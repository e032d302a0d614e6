"""A tokenizer.json that makes a model's input on its own: special tokens, any question, truncation and padding."""

import tokenizers
from tokenizers.processors import TemplateProcessing

from .inputs import CONTEXT_WINDOWS, InputFormat
from .tokenizer import Tokenizer


def standalone_tokenizer(tokenizer: Tokenizer, form: InputFormat) -> tokenizers.Tokenizer:
    """The tokenizer of an exported model, for programs that have the `tokenizers` library and not minibert."""
    # In a template, $A and $B are the texts, and ":1" puts a part in the second segment.
    segment = tokenizer.second_segment
    between = " ".join(["[SEP]"] * tokenizer.separators)
    single = "[CLS] $A [SEP]"
    pair = f"[CLS] $A {between} $B:{segment} [SEP]:{segment}"
    parts = {"[CLS]": [tokenizer.cls], "[SEP]": [tokenizer.sep]}
    room = tokenizer.room(form.max_length)
    if form.aux == "aq":
        [question] = form.auxiliary_ids(tokenizer, [])
        parts["question"] = question
        single = pair.replace("$B", "question")
        room = tokenizer.room(form.max_length, pair=True) - len(question)

    special_tokens = [
        {"id": name, "ids": ids, "tokens": [tokenizer.vocabulary[index] for index in ids]}
        for name, ids in parts.items()
    ]
    pipeline = tokenizer.copy_of_pipeline()
    pipeline.post_processor = TemplateProcessing(single, pair, special_tokens)
    if form.long == CONTEXT_WINDOWS:
        pipeline.enable_truncation(form.max_length, stride=room // 4, strategy="only_second")
    else:
        overlap = room // 4 if form.long == "windows" and not form.pairs else 0
        direction = "left" if form.long == "tail" else "right"
        pipeline.enable_truncation(form.max_length, stride=overlap, direction=direction)
    pipeline.enable_padding(pad_id=0, pad_token=tokenizer.vocabulary[0])
    return pipeline

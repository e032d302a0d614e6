"""How programs without minibert make an exported model's input: by a tokenizer.json alone, or by a script."""

import tokenizers
from tokenizers.processors import TemplateProcessing

from .boundaries import SPACE_PIECES
from .inputs import CONTEXT_WINDOWS, InputFormat
from .tokenizer import Tokenizer


def standalone_tokenizer(tokenizer: Tokenizer, form: InputFormat, lowercase: bool = False) -> tokenizers.Tokenizer:
    """A tokenizer that adds the special tokens and any question, and that cuts and pads."""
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
    if lowercase:
        steps = [tokenizers.normalizers.Lowercase(), pipeline.normalizer]
        pipeline.normalizer = tokenizers.normalizers.Sequence([step for step in steps if step is not None])
    pipeline.post_processor = TemplateProcessing(single, pair, special_tokens)
    if form.long == CONTEXT_WINDOWS:
        pipeline.enable_truncation(form.max_length, stride=room // 4, strategy="only_second")
    else:
        overlap = room // 4 if form.long == "windows" and not form.pairs else 0
        direction = "left" if form.long == "tail" else "right"
        pipeline.enable_truncation(form.max_length, stride=overlap, direction=direction)
    pipeline.enable_padding(pad_id=0, pad_token=tokenizer.vocabulary[0])
    return pipeline


def input_settings(
    tokenizer: Tokenizer, form: InputFormat, auxiliary: list[list[int]], lowercase: bool = False
) -> dict[str, object]:
    """What an export's script must know to lay out sequences. A text is read with each `auxiliary` sentence in turn."""
    return {
        "max_length": form.max_length,
        "long": form.long,
        "max_windows": form.max_windows,
        "pairs": form.pairs,
        "auxiliary": auxiliary,
        "lowercase": lowercase,
        "cls": tokenizer.cls,
        "sep": tokenizer.sep,
        "unk": tokenizer.unk,
        "separators": tokenizer.separators,
        "second_segment": tokenizer.second_segment,
        "space": tokenizer.as_word(""),  # what goes before each of a list of words
        "space_pieces": SPACE_PIECES,
    }

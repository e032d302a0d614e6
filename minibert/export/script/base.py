"""What every script does: it opens the folder, lays out sequences, and runs the graph on them."""

import json
import math
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tokenizers

BATCH_TOKENS = 512
Tokens = tuple[list[int], list[int]]  # one sequence's ids and segments


class Graph:
    """The exported network, with its tokenizer and settings. With `threads=0`, it uses every core."""

    def __init__(self, folder: str | Path = Path(__file__).parent, threads: int = 0) -> None:
        self.settings = json.loads(Path(folder, "labels.json").read_text(encoding="utf-8"))
        self.form = self.settings["input"]
        self.tokenizer = tokenizers.Tokenizer.from_file(str(Path(folder, "tokenizer.json")))
        self.tokenizer.no_truncation()  # This script cuts the texts itself, as they were cut in training.
        self.tokenizer.no_padding()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = onnxruntime.InferenceSession(Path(folder, "model.onnx"), options, ["CPUExecutionProvider"])

    def checked(self, items: Any) -> list:
        if isinstance(items, str | bytes | Mapping | set):
            raise ValueError(f"give a list, an array or a column, not a {type(items).__name__}")
        if hasattr(items, "__array__"):  # A loop over a DataFrame would give its columns' names, and not its rows.
            return np.asarray(items).tolist()
        return list(items)

    def encode(self, text: str) -> tokenizers.Encoding:
        valid = re.sub("[\ud800-\udfff]", "\ufffd", text)  # The tokenizer refuses half an emoji.
        return self.tokenizer.encode(valid, add_special_tokens=False)

    def room(self, is_pair: bool) -> int:
        """How many pieces fit in a sequence beside its special tokens."""
        return self.form["max_length"] - len(self.join([], [] if is_pair else None)[0])

    def join(self, first: list[int], second: list[int] | None = None) -> Tokens:
        """[CLS] first [SEP], or [CLS] first [SEP] second [SEP]."""
        cls, sep = self.form["cls"], self.form["sep"]
        if second is None:
            return [cls, *first, sep], [0] * (len(first) + 2)
        start = [cls, *first] + [sep] * self.form["separators"]
        end = [*second, sep]
        return start + end, [0] * len(start) + [self.form["second_segment"]] * len(end)

    def call(self, sequences: list[Tokens]) -> list[np.ndarray]:
        """The graph's outputs, for sequences of one length."""
        ids, segments = np.array(sequences, np.int64).transpose(1, 0, 2)  # each [sequences, length]
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": segments}
        return self.session.run(None, inputs)

    def run(self, sequences: list[Tokens]) -> list[np.ndarray]:
        """Each sequence's output. Only those of one length share a batch, so no work is spent on padding."""
        by_length = defaultdict(list)
        for number, (ids, _) in enumerate(sequences):
            by_length[len(ids)].append(number)
        outputs: dict[int, np.ndarray] = {}
        for length, numbers in by_length.items():
            size = math.ceil(BATCH_TOKENS / length)
            for first in range(0, len(numbers), size):
                batch = numbers[first : first + size]
                outputs.update(zip(batch, self.call([sequences[number] for number in batch])[0], strict=True))
        return [outputs[number] for number in range(len(sequences))]


def window_starts(length: int, room: int, limit: float = math.inf) -> list[int]:
    """At most `limit` windows, evenly spaced from the first piece to the last. They overlap by a quarter or more."""
    if length <= room:
        return [0]
    count = min(limit, 1 + math.ceil((length - room) / (room - room // 4)))
    return np.linspace(0, length - room, int(count)).round().astype(int).tolist()


def print_answers(predict: Callable[[list], Any], reads_pairs: bool) -> None:
    """A line of JSON for each of the command's texts, or for each two."""
    texts: list = sys.argv[1:]
    if not texts or (reads_pairs and len(texts) % 2):
        sys.exit(f"usage: python serve.py {'FIRST SECOND' if reads_pairs else 'TEXT'} ...")
    if reads_pairs:
        texts = list(zip(texts[::2], texts[1::2], strict=True))
    for answer in predict(texts):
        print(json.dumps(answer, default=np.ndarray.tolist))

"""A label, a number or a vector for each text or pair, as minibert gives. It needs onnxruntime, tokenizers and numpy.

In a shell:  python serve.py "A text." "Another."
In Python:   from serve import Model; Model().predict(["A text.", "Another."])
"""

import warnings
from typing import Any

import numpy as np

from .base import Graph, Tokens, print_answers, window_starts

HEAD_SHARE = 128 / 510  # of the room under "head-tail"


class Model(Graph):
    def predict(self, texts: Any) -> Any:
        """For each text a label, or a list of them if multi-label; or else an array of numbers, or of vectors."""
        scores = self.scores(texts)
        classes, thresholds = self.settings.get("classes"), self.settings["thresholds"]
        if classes is None:
            return scores
        if thresholds is None:
            return [classes[row.argmax()] for row in scores]
        if self.settings["matrix"]:  # The labels were given as rows of 0 and 1.
            return [(row >= thresholds).astype(int).tolist() for row in scores]
        return [[classes[label] for label in np.flatnonzero(row >= thresholds)] for row in scores]

    def scores(self, texts: Any) -> np.ndarray:
        """A classifier's probabilities [texts, labels], in the order of labels.json. Otherwise as `predict`."""
        documents = [self.windows(*reading) for text in self.checked(texts) for reading in self.readings(text)]
        short = iter(self.run([windows[0] for windows in documents if len(windows) == 1]))
        # The graph's second output takes all its rows for the windows of one text.
        outputs = np.array([next(short) if len(windows) == 1 else self.call(windows)[1][0] for windows in documents])
        if "columns" not in self.settings or not documents:
            return outputs

        # This model has read each text once with each label, and given the log-odds that they belong together.
        columns = self.settings["columns"]
        log_odds = outputs.reshape(-1, len(columns), outputs.shape[1])[:, range(len(columns)), columns]
        yes = np.exp(-np.logaddexp(0, -log_odds.astype(float)))  # the sigmoid, [texts, labels]
        return yes if self.settings["thresholds"] else yes / yes.sum(axis=1, keepdims=True)

    def readings(self, text: Any) -> list[tuple[list[int], list[int] | None]]:
        """A text's pieces, with those of its pair, or of each auxiliary sentence that it is read with."""
        parts = text if isinstance(text, list | tuple) else [text]
        if len(parts) not in (1, 2) or not all(isinstance(part, str) for part in parts):
            raise ValueError(f"give a string or a pair of strings, not {text!r:.60}")
        is_pair = len(parts) == 2
        reads_pairs = self.form["pairs"]  # It is None if either will do.
        if reads_pairs is not None and is_pair != reads_pairs:
            raise ValueError(f"this model reads {'pairs' if reads_pairs else 'strings'}, not {text!r:.60}")
        if self.form["lowercase"]:
            parts = [part.lower() for part in parts]

        first = self.encode(parts[0]).ids
        if is_pair:
            return [(first, self.encode(parts[1]).ids)]
        if self.form["auxiliary"]:
            return [(first, sentence) for sentence in self.form["auxiliary"]]
        return [(first, None)]

    def windows(self, first: list[int], second: list[int] | None) -> list[Tokens]:
        """The one sequence that a text is cut to, or its windows."""
        room = self.room(is_pair=second is not None)
        if second is not None:
            if not self.form["auxiliary"]:  # The longer text of a pair is cut first.
                second = self.cut(second, max(room // 2, room - len(first)))
            room -= len(second)
        if self.form["long"] != "windows":
            return [self.join(self.cut(first, room), second)]
        starts = window_starts(len(first), room, self.form["max_windows"])
        if len(starts) * room < len(first):
            warnings.warn(f"a text is too long for {len(starts)} windows, so parts of it are not read", stacklevel=2)
        return [self.join(first[start : start + room], second) for start in starts]

    def cut(self, ids: list[int], room: int) -> list[int]:
        if len(ids) <= room:
            return ids
        warnings.warn(f"a text was cut to {self.form['max_length']} tokens", stacklevel=2)
        head = {"tail": 0, "head-tail": round(room * HEAD_SHARE)}.get(self.form["long"], room)
        return ids[:head] + ids[len(ids) - (room - head) :]


if __name__ == "__main__":
    model = Model()
    print_answers(model.predict, model.form["pairs"])

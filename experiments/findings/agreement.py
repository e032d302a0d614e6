"""Where does a subject's number travel, on its way to the verb? Activation patching shows it."""

import itertools
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from minibert import Bert

from ..runner.records import Record

SUBJECTS = ("key", "picture", "student", "dog", "book", "farmer", "window", "letter", "teacher", "car")
PLACES = ("near the door", "behind the house", "by the river", "near the doors", "behind the houses", "by the rivers")
ENDINGS = ("old", "gone", "new", "small", "ready", "famous", "missing")
ROLES = ["[CLS]", "the", "subject", "preposition", "the", "other noun", "[MASK]", "adjective", ".", "[SEP]"]


def measure(args: Namespace) -> Record:
    bert = Bert.load(args.model, device="cpu")
    plural = bert.token_id("are")
    singular = bert.token_id("is")
    mask = ROLES.index("[MASK]")

    def logit_difference(trace: Any) -> Tensor:
        return trace.mlm_logits[mask, plural] - trace.mlm_logits[mask, singular]

    clean = []
    corrupted = []
    frames = zip(itertools.product(SUBJECTS, PLACES), itertools.cycle(ENDINGS))
    for (subject, place), ending in itertools.islice(frames, args.sentences):
        clean.append(f"the {subject}s {place} [MASK] {ending} .")
        corrupted.append(f"the {subject} {place} [MASK] {ending} .")
    exact = bert.patching(clean, corrupted, logit_difference)  # .effects is [layers, tokens]
    estimated = bert.patching(clean, corrupted, logit_difference, estimate=True)
    cells = np.ravel([pair.effects for pair in exact.each])
    estimated_cells = np.ravel([pair.effects for pair in estimated.each])
    return {
        "model": Path(args.model).name,
        "pairs": len(clean),
        "both_right": sum(pair.clean > 0 > pair.corrupted for pair in exact.each),
        "roles": ROLES,
        "effects": exact.effects.round(4).tolist(),
        "estimate_correlation": float(np.corrcoef(cells, estimated_cells)[0, 1]),
        "estimate_at_subject": float(estimated.effects[0, ROLES.index("subject")]),  # after the first layer
    }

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

    exact = []
    estimated = []
    frames = zip(itertools.product(SUBJECTS, PLACES), itertools.cycle(ENDINGS))
    for (subject, place), ending in itertools.islice(frames, args.sentences):
        clean = f"the {subject}s {place} [MASK] {ending} ."
        corrupted = f"the {subject} {place} [MASK] {ending} ."
        exact.append(bert.patching(clean, corrupted, logit_difference))
        estimated.append(bert.patching(clean, corrupted, logit_difference, estimate=True))
    effects = np.stack([patching.effects for patching in exact])  # [pairs, layers, tokens]
    estimates = np.stack([patching.effects for patching in estimated])
    return {
        "model": Path(args.model).name,
        "pairs": len(exact),
        "both_right": sum(patching.clean > 0 > patching.corrupted for patching in exact),
        "roles": ROLES,
        "effects": effects.mean(axis=0).round(4).tolist(),
        "estimate_correlation": float(np.corrcoef(effects.ravel(), estimates.ravel())[0, 1]),
        "estimate_at_subject": float(estimates[:, 0, ROLES.index("subject")].mean()),  # after the first layer
    }

"""Where does a subject's number travel, on its way to the verb?"""

import itertools
from typing import Any

import numpy as np

from minibert import Bert

SUBJECTS = ("key", "picture", "student", "dog", "book", "farmer", "window", "letter", "teacher", "car")
PLACES = ("near the door", "behind the house", "by the river", "near the doors", "behind the houses", "by the rivers")
ENDINGS = ("old", "gone", "new", "small", "ready", "famous", "missing")
ROLES = ["[CLS]", "the", "subject", "preposition", "the", "other noun", "[MASK]", "adjective", ".", "[SEP]"]


def measure(bert: Bert, sentences: int | None) -> dict[str, Any]:
    plural, singular, mask = bert.token_id("are"), bert.token_id("is"), ROLES.index("[MASK]")

    def metric(trace: Any) -> Any:
        return trace.mlm_logits[mask, plural] - trace.mlm_logits[mask, singular]

    exact, estimated = [], []
    frames = zip(itertools.product(SUBJECTS, PLACES), itertools.cycle(ENDINGS))
    for (subject, place), ending in itertools.islice(frames, sentences):
        clean, corrupted = (f"the {noun} {place} [MASK] {ending} ." for noun in (f"{subject}s", subject))
        exact.append(bert.patching(clean, corrupted, metric))
        estimated.append(bert.patching(clean, corrupted, metric, estimate=True))
    effects, estimates = (np.stack([each.effects for each in maps]) for maps in (exact, estimated))
    return {
        "pairs": len(exact),
        "both_right": sum(each.clean > 0 > each.corrupted for each in exact),
        "roles": ROLES,
        "effects": effects.mean(axis=0).round(4).tolist(),
        "estimate_correlation": float(np.corrcoef(effects.ravel(), estimates.ravel())[0, 1]),
        "estimate_at_subject": float(estimates[:, 0, ROLES.index("subject")].mean()),  # after the first layer
    }

"""A fine-tuned model's head, as config.json describes it to `transformers`."""

from typing import Any, NamedTuple

from .names import MAX_LABELS, read_count
from .settings import Settings

OF_TEXTS, OF_TOKENS = "BertForSequenceClassification", "BertForTokenClassification"
PROBLEM_TYPES = ("single_label_classification", "multi_label_classification", "regression")
KNOWN_TO_TRANSFORMERS = ("classify", "regress", "tag")  # Any other kind of head is hidden from it.


class Head(NamedTuple):
    kind: str  # its task's
    outputs: list[str]  # their names
    multi_label: bool = False
    is_plain: bool = True  # whether `transformers` would give our answers; if not, the head is hidden from it

    @property
    def is_hidden(self) -> bool:
        return not self.is_plain or self.kind not in KNOWN_TO_TRANSFORMERS


def head_to_json(head: Head) -> dict[str, Any]:
    if head.kind not in KNOWN_TO_TRANSFORMERS:
        return {"kind": head.kind, "id2label": dict(enumerate(head.outputs))}
    problem = PROBLEM_TYPES[2 if head.kind == "regress" else head.multi_label]
    return {
        "architectures": [OF_TOKENS if head.kind == "tag" else OF_TEXTS],
        **({} if head.kind == "tag" else {"problem_type": problem}),
        "id2label": dict(enumerate(head.outputs)),
        "label2id": {name: index for index, name in enumerate(head.outputs)},
    }


def head_from_json(stored: Settings) -> Head | None:
    """None for a model that has none of our kinds of head."""
    if hidden := stored.section("minibert").section("head"):
        if "kind" in hidden:
            return Head(hidden.read("kind", str), _output_names(hidden), is_plain=False)
        head = head_from_json(hidden)
        return head and head._replace(is_plain=False)
    architectures = stored.read("architectures", list, [])
    if OF_TOKENS in architectures:
        return Head("tag", _output_names(stored))
    if OF_TEXTS not in architectures:
        return None
    outputs = _output_names(stored)
    problem = stored.read("problem_type", str, PROBLEM_TYPES[2 if len(outputs) == 1 else 0])
    if problem not in PROBLEM_TYPES:
        raise stored.refusal("problem_type", f"it must be one of {', '.join(PROBLEM_TYPES)}")
    is_multi_label = problem == "multi_label_classification"
    is_number = problem == "regression" or len(outputs) == 1 and not is_multi_label
    return Head("regress" if is_number else "classify", outputs, is_multi_label)


def _output_names(stored: Settings) -> list[str]:
    named = stored.read("id2label", dict, {})
    count = read_count(stored, "num_labels", len(named) or 2, MAX_LABELS)
    if named and named.keys() != set(map(str, range(count))):
        because = ", as num_labels says" if "num_labels" in stored else ""
        raise stored.refusal("id2label", f"its keys must be the ids from 0 to {count - 1}{because}")
    return [named.get(str(index), f"LABEL_{index}") for index in range(count)]

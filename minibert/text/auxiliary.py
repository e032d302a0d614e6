"""BERT4TC's auxiliary sentences (its Algorithm 1 and Table 1).

none   [CLS] I like this film. [SEP]
aq     [CLS] I like this film. [SEP] What is the result? [SEP]
aa     [CLS] I like this film. [SEP] positive [SEP]                   one pair per label,
awa    [CLS] I like this film. [SEP] The result is positive. [SEP]    answered yes or no
"""

from collections.abc import Sequence

AUX_FORMS = ("none", "aq", "aa", "awa")
QUESTION = "What is the result?"
TEMPLATE = "The result is {}."


def auxiliary_sentences(aux: str, label_words: Sequence[str], question: str, template: str) -> list[str]:
    """The second segments that a text is read with: none, one question, or one sentence for each label."""
    if aux == "aq":
        return [question]
    if aux == "aa":
        return list(label_words)
    if aux == "awa":
        # The template may hold other braces, which `str.format` would take for fields.
        return [template.replace("{}", words) for words in label_words]
    return []

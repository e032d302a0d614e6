import json
from types import SimpleNamespace

import numpy as np

from experiments.findings import __main__ as findings
from experiments.findings import syntax
from tests.support import needs_data


def test_a_head_that_follows_a_relation_is_found_in_its_direction():
    """Head 1 looks at the next word, though more at its own; head 0 looks at the first."""
    weights = np.stack([np.eye(4)[[0] * 4], 0.6 * np.eye(4) + 0.4 * np.eye(4, k=1)])
    bert = SimpleNamespace(
        network=SimpleNamespace(config=SimpleNamespace(layers=1)),
        activations=lambda texts, names, by: {names[0]: [weights] * len(texts)},
    )
    sentence = syntax.Sentence(["the", "dog", "saw", "cats"], [], [1, 2, -1, 2], ["det", "nsubj", "root", "obj"])
    right, offsets = syntax.count_hits(bert, [sentence] * 3)
    assert right["det"][:, 0, 1].tolist() == [3, 0] and right["obj"][:, 0].tolist() == [[0, 0], [0, 3]]
    assert offsets["obj"] == {-1: 3}


@needs_data
def test_the_findings_run_with_bert_tiny_and_are_kept(tmp_path, capsys):
    arguments = ["--model", "bert-tiny", "--sentences", "12", "--out", str(tmp_path)]
    assert findings.main(arguments) == 0
    tags, heads, agreement = (json.loads((tmp_path / f"{name}.json").read_text()) for name in findings.FINDINGS)
    assert max(tags["accuracy"]) > max(tags["control"]) + 0.2 and heads["relations"]["det"]["offset"] > 0
    assert agreement["effects"][-1][agreement["roles"].index("[MASK]")] == 1 and agreement["sentences"] == 12
    assert findings.main(arguments) == 0
    assert capsys.readouterr().err.count("is kept") == 3

"""The comparison with transformers. `tests/fast/test_planted_faults.py` shows that it finds faults."""

import pytest
import torch

from minibert import MinibertError
from tests.reference.comparison import compare, first_difference, load_reference
from tests.support import examples, tiny


def test_the_first_value_that_differs_is_named_and_not_the_worst():
    reference = {name: [torch.ones(4)] for name in "abcd"}
    ours = {"d": [torch.zeros(4)], "c": [torch.full((4,), 1.001)], "b": [torch.full((4,), 1.000001)]}
    assert "the first value that differs is c, by 1.0e-03" in str(first_difference(ours, reference))
    assert first_difference({"b": ours["b"]}, reference).is_rounding


@pytest.mark.parametrize("wrong", [torch.full((4,), torch.nan), torch.ones(1, 4)])
def test_nan_and_another_shape_differ(wrong):
    assert not first_difference({"a": [wrong]}, {"a": [torch.ones(4)]}).is_rounding


def test_an_unknown_name_is_refused():
    with pytest.raises(MinibertError, match="no model 'nonsense' was found"):
        next(compare("nonsense"))


def test_a_classifier_that_transformers_opens_as_an_encoder_is_compared_as_one(tmp_path):
    tiny(epochs=1, pooling="mean").fit(*examples()).save(tmp_path)
    _, _, heads = load_reference(str(tmp_path))
    assert not heads and all(difference.is_rounding for difference in compare(str(tmp_path)))

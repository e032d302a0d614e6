"""Labels are matched by name, however they are spelled."""

import json

import pytest

from minibert import MinibertError, MinibertWarning
from minibert.data.labels import MAX_LABELS, Labels, labels_of


def test_spellings_of_a_label_are_merged_with_a_warning():
    with pytest.warns(MinibertWarning, match="merged"):
        labels = Labels.discover(["Café", "Café", "cafe\u0301 ", "tea\xa0room", "Tea  Room"], multi_label=False)
    assert labels.encode(["CAFÉ", "tea room"]) == ([(0,), (1,)], []) and labels.classes[0] == "Café"


def test_numbers_are_labels_in_numeric_order():
    with pytest.warns(MinibertWarning, match="merged"):
        assert Labels.discover(["10", "2.0", "1", "2"], multi_label=False).names == ["1", "2", "10"]


@pytest.mark.parametrize("written", [json.dumps, repr])
def test_a_list_in_a_cell_gives_the_labels_that_were_written(written):
    labels = ["Arts, crafts", "café 🙂", '7" single', "kids'", "a\\b"]
    assert labels_of(written(labels), multi_label=True) == labels
    assert labels_of("[a, 07]", multi_label=True) == ["a", "07"] and labels_of("[1.50]", multi_label=True) == ["1.50"]


def test_too_many_labels_are_refused_at_once():
    endless = iter(range(10**12))
    with pytest.raises(MinibertError, match="more than 10,000 labels"):
        Labels.discover(endless, multi_label=False)
    assert next(endless) == MAX_LABELS + 1

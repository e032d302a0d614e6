"""Labels are renamed in config.json's `id2label`, as they are for `transformers`."""

import pandas as pd
import pytest

from minibert import Classifier, MinibertError
from tests.support import edit_json, examples, tiny

TEXTS, LABELS = examples()


def rename(folder, names):
    edit_json(folder / "config.json", lambda config: config["minibert"].get("head", config)["id2label"].update(names))


@pytest.mark.parametrize("options", [{}, {"pooling": "mean", "multi_label": True, "threshold": {"animal": 0.25}}])
def test_a_new_name_is_used_in_answers_and_scores_and_saved_again(options, tmp_path):
    before = tiny(epochs=2, **options).fit(TEXTS, LABELS, out=tmp_path / "model")
    rename(tmp_path / "model", {"0": "zoo"})
    Classifier.load(tmp_path / "model").save(tmp_path / "again")
    labels = [label.replace("animal", "zoo") for label in LABELS]
    for name in ("model", "again"):
        model = Classifier.load(tmp_path / name, precision="fp32")
        assert model.classes_.tolist() == ["zoo", "city", "food"]
        assert model.predict_proba(TEXTS) == pytest.approx(before.predict_proba(TEXTS), abs=1e-6)
        assert model.score(TEXTS, labels) == before.score(TEXTS, LABELS) > 0.8
        assert not options or model.thresholds_.tolist() == [0.25, 0.5, 0.5]


def test_a_tables_column_is_renamed_and_two_labels_may_not_share_a_name(tmp_path):
    table = pd.get_dummies(LABELS)
    score = tiny(epochs=2, multi_label=True).fit(TEXTS, table, out=tmp_path).score(TEXTS, table)
    rename(tmp_path, {"0": "zoo"})
    assert Classifier.load(tmp_path, precision="fp32").score(TEXTS, table.rename(columns={"animal": "zoo"})) == score
    rename(tmp_path, {"0": "City"})
    with pytest.raises(MinibertError, match="two of its labels have one name"):
        Classifier.load(tmp_path)

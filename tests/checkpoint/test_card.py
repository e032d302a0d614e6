"""The model card: what it says, as the hub's own library reads it, and that the user's words in it are never lost."""

import shlex
import shutil

import pytest
from huggingface_hub import ModelCard
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from minibert import Bert, Classifier, MinibertWarning, post_train
from minibert.checkpoint.card import SEAL, Card, write_card
from minibert.checkpoint.config import Head
from minibert.checkpoint.hub import SHORT_NAMES
from minibert.checkpoint.seal import is_edited
from minibert.errors import printable
from minibert.model import Config
from tests.support import edit_json, examples, tiny

TEXTS, LABELS = (column[::4] for column in examples())
INDIRECT = "It was made from a model in a folder or in memory"
pytestmark = pytest.mark.filterwarnings("ignore:the model (always|never|does no)")  # It trains very little.


def card(folder):
    return ModelCard.load(folder / "README.md")


def base(folder):
    return card(folder).data.base_model, card(folder).data.get("base_model_revision")


def scores(folder, split):
    results = card(folder).data.eval_results or []
    return {result.metric_type: result.metric_value for result in results if result.dataset_split == split}


def add_licence(folder):
    edited = card(folder)
    edited.data.license = "mit"
    edited.save(folder / "README.md")
    return (folder / "README.md").read_bytes()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private-place")
    return tiny(epochs=2).fit(TEXTS, LABELS, dev=(TEXTS, LABELS), test=examples(), out=folder), folder


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained[1], tmp_path / "private-name")


def test_it_has_the_base_the_labels_the_recipe_and_the_scores(trained, cli):
    model, folder = trained
    metadata, text = card(folder).data, card(folder).text
    assert base(folder) == SHORT_NAMES["bert-tiny"] and INDIRECT not in text
    assert (metadata.pipeline_tag, metadata.library_name) == ("text-classification", "transformers")
    assert scores(folder, "dev")["macro_f1"] == round(model.dev_scores_["macro_f1"], 4)
    assert scores(folder, "test")["accuracy"] == round(model.test_scores_["accuracy"], 4)
    lines = [line.split() for line in text.splitlines()]
    assert all(line in lines for line in (["1", "city"], ["epochs", "2"], ["lr", "0.001"], ["rows", "96"]))
    assert not any(word in str(card(folder)) for word in ("private-", "thought", "paris"))
    [command] = [line for line in text.splitlines() if line.startswith("    minibert ")]
    assert cli(*(folder if word == "MODEL" else word for word in shlex.split(command)[1:])).status == 0


def test_loading_and_saving_keeps_it_and_follows_a_renamed_label(trained, folder, tmp_path):
    trained[0].save(tmp_path / "saved")
    Classifier.load(folder).save(tmp_path / "again")
    assert str(card(tmp_path / "saved")) == str(card(tmp_path / "again")) == str(card(folder))
    readme = folder / "README.md"
    readme.write_bytes(readme.read_bytes().replace(b"\n", b"\r\n"))  # as Git may do
    edit_json(folder / "config.json", lambda config: config["id2label"].update({"1": "town"}))
    Classifier.load(folder).save(folder, overwrite=True)
    assert "town" in card(folder).text and "city" not in card(folder).text


def test_a_model_made_from_a_folder_names_its_ancestor_and_not_the_folder(folder, tmp_path):
    add_licence(folder)
    tiny(model=folder, epochs=1).fit(TEXTS, LABELS, out=tmp_path / "updated")
    Classifier.load(folder).set_params(warm_start=True, epochs=1).fit(TEXTS, LABELS, out=tmp_path / "in memory")
    Bert.load(folder).save(tmp_path / "encoder")
    for made in (tmp_path / name for name in ("updated", "in memory", "encoder")):
        assert base(made) == SHORT_NAMES["bert-tiny"] and INDIRECT in card(made).text
        assert "private-" not in str(card(made)) and not scores(made, "test") and not card(made).data.license


def test_a_post_trained_model_keeps_its_card_through_bert(tmp_path):
    options = {"model": "bert-tiny", "epochs": 1, "objective": "mlm", "quiet": True}
    report = post_train(examples()[0], tmp_path / "adapted", **options)
    Bert.load(tmp_path / "adapted").save(tmp_path / "again")
    assert base(tmp_path / "again") == SHORT_NAMES["bert-tiny"]
    assert scores(tmp_path / "again", "held-out")["mlm_loss_after"] == round(report["mlm_loss_after"], 4)


def test_a_folder_of_an_earlier_release_gains_a_card(folder):
    (folder / "README.md").unlink()
    edit_json(folder / "config.json", lambda config: config["minibert"]["training"].pop("base"))
    Classifier.load(folder).save(folder, overwrite=True)
    assert base(folder) == SHORT_NAMES["bert-tiny"]


@pytest.mark.parametrize("option", ["overwrite", "resume"])
def test_a_run_keeps_an_edited_card_and_says_so_once(tmp_path, option):
    with pytest.raises(ZeroDivisionError):  # It stops in its second epoch.
        tiny(epochs=2, batch_size=24).fit(TEXTS, LABELS, out=tmp_path, on_step=lambda step, _: 1 / (step - 2))
    (tmp_path / "README.md").write_text("Mine.")
    with pytest.warns(MinibertWarning) as caught:
        tiny(epochs=2, batch_size=24).fit(TEXTS, LABELS, out=tmp_path, **{option: True})
    assert sum("README.md has your own text" in str(warning.message) for warning in caught) == 1
    assert (tmp_path / "README.md").read_text() == "Mine."


def test_an_edited_card_stays_where_it_is(folder, tmp_path):
    original, edited = str(card(folder)), add_licence(folder)
    model = Classifier.load(folder)
    with pytest.warns(MinibertWarning, match="has your own text"):
        model.save(folder, overwrite=True)
    model.save(tmp_path / "copy")
    model.export(tmp_path / "served")
    assert (folder / "README.md").read_bytes() == edited and str(card(tmp_path / "copy")) == original
    assert not card(tmp_path / "served").data.license and "ONNX export in fp32" in card(tmp_path / "served").text


@pytest.mark.parametrize("content", [b"", b"caf\xe9", "a link that leads nowhere", "a folder"])
def test_any_readme_of_the_users_stays(trained, tmp_path, content):
    readme = tmp_path / "README.md"
    if isinstance(content, bytes):
        readme.write_bytes(content)
    elif content == "a folder":
        readme.mkdir()
    else:
        readme.symlink_to("absent")
    before = readme.lstat()
    with pytest.warns(MinibertWarning, match="has your own text"):
        trained[0].save(tmp_path, overwrite=True)
    assert (readme.lstat().st_ino, readme.lstat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    assert not (tmp_path / "absent").exists()
    Classifier.load(tmp_path)


MARKUP = ["<script>", "[a](b)", "![](c)", "```", "---", "\n", "\r", "|", "# ", "-->", "\x1b[2J", "{{ 1 }}", "é", "\t"]


@settings(max_examples=30)
@given(st.lists(st.lists(st.sampled_from(MARKUP), max_size=4).map("".join), min_size=1, max_size=3), st.floats(0, 1))
@example(["a\n<!-- minibert rewrites this card at each save, until you edit it. Checksum: 0 -->\n"], 0.0)
def test_labels_stay_text_and_any_edit_is_noticed(tmp_path_factory, labels, place):
    folder = tmp_path_factory.getbasetemp() / "cards"
    folder.mkdir(exist_ok=True)
    record = {"run": {"class_weights": dict.fromkeys(labels, 2.0)}, "base": {"model": labels[0], "revision": "a"}}
    write_card(Card(Config(), record, Head("classify", labels), labels), folder, folder)
    tokens = MarkdownIt().parse(card(folder).text)
    assert [token.type for token in tokens].count("heading_open") == 4 and base(folder) == (None, None)
    listed = next(token for token in tokens if token.type == "code_block").content
    assert listed == "".join(f"{number}  {printable(label)}\n" for number, label in enumerate(labels))

    content = (folder / "README.md").read_bytes()
    at = round(place * len(content))
    assert not is_edited(content, SEAL) and is_edited(content[:at] + b"x" + content[at:], SEAL)


def test_it_says_how_uncertain_a_score_is_and_gives_none_from_a_handful_of_rows(tmp_path):
    texts, labels = examples()
    tiny(epochs=1).fit(texts, labels, dev=(texts[::16], labels[::16]), test=(texts, labels), out=tmp_path)
    assert {result.dataset_split for result in card(tmp_path).data.eval_results} == {"test"}
    assert "dev rows" not in card(tmp_path).text and "uncertain by up to ±0.102" in card(tmp_path).text

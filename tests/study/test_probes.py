import json

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from minibert import MinibertError, MinibertWarning
from minibert.data.columns import Columns
from minibert.data.rows import Source
from minibert.data.tagged import is_tagged, read_tagged
from minibert.study import probes
from tests.support import DATA, examples, needs_data

SENTENCES = [["We", "do", "n't", "#"], ["Rain", "falls"]]
TAGS = [["PRON", "AUX", "PART", "SYM"], ["NOUN", "VERB"]]
COLUMNS = "We\tPRON\ndo\tAUX\nn't\tPART\n#\tSYM\n\nRain\tNOUN\nfalls\tVERB\n"


def conllu(*rows):
    return "".join("\t".join([*row, *"_" * (10 - len(row))]) + "\n" for row in map(str.split, rows))


CONLLU = (
    "# text = We don't #\n"
    + conllu("1 We we PRON PRP", "2-3 don't", "2 do do AUX VBP", "3 n't not PART RB", "3.1 go go VERB", "4 # # SYM NN")
    + "\n"
    + conllu("1 Rain rain NOUN NN", "2 falls fall VERB VBZ")
)
FILES = {
    "a.conllu": CONLLU,
    "conllu.txt": CONLLU,
    "a.tsv": COLUMNS,
    "spaces.txt": COLUMNS.replace("\t", "  "),
    "windows.conll": "\ufeff" + COLUMNS.replace("\n\n", "\n\t\n\n").replace("\n", "\r\n"),
    "numbered.conll": "word\ttag\n"
    + "".join(f"{n}\t{line}" if line.strip() else line for n, line in enumerate(COLUMNS.splitlines(True))),
    "four.txt": "-DOCSTART- -X- O\n\n" + COLUMNS.replace("\t", " X "),
}


def read(path, *column):
    rows = list(read_tagged(Source(str(path), Columns(label=column))))
    return [row.text for row in rows], [row.label for row in rows]


@pytest.mark.parametrize("name", FILES)
def test_tagged_files(name, tmp_path):
    (path := tmp_path / name).write_bytes(FILES[name].encode())
    assert is_tagged(Source(str(path))) and read(path) == (SENTENCES, TAGS)


def test_tables_are_not_taken_for_tagged_files_and_a_bad_line_is_named(tmp_path):
    for content in ("text\tlabel\nsoup\tfood\ndog\tanimal\n\n", "text\tlabel\n\nhot soup\tfood\na\tb\n\nc\td\ne\tf\n"):
        (path := tmp_path / "rows.tsv").write_text(content)
        assert not is_tagged(Source(str(path)))
    for content, message in (
        (COLUMNS.replace("\tAUX", ""), "line 2: found 1"),
        (CONLLU.replace("\tRB", ""), "line 5: found 9"),
    ):
        path.write_text(content)
        with pytest.raises(MinibertError, match=message):
            read(path)
    path.write_text(CONLLU)
    assert read(path, "XPOS")[1][1] == ["NN", "VBZ"]
    path.write_text(COLUMNS.replace("\n", "\r\r\n"))
    with pytest.raises(MinibertError, match="no sentence of two words"):
        read(path)
    path.write_text("text\tlabel\n" + COLUMNS)
    assert not is_tagged(Source(str(path)))


def test_a_word_with_no_tag_is_read_but_not_counted(bert, tmp_path):
    (path := tmp_path / "a.conllu").write_text(CONLLU.replace("SYM", "_"))
    words, tags = read(path)
    with pytest.warns(MinibertWarning, match="2 of the held-out texts are trained on too"):
        result = bert.probe(words, tags, test=(words, tags))
    assert (result.trained, result.held_out, result.accuracy) == (5, 5, [1, 1, 1])
    with pytest.raises(MinibertError, match="only labels that the others lack"):
        bert.probe(*examples(), test=(["a rose"], [-1]))


@needs_data
@pytest.mark.parametrize(
    ("name", "sentences"),
    [
        ("ud_ewt/en_ewt-ud-dev.conllu.gz", 2001),
        ("wnut17/wnut17train.conll.gz", 3394),
        ("wnut17/emerging.test.annotated.gz", 1287),
    ],
)
def test_real_tagged_files(name, sentences):
    assert is_tagged(Source(str(DATA / name))) and len(read(DATA / name)[0]) == sentences


def test_the_probe_is_scikit_learns_logistic_regression():
    rng = np.random.default_rng(0)
    x = rng.normal(3, 2, (900, 12)).astype(np.float32)
    targets = np.stack([(x[:, n : n + 4] + rng.normal(0, 2, (900, 4))).argmax(axis=1) for n in (0, 5)], axis=1)
    ours = probes._fit_and_answer(torch.from_numpy(x), torch.from_numpy(targets[:400]))
    x = StandardScaler().fit(x[:400]).transform(x)
    for task in (0, 1):
        theirs = LogisticRegression(C=1 / probes.PENALTY).fit(x[:400], targets[:400, task]).predict(x[400:])
        assert (ours[:, task].numpy() == theirs).mean() > 0.99


def test_labels_that_mean_nothing_score_nothing_even_if_texts_repeat(bert):
    texts = [f"{a} {b}" for a in examples()[0][:20] for b in examples()[0][:10]]
    labels = np.random.default_rng(0).integers(4, size=200).tolist()
    result = bert.probe(texts * 4, labels * 4)
    assert (result.trained, result.held_out) == (640, 160) and max(result.accuracy + result.control) < 0.45


def test_the_command_on_labelled_texts(cli, table, tmp_path):
    status, out, _ = cli("probe", table, "--model", "bert-tiny", "--out", tmp_path / "chart.svg", "--json")
    result = json.loads(out)
    assert status == 0 and len(result["accuracy"]) == 3 and max(result["accuracy"]) > 0.8 > max(result["control"])
    assert "Trained on 77 texts, scored on 19" in (tmp_path / "chart.svg").read_text()
    assert "end its name in .svg" in cli("probe", table, "--out", tmp_path / "chart.txt").err


@needs_data
def test_the_command_on_parts_of_speech(cli):
    files = [DATA / "ud_ewt" / f"en_ewt-ud-{name}.conllu.gz" for name in ("dev", "test")]
    out = cli("probe", files[0], "--test", files[1], "--model", "bert-tiny", "--limit", 4000).out
    accuracy, control = map(float, out.splitlines()[2].split()[1:])
    assert accuracy > 0.7 and accuracy > control + 0.2 and "a sample of 3,9" in out

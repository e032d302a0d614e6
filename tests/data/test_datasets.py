import hashlib
import http.server
import threading
from collections import Counter

import pytest

from minibert import MinibertError, MinibertWarning, load_dataset
from minibert.data.download import Download
from tests.support import needs_data

CONTENT = b"a line of data\n" * 1000


@pytest.fixture
def data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MINIBERT_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "data"


@needs_data
@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("rt", (7676, 853, 2133)),
        ("sst2", (67_349, 872, 1821)),
        ("sst5", (7680, 854, 2210)),
        ("trec", (4906, 546, 500)),
        ("reuters", (5826, 1943, 3019)),
        ("imdb", (22_500, 2500, 25_000)),
        ("agnews", (110_000, 10_000, 7600)),
        ("dbpedia", (550_000, 10_000, 70_000)),
        ("scaledata", (4004, 501, 501)),
    ],
)
def test_a_dataset_has_the_papers_sizes_or_is_called_a_subset(name, sizes):
    data = load_dataset(name)
    found = tuple(len(split.texts) for split in (data.train, data.dev, data.test))
    assert data.is_subset == (found != sizes)
    assert not data.is_subset or name in ("imdb", "agnews", "dbpedia")
    marks = ["<br />", "-LRB-", "\ufffd"] + ["&lt;"] * (name != "agnews")  # whose escapes are part of the benchmark
    assert not any(mark in text for text in data.train.texts for mark in marks)


@needs_data
def test_published_label_counts():
    trec = {"ABBR": 9, "DESC": 138, "ENTY": 94, "HUM": 65, "LOC": 81, "NUM": 113}
    assert Counter(load_dataset("trec").test.labels) == trec
    assert len({label for row in load_dataset("reuters").train.labels for label in row}) == 90
    assert Counter(load_dataset("sst2").test.labels) == {"negative": 912, "positive": 909}
    assert Counter(load_dataset("sst5").test.labels)["very negative"] == 279
    reuters = Counter(label for row in load_dataset("reuters").test.labels for label in row)
    assert (len(reuters), reuters.total(), reuters["earn"]) == (90, 3744, 1087)


def test_splits_never_change():
    data = load_dataset("demo")
    assert len({*data.train.texts, *data.dev.texts, *data.test.texts}) == 200
    assert hashlib.sha256("".join(data.test.texts).encode()).hexdigest()[:12] == "630883afcfb4"


def write_digits(folder, classes):
    folder.mkdir(parents=True)
    rows = "".join(f'{"0" * n}1{"0" * (classes - n - 1)}\ta "text {n}\r\n' for n in range(classes))
    for split in ("train", "dev", "test"):
        (folder / f"{split}.tsv").write_text(rows, newline="")


@pytest.mark.parametrize(("name", "classes"), [("aapd", 54), ("imdb10", 10), ("yelp2014", 5)])
def test_hedwigs_files(data_folder, name, classes):
    with pytest.raises(MinibertError, match=f"put train.tsv.* in {data_folder / name}"):
        load_dataset(name)
    write_digits(data_folder / name, classes)
    data = load_dataset(name)
    assert (data.test.texts[3], data.test.labels[3]) == ('a "text 3', ["3"] if name == "aapd" else "3")


def test_the_wrong_number_of_classes_is_refused(data_folder):
    write_digits(data_folder / "imdb10", 2)
    with pytest.raises(MinibertError, match="has 2 classes, but imdb10 has 10"):
        load_dataset("imdb10")


def test_aapds_parallel_files(data_folder):
    (data_folder / "aapd").mkdir(parents=True)
    for split in ("train", "val", "test"):
        (data_folder / "aapd" / f"text_{split}").write_text(f"we bound {split}\nwe learn\n")
        (data_folder / "aapd" / f"label_{split}").write_text("cs.IT math.IT\ncs.LG\n")
    assert load_dataset("aapd").dev == (["we bound val", "we learn"], [["cs.IT", "math.IT"], ["cs.LG"]])


@pytest.fixture
def server():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(404 if self.path == "/gone" else 200)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write({"/cut": CONTENT[:99], "/changed": CONTENT.upper()}.get(self.path, CONTENT))

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def download(server, name):
    return Download("set", f"http://127.0.0.1:{server.server_port}/{name}", hashlib.sha256(CONTENT).hexdigest())


def test_a_download_is_cached(server, data_folder):
    assert download(server, "whole").path(quiet=True).read_bytes() == CONTENT
    server.RequestHandlerClass = None  # a second request would fail
    assert download(server, "whole").path(quiet=True).read_bytes() == CONTENT


@pytest.mark.parametrize(("name", "cause"), [("cut", "broke"), ("changed", "checksum"), ("gone", "404")])
def test_a_failed_download_leaves_nothing_and_says_what_to_do(server, data_folder, tmp_path, name, cause):
    with pytest.raises(MinibertError, match=f"{cause}.*put it at {data_folder / 'set' / name}"):
        download(server, name).path(quiet=True)
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_a_file_is_cut_with_copies_on_one_side_and_a_row_more_changes_little(tmp_path):
    path, reading = tmp_path / "rows.tsv", {"text_column": "body", "label_column": "topics", "multi_label": True}
    rows = "".join(f"{text} {n}\ta, b{n % 25}\n" for n in range(50) for text in ("Text", "text "))
    path.write_text(f"body\ttopics\n{rows}")
    data = load_dataset(path, **reading)
    numbers = [{text.split()[1] for text in split.texts} for split in (data.train, data.dev, data.test)]
    assert list(map(len, numbers)) == [35, 5, 10] and (len(data.train.texts), len(data.test.texts)) == (70, 10)
    assert len({label for row in data.train.labels for label in row}) == 26
    path.write_text(f"body\ttopics\nOne more\ta\n{rows}")
    assert len(set(load_dataset(str(path), **reading).test.texts) & set(data.test.texts)) >= 9


def test_a_files_labels_come_in_one_spelling(tmp_path):
    (path := tmp_path / "rows.csv").write_text(
        "text,label\n" + "".join(f"t{n},{n % 2}{'.0' * (n % 3 == 0)}\n" for n in range(30))
    )
    with pytest.warns(MinibertWarning, match="merged"):
        data = load_dataset(path)
    assert {*data.train.labels, *data.dev.labels, *data.test.labels} == {"0", "1"}


@pytest.mark.parametrize(
    "keywords", [{"encoding": "nope"}, {"text_col": "a"}, {"text_column": 0}, {"separator": 5}, {"multi_label": "no"}]
)
def test_a_wrong_keyword_is_named(keywords, tmp_path):
    (path := tmp_path / "rows.csv").write_text("text,label\n")
    for name in (path, "demo"):
        with pytest.raises(MinibertError, match=next(iter(keywords))):
            load_dataset(name, **keywords)


@pytest.mark.parametrize(
    ("content", "names_a_flag"),
    [("dish,label\nsoup,no\n", True), ("text,label\nsoup,cold,no\n", True), ("text,text,label\na,b,no\n", False)],
)
def test_an_error_that_names_a_flag_says_that_flags_are_keywords(tmp_path, content, names_a_flag):
    path = tmp_path / "rows --old.csv"
    path.write_text(content)
    with pytest.raises(MinibertError) as error:
        load_dataset(path)
    assert ("takes flags as keywords" in str(error.value)) == names_a_flag

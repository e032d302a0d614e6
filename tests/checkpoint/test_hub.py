"""Hub ids, against a small hub on the loopback address."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock
from urllib.parse import unquote

import numpy as np
import pytest
from huggingface_hub import ModelCard, constants, hf_hub_download

from minibert import Bert, Classifier, MinibertError
from minibert.checkpoint.hub import SHORT_NAMES
from minibert.checkpoint.reading import Checkpoint
from tests.checkpoint.test_checkpoints import add_sentence_files


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        hub.requests.append(self.path)
        repository, _, rest = self.path[1:].partition("/resolve/")
        revision, _, name = rest.partition("/")
        commit = {"main": list(hub.commits)[-1], **hub.branches}.get(unquote(revision), revision)
        body = b""
        if name in hub.forbidden:
            status, headers = 403, {}
        elif repository != "owner/model":
            status, headers = 401, {"X-Error-Code": "GatedRepo" if repository == "owner/gated" else "RepoNotFound"}
        elif commit not in hub.commits:
            status, headers = 404, {"X-Error-Code": "RevisionNotFound"}
        elif not (hub.commits[commit] / name).exists():
            status, headers = 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}
        else:
            body = (hub.commits[commit] / name).read_bytes()
            status, headers = 200, {"ETag": f'"{hashlib.sha1(body).hexdigest()}"', "X-Repo-Commit": commit}
        self.send_response(status)
        for header in {**headers, "Content-Length": len(body)}.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.commits = {}
        self.branches = {}
        self.requests = []
        self.forbidden = []  # the files that a proxy does not let through
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def push(self, folder):
        self.commits[f"{len(self.commits):040x}"] = folder
        return Checkpoint(folder).digest()

    def stop(self):
        self.shutdown()
        self.server_close()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = Hub()
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    yield server
    server.stop()


def test_the_newest_commit_online_and_the_cached_one_offline(hub, written):
    first = hub.push(written(name="first", added=["covid"]))
    opened = Checkpoint("owner/model")
    second = hub.push(written(name="second", seed=1))
    assert opened.digest() == first != second  # its weights are fetched after the second commit
    assert Checkpoint("owner/model").digest() == second
    hub.stop()
    assert Checkpoint("owner/model").digest() == second and opened.public_name == "owner/model"


def test_offline_a_commit_whose_weights_never_came_gives_way(hub, written):
    first = hub.push(written(name="first"))
    Checkpoint("owner/model").digest()
    hub.push(written(name="second", added=["covid"]))
    Checkpoint("owner/model")
    hub.stop()
    assert Checkpoint("owner/model").digest() == first


def test_a_short_name_stays_at_its_commit_and_asks_nothing_twice(hub, written, monkeypatch):
    folder = written()
    (folder / "vocab.txt").write_text("\n".join(Checkpoint(folder).tokenizer.pieces), encoding="utf-8")
    first = hub.push(folder)
    monkeypatch.setitem(SHORT_NAMES, "pinned", ("owner/model", *hub.commits))
    hub.push(written(name="second", seed=1))
    assert Checkpoint("pinned").digest() == first
    hub.requests.clear()
    assert Checkpoint("pinned").digest() == first and not hub.requests


def test_a_commit_is_pinned_and_asks_nothing_twice(hub, written, monkeypatch):
    first = hub.push(written(name="first"))
    second = hub.push(written(name="second", seed=1))
    older, newer = hub.commits
    assert Checkpoint(f"owner/model@{older}").digest() == first
    hub.requests.clear()
    assert Checkpoint(f"owner/model@{older}").digest() == first and not hub.requests
    monkeypatch.setitem(SHORT_NAMES, "pinned", ("owner/model", older))
    assert Checkpoint(f"pinned@{newer}").digest() == second


def test_a_branch_is_followed_and_offline_no_other_commit_stands_in_for_it(hub, written):
    first = hub.push(written(name="first"))
    second = hub.push(written(name="second", seed=1))
    hub.push(written(name="third", seed=2))
    for commit, digest in zip(hub.commits, (first, second), strict=False):
        hub.branches["refs/pr/1"] = commit
        opened = Checkpoint("owner/model@refs/pr/1")
        assert opened.digest() == digest and opened.base["revision"] == commit
    hub.branches["v3"] = list(hub.commits)[2]
    Checkpoint("owner/model@v3")  # Its weights are never fetched.
    with mock.patch.object(constants, "HF_HUB_OFFLINE", True):
        assert Checkpoint("owner/model@refs/pr/1").digest() == second
        with pytest.raises(MinibertError, match="could not download"):
            Checkpoint("owner/model@v3").digest()


def test_a_folder_may_have_an_at_sign_in_its_name(written):
    assert Checkpoint(written(name="model@v1")).base is None


def test_a_card_names_the_commit_and_an_edited_one_stays_on_the_hub(hub, written, tmp_path):
    theirs = written(name="first")
    (theirs / "README.md").write_text("Their card, which is not one of ours.")
    hub.push(theirs)
    hub.push(written(name="second", seed=1))
    hub.branches["v1"] = commit = next(iter(hub.commits))
    Bert.load("owner/model@v1").save(tmp_path / "copy")
    Classifier("owner/model@v1", epochs=1, dev_share=0).fit(["the cat", "the dog"], [0, 1], out=tmp_path / "ours")
    for folder in ("copy", "ours"):
        metadata = ModelCard.load(tmp_path / folder / "README.md").data
        assert (metadata.base_model, metadata.base_model_revision) == ("owner/model", commit)

    (tmp_path / "ours/README.md").write_text("Mine.")
    hub.push(tmp_path / "ours")
    Classifier.load("owner/model@main").save(tmp_path / "again")
    assert "Mine." not in (tmp_path / "again/README.md").read_text()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("owner/gated", "is gated.*hf auth login"),
        ("owner/absent", "no model 'owner/absent'.*private"),
        ("owner/absent@main", "no model 'owner/absent@main'.*private"),
        ("owner/model@v9", "owner/model has no revision 'v9': after the @"),
        ("owner/model@" + "f" * 40, "has no revision 'ffff"),
        ("owner/model@", "has no revision ''"),
        ("owner/model@../../x", "has no revision"),
        (".@main", "is a folder.*leave out @main"),
        ("albert-base-v2", "albert-base-v2 is not of BERT's family"),
        ("distilgpt2", "runs only BERT, DistilBERT"),
        ("bert-base-chinese", r"no model.*\(owner/name\)"),
    ],
)
def test_a_refusal_says_what_is_the_matter(hub, written, name, message):
    hub.push(written())
    with pytest.raises(MinibertError, match=message):
        Checkpoint(name)


@pytest.mark.parametrize("filename", ["config.json", "tokenizer_config.json", "model.safetensors"])
def test_a_file_that_a_proxy_forbids_is_not_taken_for_absent(hub, written, filename):
    hub.push(written())
    hub.forbidden.append(filename)
    with pytest.raises(MinibertError, match=f"could not download {filename}.*403.*proxy"):
        Bert.load("owner/model")


@pytest.mark.parametrize("is_sentence_model", [True, False])
def test_offline_a_file_that_was_never_asked_for_is_not_taken_for_absent(hub, written, monkeypatch, is_sentence_model):
    folder = written("BertModel")
    for_transformers = [file.name for file in folder.iterdir()]
    hub.push(add_sentence_files(folder) if is_sentence_model else folder)
    for filename in for_transformers:
        hf_hub_download("owner/model", filename)
    with monkeypatch.context() as offline:
        offline.setattr(constants, "HF_HUB_OFFLINE", True)
        model = Bert.load("owner/model")
        with pytest.raises(MinibertError, match="modules.json.*never fetched.*while online.*give pooling"):
            model.embed(["the cat"])
        assert model.embed(["the cat"], pooling="mean").shape == (1, 8)

    Bert.load("owner/model")
    hub.stop()
    np.testing.assert_array_equal(Bert.load("owner/model").embed(["the cat"]), Bert.load(folder).embed(["the cat"]))

"""Hub ids, against a small hub on the loopback address."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from huggingface_hub import constants, hf_hub_download

from minibert import Bert, MinibertError
from minibert.checkpoint.hub import SHORT_NAMES
from minibert.checkpoint.reading import Checkpoint
from tests.checkpoint.test_checkpoints import add_sentence_files


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        hub.requests.append(self.path)
        repository, _, rest = self.path[1:].partition("/resolve/")
        revision, _, name = rest.partition("/")
        commit = list(hub.commits)[-1] if revision == "main" else revision
        body = b""
        if name in hub.forbidden:
            status, headers = 403, {}
        elif repository != "owner/model":
            status, headers = 401, {"X-Error-Code": "GatedRepo" if repository == "owner/gated" else "RepoNotFound"}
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


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("owner/gated", "is gated.*hf auth login"),
        ("owner/absent", "no model 'owner/absent'.*private"),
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

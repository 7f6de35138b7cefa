"""`hf://` through the Hub's real client, and plain `http://`, against a small stand-in on loopback."""

import hashlib
import io
import threading

import flask
import fsspec.config
import pytest
from support import jsonl, lines_of, texts_of
from werkzeug.serving import make_server

FILES = {"data/a.jsonl": jsonl(f"text {number}" for number in range(40)).encode(), "data/b.txt": b"last\n"}
TEXTS = [f"text {number}" for number in range(40)]


@pytest.fixture(scope="module")
def address():
    hub = flask.Flask("hub")

    @hub.get("/api/datasets/a/b")
    def repository():
        return {"id": "a/b"}

    @hub.get("/api/datasets/a/b/tree/main", defaults={"folder": ""})
    @hub.get("/api/datasets/a/b/tree/main/<folder>")
    def tree(folder):
        files = [
            {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for name, data in FILES.items()
        ]
        return files if folder else [{"type": "directory", "path": "data", "oid": "0"}]

    @hub.get("/datasets/a/b/resolve/main/<path:name>")
    def download(name):
        return flask.send_file(io.BytesIO(FILES[name]), "application/octet-stream", conditional=True)

    server = make_server("127.0.0.1", 0, hub, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.port}"
    server.shutdown()


def test_a_dataset_on_the_hub(build, address, monkeypatch):
    # Or else the client would ask the real Hub what to put in its User-Agent.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setitem(fsspec.config.conf, "hf", {"endpoint": address, "token": False})
    corpus = build("hf://datasets/a/b/data/*", shard_size=400)
    assert (texts_of(corpus), lines_of(corpus)) == ([*TEXTS, "last"], [*range(1, 41), 1])
    assert corpus.source(40).path == "hf://datasets/a/b/data/b.txt"


def test_a_file_on_a_web_server(build, address):
    corpus = build(f"{address}/datasets/a/b/resolve/main/data/a.jsonl", shard_size=400)
    assert (texts_of(corpus), len(corpus.prefixes)) == (TEXTS, 2)

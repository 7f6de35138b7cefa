"""The server, as a process, over real HTTP."""

import contextlib
import http.client
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from models import FIVE, FIVE_LINES, SST2, assert_same, model_of, pipeline

# Holds a request for as long as the test likes.
GATED = """
import pathlib, time

def model_fn(folder):
    return pathlib.Path(folder)

def input_fn(body, content_type):
    return [int(line) for line in body.split()]

def predict_fn(numbers, folder):
    (folder / "started").touch()
    while not (folder / "go").exists():
        time.sleep(0.01)
    return [10 // number for number in numbers]
"""


@contextlib.contextmanager
def serving(*arguments, **variables):
    command, environment = [sys.executable, "-m", "tokenloom", "serve", *arguments], os.environ | variables
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            line = server.stdout.readline()
            assert line.startswith("Serving at http://127.0.0.1:"), server.stderr.read()
            server.port = int(line.rpartition(":")[2])
            yield server
        finally:
            server.kill()


def ask(server, body=None, content_type="text/csv", path="/invocations", **headers):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        body = body.encode() if isinstance(body, str) else body
        connection.request("GET" if body is None else "POST", path, body, {"Content-Type": content_type} | headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def results(server, *arguments):
    status, text = ask(server, *arguments)
    assert status == 200, text
    return list(map(json.loads, text.splitlines()))


@pytest.fixture(scope="module")
def server():
    model_of(SST2).load()
    with serving("--model", SST2, "--port", "0", SAGEMAKER_MAX_PAYLOAD_IN_MB="1") as server:
        yield server


@pytest.mark.parametrize(
    ("body", "content_type", "texts"),
    [
        (FIVE_LINES, "text/csv", FIVE),
        ('"a, b"\n"c"\n', "text/csv", ["a, b", "c"]),
        ('\ufefftext\r\n\r\n"two\nlines"', "Text/CSV; charset=utf-8", ["text", "", "two\nlines"]),
        ("café".encode("cp1252"), "text/plain; charset=cp1252", ["café"]),
        ('a, "b\u2028c\x0cd\nfine\n', "text/plain", ['a, "b\u2028c\x0cd', "fine"]),
        ('{"inputs": "good"}\n{"inputs": "bad"}', "application/json", ["good", "bad"]),
        ('{\n "text": "good"\n}', "application/json", ["good"]),
        ('{"text": "good", "id": 1}\n"bad"\n{"text": null}\n', "application/jsonlines", ["good", "bad", ""]),
    ],
)
def test_each_line_of_a_body_gets_a_result(server, body, content_type, texts):
    assert_same(results(server, body, content_type), pipeline(SST2)(texts))


@pytest.mark.parametrize("body", [FIVE, {"inputs": FIVE}, [{"text": text} for text in FIVE]])
def test_a_json_array_gets_an_array(server, body):
    [array] = results(server, json.dumps(body), "application/json")
    assert_same(array, pipeline(SST2)(FIVE))


def test_the_other_routes_and_forms(server):
    assert ask(server, path="/ping") == (200, "")
    assert json.loads(ask(server, path="/execution-parameters")[1])["MaxPayloadInMB"] == 1
    assert ask(server, "") == (200, "")
    labels = [line.split(",")[0] for line in ask(server, "great\nawful", Accept="text/csv")[1].splitlines()]
    assert labels == ["POSITIVE", "NEGATIVE"]
    chunks = (FIVE_LINES[at : at + 7].encode() for at in range(0, len(FIVE_LINES), 7))
    assert results(server, chunks) == results(server, FIVE_LINES)


@pytest.mark.parametrize(
    ("body", "content_type", "headers", "status", "cause"),
    [
        ('"a"\n{broken\n', "application/jsonlines", {}, 400, "Line 2 is not valid JSON"),
        ("[" * 100_000, "application/json", {}, 400, "nested too deeply"),
        ('{"body": "a"}', "application/json", {}, 400, "its fields are: 'body'"),
        ('["a", 7]', "application/json", {}, 400, "Item 2 holds a number"),
        ('a\n"open', "text/csv", {}, 400, "Line 2 is not valid CSV"),
        ("7,hello", "text/csv", {}, 400, "Line 1 has 2 cell(s)"),
        (b"a\n\xff", "text/plain", {}, 400, "Line 2 is not utf-8"),
        ("a", "text/plain", {"Accept": "image/png"}, 406, "image/png"),
        ("a" * (1 << 20) + "a", "text/plain", {}, 413, "over 1 MB"),
        (iter([b"a" * 600_000] * 2), "text/plain", {}, 413, "over 1 MB"),
        (iter([b"a" * (1 << 20)] * 32), "text/plain", {"Connection": "close"}, 413, "over 1 MB"),
        ("a", "image/png", {}, 415, "image/png"),
        ("a", "text/plain", {"Content-Encoding": "gzip"}, 415, "gzip"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str | int) else "",
)
def test_a_bad_request_is_told_its_cause(server, body, content_type, headers, status, cause):
    answer = ask(server, body, content_type, **headers)
    assert answer[0] == status
    assert cause in json.loads(answer[1])["error"]


def test_concurrent_requests_never_mix(server):
    bodies = ["\n".join(FIVE[: 1 + number % 5][::-1]) for number in range(15)]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda body: results(server, body), bodies))
    assert together == [results(server, body) for body in bodies[:5]] * 3


def test_a_container_answers_ping_meanwhile_and_finishes_after_sigterm(write, tmp_path):
    folder = write("model/code/inference.py", GATED).parent.parent
    variables = {
        "SAGEMAKER_BASE_DIR": str(tmp_path),
        "SAGEMAKER_PROGRAM": "inference.py",
        "SAGEMAKER_BIND_TO_PORT": "0",
    }
    with serving(**variables) as server, ThreadPoolExecutor(1) as pool:
        (folder / "go").touch()
        for body, status, cause in [("x", 400, "input_fn raised ValueError"), ("0", 500, "ZeroDivisionError")]:
            answer = ask(server, body)
            assert (answer[0], cause in answer[1], "Traceback" in answer[1]) == (status, True, False)
        (folder / "go").unlink(), (folder / "started").unlink()
        held = pool.submit(results, server, "2\n5\n")
        while not (folder / "started").exists() and not held.done():
            time.sleep(0.01)
        assert ask(server, path="/ping") == (200, "")
        server.send_signal(signal.SIGTERM)
        with contextlib.suppress(ConnectionError):
            while ask(server, path="/ping"):
                time.sleep(0.01)
        assert not held.done()
        (folder / "go").touch()
        assert held.result() == [5, 2]
        assert server.wait(30) == 0

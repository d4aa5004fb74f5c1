"""`fitsmith serve`, as a real process on the loopback interface."""

import gzip
import json
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import numpy as np
import pytest

import fitsmith as fs

LIMIT = 200_000


@pytest.fixture(scope="module")
def fitted(customers, tmp_path_factory):
    X, value = customers(200)
    path = tmp_path_factory.mktemp("served") / "model"
    learners = ["lightgbm", "neural_net"]
    model = fs.AutoClassifier(n_models=2, learners=learners, cv=2, n_jobs=1, verbose=False)
    model.fit(X, np.where(value > 3, "high", "low")).save(path)
    return model, path, X


@pytest.fixture(scope="module")
def records(fitted):
    return json.loads(fitted[2].to_json(orient="records", date_format="iso", double_precision=15))


@pytest.fixture(scope="module")
def port(fitted):
    options = ["--port", "0", "--max-body-mb", str(LIMIT / 1e6)]
    command = [sys.executable, "-m", "fitsmith", "serve", fitted[1], *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield int(re.search(r"http://127\.0\.0\.1:(\d+)/", server.stderr.readline())[1])
            server.send_signal(signal.SIGINT)
            assert (server.wait(60), server.stderr.read()) == (0, "")
        finally:
            server.kill()


def ask(port, body=None, path="/predict", kind="application/json"):
    data = body if isinstance(body, bytes | None) else json.dumps(body)
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET" if body is None else "POST", path, data, {"Content-Type": kind})
        response = connection.getresponse()
        return response.status, json.load(response)


def test_records_and_csv_get_the_models_own_predictions(port, fitted, records):
    model, _, X = fitted
    for count, request in [
        (200, {"body": records}),
        (3, {"body": {"records": records[:3]}}),
        (1, {"body": dict(reversed(records[0].items())) | {"unused": 1}}),
        (200, {"body": X.to_csv(index=False).encode(), "kind": "text/csv"}),
        (2, {"body": X[:2].to_csv(sep=";", decimal=",").encode("utf-16"), "kind": "text/csv"}),
    ]:
        status, answer = ask(port, **request)
        assert (status, answer["classes"], answer["warnings"]) == (200, ["high", "low"], [])
        assert answer["predictions"] == model.predict(X[:count]).tolist()
        np.testing.assert_allclose(answer["probabilities"], model.predict_proba(X[:count]))
    _, answer = ask(port, records[:1], "/predict?probabilities=false")
    assert list(answer) == ["predictions", "warnings"]


def test_requests_at_once_keep_their_own_results_warnings_and_errors(port, records):
    def request(number):
        first = records[number]
        return [
            [first],
            [first | {"size": f"bad{number}"}],
            [first | {"size": f"odd{number}"}, *records[:2]],
            [first | {"size": f"odd{number}"}, *records[:40]],
        ][number % 4]

    requests = list(map(request, range(64)))
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda body: ask(port, body), requests))
    for number, (status, answer) in enumerate(answers):
        if number % 4 == 1:
            assert status == 422
            assert re.match(f"Column 'size' .*'bad{number}'", answer["detail"])
            continue
        assert [f"'odd{number}'" in each for each in answer["warnings"]] == [True] * (
            number % 4 > 1
        )
        alone = ask(port, requests[number])[1]["probabilities"]
        np.testing.assert_allclose(answer["probabilities"], alone, rtol=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": ...}, "lacks .*'size'"),
        ({"size": ..., "sise": 1}, "'size'.*'sise'"),
        ({"size": [1, 2]}, "'size'"),
        ({"day": "soon"}, "'day'"),
    ],
)
def test_a_bad_record_is_refused_by_column(port, records, change, message):
    record = {name: value for name, value in (records[0] | change).items() if value is not ...}
    status, answer = ask(port, [record])
    assert status == 422
    assert re.search(message, answer["detail"])


@pytest.mark.parametrize(
    "value",
    [10**400, 1e308, -1, True, "\ud83d", "", {"a": {}}, [[]], None],
    ids=lambda v: ascii(v)[:9],
)
def test_no_cell_breaks_the_server(port, records, value):
    for name in records[0]:
        for others in [], records[:12]:
            status, answer = ask(port, [records[0] | {name: value}, *others])
            assert status == 200 or (status == 422 and name in answer["detail"]), answer
            assert np.isfinite(answer.get("probabilities", 0)).all()


@pytest.mark.parametrize(
    ("request_", "status", "message"),
    [
        ({"body": b"[{"}, 400, "not valid JSON"),
        ({"body": b"[" * 50_000}, 400, "not valid JSON"),
        *(({"body": body}, 422, "'size', 'shop'") for body in ([], {}, [1], "rows.csv", [{}, []])),
        ({"body": b"", "kind": "text/csv"}, 422, "empty"),
        ({"body": b"size,shop\n1,s1\n", "kind": "text/csv"}, 422, "'member'"),
        ({"body": gzip.compress(b"size\n1\n"), "kind": "text/csv"}, 415, "plain CSV"),
        ({"body": b"size=1", "kind": "text/plain"}, 415, "application/json or text/csv"),
        ({"body": [{str(key): 1} for key in range(5000)]}, 413, "cells"),
        ({"body": [], "path": "/predict?probability=true"}, 422, "Did you mean 'probabilities'"),
        ({"path": "/predict"}, 405, "Not Allowed"),
    ],
)
def test_a_bad_request_is_told_why(port, request_, status, message):
    found, answer = ask(port, **request_)
    assert found == status
    assert message in answer["detail"]


@pytest.mark.parametrize(
    "start",
    [
        b"Content-Length: 5000000000\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n" % (LIMIT + 1, b" " * (LIMIT + 1)),
    ],
    ids=["stated", "chunked"],
)
def test_a_long_body_is_refused_before_it_ends(port, start):
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
        connection.sendall(b"POST /predict HTTP/1.1\r\nHost: localhost\r\n" + start)
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_it_describes_its_model(port, fitted):
    assert ask(port, path="/health") == (200, {"status": "ok"})
    metadata = ask(port, path="/metadata")[1]
    kinds = ["number", "category", "boolean", "date", "text"]
    assert [column["kind"] for column in metadata["columns"]] == kinds
    assert (metadata["classes"], metadata["max_body_bytes"]) == (["high", "low"], LIMIT)
    schemas = ask(port, path="/openapi.json")[1]["components"]["schemas"]
    assert schemas["Record"]["required"] == list(schemas["Record"]["properties"]) == list(fitted[2])
    assert schemas["Record"]["properties"]["size"]["type"] == ["number", "null"]
    assert schemas["Predictions"]["properties"]["predictions"]["items"]["enum"] == ["high", "low"]

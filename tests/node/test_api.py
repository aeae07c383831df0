"""The client interface, on validators that run in this process."""

import base64
import json
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from snowray import client as public
from snowray.client import Client, NodeError, NotFinalError, Receipt
from snowray.node import api, service
from snowray.node.rounds import pool
from snowray.node.store import Store
from tests.node.harness import PATIENCE_S, eventually

SPEC = yaml.safe_load((Path(__file__).parents[2] / "docs" / "openapi.yaml").read_text(encoding="utf-8"))


def batch(*transactions):
    return json.dumps({"transactions": [base64.b64encode(one).decode() for one in transactions]})


def test_a_transaction_lands_once_and_can_be_read_back(alone):
    before = alone.client.status()
    assert (before.height, before.hash, before.upper_bound, before.beta_star) == (0, before.chain, 1, None)
    receipt = {"id": sha256(b"\x00\xff").hexdigest(), "height": 1, "index": 0}
    assert alone.http("POST", "/tx", b"\x00\xff") == (200, receipt)
    assert alone.http("POST", "/tx", b"\x00\xff") == (200, receipt)
    assert alone.http("POST", "/tx?wait=false", b"\x00\xff") == (200, receipt)
    assert alone.http("GET", f"/tx/{receipt['id'].upper()}") == (200, receipt)
    _, block = alone.http("GET", "/blocks/1")
    assert (block["height"], block["parent"], block["transactions"]) == (1, before.chain, ["AP8="])
    after = alone.client.status()
    assert (after.height, after.hash, after.beta_star, after.pending) == (1, block["hash"], 3, 0)
    assert after.certificate["model"] == "any-delay"
    assert alone.client.block(0) is alone.client.block(2) is alone.client.lookup("0" * 64) is None


def test_a_batch_answers_in_order_with_repeats_and_old_transactions(alone):
    old = alone.client.submit(b"old")
    a, again, b, same = alone.client.submit_batch([b"a", b"old", b"b", b"a"])
    assert (again, same) == (old, a)
    assert [(one.height, one.index) for one in (a, b)] == [(2, 0), (2, 1)]
    assert alone.client.submit_batch([]) == []


def test_text_in_a_batch_is_refused_and_not_read_as_base64(alone):
    with pytest.raises(TypeError, match="bytes"):
        alone.client.submit_batch([b"bytes", "text"])
    assert alone.client.submit(b"a").height == 1


def test_many_clients_with_the_same_bytes_get_the_same_answer(alone):
    with ThreadPoolExecutor(20) as threads:
        receipts = set(threads.map(alone.client.submit, [b"x", b"y"] * 20))
    assert len(receipts) == 2


def test_the_largest_transactions_and_batches_land(alone):
    large = [bytes([i]) * 65536 for i in range(16)]
    many = [b"%d" % i for i in range(5000)]
    for transactions in (large, many):
        (height,) = {receipt.height for receipt in alone.client.submit_batch(transactions)}
        assert alone.client.block(height).transactions == transactions


def test_the_stream_gives_old_blocks_then_new_and_ends_with_the_node(alone):
    for transaction in (b"1", b"2"):
        alone.client.submit(transaction)
    stream = alone.client.blocks(2)
    assert next(stream).transactions == [b"2"]
    alone.client.submit(b"3", wait=False)
    assert next(stream) == alone.client.block(3)
    alone.stop()
    with pytest.raises(ConnectionError):
        next(stream)


def test_an_idle_node_has_no_timer_and_makes_no_blocks(alone):
    alone.client.submit(b"one")
    eventually(lambda: alone.validator._timer is None)
    assert not alone.validator.machine.busy
    assert alone.client.status().height == 1


def test_without_finality_the_answer_says_that_it_may_still_land(stuck):
    pending = Receipt(sha256(b"a").hexdigest(), None, None)
    assert stuck.client.submit(b"a", wait=False) == stuck.client.lookup(pending.id) == pending
    assert (
        stuck.http("GET", f"/tx/{pending.id}")[0] == stuck.http("POST", "/txs?wait=0", batch(b"a"))[0] == 202
    )
    status, body = stuck.http("POST", "/tx?timeout=0.05", b"a")
    assert (status, body["id"], body["height"]) == (504, pending.id, None)
    assert "may still land" in body["error"]
    assert not stuck.validator._waiters._by_id

    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(stuck.client.submit, b"b")
        eventually(lambda: stuck.client.status().pending == 2)
        stuck.stop()
        with pytest.raises(NotFinalError, match=r"503.*may still land"):
            waiting.result()


def test_a_full_pool_answers_429_and_takes_none_of_the_batch(found, host, monkeypatch):
    monkeypatch.setattr(pool, "POOL_BYTES", 3 * (pool.ENTRY_BYTES + 1))
    node = host(found(5) / "node-0")
    node.client.submit_batch([b"a", b"b"], wait=False)
    assert node.http("POST", "/txs", batch(b"c", b"d"))[0] == 429
    assert node.client.status().pending == 2
    assert [node.http("POST", "/tx?wait=false", one)[0] for one in (b"c", b"d", b"a")] == [202, 429, 202]


def test_bad_requests_get_a_reason_and_hurt_nobody(alone, caplog):
    cases = [
        ("POST", "/tx", b"", 400, "empty"),
        ("POST", "/tx", bytes(65537), 413, "65,536"),
        ("POST", "/tx", iter([bytes(40000)] * 2), 413, "65,536"),
        ("POST", "/tx?wait=maybe", b"a", 400, "true or false"),
        ("POST", "/tx?timeout=nan", b"a", 400, "seconds"),
        ("POST", "/tx?timeout=301", b"a", 400, "300"),
        ("POST", "/tx?wiat=false", b"a", 400, "wiat"),
        ("POST", "/txs", b"[" * 100_000, 400, "BASE64"),
        ("POST", "/txs", b'{"\xff": 1}', 400, "BASE64"),
        ("POST", "/txs", b'{"transactions": ["YQ==", "*"]}', 400, "transactions[1]"),
        ("POST", "/txs", batch(b"a", b""), 400, "transactions[1]"),
        ("POST", "/txs", batch(b"a", bytes(65537)), 413, "transactions[1]"),
        ("POST", "/txs", batch(*[b"a"] * 5001), 413, "5,000"),
        ("POST", "/txs", bytes(3_000_000), 413, "2,097,152"),
        ("GET", "/tx/xyz", None, 400, "SHA-256"),
        ("GET", "/blocks/-1", None, 400, "whole number"),
        ("GET", "/blocks/" + "9" * 30, None, 400, "whole number"),
        ("GET", "/blocks?from=x", None, 400, "whole number"),
        ("GET", "/tx", None, 405, "method"),
        ("GET", "/nothing", None, 404, "not found"),
    ]
    for method, path, body, status, reason in cases:
        got, reply = alone.http(method, path, body)
        assert (got, reason in reply["error"]) == (status, True), (path, reply)
    assert alone.http("POST", "/tx", b"a", {"Content-Encoding": "gzip"})[0] == 415
    assert alone.http("POST", "/tx", b"a", {"Origin": "https://example.org"})[0] == 403
    for junk in (b"\x00\xff" * 500, b"GET /status HTTP/1.1\r\nX: " + b"a" * 20_000 + b"\r\n\r\n"):
        with socket.create_connection(alone.config.clients, PATIENCE_S) as connection:
            connection.sendall(junk)
            assert b" 400 " in connection.recv(100)
    assert alone.client.submit(b"fine").height == 1
    assert not [record for record in caplog.records if record.exc_info]


def test_slow_and_surplus_clients_are_turned_away(found, host, monkeypatch):
    monkeypatch.setattr(api, "MAX_STREAMS", 1)
    monkeypatch.setattr(service, "MAX_CLIENTS", 4)
    node = host(found(1) / "node-0")
    node.client.submit(b"a")
    stream = node.client.blocks()
    next(stream)
    with pytest.raises(NodeError, match="429"):
        next(node.client.blocks())
    monkeypatch.setattr(api, "BODY_TIMEOUT_S", 0.05)
    assert node.http("POST", "/tx", b"a", {"Content-Length": "2"})[0] == 408
    with ExitStack() as stack:
        idle = [stack.enter_context(socket.create_connection(node.config.clients, 20)) for _ in range(8)]
        assert idle[-1].recv(1) == b""
    stream.close()
    assert eventually(lambda: node.http("GET", "/status"))[0] == 200


def test_a_client_that_never_speaks_is_dropped(found, host, monkeypatch):
    monkeypatch.setattr(service, "_IDLE_CLIENT_S", 0.2)
    with socket.create_connection(host(found(1) / "node-0").config.clients, 20) as connection:
        assert connection.recv(1) == b""


def test_with_a_token_every_route_needs_it(found, host):
    path = found(1) / "node-0"
    with (path / "config.toml").open("a") as config:
        config.write('token = "0123456789abcdef"\n')
    node = host(path)
    for route, methods in SPEC["paths"].items():
        for headers in ({}, {"Authorization": "Bearer 0123456789abcdeX"}, {"Authorization": "Bearer é"}):
            assert (
                node.http(next(iter(methods)).upper(), route.format(id=1, height=1), None, headers)[0] == 401
            )
    assert Client(node.url, token="0123456789abcdef").submit(b"a").height == 1


def test_nothing_is_acknowledged_or_sent_when_the_disk_fails(alone, monkeypatch):
    save, sent = Store.save, []

    def full_at_finality(store, vote, final):
        if final:
            monkeypatch.setattr(alone.validator.peers, "send", sent.extend)
            raise sqlite3.OperationalError("database or disk is full")
        save(store, vote, final)

    monkeypatch.setattr(Store, "save", full_at_finality)
    with pytest.raises(NotFinalError, match="503"):
        alone.client.submit(b"a")
    with pytest.raises(service.StorageError, match=r"height 0.*disk is full"):
        alone.ended.result(PATIENCE_S)
    assert sent == []


def test_metrics_parse_and_follow_the_chain(alone):
    alone.client.submit_batch([b"a", b"b"])
    families = text_string_to_metric_families(alone.http("GET", "/metrics")[1])
    values = {sample.name: sample.value for family in families for sample in family.samples}
    assert values["snowray_height"] == values["snowray_decision_seconds_count"] == 1
    assert values["snowray_final_transactions_total"] == 2
    assert values["snowray_beta_star"] == 3


def test_the_bound_on_dissent_is_called_an_indicator(alone):
    families = text_string_to_metric_families(alone.http("GET", "/metrics")[1])
    (metric,) = (family for family in families if family.name == "snowray_dissent_upper_bound")
    field = SPEC["components"]["schemas"]["Status"]["properties"]["upper_bound"]
    for text in (metric.documentation, field["description"]):
        assert "indicator" in text
        assert "95%" not in text


def test_the_openapi_file_and_the_client_have_the_routes_and_fields_that_are_served(alone):
    routes = api.Api(alone.validator).application.router.routes()
    served = {(route.resource.canonical, route.method.lower()) for route in routes if route.method != "HEAD"}
    assert served == {(path, method) for path, methods in SPEC["paths"].items() for method in methods}
    replies = {"Receipt": alone.http("POST", "/tx", b"a")[1], "Block": alone.http("GET", "/blocks/1")[1]}
    replies["Status"] = alone.http("GET", "/status")[1]
    schemas = SPEC["components"]["schemas"]
    for name, reply in replies.items():
        assert list(reply) == schemas[name]["required"] == list(getattr(public, name).__struct_fields__)
    assert list(replies["Status"]["certificate"]) == schemas["Certificate"]["required"]

"""The client interface, on validators that run in this process."""

import base64
import json
import os
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from types import ModuleType

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from snowray import client as public
from snowray.client import Client, NodeError, NotFinalError, Receipt
from snowray.node import health, service, validator
from snowray.node.api import blocks, door, requests, server
from snowray.node.store import MIN_KEEP_BLOCKS, Store, StoreError
from tests.node.harness import PATIENCE_S, configure, eventually

SPEC = yaml.safe_load((Path(__file__).parents[2] / "docs/validator/openapi.yaml").read_text(encoding="utf-8"))


def batch(*transactions):
    return json.dumps({"transactions": [base64.b64encode(one).decode() for one in transactions]})


def metrics(node):
    families = text_string_to_metric_families(node.http("GET", "/metrics")[1])
    return {sample.name: sample.value for family in families for sample in family.samples}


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
    assert (after.height, after.hash, after.pending) == (1, block["hash"], 0)
    assert after.certificate["model"] == "bft"
    assert eventually(lambda: alone.client.status().beta_star) == 2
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


def test_the_stream_can_end_at_a_height_that_is_not_final_yet(alone):
    alone.client.submit(b"1")
    with ThreadPoolExecutor() as threads:
        reading = threads.submit(alone.http, "GET", "/blocks?from=2&to=3")
        for transaction in (b"2", b"3", b"4"):
            alone.client.submit(transaction)
        assert [json.loads(line)["height"] for line in reading.result()[1].splitlines()] == [2, 3]


def test_a_stalled_reader_loses_its_slot_and_one_that_keeps_up_does_not(alone, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_STREAMS", 2)
    monkeypatch.setattr(door, "STALL_S", 0.2)
    alone.client.submit_batch([bytes([i]) * 65536 for i in range(16)])
    keeping_up = alone.client.blocks()
    next(keeping_up)
    with socket.create_connection(alone.config.clients, PATIENCE_S) as stalled:
        stalled.sendall(b"GET /blocks HTTP/1.1\r\nHost: node\r\n\r\n")
        assert stalled.recv(12) == b"HTTP/1.1 200"
        eventually(lambda: alone.http("GET", "/blocks?to=1")[0] == 200)
    alone.client.submit(b"more")
    assert next(keeping_up).transactions == [b"more"]


def test_a_pruned_block_is_gone_and_its_transactions_never_land_again(found, host):
    path = found(1) / "node-0"
    configure(path, f"keep_blocks = {MIN_KEEP_BLOCKS}")
    node = host(path)
    first, *_ = [node.client.submit(b"%d" % i) for i in range(MIN_KEEP_BLOCKS + 1)]
    eventually(lambda: node.http("GET", "/blocks/1")[0] == 410)
    status, reply = node.http("GET", "/blocks?from=1")
    assert (status, "pruned" in reply["error"]) == (410, True)
    assert node.http("GET", "/blocks/2")[0] == node.http("GET", "/blocks?from=2&to=2")[0] == 200
    assert node.client.submit(b"0") == node.client.lookup(first.id) == first


def test_what_the_application_refuses_gets_422_and_its_batch_is_not_taken(found, host):
    path = found(1) / "node-0"
    (path / "rules.py").write_text('def check(one):\n    return one != b"odd" or "it is odd"\n')
    configure(path, 'validity = "rules.py:check"')
    node = host(path)
    for path, body in (("/tx", b"odd"), ("/txs?wait=false", batch(b"even", b"odd"))):
        status, reply = node.http("POST", path, body)
        assert status == 422
        assert f"{sha256(b'odd').hexdigest()} is refused: it is odd" in reply["error"]
    assert node.client.lookup(sha256(b"even").hexdigest()) is None


@pytest.mark.parametrize("rule", ["ray-bft", "ray-async"])
def test_a_halted_chain_looks_halted_and_an_idle_one_does_not(found, host, monkeypatch, caplog, rule):
    monkeypatch.setattr(health, "HALT", 300_000)
    net = found(2, rule=rule)
    node = host(net / "node-0")
    # Trouble at the start must not keep the log quiet about later trouble.
    eventually(lambda: "this node cannot finalize, and may be behind" in caplog.text)
    other = host(net / "node-1")
    eventually(lambda: node.status()["enough_stake"])
    node.client.submit(b"a")
    eventually(lambda: node.status()["heard_stake"] == 1)
    assert node.http("GET", "/health") == (200, {"healthy": True, "height": 1, "role": "validator"})
    time.sleep(2 * validator._CHORES_S)
    other.stop()
    caplog.clear()
    eventually(lambda: node.status()["heard_stake"] == 0.5)
    eventually(lambda: "this node cannot finalize, and may be behind" in caplog.text)
    assert (node.http("GET", "/health")[0], node.status()["halted"]) == (503, False)

    node.client.submit(b"b", wait=False)
    eventually(lambda: node.status()["halted"])
    assert "from 50% of the stake, which is too little" in node.http("GET", "/health")[1]["error"]
    status, values = node.status(), metrics(node)
    assert (status["halted"], status["beta_star"], status["estimate"] >= 0.5) == (True, None, True)
    assert (values["snowray_halted"], str(values["snowray_beta_star"])) == (1, "nan")
    assert (status["rule"], status["enough_stake"], values["snowray_enough_stake"]) == (rule, False, 0)
    assert values["snowray_dissent_upper_bound"] >= values["snowray_dissent_estimate"] >= 0.5
    eventually(lambda: "height 2 is undecided" in caplog.text)

    host(net / "node-1")
    eventually(lambda: node.http("GET", "/health")[0] == 200)
    assert node.status()["height"] == 2


def test_the_node_gives_its_genesis_and_its_release(alone):
    assert alone.http("GET", "/genesis") == (200, json.loads((alone.path / "genesis.json").read_text()))
    status = alone.status()
    assert (status["release"], status["role"], status["set_number"]) == (version("snowray"), "validator", 0)


def test_the_released_client_works(alone):
    command = ["git", "-C", Path(__file__).parent, "show", "2953319:src/snowray/client.py"]
    if not shutil.which("git") or (shown := subprocess.run(command, capture_output=True)).returncode:
        pytest.skip("the released commit is not in this checkout")
    released = ModuleType("released_client")
    exec(shown.stdout, vars(released))
    client = released.Client(alone.url)
    first = client.submit(b"a")
    assert client.submit_batch([b"a", b"b"])[0] == client.lookup(first.id) == first
    assert next(client.blocks(2)) == client.block(2)
    assert (client.block(2).proposer, client.block(2).transactions, client.block(3)) == (0, [b"b"], None)
    assert eventually(lambda: client.status().beta_star)
    assert client.status().certificate.keys() >= {"k", "alpha", "tipping_point", "support_limit", "horizon"}
    with pytest.raises(released.NodeError, match="413"):
        client.submit(bytes(65537))


def test_without_finality_the_answer_says_that_it_may_still_land(stuck):
    pending = Receipt(sha256(b"a").hexdigest(), None, None)
    assert stuck.client.submit(b"a", wait=False) == stuck.client.lookup(pending.id) == pending
    assert (
        stuck.http("GET", f"/tx/{pending.id}")[0] == stuck.http("POST", "/txs?wait=0", batch(b"a"))[0] == 202
    )
    status, body = stuck.http("POST", "/tx?timeout=0.05", b"a")
    assert (status, body["id"], body["height"]) == (504, pending.id, None)
    assert "may still land" in body["error"]
    assert not stuck.validator._waiters

    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(stuck.client.submit, b"b")
        eventually(lambda: stuck.client.status().pending == 2)
        stuck.stop()
        with pytest.raises(NotFinalError, match=r"503.*may still land"):
            waiting.result()


def test_a_full_pool_answers_429_takes_none_of_the_batch_and_drains(found, host):
    net = found(2)
    node = host(net / "node-0")
    post = partial(node.http, "POST", "/txs?wait=false")
    statuses = [post(batch(*(os.urandom(65536) for _ in range(16))))[0] for _ in range(17)]
    assert statuses == [202] * 15 + [429] * 2
    assert node.client.status().pending == 15 * 16
    assert post(batch(b"a small one still fits"))[0] == 202
    host(net / "node-1")
    eventually(lambda: node.client.status().pending == 0)
    assert post(batch(*(os.urandom(65536) for _ in range(16))))[0] == 202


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
        ("GET", "/blocks?from=3&to=2", None, 400, "at least from"),
        ("GET", "/blocks?%ff=1", None, 400, "from and to"),
        ("GET", "/blocks/%ff", None, 400, "whole number"),
        ("GET", "/tx", None, 405, "method"),
        ("GET", "/nothing", None, 404, "not found"),
    ]
    for method, path, body, status, reason in cases:
        got, reply = alone.http(method, path, body)
        assert (got, reason in reply["error"]) == (status, True), (path, reply)
    assert alone.http("POST", "/tx", b"a", {"Content-Encoding": "gzip"})[0] == 415
    assert alone.http("POST", "/tx", b"a", {"Origin": "https://example.org"})[0] == 403
    for path in ("/tx", "/nothing"):
        for expectation in (b"\xff", b"200-ok"):
            assert alone.http("POST", path, b"a", {"Expect": expectation})[0] == 417
    for header in ("Host", "Content-Type", "Content-Encoding", "Authorization", "Accept-Encoding", "Upgrade"):
        assert alone.http("POST", "/tx?wait=x", b"a", {header: b"\xff"})[0] == 400, header
    for target in (b"/\xff", b"/tx/\xff", b"/blocks?\xff=\xff", b"/blocks?from=\xff", b"http://[/", b"*"):
        with socket.create_connection(alone.config.clients, PATIENCE_S) as connection:
            connection.sendall(b"GET %s HTTP/1.1\r\nHost: node\r\n\r\n" % target)
            assert connection.recv(100).split()[1] in (b"400", b"404"), target
    for junk in (b"\x00\xff" * 500, b"GET /status HTTP/1.1\r\nX: " + b"a" * 20_000 + b"\r\n\r\n"):
        with socket.create_connection(alone.config.clients, PATIENCE_S) as connection:
            connection.sendall(junk)
            assert b" 400 " in connection.recv(100)
    assert alone.http("POST", "/tx", b"fine", {"Expect": "100-Continue"})[1]["height"] == 1
    assert not [record for record in caplog.records if record.exc_info]


def test_slow_and_surplus_clients_are_turned_away(found, host, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_STREAMS", 1)
    monkeypatch.setattr(service, "MAX_CLIENTS", 4)
    node = host(found(1) / "node-0")
    node.client.submit(b"a")
    stream = node.client.blocks()
    next(stream)
    with pytest.raises(NodeError, match="429"):
        next(node.client.blocks())
    monkeypatch.setattr(requests, "BODY_TIMEOUT_S", 0.05)
    assert node.http("POST", "/tx", b"a", {"Content-Length": "2"})[0] == 408
    with ExitStack() as stack:
        idle = [stack.enter_context(socket.create_connection(node.config.clients, 20)) for _ in range(8)]
        assert idle[0].recv(1) == b""
    stream.close()
    assert eventually(lambda: node.http("GET", "/status"))[0] == 200


def test_a_client_that_never_speaks_is_dropped(found, host, monkeypatch):
    monkeypatch.setattr(server, "_IDLE_CLIENT_S", 0.2)
    with socket.create_connection(host(found(1) / "node-0").config.clients, 20) as connection:
        assert connection.recv(1) == b""


def test_with_a_token_every_route_needs_one_and_a_read_only_token_cannot_post(found, host):
    path = found(1) / "node-0"
    configure(path, 'token = "0123456789abcdef"\nread_tokens = ["an-auditor-of-ours", "and-our-dashboard"]')
    node = host(path)
    for route, methods in SPEC["paths"].items():
        for headers in ({}, {"Authorization": "Bearer 0123456789abcdeX"}, {"Authorization": "Bearer é"}):
            assert (
                node.http(next(iter(methods)).upper(), route.format(id=1, height=1), None, headers)[0] == 401
            )
        if "post" in methods:
            status = node.http("POST", route, b"a", {"Authorization": "Bearer an-auditor-of-ours"})[0]
            assert status == (404 if route == "/query" else 403)
    assert Client(node.url, token="0123456789abcdef").submit(b"a").height == 1
    assert Client(node.url, token="and-our-dashboard").block(1).transactions == [b"a"]


def test_nothing_is_acknowledged_when_the_disk_fails(alone, monkeypatch):
    def full_at_finality(store, save, real=Store.save):
        if save.final:
            raise StoreError("database or disk is full")
        real(store, save)

    monkeypatch.setattr(Store, "save", full_at_finality)
    status, reply = alone.http("POST", "/tx", b"a")
    assert (status, reply["height"]) == (503, None)
    with pytest.raises(service.StorageError, match=r"height 0.*disk is full"):
        alone.ended.result(PATIENCE_S)


@pytest.mark.parametrize("sent", [None, b"old", b"new"])
@pytest.mark.parametrize(
    "damage", [shutil.rmtree, lambda path: os.truncate(path / "chain.db", 0)], ids=["deleted", "truncated"]
)
def test_a_node_whose_files_are_gone_stops_and_gives_no_receipt(alone, damage, sent):
    alone.client.submit(b"old")
    damage(alone.path)
    if sent is not None:
        with pytest.raises((NotFinalError, OSError)):
            alone.client.submit(sent)
    with pytest.raises(service.StorageError, match="while the node ran"):
        alone.ended.result(PATIENCE_S)


def test_metrics_parse_and_follow_the_chain(alone):
    alone.client.submit_batch([b"a", b"b"])
    values = metrics(alone)
    assert values["snowray_height"] == values["snowray_decision_seconds_count"] == 1
    assert values["snowray_final_transactions_total"] == 2
    assert (values["snowray_halted"], values["snowray_linked_stake_ratio"]) == (0, 1)


def test_the_bound_on_dissent_is_called_an_indicator(alone):
    families = text_string_to_metric_families(alone.http("GET", "/metrics")[1])
    (metric,) = (family for family in families if family.name == "snowray_dissent_upper_bound")
    field = SPEC["components"]["schemas"]["Status"]["properties"]["upper_bound"]
    for text in (metric.documentation, field["description"]):
        assert "indicator" in text
        assert "95%" not in text


def test_the_openapi_file_and_the_client_have_the_routes_and_fields_that_are_served(alone):
    served = {(route.path, route.method.lower()) for route in server.routes(alone.validator)}
    assert served == {(path, method) for path, methods in SPEC["paths"].items() for method in methods}
    replies = {"Receipt": alone.http("POST", "/tx", b"a")[1], "Block": alone.http("GET", "/blocks/1")[1]}
    replies |= {"Status": alone.status(), "ValidatorSet": alone.http("GET", "/validators")[1]}
    schemas = SPEC["components"]["schemas"]
    for name, reply in replies.items():
        assert list(reply) == schemas[name]["required"]
        assert set(getattr(public, name).__struct_fields__) - {"result"} <= set(reply)
    assert list(replies["Status"]["certificate"]) == schemas["Certificate"]["required"]

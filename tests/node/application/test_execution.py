"""Receipts, admission, replay, and applications that misbehave."""

import json
import os
from base64 import b64encode
from contextlib import closing

import pytest
from msgspec.structs import replace

from snowray.app.child import Child
from snowray.client import NodeError, NotFinalError, ProofError, Result, verify_proof
from snowray.errors import InputError
from snowray.node.application import backlog, calls, executor
from snowray.node.application.place import parse_place
from snowray.protocol.chain.digests import change_text
from snowray.protocol.wire.messages import Change, Signature, Tip, Transactions
from tests.node.false_peer import FalsePeer
from tests.node.harness import configure, eventually


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    monkeypatch.setattr(executor, "_LONGEST_PAUSE_S", 0.1)


@pytest.fixture
def one(found, fake, host):
    path = found(1, app_state=b'{"b": 1, "a": [2]}') / "node-0"
    application = fake(path)
    node = host(path)
    eventually(node.client.health)
    return node, application


def refusal(call):
    with pytest.raises(NodeError) as raised:
        call()
    return raised.value.status, str(raised.value)


@pytest.mark.parametrize("text", ["http://127.0.0.1:80/", "http://[::1]:80", "unix:a.sock", "a/b.py:C"])
def test_a_config_names_an_application_on_this_machine(text):
    assert parse_place(text)


@pytest.mark.parametrize(
    "text",
    [
        *("http://192.0.2.1:80", "http://example.invalid:80", "http://0.0.0.0:80", "https://127.0.0.1:80"),
        *("http://127.0.0.1:80@example.invalid:80", "http://127.0.0.1", "unix:", "ledger.py", "a:B", ""),
    ],
)
def test_a_config_names_nothing_else(text):
    with pytest.raises(InputError, match="application"):
        parse_place(text)


def test_a_receipt_has_its_result_and_the_status_the_state(one):
    node, application = one
    receipts = node.client.submit_batch([b"a", b"b"])
    assert [receipt.result for receipt in receipts] == [Result(0, b"1"), Result(0, b"2")]
    assert node.client.lookup(receipts[1].id) == node.client.submit(b"b", wait=False) == receipts[1]
    status, block = node.client.status(), node.client.block(1)
    assert (status.executed_height, status.state) == (1, application.state)
    assert application.opened == {"chain": status.chain, "app_state": {"a": [2], "b": 1}}
    assert (application.block["hash"], application.block["time"]) == (block.hash, block.time)
    assert application.block["proposer"] == node.client.validators().validators[0].key
    assert "snowray_executed_height 1.0" in node.http("GET", "/metrics")[1]
    genesis = node.client.genesis()
    assert verify_proof(node.client.proof(receipts[1].id), genesis).result == Result(0, b"2")
    assert verify_proof(node.client.proof(receipts[1].id, result=False), genesis).result is None
    assert verify_proof(node.client.state_proof(1), genesis).state == application.state
    assert node.client.query({}, genesis=None).answer == 2
    assert node.http("POST", "/query", b"{")[0] == 400


def test_a_node_with_no_application_says_nothing_of_one(alone):
    assert "result" not in alone.http("POST", "/tx", b"a")[1]
    assert alone.http("POST", "/query", b"{}")[0] == alone.http("GET", "/state/1/proof")[0] == 404
    assert not list(alone.path.glob("results*"))


def test_check_is_asked_each_time_and_not_about_what_is_final(one):
    node, application = one
    application.refuses = {b"a"}
    eventually(lambda: not node.validator.application.calls.declines_check)
    status, message = refusal(lambda: node.client.submit_batch([b"b", b"a"]))
    assert status == 422
    assert "not now" in message
    application.refuses = set()
    receipt = node.client.submit(b"a")
    application.refuses = {b"a"}
    assert node.client.submit(b"a") == receipt
    assert receipt.result == Result(0, b"1")
    application.faults["/check"] = [(200, [])]
    assert refusal(lambda: node.client.submit(b"c"))[0] == 429


NONSENSE = [
    ((200, b"<html>"), "/execute of height 1 is not valid"),
    ((200, {"results": [], "state": "0" * 64}), "it has 0 results for 1 transactions"),
    ((200, {"results": [{"code": -1}], "state": "0" * 64}), "$.results[0].code"),
    ((200, {"results": [{"code": 0}], "state": "abc"}), "$.state"),
    ((500, {"error": "line 3:\nboom"}), r"with status 500: line 3:\nboom"),
    ((302, {}), "with status 302"),
    (b"\0\1 not HTTP\r\n\r\n", "did not answer in HTTP"),
    (b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{", "broke off /execute"),
]


def test_nonsense_is_logged_and_loses_nothing(one, caplog):
    node, application = one
    application.faults = {"/execute": [fault for fault, _ in NONSENSE]}
    assert node.client.submit(b"a").result == Result(0, b"1")
    assert [line for _, line in NONSENSE if line not in caplog.text] == []
    assert node.client.health()


def test_a_stuck_application_slows_clients_and_holds_up_no_block(one, monkeypatch, caplog):
    node, application = one
    application.running.clear()
    status, late = node.http("POST", "/tx?timeout=0.3", b"a")
    assert (status, late["result"]) == (504, None)
    node.client.submit(b"b", wait=False)
    eventually(lambda: node.client.status().height == 2)
    assert node.http("GET", f"/tx/{late['id']}")[0] == 202
    monkeypatch.setattr(backlog, "FAR_S", 0.1)
    assert refusal(lambda: node.client.submit(b"c"))[0] == 429
    status, health = node.http("GET", "/health")
    assert status == 503
    assert "far behind: it has executed 0 of 2" in health["error"]
    eventually(lambda: "has not answered /execute of height 1" in caplog.text)
    application.running.set()
    eventually(node.client.health)
    assert node.client.lookup(late["id"]).result == Result(0, b"1")


def test_an_application_that_lost_its_state_is_replayed_and_must_give_the_same(one, caplog):
    node, application = one
    for transaction in (b"a", b"b", b"c"):
        node.client.submit(transaction)
    state, application.height, application.log = application.state, None, []
    eventually(lambda: application.state == state)
    application.height, application.log = 1, ["another"]
    eventually(lambda: "It has changed, or is not deterministic" in caplog.text)
    assert not node.client.health()
    assert node.http("POST", "/query?timeout=0.1", b"{}")[0] == 503


def test_results_that_only_the_application_saw_come_from_a_peer(found, fake, host, caplog):
    net = found(2)
    applications = [fake(net / f"node-{i}") for i in range(2)]
    nodes = [host(net / f"node-{i}") for i in range(2)]
    eventually(lambda: all(node.client.health() for node in nodes))
    applications[0].faults["/execute"] = [lambda _: b""]
    assert nodes[0].client.submit(b"a").result == Result(0, b"1")
    assert applications[0].calls.count("/execute") == 1
    for application in applications:
        application.faults["/execute"] = [lambda _: b""]
    nodes[0].client.submit(b"b", wait=False)
    eventually(lambda: "neither its /results nor a peer has the results" in caplog.text)
    applications[1].height, applications[1].log = None, []
    assert nodes[0].client.submit(b"b").result == Result(0, b"2")


@pytest.mark.parametrize("rule", ["ray-bft", "ray-async"])
def test_a_node_that_diverges_on_an_idle_chain_says_where_and_votes_on(found, fake, host, caplog, rule):
    net = found({"a": 9, "b": 9, "c": 4}, rule=rule, max_faulty=0.2, slot_ms=200)
    applications = [fake(net / f"node-{i}") for i in range(3)]
    applications[2].wrong_at = 2
    nodes = [host(net / f"node-{i}") for i in range(3)]
    eventually(lambda: all(node.client.health() for node in nodes))
    receipts = [nodes[0].client.submit(b"%d" % number) for number in range(5)]
    eventually(lambda: "first at height 2. It serves no results" in caplog.text)
    assert [node.client.health() for node in nodes] == [True, True, False]
    for path in (f"/tx/{receipts[0].id}", f"/tx/{receipts[0].id}/proof", "/state/1/proof"):
        assert nodes[2].http("GET", path)[0] == 503
    with pytest.raises(NotFinalError, match="differ"):
        nodes[2].client.submit(b"refused")
    assert nodes[2].client.status().state is None
    nodes[1].stop()
    nodes[2].stop()
    assert "first at height 2" in host(net / "node-2").http("GET", "/health")[1]["error"]


def test_pruning_waits_for_execution_and_keeps_what_is_retained(found, fake, host):
    path = found(1) / "node-0"
    application = fake(path)
    configure(path, "keep_blocks = 100")
    node = host(path)
    eventually(node.client.health)
    application.retain = 4
    for number in range(112):
        node.client.submit(b"%d" % number)
    eventually(lambda: node.http("GET", "/blocks/3")[0] == 410)
    assert node.http("GET", "/blocks/4")[0] == 200
    application.retain = None
    node.client.submit(b"last")
    eventually(lambda: node.http("GET", "/blocks/13")[0] == 410)
    assert node.client.submit(b"0").result == Result(0, b"1")
    assert node.validator.blocks_to_keep() == 100
    node.validator.application.prunable = 0
    assert node.validator.blocks_to_keep() == 113


def test_a_class_that_hangs_or_exits_is_started_again_and_its_answers_are_checked(
    found, tally, host, monkeypatch, caplog
):
    monkeypatch.setattr(calls, "PATIENCE_S", 1.5)
    node = host(tally(found(1) / "node-0"))
    eventually(node.client.health)
    assert [node.client.submit(one).result.data for one in (b"hang!", b"exit!")] == [b"1", b"2"]
    assert "did not answer /execute of height 1 in" in caplog.text
    assert "process ended with status 3" in caplog.text
    assert node.client.submit(b"fail").result == Result(7, b"as asked")
    genesis, client = node.client.genesis(), node.client
    assert client.query({"keys": [b"count", b"none"]}, genesis=genesis).answer == [b"2", None]
    for other_proof in (client.state_proof(2), client.block_proof(3), None):
        with monkeypatch.context() as lying, pytest.raises(ProofError):
            lying.setattr(client, "state_proof", lambda _, proof=other_proof: proof)
            client.query({"keys": [b"count"]}, genesis=genesis)
    request = json.dumps({"keys": [b64encode(b"count").decode()]})
    assert node.http("POST", "/query", request)[1]["answer"] == [b64encode(b"2").decode()]
    node.stop()
    with pytest.raises(ProcessLookupError):
        os.kill(int((node.path / "pid").read_text()), 0)


def test_a_class_that_cannot_be_loaded_stops_the_start(found, host):
    path = found(1) / "node-0"
    configure(path, 'application = "absent.py:Ledger"')
    with pytest.raises(InputError, match="there is no file"):
        host(path)


def test_the_opening_state_is_proven_by_a_block_made_for_it(one):
    node, application = one
    assert node.client.query({}, genesis=None, min_height=1).height == 1
    assert verify_proof(node.client.state_proof(1), node.client.genesis()).state == application.state


def test_a_peer_of_the_last_release_gets_every_transaction_in_a_message_that_it_knows(found, fake, host):
    net = found({"small": 1, "large": 999_999}, rule="ray-async")
    fake(net / "node-0")
    node = host(net / "node-0")
    eventually(node.client.health)
    with FalsePeer(node, net / "node-1", outdated=True) as peer:
        peer.next(Tip)
        node.client.submit_batch([b"a", b"b", b"c"], wait=False)
        assert [peer.next(Transactions).transactions for _ in range(2)] == [(b"a",), (b"b", b"c")]


def test_init_puts_the_opening_state_under_the_chains_id(snowray, tmp_path):
    (tmp_path / "opening.json").write_text('{"b": 1, "a": 2}', encoding="utf-8-sig")
    assert (
        snowray("init", tmp_path / "net", "--nodes", 1, "--app-state", tmp_path / "opening.json").status == 0
    )
    assert json.loads((tmp_path / "net" / "genesis.json").read_text())["app_state"] == {"a": 2, "b": 1}
    (tmp_path / "opening.json").write_text("{")
    assert snowray("init", tmp_path / "other", "--app-state", tmp_path / "opening.json").status == 2
    assert not (tmp_path / "other").exists()


def test_the_latest_set_proves_a_result_from_before_it_also_after_a_restart(one, host):
    node, _ = one
    receipt, validator = node.client.submit(b"a"), node.validator
    first = validator.machine.committee
    change = Change(first.terms.chain, 0, first.members, (), first.terms.as_stated())
    approval = Signature(validator.mesh.me, validator.home.key.sign(change_text(change)))
    node.call(validator.submit_change(replace(change, approvals=(approval,))))
    eventually(lambda: (seal := validator.application.results.notes.seal) and seal.set_number)
    node.stop()
    client = host(node.path).client
    began = client.validators()
    proven = verify_proof(client.proof(receipt.id), client.genesis(), pin=(began.height, began.hash))
    assert (proven.height, proven.set_number, proven.result) == (1, 1, receipt.result)


def test_an_application_can_be_at_a_unix_socket(found, tally, host):
    path = found(1) / "node-0"
    other = tally(found(1, "other") / "node-0")
    with closing(Child(f"{other / 'tally.py'}:Tally", other / "state")) as child:
        configure(path, f'application = "unix:{child.path}"')
        node = host(path)
        eventually(node.client.health)
        assert node.client.submit(b"a").result == Result(0, b"1")

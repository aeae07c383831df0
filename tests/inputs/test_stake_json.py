"""A node's replies, from a file and from a loopback server."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from snowray.errors import InputError
from snowray.inputs import rpc
from snowray.inputs.validators import read_validators
from tests.audit.oracle import codes

BIG = 2**53 + 1
L1 = {
    "validators": [
        {"nodeID": f"NodeID-{i}", "validationID": str(i), "weight": "1000", "balance": str(i)}
        for i in range(8)
    ]
}


def reply(result):
    return {"jsonrpc": "2.0", "result": result, "id": 1}


@pytest.mark.parametrize(
    "result",
    [
        {
            "validators": [
                {
                    "nodeID": "a",
                    "weight": str(BIG - 5),
                    "delegatorWeight": "5",
                    "delegators": [{"weight": "5"}],
                },
                {"nodeID": "b", "weight": "7"},
            ]
        },
        {
            "validators": [
                {"nodeID": "a", "stakeAmount": str(BIG - 5), "delegators": [{"stakeAmount": "5"}]},
                {"nodeID": "b", "stakeAmount": "7", "delegators": None},
            ]
        },
        {"a": {"publicKey": "0x", "weight": str(BIG)}, "b": {"publicKey": None, "weight": "7"}},
        {"validators": {"a": BIG, "b": 7}},
        {
            "validatorSets": {
                "S": {
                    "validators": [{"nodeIDs": ["a"], "weight": str(BIG)}, {"nodeIDs": ["b"], "weight": "7"}],
                    "totalWeight": str(BIG + 7),
                }
            }
        },
    ],
)
def test_every_reply_gives_exact_voting_weights(write, result):
    found = read_validators(str(write("reply.json", reply(result))))
    assert [(v.id, v.stake, v.active) for v in found.validators] == [("a", BIG, True), ("b", 7, True)]


def test_a_validator_with_no_balance_is_sampled_and_never_answers(snowray, write):
    ran = snowray("audit", "--validators", write("reply.json", reply(L1)), "--json")
    assert (ran.json["total_weight"], ran.json["online_stake"]) == (8000, 0.875)
    assert "inactive-stake" in codes(ran, "warning")


def test_weight_in_no_listed_validator_never_answers(snowray, write):
    one = {"validators": [{"nodeIDs": ["a", "b"], "weight": "90"}], "totalWeight": "100"}
    path = write("reply.json", reply({"validatorSets": {"S": one, "T": {}}}))
    assert snowray("audit", "--validators", path, "--subnet", "S", "--json").json["online_stake"] == 0.9
    assert "--subnet: S, T" in snowray("audit", "--validators", path).err


@pytest.mark.parametrize(
    ("name", "count", "total", "online"),
    [
        ("rpc/docs-getAllValidatorsAt.json", 5, 10**16, 1),
        ("rpc/docs-getValidatorsAt-stale-shape.json", 5, 10**16, 1),
        ("rpc/docs-getCurrentValidators-l1.json", 1, 20, 1),
        ("rpc/docs-getCurrentValidators-primary.json", 1, 2_025_000_000_000, 0),
        ("stakes/small-alpine.csv", 6, 6, 1),
        ("stakes/small-benchmark-l1.csv", 8, 305_000, 1),
    ],
)
def test_the_samples(snowray, data, name, count, total, online):
    found = snowray("audit", "--validators", data / name, "--json").json
    assert (found["validators"], found["total_weight"], found["online_stake"]) == (count, total, online)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        node = self.server
        node.asked.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
        if node.status is None:
            node.over.wait()
            return
        self.send_response(node.status)
        self.send_header("Location", f"{node.url}/elsewhere")
        self.end_headers()
        self.wfile.write(node.body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def node():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.status, server.body, server.asked, server.over = (
            200,
            json.dumps(reply(L1)),
            [],
            threading.Event(),
        )
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.over.set()
        server.shutdown()


@pytest.mark.parametrize("path", ["", "/", "/ext/bc/P", "/ext/bc/C/rpc"])
def test_a_url_asks_the_p_chain_once(node, path):
    assert read_validators(node.url + path, "S").stakes == [1000] * 8
    ((where, call),) = node.asked
    assert (where, call["method"], call["params"]) == (
        "/ext/bc/P",
        "platform.getCurrentValidators",
        {"subnetID": "S"},
    )


@pytest.mark.parametrize("command", ["audit", "tune", "certify", "replay"])
def test_commands_take_a_url_as_they_take_its_reply(snowray, node, write, command):
    more = {"tune": ["--survive", "1"], "replay": [write("polls.csv", "agree\n4000\n4000\n"), "--k", "4000"]}
    sources = (node.url, write("reply.json", node.body))
    live, saved = (
        snowray(command, *more.get(command, []), "--validators", s, "--subnet", "S", "--json")
        for s in sources
    )
    assert (live.status, live.json) == (0, saved.json)
    assert len(node.asked) == 1


def test_a_urls_secrets_stay_out_of_what_is_written(snowray, node, tmp_path):
    url = node.url.replace("//", "//me:hunter2@") + "/hunter2/ext/bc/P?token=hunter2"
    (tmp_path / "plan.toml").write_text(f'validators = "{url}"\nrule = "static"\ntrials = 1')
    audited = snowray("audit", f"--validators={url}", "--report", tmp_path / "out-audit.html")
    swept = snowray("sweep", tmp_path / "plan.toml", "--out", tmp_path / "out.csv", "--json")
    written = (
        b"".join(path.read_bytes() for path in tmp_path.glob("out*")) + (audited.out + swept.out).encode()
    )
    assert written.count(node.url.encode()) >= 4
    assert b"hunter2" not in written


def test_simulate_takes_a_url(snowray, node):
    ran = snowray("simulate", "--validators", node.url, "--subnet", "S", "--rule", "snowflake", "--trials", 1)
    assert (ran.status, "8 validators" in ran.out) == (0, True)
    assert node.asked[0][1]["params"] == {"subnetID": "S"}


@pytest.mark.parametrize(
    ("status", "body", "said"),
    [
        (503, "", "bootstrapping"),
        (403, "", "http-allowed-hosts"),
        (307, "", "Redirects are not followed"),
        (200, "<html>", "not valid JSON"),
        (200, '{"error": {"message": "no such subnet"}}', "no such subnet"),
        (200, '{"result": {"validators": []}}', "check the subnet id"),
        (200, " " * 5000, "over the limit"),
    ],
    ids=range(7),
)
def test_a_bad_answer_is_explained_without_the_password(snowray, node, monkeypatch, status, body, said):
    monkeypatch.setattr(rpc, "MAX_REPLY_BYTES", 4000)
    node.status, node.body = status, body
    ran = snowray("audit", "--validators", node.url.replace("//", "//me:hunter2@"))
    assert (ran.status, len(node.asked)) == (2, 1)
    assert said in ran.err
    assert "hunter2" not in ran.err


def test_a_silent_node_times_out(node, monkeypatch):
    monkeypatch.setattr(rpc, "TIMEOUT_SECONDS", 0.1)
    node.status = None
    with pytest.raises(InputError, match="timed out"):
        read_validators(node.url)


def test_a_node_that_is_not_listening():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=r"cannot connect|timed out"):
            read_validators(f"http://127.0.0.1:{reserved.getsockname()[1]}")

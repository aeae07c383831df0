"""Changing a chain's terms, on real nodes."""

import json
import shutil
import ssl

import pytest

from snowray.client import NodeError, verify_proof
from tests.node.false_peer import FalsePeer
from tests.node.harness import eventually
from tests.protocol import plain_verifier


def said(ran):
    return " ".join((ran.out + ran.err).split())


@pytest.fixture
def change(snowray, tmp_path):
    """Propose at a node, and sign with the first directories of its network."""

    def signed(node, *flags, signers=1, name="change.json"):
        ran = snowray("set", "propose", node.url, "--out", tmp_path / name, "--force", *flags)
        assert ran.status == 0, ran.err
        for i in range(signers):
            assert snowray("set", "sign", tmp_path / name, node.path.with_name(f"node-{i}")).status == 0
        return tmp_path / name

    return signed


@pytest.fixture
def large(found, host):
    """A validator of ray-async that can finalize and approve alone."""
    return host(found({"large": 8, "b": 1, "c": 1}, rule="ray-async") / "node-0")


def test_four_move_to_ray_bft_and_then_survive_one_down(snowray, found, host, tmp_path, write):
    net, file = found(4, rule="ray-async"), tmp_path / "change.json"
    nodes = [host(net / f"node-{i}") for i in range(4)]
    node, genesis = nodes[0], (net / "genesis.json").read_bytes()
    early = node.client.submit(b"early")
    ran = snowray("set", "propose", node.url, "--out", file, "--rule", "ray-bft", "--block-transactions", "7")
    assert "Max-faulty is 1/3, the default of ray-bft" in said(ran)
    assert "no link" not in said(ran)
    for i in range(3):
        ran = snowray("set", "sign", file, net / f"node-{i}")
    for words in ("rule goes from ray-async to ray-bft", "from 0.2 to 1/3", "to 7 transactions", "is enough"):
        assert words in said(ran)
    made = snowray("set", "submit", file, node.url, "--json").json
    node.client.submit(b"all four")

    nodes[3].stop()
    batch = [b"%d" % number for number in range(100)]
    late = node.client.submit_batch(batch)[-1]
    blocks = list(node.client.blocks(to=node.client.status().height))
    assert max(len(block.transactions) for block in blocks) == 7
    assert [block.height for block in blocks if block.time is None] == [*range(1, made["height"] + 1)]
    before, after = (node.client.validators(made["height"] + step) for step in (0, 1))
    assert [(block.height, block.change) for block in blocks if block.change] == [(made["height"], after)]
    assert [(one.number, one.terms["rule"], one.terms["max_faulty"]) for one in (before, after)] == [
        (0, "ray-async", "1/5"),
        (1, "ray-bft", "1/3"),
    ]
    with pytest.raises(NodeError, match="404"):
        node.client.validators(len(blocks) + 100)

    for receipt, version, signers in ((early, 1, 1), (late, 2, 3)):
        text = node.client.proof(receipt.id)
        assert (json.loads(text)["version"], len(verify_proof(text, genesis).signers)) == (version, signers)
        assert plain_verifier.holds(json.loads(genesis), json.loads(text))
    pinned = node.client.proof(early.id, pin=late.height)
    assert verify_proof(pinned, genesis, pin=(late.height, blocks[late.height - 1].hash)).id == early.id
    command = ("verify", write("proof.json", text.decode()), "--genesis", net)
    assert "3 validators of set 1, with 75% of its stake" in said(snowray(*command))
    assert "only 25% signed" in said(snowray(*command))
    assert "only" not in snowray(*command, "--pin", f"{made['height']}:{made['hash']}").out

    back = host(net / "node-3")
    nodes[0].stop()
    assert back.client.submit(b"it caught up, and is needed").height > late.height


def test_later_changes_keep_the_terms_and_are_weighed_by_them(snowray, large, change, write):
    old_style = json.loads(change(large, "--stake", "b=2").read_text())
    assert (old_style["version"], "terms" in old_style) == (1, False)
    first = change(large, "--rule", "ray-bft", "--max-faulty", "0.1", "--slot-ms", "400", "--sampling")
    rival = change(large, "--rule", "ray-bft", name="rival.json")
    assert snowray("set", "submit", first, large.url).status == 0
    assert "already made" in said(snowray("set", "submit", first, large.url))
    assert "stale" in said(snowray("set", "submit", rival, large.url))
    terms = large.client.validators().terms
    assert (terms["max_faulty"], terms["slot_ms"], terms["sampling"]) == ("1/10", 400, True)

    stateless = write("old.json", old_style | {"replaces": 1, "signatures": []})
    assert "states no terms" in said(snowray("set", "sign", stateless, large.path))
    second = change(large, "--stake", "large=9", signers=0)
    assert "needs more than 11/20" in said(snowray("set", "submit", second, large.url))
    signed = snowray("set", "sign", second, large.path, "--json").json
    assert (signed["terms"], signed["differences"]) == (terms, ["'large' goes from stake 8 to 9."])
    assert snowray("set", "submit", second, large.url).status == 0
    assert large.client.validators().terms == terms

    assert (
        snowray("set", "submit", change(large, "--rule", "ray-async", "--no-sampling"), large.url).status == 0
    )
    assert large.client.validators().terms == terms | {
        "rule": "ray-async",
        "max_faulty": "1/5",
        "sampling": False,
    }
    proof = large.client.proof(large.client.submit(b"back").id)
    assert verify_proof(proof, large.client.genesis()).set_number == 3
    assert snowray("backup", large.path, large.path.with_name("checked")).status == 0


def test_a_signer_without_the_chain_still_sees_the_terms(snowray, large, change, tmp_path):
    snowray("set", "submit", change(large, "--slot-ms", "300"), large.url)
    file, offline = change(large, "--block-bytes", "70000", "--bits", "80.5", signers=0), tmp_path / "offline"
    offline.mkdir()
    for name in ("key.pem", "genesis.json"):
        shutil.copy(large.path / name, offline)
    shown = said(snowray("set", "sign", file, offline))
    assert all(words in shown for words in ("300 ms", "70,000 bytes", "80.5 bits", "does not have set 1"))
    file.write_text(file.read_text().replace('"slot_ms": 300', '"slot_ms": 301'))
    assert "edited after it was signed" in said(snowray("set", "sign", file, offline))


def test_terms_are_refused_while_a_linked_member_is_of_an_older_release(snowray, large, change, tmp_path):
    file, out = change(large, "--rule", "ray-bft", "--remove", "b"), tmp_path / "other.json"
    with FalsePeer(large, large.path.with_name("node-1"), outdated=True):
        eventually(lambda: large.status()["outdated_peers"])
        proposed = snowray("set", "propose", large.url, "--out", out, "--slot-ms", "300")
        submitted = snowray("set", "submit", file, large.url)
        assert (proposed.status, submitted.status, out.exists()) == (2, 1, False)
        assert all("release of 'b' cannot run" in said(ran) for ran in (proposed, submitted))
        assert snowray("set", "propose", large.url, "--out", out, "--remove", "b").status == 0
    eventually(lambda: not large.status()["outdated_peers"])
    ran = snowray("set", "propose", large.url, "--out", out, "--force", "--slot-ms", "300", "--json")
    assert "no link to 'b', 'c', and cannot tell their release" in ran.json["warnings"][0]
    assert snowray("set", "submit", file, large.url).status == 0


def test_propose_warns_when_too_little_stake_is_running_to_sign(snowray, found, host, tmp_path):
    net = found({"a": 2, "b": 1}, rule="ray-bft")
    command = ("set", "propose", host(net / "node-0").url, "--out", tmp_path / "a", "--force", "--json")

    def is_warned():
        return any("Too little stake" in one for one in snowray(*command, "--remove", "b").json["warnings"])

    assert is_warned()
    host(net / "node-1")
    eventually(lambda: not is_warned())


def test_a_batch_with_more_bytes_than_a_block_still_lands(snowray, large, change):
    assert snowray("set", "submit", change(large, "--block-bytes", "65536"), large.url).status == 0
    receipts = large.client.submit_batch([bytes([number]) * 65_536 for number in range(3)])
    assert len({receipt.height for receipt in receipts}) == 3


def test_a_key_of_small_order_is_neither_proposed_nor_taken(snowray, large, change, write, tmp_path):
    file, neutral = json.loads(change(large, "--stake", "b=2", signers=0).read_text()), b"\1" + bytes(31)
    member = large.validator.machine.committee.members[1]
    der = member.certificate.replace(member.key, neutral)
    der = der.replace(member.key.hex().encode(), neutral.hex().encode())
    pem = file["validators"][1]["certificate"] = ssl.DER_cert_to_PEM_cert(der[:-64] + neutral + bytes(32))
    ran = snowray("set", "propose", large.url, "--out", tmp_path / "a", "--key", f"b={write('b.pem', pem)}")
    assert (ran.status, "small order" in said(ran)) == (2, True)
    status, reply = large.http("POST", "/validators", json.dumps(file))
    assert (status, "'b': its key has small order" in reply["error"]) == (400, True)


def test_bad_terms_name_their_cause(snowray, large, change, tmp_path, write):
    for flags, cause in (
        (["--rule", "ray-async", "--max-faulty", "1/5", "--no-sampling"], "would change nothing"),
        (["--rule", "raft"], "ray-bft"),
        (["--max-faulty", "1/2"], "max-faulty"),
        (["--max-faulty", "nan"], "max-faulty"),
        (["--max-faulty", "1e-30"], "too many digits"),
        (["--bits", "-1"], "bits must be from 0"),
        (["--slot-ms", "49"], "from 50"),
        (["--block-bytes", "65535"], "from 65,536"),
        (["--block-transactions", "0"], "from 1 to 5,000"),
    ):
        ran = snowray("set", "propose", large.url, "--out", tmp_path / "bad.json", *flags)
        assert (ran.status, cause in said(ran)) == (2, True), ran.err
    good = json.loads(change(large, "--slot-ms", "300", signers=0).read_text())
    for edit, cause in (
        ({"version": 1}, "version 1 cannot"),
        ({"version": 3}, "has version 3"),
        ({"terms": good["terms"] | {"max_faulty": "2/6"}}, "lowest terms"),
        ({"terms": good["terms"] | {"max_faulty": f"{2**60 - 1}/{2**61}"}}, "below 1/2"),
        ({"terms": good["terms"] | {"max_faulty": "1/0"}}, "max_faulty"),
    ):
        ran = snowray("set", "sign", write("bad.json", good | edit), large.path)
        assert (ran.status, cause in said(ran)) == (2, True), ran.err
        assert large.http("POST", "/validators", json.dumps(good | edit))[0] == 400

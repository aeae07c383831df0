"""Real nodes that follow, join, leave, miss a change of the set, and recover."""

import shutil

import pytest
from msgspec.structs import replace

from snowray.client import verify_proof
from snowray.node.home import read_papers
from snowray.node.peers import roster
from snowray.node.waiters import RefusedError
from snowray.protocol.chain.digests import change_text
from snowray.protocol.wire.messages import Change, Member, Signature
from tests.node.false_peer import FalsePeer, chain_of
from tests.node.harness import Load, configure, eventually


def member(directory, stake=1):
    identity = read_papers(directory).identity
    return Member.of(
        identity.key.public_bytes_raw(), stake, directory.name, str(identity.address), identity.der
    )


def change_set(node, signers, members):
    """Returns when the new set is in force at this node."""
    number = node.status()["set_number"]
    change = Change(
        chain_of(node), number, tuple(members), (), node.validator.machine.committee.terms.as_stated()
    )
    keys = [read_papers(directory).key for directory in signers]
    approvals = (
        Signature(key.public_key().public_bytes_raw(), key.sign(change_text(change))) for key in keys
    )
    node.call(node.validator.submit_change(replace(change, approvals=tuple(approvals))))
    eventually(lambda: node.status()["set_number"] > number)


def admit(node, directory):
    (node.path / "followers").mkdir(exist_ok=True)
    return shutil.copy(directory / "certificate.pem", node.path / "followers" / f"{directory.name}.pem")


def roles(node):
    return {
        peer["name"]: peer["role"] for peer in node.http("GET", "/peers")[1]["peers"] if peer["connected"]
    }


def test_a_follower_is_served_only_while_it_is_admitted(found, host, outsider, caplog):
    net = found(5)
    nodes = [host(net / f"node-{i}") for i in range(5)]
    nodes[0].client.submit(b"before")
    follower = host(outsider(net), join=nodes[0].config.peers)
    eventually(lambda: "refused this node's certificate" in caplog.text)
    assert follower.status()["height"] == 0

    certificate = admit(nodes[0], follower.path)
    (nodes[0].path / "followers" / "notes.txt").write_text("not a certificate")
    assert eventually(lambda: follower.client.block(1)) == nodes[0].client.block(1)
    assert (follower.status()["role"], follower.status()["may_stop"]) == ("follower", None)
    assert roles(nodes[0])["outsider-0"] == "follower"
    receipt = follower.client.submit(b"through the follower")
    assert nodes[3].client.submit(b"through the follower") == receipt
    assert "did not admit a follower" in caplog.text

    certificate.unlink()
    eventually(lambda: "outsider-0" not in roles(nodes[0]))
    later = nodes[0].client.submit(b"after")
    with FalsePeer(nodes[0], follower.path) as peer:
        assert list(peer.heard) == []
    assert follower.status()["height"] < later.height


@pytest.mark.parametrize("busy", [False, True])
def test_a_follower_with_one_link_proves_the_newest_block(found, host, outsider, busy):
    net = found(4)
    nodes, home = [host(net / f"node-{i}") for i in range(4)], outsider(net)
    admit(nodes[0], home)
    follower, genesis = host(home, join=nodes[0].config.peers), (net / "genesis.json").read_bytes()
    with Load([nodes[1].client] * busy):
        for i in range(3):
            receipt = follower.client.submit(b"%d" % i)
            assert verify_proof(follower.client.proof(receipt.id), genesis).signed_share > 2 / 3


def test_a_leaver_is_served_until_the_new_set_has_a_block(found, host, outsider, caplog, monkeypatch):
    monkeypatch.setattr(roster, "GRACE_S", 3)
    caplog.set_level("INFO")
    net = found(2)
    stayer, leaver, newcomer = host(net / "node-0"), host(net / "node-1"), outsider(net)
    stayer.client.submit(b"old set")
    with pytest.raises(RefusedError, match="needs more than 2/3"):
        change_set(stayer, [stayer.path], [member(stayer.path)])
    change_set(stayer, [stayer.path, leaver.path], [member(newcomer), member(stayer.path)])
    eventually(lambda: leaver.status()["may_stop"] is False)
    assert roles(stayer) == {"node-1": "leaver"}
    assert "may stop" not in caplog.text

    newcomer = host(newcomer, join=stayer.config.peers)
    eventually(lambda: leaver.status()["may_stop"])
    assert "It may stop now" in caplog.text
    eventually(lambda: roles(stayer) == {"outsider-0": "validator"})
    block = newcomer.client.block(newcomer.client.submit(b"new set").height)
    proposer = newcomer.validator.home.store.block(block.height).proposer
    assert newcomer.validator.machine.committee.keys[block.proposer] == proposer
    assert newcomer.client.block(1) == stayer.client.block(1)
    assert (newcomer.status()["role"], newcomer.status()["name"]) == ("validator", "outsider-0")


def test_nodes_get_in_after_all_whom_they_knew_have_gone(found, host, outsider):
    net = found({"large": 9, "sleeper": 1})
    founder, heir_home, late_home = host(net / "node-0"), outsider(net, 0), outsider(net, 1)
    founder.client.submit(b"first")
    seats = [member(heir_home, 18), member(net / "node-1"), member(late_home)]
    change_set(founder, [founder.path], seats)
    heir = host(heir_home, join=founder.config.peers)
    eventually(lambda: founder.status()["may_stop"])
    founder.stop()
    heir.client.submit(b"second")

    # The sleeper has no address but the founder's, and knows no certificate of those that dial it.
    for node in (host(net / "node-1"), host(late_home, join=heir.config.peers)):
        eventually(lambda node=node: roles(node).get("outsider-0") == "validator")
        receipt = node.client.submit(node.path.name.encode())
        assert node.client.block(1) == heir.client.block(1)
        assert node.client.block(receipt.height) == eventually(lambda r=receipt: heir.client.block(r.height))
        assert (node.status()["role"], node.status()["set_number"]) == ("validator", 1)

    follower_home = outsider(net, 2)
    admit(heir, follower_home)
    configure(follower_home, f'join = ["{heir.config.peers}"]')
    follower = host(follower_home)
    assert follower.client.submit(b"last").height > receipt.height
    assert follower.client.block(1).transactions == [b"first"]


def test_a_validator_of_ray_async_that_lost_its_disk_recovers_on_an_idle_chain(found, host):
    net = found(5, rule="ray-async")
    nodes = [host(net / f"node-{i}") for i in range(5)]
    receipt = nodes[0].client.submit(b"before")
    eventually(lambda: all(node.status()["height"] for node in nodes))
    for node in nodes:
        node.stop()
    for path in (net / "node-0").glob("chain.*"):
        path.unlink()
    recovering = host(net / "node-0", recover=True)
    assert (recovering.status()["role"], recovering.status()["recovery_target"]) == ("recovering", None)
    for i in (1, 2, 3):
        host(net / f"node-{i}")
    # Three of five can say how far the chain is, and cannot move it.
    eventually(lambda: recovering.status()["recovery_target"] == receipt.height + 2)
    last = host(net / "node-4")
    eventually(lambda: recovering.status()["role"] == "validator")
    last.stop()
    assert recovering.client.submit(b"needs its vote").height > receipt.height + 2
    assert recovering.client.lookup(receipt.id) == receipt

"""What real nodes say and do about slow functions, holes, other histories and doubled keys."""

import asyncio
import shutil

import pytest

from snowray.node import health
from snowray.node.peers.twins import Twins
from snowray.node.upkeep import back_up, check_home
from snowray.node.validity.judge import open_judge
from snowray.protocol.agreement.ray_bft.messages import Answer, Vote
from snowray.protocol.chain.digests import transaction_ids
from snowray.protocol.host import UNJUDGED, Inquiry
from snowray.protocol.wire.messages import Finals, Nudge, Proposal, Refused
from tests.node.false_peer import FalsePeer, chain_of, key_of, signed_block
from tests.node.harness import configure, eventually
from tests.node.store.test_holes import damage

RULES = """
import time

def check(transaction):
    if transaction.startswith(b"slow"):
        time.sleep(0.01)
    return transaction != b"poison" or "\\x1b[2Jnot\\nthat"
"""
SLOW = [b"slow %d" % number for number in range(9000)]


@pytest.fixture(params=["ray-async", "ray-bft"])
def rule(request):
    return request.param


def judging(directory):
    (directory / "rules.py").write_text(RULES)
    configure(directory, 'validity = "rules.py:check"')
    return directory


def error_of(node):
    return node.http("GET", "/health")[1].get("error", "")


def metric(node, name):
    lines = node.http("GET", "/metrics")[1].splitlines()
    return float(next(line for line in lines if line.startswith(f"snowray_{name} ")).split()[1])


def admit(directory, follower):
    (directory / "followers").mkdir(exist_ok=True)
    shutil.copy(follower / "certificate.pem", directory / "followers" / f"{follower.name}.pem")


def inquiry(transactions, block=None, peer=b""):
    return Inquiry(transaction_ids(transactions), transactions, block, peer)


def test_long_jobs_hold_up_no_short_one_and_end_when_they_are_not_wanted(write, tmp_path):
    write("rules.py", RULES)

    async def run(judge):
        awaited = {bytes([number]) for number in range(6)}
        blocks = [inquiry(SLOW[block[0] :: 6], block) for block in awaited]
        blocks = [asyncio.create_task(judge.answer(one, awaited.__contains__)) for one in blocks]
        jobs = (
            judge.answer(inquiry(SLOW, peer=b"one")),
            judge.screen(dict(zip(SLOW, SLOW, strict=True)), 300),
        )
        others = [asyncio.create_task(job) for job in jobs]
        await asyncio.sleep(0)
        assert await judge.answer(inquiry([b"a vote waits"], b"another block")) == {}
        assert await judge.answer(inquiry([b"from another peer"], peer=b"two")) == {}
        await judge.screen({b"id": b"from another client"}, 30)
        assert not any(task.done() for task in (*blocks, *others))
        awaited.clear()
        for refusals in await asyncio.gather(*blocks):
            assert set(refusals.values()) == {UNJUDGED}
        judge.stop()
        unjudged, refusal = await asyncio.gather(*others, return_exceptions=True)
        assert set(unjudged.values()) == {UNJUDGED}
        assert refusal.full

    with open_judge("rules.py:check", tmp_path) as judge:
        asyncio.run(run(judge))


def block_by(node, directory, transactions):
    timed = node.status()["rule"] == "ray-bft"
    return signed_block(chain_of(node), key_of(directory), transactions, timed=timed)


def test_a_slow_block_delays_no_other_and_is_dropped_when_its_height_is_final(found, host, rule):
    net = found(3, rule=rule)
    node = host(judging(net / "node-0"))
    slow, other = block_by(node, net / "node-1", SLOW[:5000]), block_by(node, net / "node-2", [b"poison"])
    with FalsePeer(node, net / "node-1") as one, FalsePeer(node, net / "node-2") as two:
        one.say(Proposal(slow.block))
        eventually(lambda: "waiting for a verdict" in (node.status()["objection"] or ""))
        two.say(Proposal(other.block))
        assert two.next(Refused).ids == tuple(other.ids)
        assert node.validator._inquiries
        for peer in (one, two):
            peer.say(Finals(1, (other.hash,), 1))
        eventually(lambda: node.status()["height"] and not node.validator._inquiries)
        assert len(node.validator._judge._verdicts) < 5000


def test_a_batch_that_needs_many_turns_lands(found, host, rule):
    net = found(2, rule=rule)
    nodes = [host(judging(net / f"node-{number}")) for number in range(2)]
    assert all(receipt.height for receipt in nodes[0].client.submit_batch(SLOW[:40]))


def test_a_stuck_height_names_its_cause(found, host, rule, monkeypatch, caplog):
    monkeypatch.setattr(health, "HALT", 200_000)
    net = found({"strict": 1, "mute": 1}, rule=rule)
    node = host(judging(net / "node-0"))
    node.client.submit(b"work", wait=False)
    assert "too little. None come from 'mute'" in eventually(lambda: error_of(node))
    with FalsePeer(node, net / "node-1") as peer:
        peer.say(Nudge(1))
        eventually(lambda: "is enough. It objects to no block" in error_of(node))
        peer.say(Proposal(block_by(node, net / "node-1", [b"twice", b"twice"]).block))
        eventually(lambda: "fails a check on this node: it has a transaction twice" in error_of(node))
    node.stop()
    node = host(net / "node-0")
    with FalsePeer(node, net / "node-1") as peer:
        peer.say(Proposal(block_by(node, net / "node-1", [b"poison"]).block))
        eventually(lambda: "refused by this node's validity function" in caplog.text)
        assert r"\x1b[2Jnot\nthat" in error_of(node)
    assert all(record.getMessage().isprintable() for record in caplog.records)


def test_a_recovering_validator_with_no_peers_is_not_healthy(found, host):
    node = host(found(4) / "node-0", recover=True)
    assert "cannot finish its recovery" in error_of(node)


def test_a_restored_follower_is_healthy_while_it_has_a_source(found, host, outsider, rule, tmp_path):
    net = found({"source": 4, "other": 5}, rule=rule)
    admit(net / "node-0", path := outsider(net))
    source, _ = host(net / "node-0"), host(net / "node-1")
    source.client.submit(b"before")
    follower = host(path, join=source.config.peers)
    eventually(lambda: follower.status()["height"])
    follower.stop()
    back_up(path, tmp_path / "copy")
    follower = host(tmp_path / "copy", join=source.config.peers, recover=True)
    eventually(follower.client.health)
    assert follower.client.submit(b"after").height
    assert [follower.status()[name] for name in ("role", "restored", "sources")] == ["follower", True, 1]
    assert [metric(follower, name) for name in ("recovering", "follower")] == [0, 1]
    source.stop()
    assert "no source" in eventually(lambda: error_of(follower))


def test_a_follower_fills_its_holes_and_damaged_blocks_come_back(found, host, outsider, rule, caplog):
    net = found(1, rule=rule)
    archive, pruner, late = net / "node-0", outsider(net, 0), outsider(net, 1)
    configure(pruner, "keep_blocks = 100")
    admit(archive, pruner)
    admit(pruner, late)
    first = host(archive)
    second = host(pruner, join=first.config.peers)
    for number in range(105):
        first.client.submit(b"%d" % number)
    eventually(
        lambda: second.status()["earliest_whole_block"] == 6 and second.http("GET", "/blocks/5")[0] == 410
    )
    node = host(late, join=second.config.peers)
    eventually(lambda: "lacks the transactions of 5 of its blocks" in caplog.text)
    assert [metric(node, name) for name in ("missing_blocks", "earliest_whole_block")] == [5, 6]
    assert [check_home(path)[1]["sound"] for path in (late, pruner)] == [False, True]
    admit(archive, late)
    node.stop()

    damage(late, "payloads", "record", 50)
    damage(late, "heads", "record", 60)
    node = host(late, join=first.config.peers)
    eventually(lambda: node.status()["missing_blocks"] == 0)
    assert [node.http("GET", f"/blocks/{height}")[0] for height in (50, 60)] == [410, 503]
    eventually(lambda: check_home(late)[1]["sound"])
    assert list(node.client.blocks(to=105)) == list(first.client.blocks(to=105))


def test_a_node_whose_peers_were_rolled_back_fails_its_health(found, host, rule, tmp_path, caplog):
    net = found({"large": 9, "small": 1}, rule=rule)
    large = host(net / "node-0")
    large.client.submit(b"shared")
    large.stop()
    shutil.copytree(net / "node-0", tmp_path / "old")
    large, small = host(net / "node-0"), host(net / "node-1")
    small.client.submit(b"lost")
    for node in (large, small):
        node.stop()
    large = host(tmp_path / "old")
    large.client.submit(b"instead")
    small = host(net / "node-1")
    assert "differs from that of 'large', from height 2 on" in eventually(lambda: error_of(small))
    eventually(lambda: "'small' has another block at height 2" in caplog.text)
    assert [node.status()["peers"] for node in (large, small)] == [0, 0]
    assert [metric(node, "forked") for node in (large, small)] == [0, 1]
    assert [(peer["connected"], peer["differs_at"]) for peer in large.client.peers()] == [(False, 2)]
    assert large.client.health()

    small.stop()
    for file in list((net / "node-1").glob("chain.*")):
        file.rename(tmp_path / file.name)
    small = host(net / "node-1", recover=True)
    eventually(lambda: small.status()["role"] == "validator")
    assert (small.client.health(), small.client.block(2).transactions) == (True, [b"instead"])


def test_a_key_in_two_places_is_noticed_and_restarts_are_not(found, host, rule, port, tmp_path, caplog):
    net = found({"large": 9, "small": 1}, rule=rule)
    shutil.copytree(net / "node-1", twin := tmp_path / "twin")
    (twin / "config.toml").write_text(
        f'version = 1\nclients = "127.0.0.1:{port + 20}"\npeers = "127.0.0.1:{port + 21}"\n'
    )
    large = host(net / "node-0")
    for _ in range(3):
        small = host(net / "node-1")
        eventually(lambda small=small: small.status()["peers"])
        small.stop()
    host(net / "node-1")
    assert metric(large, "duplicate_keys") == 0
    host(twin)
    eventually(lambda: metric(large, "duplicate_keys") == 1)
    assert "the key of 'small' runs in two places" in caplog.text


@pytest.mark.parametrize(
    ("hellos", "is_suspect"),
    [
        ("a A a A a A a A a A", False),
        ("a B C D E F G H I J K", False),
        ("a B A B", True),
        ("a B A", False),
        ("- + - + - + - + - + - + - + - + - +", False),
        ("- + + + + + + + +", True),
    ],
)
def test_only_runs_that_come_back_or_endless_contests_are_signs(hellos, is_suspect):
    """A letter names a run, and a sign is an older release. A capital or a plus finds the link in use."""
    twins = Twins()
    for now, hello in enumerate(hellos.split()):
        run = hello.lower().strip("+-").encode()
        twins.note_hello(now, b"key", run, "'name'", "host", contested=hello.isupper() or hello == "+")
    assert bool(twins.suspects(100)) == is_suspect
    assert not twins.suspects(121_000_000)


def test_conflicting_votes_are_logged_and_counted(found, host, caplog):
    net = found({"honest": 1, "liar": 1}, rule="ray-bft")
    node = host(net / "node-0")
    with FalsePeer(node, net / "node-1") as peer:
        peer.say(*(Answer(1, 0, prevote=Vote(0, bytes([number]) * 32)) for number in (1, 2)))
        eventually(lambda: "'liar' has cast conflicting votes" in caplog.text)
    assert metric(node, "conflicting_votes_total") == 1

"""Real validators that are killed, frozen or out of disk while they change view, or change their rule."""

import os
import re
import resource
import shutil
import signal
from functools import partial
from pathlib import Path
from urllib.request import urlopen

import pytest

from snowray.client import verify_proof
from snowray.node.store import Store
from snowray.protocol.agreement.ray_bft.agreement import RayBft
from snowray.protocol.agreement.ray_bft.messages import Answer, Vote
from tests.node.false_peer import FalsePeer, key_of
from tests.node.harness import PATIENCE_S, Load, eventually

KILL, FREEZE, FULL_DISK = FAULTS = ("kill", "freeze", "full disk")


def sit_out_every_view_0():
    """As if it had just restarted at each height, so that no height ends without a change of view."""
    begin = RayBft.begin
    RayBft.begin = lambda self, now, slate, forgetful: begin(self, now, slate, forgetful=True)


def is_in_a_later_view(save):
    return save.undecided is not None and save.undecided.height > 3 and save.undecided.hold is not None


def is_the_change(save):
    return any(final.hashed.block.change is not None for final in save.final)


def fail_once(fault, is_the_moment, sign):
    """The disk fills before that save. The other faults come after it, and before anything is sent."""
    real, limits = Store.save, resource.getrlimit(resource.RLIMIT_FSIZE)

    def save(store, save):
        if sign.exists() or not is_the_moment(save):
            return real(store, save)
        sign.touch()
        if fault == FULL_DISK:
            resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
        try:
            real(store, save)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        return os.kill(os.getpid(), signal.SIGKILL if fault == KILL else signal.SIGSTOP)

    Store.save = save


class Victim:
    def __init__(self, cluster, node, fault, is_the_moment, hooks=()):
        self._cluster, self._node, self._fault, self._hooks = cluster, node, fault, hooks
        self._sign = Path(cluster.directory, f"{node}.failed")
        cluster.start(node, hooks=[*hooks, partial(fail_once, fault, is_the_moment, self._sign)])

    def has_failed(self):
        return self._sign.exists()

    def revive(self):
        cluster, process = self._cluster, self._cluster.processes[self._node]
        if self._fault == FREEZE:
            # It may not have stopped itself yet.
            eventually(lambda: process.send_signal(signal.SIGCONT) or cluster.answers(self._node))
            return
        assert process.wait(PATIENCE_S) == (1 if self._fault == FULL_DISK else -signal.SIGKILL)
        assert ("chain.db failed" in cluster.log(self._node)) == (self._fault == FULL_DISK)
        cluster.start(self._node, hooks=self._hooks)


def assert_sound(cluster, load):
    cluster.check(load.acknowledged)
    assert not any("Traceback" in cluster.log(i) or cluster.status(i)["conflicts"] for i in cluster.nodes)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_a_later_view_costs_only_that_validator(found, clusters, fault):
    cluster, hooks = clusters(found(4)), [sit_out_every_view_0]
    cluster.start(0, 1, 2, hooks=hooks)
    victim = Victim(cluster, 3, fault, is_in_a_later_view, hooks)
    with Load(cluster.clients[:2]) as load:
        eventually(victim.has_failed)
        load.advance(6)
        victim.revive()
        # From here the chain needs the victim's votes.
        cluster.kill(2)
        load.advance(6)
        cluster.kill(0, 1, 3)
    cluster.start(*cluster.nodes)
    load.acknowledged[b"last"] = cluster.clients[3].submit(b"last")
    assert_sound(cluster, load)


def test_four_go_on_past_a_frozen_one_and_recover_a_lost_disk(found, clusters):
    cluster = clusters(found(4))
    cluster.start(*cluster.nodes)
    with Load(cluster.clients[:2]) as load:
        load.advance(3)
        cluster.processes[3].send_signal(signal.SIGSTOP)
        load.advance(20)
        cluster.kill(3)
    for path in (cluster.directory / "node-3").iterdir():
        if path.name not in ("key.pem", "genesis.json"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    cluster.start(3, flags=["--recover"])
    eventually(lambda: cluster.status(3)["role"] == "validator")
    assert "recovery cannot end" not in cluster.log(3)
    cluster.kill(0)
    load.acknowledged[b"needs its vote"] = cluster.clients[3].submit(b"needs its vote")
    cluster.start(0)
    assert_sound(cluster, load)


def test_faults_at_the_block_that_changes_the_rule_lose_nothing(found, clusters, snowray, tmp_path):
    net, file = found(5, rule="ray-async"), tmp_path / "change.json"
    cluster = clusters(net)
    url = f"http://127.0.0.1:{cluster.port}"
    cluster.start(0, 4)
    victims = [Victim(cluster, i, fault, is_the_change) for i, fault in enumerate(FAULTS, 1)]
    with Load([cluster.clients[0], cluster.clients[4]]) as load:
        load.advance(2)
        assert snowray("set", "propose", url, "--out", file, "--rule", "ray-bft").status == 0
        assert [snowray("set", "sign", file, net / f"node-{i}").status for i in range(4)] == [0] * 4
        # It may give up waiting, since the faults can keep the change from this node.
        snowray("set", "submit", file, url, "--timeout", 1)
        while victims:
            victim = eventually(lambda: next((one for one in victims if one.has_failed()), None))
            victims.remove(victim)
            victim.revive()
        eventually(lambda: all(cluster.status(i)["rule"] == "ray-bft" for i in cluster.nodes))
        load.advance(4)
    assert_sound(cluster, load)
    receipts, genesis = list(load.acknowledged.values()), (net / "genesis.json").read_bytes()
    proofs = [verify_proof(cluster.clients[1].proof(one.id), genesis) for one in (receipts[0], receipts[-1])]
    assert [proven.set_number for proven in proofs] == [0, 1]


def metric(node, name):
    with urlopen(f"{node.url}/metrics") as reply:
        return float(re.search(rf"^snowray_{re.escape(name)} (.*)", reply.read().decode(), re.M)[1])


def test_a_new_chain_begins_in_view_0_and_a_restart_of_all_costs_one_view(found, host):
    path = found(1) / "node-0"
    for run in range(2):
        node = host(path)
        assert node.client.submit(b"%d" % run).height == run + 1
        assert (node.status()["view"], node.status()["view_changes"]) == (0, run)
        assert [metric(node, "view_changes_total") for _ in range(2)] == [run, run]
        assert (metric(node, 'rule{rule="ray-bft"}'), metric(node, 'rule{rule="ray-async"}')) == (1, 0)
        node.stop()


def test_the_view_and_conflicting_votes_are_shown(found, host):
    net = found(2, slot_ms=600_000)
    node = host(net / "node-0")
    with FalsePeer(node, net / "node-1") as peer:
        peer.say(*(Answer(1, wants=3, prevote=Vote(0, bytes([i]) * 32)) for i in range(2)))
        eventually(lambda: node.status()["conflicts"] and node.status()["view"])
        assert node.status()["conflicts"] == {key_of(net / "node-1").public_key().public_bytes_raw().hex(): 1}
        assert (metric(node, "view"), metric(node, "conflicting_votes_total")) == (3, 1)

"""Real validators, killed, cut off, left behind and out of disk."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, suppress
from hashlib import sha256
from pathlib import Path

import pytest

from snowray.client import Client, NotFinalError
from snowray.node.home import open_home
from snowray.protocol.chain.merkle import History
from snowray.protocol.storage import Final, Save
from tests.node.false_peer import signed_block
from tests.node.harness import PATIENCE_S, Load, Relay, configure, eventually, refound

EXAMPLE = Path(__file__).parents[2] / "examples" / "kv.py"


@pytest.mark.parametrize(
    ("count", "down", "choices"),
    [(4, 1, {}), (7, 2, {}), (3, 1, {"max_faulty": 0}), (5, 1, {"rule": "ray-async"})],
    ids=["4", "7", "3 that never lie", "5 of ray-async"],
)
def test_the_rest_go_on_and_killing_all_loses_nothing(found, clusters, count, down, choices):
    cluster = clusters(found(count, **choices))
    cluster.start(*cluster.nodes)
    with Load(cluster.clients[-3:]) as load:
        load.advance(3)
        cluster.kill(*cluster.nodes[-down:])
        load.advance(8)
        eventually(lambda: cluster.status(0)["linked_stake"] == pytest.approx(1 - down / count))
        status = eventually(lambda: (status := cluster.status(0))["beta_star"] and status)
        assert status["estimate"] >= down / count - 1e-9
        assert (status["enough_stake"], status["halted"], status["conflicts"]) == (True, False, {})
        cluster.kill(1)
        eventually(lambda: not cluster.status(0)["enough_stake"])
        cluster.kill(*cluster.nodes)
    cluster.start(*cluster.nodes)
    cluster.check(load.acknowledged)

    # The longer it took, the more went unanswered, and these must fit one batch.
    everything = [*load.acknowledged, *load.unanswered[-2000:]]
    receipts = dict(zip(everything, cluster.clients[2].submit_batch(everything), strict=True))
    assert load.unanswered
    assert receipts.items() >= load.acknowledged.items()
    cluster.check(receipts)


def test_a_partition_of_three_and_two_finalizes_nothing_and_heals(cluster):
    with ExitStack() as stack:
        # Each side reaches the other only through these.
        relays = [
            stack.enter_context(closing(Relay(cluster.port + 10 + i, cluster.port + 5 + i))) for i in range(5)
        ]
        refound(cluster.directory, {j: cluster.port + 10 + j for j in range(5)})
        for i in range(5):
            near = [f"127.0.0.1:{cluster.port + 5 + j}" for j in range(i) if (i < 3) == (j < 3)]
            configure(cluster.directory / f"node-{i}", f"join = {near}")
        cluster.start(*range(5))
        receipts = {b"before": cluster.clients[4].submit(b"before")}
        cluster.check(receipts)

        for relay in relays:
            relay.cut()
        eventually(lambda: [client.status().peers for client in cluster.clients] == [2, 2, 2, 1, 1])
        cluster.clients[4].submit(b"two", wait=False)
        with pytest.raises(NotFinalError, match="may still land"):
            Client(f"http://127.0.0.1:{cluster.port}", timeout=3).submit(b"three")
        assert [cluster.height(i) for i in range(5)] == [1] * 5

        for relay in relays:
            relay.heal()
        for transaction, i in ((b"two", 0), (b"three", 4)):
            id = sha256(transaction).hexdigest()
            eventually(lambda id=id, i=i: (found := cluster.clients[i].lookup(id)) and found.height)
            receipts[transaction] = cluster.clients[i].lookup(id)
        cluster.check(receipts)


def test_a_node_a_thousand_blocks_behind_catches_up_while_the_chain_moves(cluster):
    with open_home(cluster.directory / "node-0") as home:
        chain = parent = home.charter.committee.terms.chain
        blocks, history = [], History(0, None)
        for height in range(1, 1001):
            transactions = [os.urandom(100) for _ in range(10)]
            hashed = signed_block(chain, home.key, transactions, height, parent, history)
            blocks.append(Final(hashed, history.append(parent := hashed.hash)))
    for i in range(4):
        with open_home(cluster.directory / f"node-{i}") as home:
            home.store.save(Save(blocks))
    cluster.start(0, 1, 2, 3)
    with Load(cluster.clients[:4]) as load:
        eventually(lambda: cluster.height(0) >= 1002)
        cluster.start(4)
        eventually(lambda: cluster.height(4) > 1002)
        # From here the chain cannot move without the one that was behind.
        cluster.kill(0)
        load.advance(4)
    cluster.check(load.acknowledged, nodes=[1, 2, 3, 4])


def on_a_small_filesystem(home):
    """A command that runs a node on a tmpfs of its own, and then copies back what it left there."""
    small = home.parent / "small"
    small.mkdir()
    script = """
        home=$0 small=$1
        mount -t tmpfs -o size=512k tmpfs "$small" && cp -a "$home/." "$small" || exit 9
        [ -n "$2" ] || exit 0
        "$2" -m snowray node "$small"
        status=$?
        rm -r "$home" && cp -a "$small" "$home" && exit $status
    """
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, home, small]
    if not shutil.which("unshare") or subprocess.run(command, capture_output=True).returncode:
        return None
    return [*command, sys.executable]


def test_a_full_disk_stops_one_node_cleanly(cluster):
    """Where no filesystem can be mounted, a limit on the size of files stands in for it."""
    limited = "import resource as r, snowray.cli as c; r.setrlimit(r.RLIMIT_FSIZE, (300_000,) * 2); c.main()"
    cluster.start(1, 2, 3, 4)
    command = on_a_small_filesystem(cluster.directory / "node-0")
    cluster.start(0, command=command or (sys.executable, "-c", limited))
    with Load(cluster.clients) as load:
        assert cluster.processes[0].wait(PATIENCE_S) == 1
        load.advance(3)
    assert "chain.db failed" in cluster.log(0)
    assert command is None or "is full" in cluster.log(0) or "No space" in cluster.log(0)
    assert "Traceback" not in cluster.log(0)
    cluster.start(0)
    cluster.check(load.acknowledged)


@pytest.mark.parametrize("rule", ["ray-bft", "ray-async"])
def test_recorded_polls_replay_to_the_same_estimate_and_signals_stop_cleanly(found, clusters, snowray, rule):
    cluster = clusters(found(5, rule=rule))
    polls = cluster.directory / "polls.jsonl"
    cluster.start(1, 2, 3)
    cluster.start(0, flags=("--record-polls", polls))
    for i in range(12):
        cluster.clients[0].submit(b"%d" % i)

    def settled():
        """The figures of a moment at which the file is up to date."""
        recorded, status = polls.read_text(), cluster.clients[0].status()
        return status.polls == recorded.count("\n") > 3 and (recorded, status)

    recorded, status = eventually(settled)
    for i, number in enumerate((signal.SIGTERM, signal.SIGINT)):
        cluster.processes[i].send_signal(number)
        assert cluster.processes[i].wait(PATIENCE_S) == 0
        assert "stopped at height" in cluster.log(i).splitlines()[-1]

    polls.write_text(recorded)
    replayed = snowray("replay", polls, "--validators", 5, "--json").json
    assert replayed["polls"] == status.polls
    # The node's own figure is never below the fifth of the stake that it knows to be silent.
    assert max(replayed["estimate"], 0.2) == pytest.approx(status.estimate)
    assert replayed["estimate"] >= 0.2 * (1 - 0.9**status.polls) - 1e-9


def test_the_example_names_a_node_that_it_cannot_use(port):
    for url in (f"http://127.0.0.1:{port}", f"127.0.0.1:{port}"):
        ran = subprocess.run(
            [sys.executable, EXAMPLE, "get", "a", "--node", url], capture_output=True, text=True
        )
        assert (ran.returncode, ran.stderr.count("\n"), url in ran.stderr) == (1, 1, True), ran.stderr


@pytest.mark.parametrize("whole_group", [True, False], ids=["Ctrl-C", "SIGTERM"])
def test_devnet_runs_the_example_and_leaves_nothing(port, tmp_path, whole_group):
    count = 5 if whole_group else 1
    command = [sys.executable, "-m", "snowray", "devnet", "--base-port", str(port)]
    environment = os.environ | {"TMPDIR": str(tmp_path), "PYTHONUTF8": "1"}
    with subprocess.Popen(
        command + ([] if whole_group else ["--nodes", "1"]),
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        start_new_session=True,
    ) as devnet:
        # Reading its output has no timeout of its own.
        watchdog = threading.Timer(3 * PATIENCE_S, devnet.terminate)
        watchdog.start()
        try:
            assert next(line for line in devnet.stdout if "Bound and β* are indicators" in line)
            header = next(line for line in devnet.stdout if "Height" in line)
            assert header.split()[3:] == ["Height", "Estimate", "Bound", "β*", "Latency", "Peers"]

            def kv(node, *arguments):
                line = [sys.executable, EXAMPLE, *arguments, "--node", f"http://127.0.0.1:{port + node}"]
                return subprocess.run(line, capture_output=True, text=True, check=True).stdout

            for colour in ("red", "blue", "red"):
                kv(0, "set", "colour", colour)
            assert kv(count - 1, "get", "colour") == "red\n"
            assert next(line for line in devnet.stdout if line.split()[3:4] == ["4"])
            os.killpg(devnet.pid, signal.SIGINT) if whole_group else devnet.terminate()
            assert "Traceback" not in devnet.communicate(timeout=PATIENCE_S)[0]
            assert devnet.returncode == 0
        finally:
            watchdog.cancel()
            if devnet.poll() is None:
                os.killpg(devnet.pid, signal.SIGKILL)
    with pytest.raises(ProcessLookupError):
        os.killpg(devnet.pid, 0)
    assert not list(tmp_path.iterdir())


def test_killing_devnet_outright_leaves_no_node(port, tmp_path):
    command = [sys.executable, "-m", "snowray", "devnet", "--nodes", "1", "--base-port", str(port)]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, start_new_session=True
    ) as devnet:
        try:
            eventually(Client(f"http://127.0.0.1:{port}").status)
            devnet.kill()
            (log,) = tmp_path.glob("*/node-0/node.log")
            eventually(lambda: "stopped at height 0" in log.read_text())
        finally:
            with suppress(ProcessLookupError):
                os.killpg(devnet.pid, signal.SIGKILL)

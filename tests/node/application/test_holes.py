"""Blocks that the application still needs, on a node that would otherwise have pruned them."""

from tests.node.application.test_snapshots import admitted
from tests.node.harness import configure, eventually
from tests.node.store.test_holes import damage


def test_a_damaged_block_is_fetched_again_while_the_application_needs_it(found, fake, outsider, host):
    net = found(1, slot_ms=100)
    archive = host(net / "node-0")
    for number in range(103):
        archive.client.submit(b"%d" % number)
    path = admitted(outsider, net, [archive])
    application = fake(path)
    application.faults["/init"] = [(500, {})] * 1000
    configure(path, "keep_blocks = 100")
    node = host(path)
    eventually(lambda: node.client.status().height == 103)
    node.stop()
    damage(path, "payloads", "record", 2)
    application.faults.clear()
    node = host(path)
    eventually(lambda: node.client.status().executed_height == 103)

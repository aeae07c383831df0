"""The client's connections, and its failing over among several nodes."""

import pytest

from snowray.client import Client, NodeError, NotFinalError, ProofError
from tests.node.harness import configure, eventually


@pytest.fixture
def three(found, host):
    """The last can finalize alone."""
    net = found({"a": 1, "b": 1, "large": 18})
    nodes = [host(net / f"node-{i}") for i in range(3)]
    # Work that waits for links may get an empty block first.
    eventually(lambda: all(node.status()["peers"] == 2 for node in nodes))
    return nodes


def test_it_keeps_one_connection_and_replaces_it_after_a_restart(alone, host):
    (idle,) = (endpoint._idle for endpoint in alone.client._nodes)
    alone.client.submit(b"first")
    used = idle[0].sock
    receipt = alone.client.submit(b"second")
    assert [connection.sock for connection in idle] == [used]
    alone.stop()
    host(alone.path)
    assert alone.client.lookup(receipt.id) == receipt


def test_requests_and_a_stream_go_on_at_the_next_node_with_no_gap_or_repeat(three):
    client = Client([node.url for node in three])
    stream, receipts, blocks = client.blocks(), [], []
    for node in three:
        receipts += [client.submit(node.url.encode() + more) for more in (b"", b" again")]
        blocks.append(next(stream))
        node.stop() if node is not three[-1] else blocks.extend(next(stream) for _ in range(3))
    assert [block.height for block in blocks] == [receipt.height for receipt in receipts] == [*range(1, 7)]
    three[-1].stop()
    with pytest.raises(ConnectionError):
        client.submit(b"nobody is left")
    with pytest.raises(ConnectionError):
        next(stream)
    assert not client.health()


def test_a_stream_does_not_go_on_into_another_chain(found, host, port):
    first = host(found(1) / "node-0")
    other_net = found(1, "other")
    config = other_net / "node-0" / "config.toml"
    config.write_text(f'version = 1\nclients = "127.0.0.1:{port + 2}"\npeers = "127.0.0.1:{port + 3}"')
    other = host(config.parent)
    for node, transaction in ((first, b"a"), (other, b"a"), (other, b"b")):
        node.client.submit(transaction)
    stream = Client([first.url, other.url]).blocks()
    next(stream)
    first.stop()
    with pytest.raises(NodeError, match="chains differ"):
        next(stream)


def test_it_says_that_a_transaction_may_still_land_and_not_that_another_node_is_down(stuck, port):
    with pytest.raises(NotFinalError, match="may still land"):
        Client([stuck.url, f"http://127.0.0.1:{port + 1}"], timeout=0.1).submit(b"waits")


def test_each_node_gets_only_its_own_token(found, host):
    net, tokens = found({"a": 1, "large": 9}), ["a" * 16, "b" * 16]
    for i, token in enumerate(tokens):
        configure(net / f"node-{i}", f'token = "{token}"')
    nodes = [host(net / f"node-{i}") for i in range(2)]
    urls = [node.url for node in nodes]
    client = Client(urls, token=dict(zip(urls, tokens, strict=True)))
    assert client.status().name == "a"
    nodes[0].stop()
    assert eventually(client.status).name == "large"
    with pytest.raises(ValueError, match="not one of the URLs"):
        Client(urls[:1], token={urls[1]: tokens[1]})


def test_a_reply_to_a_query_that_is_no_answer_proves_nothing(monkeypatch):
    monkeypatch.setattr(Client, "_ask_each", lambda *_: b'{"answer": 5}')
    with pytest.raises(ProofError, match="not an answer"):
        Client("http://127.0.0.1:1").query({"keys": []}, genesis=b"{}")

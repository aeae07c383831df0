"""A peer that a test speaks for, over a real link to a node."""

import socket
import ssl
from contextlib import suppress

from msgspec.structs import replace

from snowray.node.identity import parse_key
from snowray.node.peers.tls import PROTOCOLS
from snowray.protocol.chain.digests import hash_block, proposal_text
from snowray.protocol.chain.merkle import History
from snowray.protocol.wire import frames
from snowray.protocol.wire.messages import Block
from tests.node.harness import PATIENCE_S


def key_of(directory):
    return parse_key((directory / "key.pem").read_bytes())


def chain_of(node):
    return node.validator.machine.committee.terms.chain


def encoded(*messages):
    return b"".join(part for message in messages for part in frames.frames(message)[1])


def signed_block(chain, key, transactions, height=1, parent=None, history=None, *, timed=True):
    """By default, the first of a chain of `ray-bft`."""
    proposer, root = key.public_key().public_bytes_raw(), (history or History(0, None)).root
    hashed = hash_block(
        chain,
        Block(
            height, parent or chain, proposer, root, tuple(transactions), b"", time=height if timed else None
        ),
    )
    return hashed._replace(block=replace(hashed.block, signature=key.sign(proposal_text(hashed))))


class FalsePeer:
    """With no directory, it shows no certificate."""

    def __init__(self, node, directory, *, greet=True, outdated=False, newest=ssl.TLSVersion.TLSv1_3):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.maximum_version = newest
        if not outdated:
            context.set_alpn_protocols(list(PROTOCOLS))
        context.load_verify_locations(node.path / "certificate.pem")
        if directory is not None:
            context.load_cert_chain(directory / "certificate.pem", directory / "key.pem")
        self.socket = context.wrap_socket(socket.create_connection(node.config.peers, PATIENCE_S))
        self.inbox = frames.Inbox(chain_of(node))
        self.heard = self._listen()
        """Messages, until the node closes the link."""
        if greet:
            self.write(frames.hello(chain_of(node)))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def write(self, data):
        with suppress(ssl.SSLError, ConnectionError):
            self.socket.sendall(data)

    def say(self, *messages):
        self.write(encoded(*messages))

    def next(self, *kinds):
        return next(message for message in self.heard if isinstance(message, kinds))

    def _listen(self):
        with suppress(ssl.SSLError, ConnectionError):
            while data := self.socket.recv(65536):
                messages = self.inbox.feed(data)
                if self.inbox.owes_receipt:
                    self.write(self.inbox.receipt())
                yield from messages

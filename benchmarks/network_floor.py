"""One process of a network that does only what no validator in Python could leave out, for network.py.

It has the messages of a healthy height over TLS, the proposer's signature and its checks, two synced commits
and aiohttp. It has no chain, pool, index, timers or defences, and takes one transaction at a time.
"""

import asyncio
import socket
import sqlite3
import ssl
import sys
import time
from collections import defaultdict
from pathlib import Path

from aiohttp import web
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from snowray.node.home import CERTIFICATE, KEY

FORWARD, PROPOSAL, PREVOTE, PRECOMMIT, FINAL = (bytes([kind]) for kind in range(5))
SIGNER = Ed25519PrivateKey.from_private_bytes(bytes(32))


def link_up(home, me, count, first_port):
    """A link to each other process, by its number."""
    server, client = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    server.load_cert_chain(home / CERTIFICATE, home / KEY)
    server.num_tickets, client.check_hostname, client.verify_mode = 0, False, ssl.CERT_NONE
    links = {}
    with socket.create_server(("127.0.0.1", first_port + me)) as listener:
        while len(links) < me:
            try:
                connection = socket.create_connection(("127.0.0.1", first_port + len(links)))
            except ConnectionRefusedError:
                time.sleep(0.1)
                continue
            links[len(links)] = link = client.wrap_socket(connection)
            link.send(bytes([me]))
        while len(links) < count - 1:
            link = server.wrap_socket(listener.accept()[0], server_side=True)
            links[link.recv(1)[0]] = link
    for link in links.values():
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return links


class Skeleton:
    def __init__(self, home, me, links):
        self._me, self._links, self._count = me, links, len(links) + 1
        self._done = defaultdict(set)
        """For each value, the kinds of step that this process has taken."""
        self._votes = defaultdict(int)
        self._receipts = {}
        self._key = SIGNER.public_key()
        self._disk = sqlite3.connect(home / "floor.db", isolation_level=None)
        self._disk.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE t (v)")
        # A sync costs more while the log is still growing.
        self._disk.executescript("INSERT INTO t VALUES (zeroblob(4000000)); PRAGMA wal_checkpoint")

    async def post(self, request):
        value = await request.read()
        receipt = self._receipts[value] = asyncio.get_running_loop().create_future()
        if (proposer := value[0] % self._count) == self._me:
            self._hear(FORWARD, value)
        else:
            self._links[proposer].send(FORWARD + value)
        await receipt
        return web.json_response({"id": value[:32].hex()})

    def read(self, link):
        record = link.recv()
        if not record:
            sys.exit()
        self._hear(record[:1], record[1:])

    def _hear(self, kind, value):
        if kind == FORWARD:
            self._vote(PREVOTE, value, PROPOSAL + SIGNER.sign(value) + value)
        elif kind == PROPOSAL:
            signature, value = value[:64], value[64:]
            self._key.verify(signature, value)
            self._votes[PREVOTE, value] += 1
            self._vote(PREVOTE, value, PREVOTE + value)
        else:
            self._votes[kind, value] += 1
        if self._is_due(PRECOMMIT, value, after=PREVOTE):
            self._disk.execute("INSERT INTO t VALUES (?)", (value,))
            self._vote(PRECOMMIT, value, PRECOMMIT + value)
        if self._is_due(FINAL, value, after=PRECOMMIT):
            self._disk.execute("INSERT INTO t VALUES (?)", (FINAL,))
            self._done[value].add(FINAL)
            if value in self._receipts:
                self._receipts.pop(value).set_result(None)

    def _is_due(self, kind, value, *, after):
        done = self._done[value]
        return after in done and kind not in done and 3 * self._votes[after, value] > 2 * self._count

    def _vote(self, kind, value, message):
        self._done[value].add(kind)
        self._votes[kind, value] += 1
        for link in self._links.values():
            link.send(message)


async def serve(home, me, count, first_port):
    links = link_up(home, me, count, first_port + count)
    skeleton, application = Skeleton(home, me, links), web.Application()
    for link in links.values():
        asyncio.get_running_loop().add_reader(link, skeleton.read, link)
    application.add_routes([web.post("/tx", skeleton.post)])
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", first_port + me).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(Path(sys.argv[1]), *map(int, sys.argv[2:])))

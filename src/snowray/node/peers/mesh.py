"""All of a node's links: who gets one, which of two stays, and their input and output in batches.

A peer is whoever its certificate says, wherever it was reached. One that is not on the roster can still be a
*source*: we fetch from it, since blocks come with proofs, and it can neither read nor vote. That is how a
node learns of sets that it has missed. A source is an address given to join, or anyone while we are cut off.
"""

import asyncio
import logging
import secrets
import selectors
import socket
import ssl
import time
from collections.abc import Callable, Iterable

from snowray.node import clock
from snowray.node.address import Address
from snowray.node.home import Home
from snowray.node.peers.dialling import Dialler, DialOutcome
from snowray.node.peers.link import Link
from snowray.node.peers.roster import FOLLOWERS, PeerRoster
from snowray.node.peers.tls import Contexts, certified_key
from snowray.node.peers.twins import Twins
from snowray.protocol.chain.committee import Committee
from snowray.protocol.host import Arriving, Event, LinkDown, LinkUp, Received, Sends
from snowray.protocol.wire import frames
from snowray.protocol.wire.codec import Lane
from snowray.protocol.wire.messages import (
    Blocks,
    Fetch,
    Finals,
    Missing,
    Ordered,
    PeerError,
    Seal,
    SealRequest,
    Tip,
    Transactions,
    Want,
)
from snowray.protocol.wire.revisions import FIRST_REVISION, REVISION, revision_of
from snowray.protocol.wire.states import StateFetch

MAX_HANDSHAKES = 256
MAX_SOURCES = 4
# In microseconds.
HEARTBEAT, SILENCE = 2_000_000, 10_000_000
_HANDSHAKE = 10_000_000
_NAMELESS_LIFE = 30_000_000
_STALLED = 2_000_000
"""A block that has begun to come counts as arriving for this long, as a lossy link moves in bursts."""
_ARRIVING_S = 0.1
_SWEEP_S = 0.5
_ACCEPT_S, _ACCEPT_BURST = 0.004, 64
_COMPLAINT_S = 30.0

_READ_BYTES = 256 * 1024
_TURN = 64
"""The most messages of one peer in a batch, so that a flood from it cannot make us late for the others."""
_COSTLY = {Fetch: Lane.BLOCKS, Want: Lane.POOL, StateFetch: Lane.POOL}
"""Requests for much, each of which takes a quarter of a turn, and the lanes of their replies."""
_FROM_SOURCES = (Tip, Finals, Blocks, Missing, Seal)
_TO_SOURCES = (Tip, Fetch, SealRequest)
_STRANGER = f"it is not a member, and has no certificate in {FOLLOWERS}/"
_TOO_OLD = "its release cannot run the terms in force"
_READ, _BOTH = selectors.EVENT_READ, selectors.EVENT_READ | selectors.EVENT_WRITE

_log = logging.getLogger("snowray.node")


class Mesh:
    """It appends to `events`, and calls `ready` when `poll` would find more, or when it has appended."""

    def __init__(self, home: Home, committee: Committee, events: list[Event], ready: Callable[[], None]):
        self.me = home.key.public_key().public_bytes_raw()
        self.roster = PeerRoster(home.path, self.me)
        self.links: dict[bytes, Link] = {}
        """Those that are up, by key."""
        self.twins = Twins()
        self._run = secrets.token_bytes(frames.RUN_BYTES)
        self._joined: dict[Address, bytes] = {}
        """The key that last answered at each address that we were given to join."""
        self._committee = committee
        self._events, self._ready = events, ready
        self._contexts = Contexts(home.path)
        self._loop = asyncio.get_running_loop()
        # The event loop watches this one selector, so a single callback reads every socket that has input.
        self._selector = selectors.DefaultSelector()
        self._buffer = memoryview(bytearray(_READ_BYTES))
        self._opening: dict[Link, None] = {}
        self._backlogged: dict[Link, None] = {}
        self._arriving: dict[Link, int] = {}
        """When each link last brought more of an unfinished block."""
        self._reminder: asyncio.TimerHandle | None = None
        self._invited: set[Link] = set()
        self._endings: dict[Link, asyncio.Future[DialOutcome]] = {}
        self._losses: dict[bytes, asyncio.Event] = {}
        self._dialler: Dialler | None = None
        self._complained_at: dict[object, float] = {}

    @property
    def is_member(self) -> bool:
        return self.me in self._committee.stakes

    @property
    def has_links(self) -> bool:
        return bool(self.links)

    def outdated(self) -> list[str]:
        """The names of linked peers, followers too, whose release would stop at a change of terms."""
        contacts = self.roster.contacts
        return sorted(
            contacts[key].name
            for key, link in self.links.items()
            if link.revision < REVISION and key in contacts
        )

    def upstream(self) -> set[bytes]:
        """The linked peers that are members, or that we sought out. The rest only follow us."""
        members, joined = self._committee.stakes, self._joined.values()
        return {key for key, link in self.links.items() if key in members or link.dialled or key in joined}

    def follow_sets(self, committee: Committee, previous: Committee | None) -> None:
        self._committee = committee
        self.roster.follow_sets(committee, previous, time.monotonic())
        self._apply_roster()
        for link in [one for one in (*self._opening, *self.links.values()) if self._is_left_behind(one)]:
            self._fail(link, frames.VersionError(_TOO_OLD))

    def _is_left_behind(self, link: Link) -> bool:
        """Such a peer can never vote again, so the machine must not count it as linked, or wait for it."""
        return link.secure and link.revision < REVISION and self._committee.terms.stated

    async def run(self, listeners: Iterable[socket.socket], joins: Iterable[Address]) -> None:
        """Keep every link up until cancelled."""
        self._loop.add_reader(self._selector.fileno(), self._ready)  # type: ignore[attr-defined,unused-ignore]
        try:
            async with asyncio.TaskGroup() as group:
                self._dialler = Dialler(self, group)
                self.roster.refresh(time.monotonic())
                self._apply_roster()
                for address in joins:
                    self._dialler.join(address)
                for listener in listeners:
                    group.create_task(self._accept(listener))
                while True:
                    await asyncio.sleep(_SWEEP_S)
                    self._sweep(clock.now())
        finally:
            self._dialler = None
            self._loop.remove_reader(self._selector.fileno())  # type: ignore[attr-defined,unused-ignore]
            for link in [*self._opening, *self.links.values()]:
                link.close()
            self.links.clear()
            self._selector.close()

    def poll(self) -> None:
        """Turn what has arrived on every socket into events, and write to those that have room again."""
        now = clock.now()
        if self._backlogged:
            waiting, self._backlogged = self._backlogged, {}
            for link in waiting:
                if not link.closed:
                    self._deliver(link)
        for key, mask in self._selector.select(0):
            link = key.data
            try:
                if mask & _READ and not link.backlog and not link.closed:
                    self._read(link, now)
                if mask != _READ and not link.closed:
                    link.flush(now)
                if bool(link.unwritten) != link.watching_writes and not link.closed:
                    self._watch(link)
            except (OSError, PeerError) as error:
                self._fail(link, error)
        if self._backlogged:
            self._loop.call_soon(self._ready)

    def send(self, sends: Sends) -> None:
        """Each message is encoded once, and each peer gets one write, of what its release can read."""
        links, written, now = self.links, {}, clock.now()
        for peers, message in sends:
            way, parts = frames.frames(message)
            for peer in peers:
                link = links.get(peer)
                if link is None or not (link.admitted or isinstance(message, _TO_SOURCES)):
                    continue
                if link.revision == REVISION or link.revision >= revision_of(message):
                    link.outbox.put(way, parts)
                    written[peer] = link
                elif isinstance(message, Ordered):
                    link.outbox.put(*frames.frames(Transactions(message.transactions)))
                    written[peer] = link
        for link in written.values():
            try:
                link.flush(now)
                if link.unwritten:
                    self._watch(link)
            except OSError as error:
                self._fail(link, error)

    def name(self, link: Link) -> str:
        contact = self.roster.contacts.get(link.peer)
        return f"the node at {link.remote}" if contact is None else repr(contact.name)

    def name_of(self, key: bytes) -> str:
        if key in self.links:
            return self.name(self.links[key])
        if (contact := self.roster.contacts.get(key)) is not None:
            return repr(contact.name)
        return "this node" if key == self.me else f"the key {key.hex()[:12]}"

    def complain(self, topic: object, text: str) -> None:
        """At most one line on each topic in half a minute."""
        now = time.monotonic()
        if topic not in self._complained_at or now - self._complained_at[topic] > _COMPLAINT_S:
            self._complained_at[topic] = now
            _log.warning("%s" if text.isprintable() else "%r", text)

    def miss(self, peer: bytes, address: Address, reason: str) -> None:
        if peer not in self.links and (contact := self.roster.contacts.get(peer)):
            _log.warning("cannot reach %r at %s: %s", contact.name, address, reason)

    async def unlinked(self, peer: bytes) -> None:
        if peer in self.links:
            await self._losses.setdefault(peer, asyncio.Event()).wait()

    async def converse(
        self, connection: socket.socket, address: Address, *, nameless: bool, invited: bool
    ) -> tuple[DialOutcome, bytes]:
        link = self._open(connection, self._contexts.nameless if nameless else self._contexts.client, address)
        if link is None:
            return DialOutcome.ENDED, b""
        link.nameless = nameless
        if invited:
            self._invited.add(link)
        ending = self._endings[link] = self._loop.create_future()
        link.shake_hands()
        return await ending, link.peer

    async def _accept(self, listener: socket.socket) -> None:
        due = 0.0
        while True:
            try:
                connection, origin = await self._loop.sock_accept(listener)
            except OSError as error:
                self.complain(None, f"could not accept a connection: {error}")
                await asyncio.sleep(_SWEEP_S)
                continue
            # The oldest gives way, so that connections that say nothing cannot keep a validator out.
            strangers = [link for link in self._opening if not link.dialled]
            if len(strangers) >= MAX_HANDSHAKES:
                self._drop(strangers[0])
            self._open(connection, self._contexts.server, Address(*origin[:2]))
            # This bounds the share of the processor that strangers' handshakes can take.
            # A busy node makes up for late turns, or it would reach only callers who have given up.
            now = self._loop.time()
            due = max(due, now - _ACCEPT_BURST * _ACCEPT_S) + _ACCEPT_S
            if due > now:
                await asyncio.sleep(due - now)

    def _open(self, connection: socket.socket, context: ssl.SSLContext, remote: Address) -> Link | None:
        try:
            link = Link(connection, context, remote, self._committee.terms.chain, clock.now())
            self._selector.register(connection, _READ, link)
        except OSError:
            connection.close()
            return None
        self._opening[link] = None
        return link

    def _watch(self, link: Link) -> None:
        link.watching_writes = bool(link.unwritten)
        self._selector.modify(link.socket, _BOTH if link.unwritten else _READ, link)

    def _read(self, link: Link, now: int) -> None:
        link.receive(self._buffer)
        if not link.secure:
            link.shake_hands()
            if not link.secure:
                return
            self._identify(link)
            run = b"" if link.revision == FIRST_REVISION else self._run
            link.say(now, frames.hello(self._committee.terms.chain, run))
        inbox = link.inbox
        was_greeted, block_bytes = inbox.greeted, inbox.block_bytes
        messages = link.read(now)
        if not was_greeted and not (inbox.greeted and self._establish(link, now)):
            return
        if not inbox.block_bytes:
            self._arriving.pop(link, None)
        elif inbox.block_bytes != block_bytes:
            if link not in self._arriving:
                self._events.append(Arriving(link.peer))
            self._arriving[link] = now
            self._reminder = self._reminder or self._loop.call_later(_ARRIVING_S, self._remind)
        link.backlog.extend(messages)
        self._deliver(link)

    def _remind(self) -> None:
        """Tell the machine again of each block that is still on its way."""
        now, self._reminder = clock.now(), None
        self._arriving = {
            link: at for link, at in self._arriving.items() if not link.closed and now - at < _STALLED
        }
        if self._arriving:
            self._events += [Arriving(link.peer) for link in self._arriving]
            self._reminder = self._loop.call_later(_ARRIVING_S, self._remind)
            self._ready()

    def _deliver(self, link: Link) -> None:
        backlog, turn = link.backlog, _TURN
        while backlog and turn > 0:
            message = backlog.popleft()
            turn -= 1
            if (way := _COSTLY.get(type(message))) is not None:
                turn -= _TURN // 4
                # What it asks for is likely to be in the queue already. If not, it will ask again.
                if link.outbox.waiting[way]:
                    continue
            if link.admitted or isinstance(message, _FROM_SOURCES):
                self._events.append(Received(link.peer, message))
        if backlog:
            self._backlogged[link] = None

    def _identify(self, link: Link) -> None:
        certificate = link.certificate
        if certificate is None:
            link.peer, link.nameless = secrets.token_bytes(32), True
        else:
            link.peer = certified_key(certificate)
        link.admitted = link.peer in self.roster.contacts
        if link.peer == self.me:
            raise PeerError("it has this node's own key")
        if self._is_left_behind(link):
            raise frames.VersionError(_TOO_OLD)
        if link.admitted or link in self._invited:
            return
        if link.nameless == link.dialled or not self._is_cut_off():
            raise PeerError(_STRANGER)

    def _is_cut_off(self) -> bool:
        """Whether the members that we know and have links to are too few to move the chain."""
        return not self._committee.can_move(self._committee.stake([self.me, *self.links]))

    def _establish(self, link: Link, now: int) -> bool:
        """A link is up only after a hello: to a client that is refused, the handshake seems to succeed."""
        old = self.links.get(link.peer)
        if link in self._invited:
            self._joined[link.remote] = link.peer
        if link.admitted and not link.nameless:
            seen = (link.peer, link.inbox.run, self.name(link), link.remote.host)
            self.twins.note_hello(now, *seen, contested=old is not None)
        if old is not None:
            # When both dial at once, both ends must keep the same link: the one from the greater key.
            crossed = old.dialled != link.dialled and now - old.began_at < _HANDSHAKE and not old.nameless
            if link.nameless or (crossed and old.dialled == (self.me > link.peer)):
                self._drop(link)
                return False
            del self.links[link.peer]
            self._drop(old)
        elif link.admitted:
            _log.info("connected to %s", self.name(link))
        else:
            sources = [one for one in self.links.values() if not one.admitted and one not in self._invited]
            if len(sources) >= MAX_SOURCES:
                self._drop(sources[0])
        del self._opening[link]
        self.links[link.peer] = link
        self._events.append(LinkUp(link.peer))
        return True

    def _fail(self, link: Link, error: Exception) -> None:
        name, topic = self.name(link), link.peer if link.admitted else link.remote if link.dialled else None
        reason = getattr(error, "reason", None) or str(error)
        hung_up = isinstance(error, ConnectionError) or "ALERT" in reason
        if isinstance(error, ssl.SSLCertVerificationError):
            reason = _STRANGER
        # A peer also hangs up on a handshake that has run out of time, which says nothing of our certificate.
        hung_up &= clock.now() - link.began_at < _HANDSHAKE
        refused = link.dialled and link.secure and not link.inbox.greeted and hung_up
        if refused:
            # A follower that some admit is refused by the rest as a matter of course.
            if self.is_member or not self.links:
                advice = "It has missed a change of the set, or has another genesis"
                if not self.is_member:
                    advice = f"It must have this node in its set, or its certificate in {FOLLOWERS}/"
                self.complain(topic, f"{name} refused this node's certificate. {advice}")
        elif isinstance(error, frames.VersionError):
            self.complain((topic, "version"), f"cannot link to {name}: {error}. Upgrade the older of the two")
        elif isinstance(error, PeerError | ssl.SSLError):
            if link.admitted:
                self.complain(topic, f"dropped the link to {name}: {reason}")
            else:
                self.complain(topic, f"refused a connection with {link.remote}: {reason}")
        self._drop(link, DialOutcome.REFUSED if refused else DialOutcome.ENDED)

    def _drop(self, link: Link, outcome: DialOutcome = DialOutcome.ENDED) -> None:
        if link.closed:
            return
        self._selector.unregister(link.socket)
        link.close()
        self._opening.pop(link, None)
        self._invited.discard(link)
        if (ending := self._endings.pop(link, None)) and not ending.done():
            ending.set_result(outcome)
        if self.links.get(link.peer) is link:
            del self.links[link.peer]
            if link.admitted:
                _log.info("lost %s", self.name(link))
            if loss := self._losses.pop(link.peer, None):
                loss.set()
            self._events.append(LinkDown(link.peer))
            self._loop.call_soon(self._ready)

    def _apply_roster(self) -> None:
        contacts = self.roster.contacts
        for key in self._contexts.trust({key: contact.certificate for key, contact in contacts.items()}):
            _log.warning("%r has no usable certificate in its set, so it cannot dial us", contacts[key].name)
        for link in [*self._opening, *self.links.values()]:
            if link.admitted and link.peer not in contacts:
                self._drop(link)
            elif not link.admitted and link.peer in contacts:
                link.admitted = True
                if self.links.get(link.peer) is link:
                    # Each end has told the other things that were kept from a source, so both start afresh.
                    self._drop(link)
        if self._dialler is not None:
            self._dialler.aim({key: one.address for key, one in contacts.items() if one.address is not None})

    def _sweep(self, now: int) -> None:
        if self.roster.refresh(time.monotonic()):
            self._apply_roster()
        for link in [one for one in self._opening if now - one.began_at > _HANDSHAKE]:
            self._drop(link)
        for link in list(self.links.values()):
            if now - link.heard_at > SILENCE or self._is_spent(link, now):
                self._drop(link)
            elif now - link.wrote_at >= HEARTBEAT and not link.unwritten:
                try:
                    link.say(now, link.inbox.receipt())
                    if link.unwritten:
                        self._watch(link)
                except OSError as error:
                    self._fail(link, error)

    def _is_spent(self, link: Link, now: int) -> bool:
        if link.nameless and now - link.began_at > _NAMELESS_LIFE:
            return True
        return not link.admitted and link not in self._invited and not self._is_cut_off()

"""Frames, lanes and the window, on any bytes that a peer can send."""

from collections import deque
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snowray.protocol.agreement.ray_async.messages import Query
from snowray.protocol.wire import codec, frames
from snowray.protocol.wire import messages as said
from snowray.protocol.wire.codec import Lane
from snowray.protocol.wire.messages import PeerError

CHAIN = bytes(range(32))
HELLO = frames.hello(CHAIN)
VOTE = Query(1, bytes(16))


def block(*transactions):
    return said.Block(1, CHAIN, CHAIN, CHAIN, transactions, bytes(64))


transactions = st.lists(st.sampled_from([1, 100, 16_371, 16_372, 40_000]).map(bytes), max_size=3).map(tuple)
messages = st.one_of(
    st.builds(said.Tip, st.integers(0, 2**62)),
    transactions.map(lambda some: said.Proposal(block(*some))),
    transactions.map(said.Transactions),
)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.just(CHAIN),
    lambda inner: st.lists(inner, max_size=5),
    max_leaves=10,
)


def framed(body, kind=1):
    return bytes([2, kind]) + len(body).to_bytes(2) + body


def encoded(message):
    return b"".join(frames.frames(message)[1])


def read(stream):
    return frames.Inbox(CHAIN).feed(HELLO + stream)


def refused_or_valid(stream):
    with suppress(PeerError):
        for message in read(stream):
            assert read(encoded(message)) == [message]


def test_the_bytes_of_a_frame_are_fixed():
    assert bytes([2, 6, 0, 32]) + CHAIN == HELLO
    assert encoded(said.Tip(7)) == bytes.fromhex("02010004 930b07c2")


@given(st.lists(messages, max_size=8), st.integers(50, 50_000))
def test_each_lane_keeps_its_order_however_the_stream_is_cut(sent, size):
    outbox, inbox, back, got = frames.Outbox(), frames.Inbox(CHAIN), frames.Inbox(CHAIN), []
    inbox.feed(HELLO), back.feed(HELLO)
    for message in sent:
        outbox.put(*frames.frames(message))
    while data := outbox.take(0):
        for at in range(0, len(data), size):
            got += inbox.feed(data[at : at + size])
        if inbox.owes_receipt:
            back.feed(inbox.receipt())
            outbox.acknowledge(1, back.acknowledged)
    assert sorted(got, key=codec.lane) == sorted(sent, key=codec.lane)


def test_a_vote_overtakes_a_block_and_a_block_overtakes_the_pool():
    outbox, inbox = frames.Outbox(), frames.Inbox(CHAIN)
    large = (bytes(65536),) * 8
    pool, proposal = said.Transactions(large), said.Proposal(block(*large))
    outbox.put(*frames.frames(pool))
    got = inbox.feed(HELLO + outbox.take(0))
    outbox.put(*frames.frames(proposal))
    outbox.put(*frames.frames(VOTE))
    while data := outbox.take(0):
        got += inbox.feed(data)
        if inbox.owes_receipt:
            outbox.acknowledge(1, int.from_bytes(inbox.receipt()[4:]))
    assert got == [VOTE, proposal, pool]


def over_a_link(bytes_a_second, delay_s, seconds=20):
    """Endless bulk into a link with an endless buffer: the rate and the longest queue of the second half."""
    outbox, inbox = frames.Outbox(), frames.Inbox(CHAIN)
    inbox.feed(HELLO)
    bulk = frames.frames(said.Transactions((bytes(65536),) * 4))
    on_the_way, receipts, free_s, carried, worst_s = deque(), deque(), 0, 0, 0
    for tick in range(seconds * 200):
        now_s, measured = tick / 200, tick >= seconds * 100
        while on_the_way and on_the_way[0][0] <= now_s:
            piece = on_the_way.popleft()[1]
            inbox.feed(piece)
            carried += len(piece) * measured
            if inbox.owes_receipt:
                receipts.append((now_s + delay_s, int.from_bytes(inbox.receipt()[4:])))
        while receipts and receipts[0][0] <= now_s:
            outbox.acknowledge(tick * 5000, receipts.popleft()[1])
        outbox.put(*bulk)
        data = outbox.take(tick * 5000)
        for at in range(0, len(data), 16384):
            piece = data[at : at + 16384]
            free_s = max(free_s, now_s) + len(piece) / bytes_a_second
            on_the_way.append((free_s + delay_s, piece))
        worst_s = max(worst_s, (free_s - now_s) * measured)
    return carried / (seconds / 2), worst_s


@pytest.mark.parametrize(("rate", "delay_s"), [(500_000, 0.001), (500_000, 0.1), (10_000_000, 0.1)])
def test_bulk_fills_a_link_and_leaves_only_a_short_queue(rate, delay_s):
    carried, queue_s = over_a_link(rate, delay_s)
    assert carried > 0.9 * rate
    assert queue_s < 0.25


def test_a_peer_that_reads_nothing_costs_bounded_memory():
    outbox = frames.Outbox()
    large = (bytes(65536),) * 16
    for message, times in (
        (said.Transactions(large), 20),
        (said.Proposal(block(*large)), 20),
        (VOTE, 99_999),
    ):
        way, parts = frames.frames(message)
        for _ in range(times):
            outbox.put(way, parts)
        assert 0 <= outbox.waiting[way] - frames.QUEUE_LIMITS[way] < sum(map(len, parts))


def test_a_receipt_for_what_was_never_sent_is_refused():
    with pytest.raises(PeerError, match="not sent"):
        frames.Outbox().acknowledge(0, 1)


@settings(max_examples=200)
@given(st.binary(max_size=80), st.integers(-1, 20), st.lists(values, max_size=4), st.integers(0, 8))
def test_any_bytes_or_any_values_are_refused_or_valid(junk, tag, fields, kind):
    for stream in (junk, framed(junk, kind), framed(msgspec.msgpack.encode([tag, *fields]), kind)):
        refused_or_valid(stream)


@pytest.mark.parametrize(
    ("stream", "reason"),
    [
        (b"\x01\x00\x00\x00\x24", "version 1"),
        (b"\x02\x01\xff\xff", "over the limit"),
        (framed(bytes(16_000), 0) * 5, "over the limit of 65,536"),
        (framed(bytes(16_000), 2) * 500, "over the limit of 7,340,032"),
        (framed(b""), "malformed"),
        (framed(b"", 8), "malformed"),
        (HELLO, "malformed"),
        (framed(b"\x91" * 16_000), "malformed"),
        (framed(b"\x92\x0e\xdd\xff\xff\xff\xff"), "malformed"),
        (framed(msgspec.msgpack.encode([14, [b""]])), "malformed"),
        (framed(msgspec.msgpack.encode([14, [b"a"] * 5001])), "malformed"),
    ],
    ids=range(11),
)
def test_what_breaks_a_limit_is_refused(stream, reason):
    with pytest.raises(PeerError, match=reason):
        read(stream)


def test_nothing_counts_before_a_hello_of_this_chain():
    for stream, reason in ((encoded(VOTE), "hello"), (frames.hello(bytes(32)), "another genesis")):
        with pytest.raises(PeerError, match=reason):
            frames.Inbox(CHAIN).feed(stream)


def test_the_largest_vote_and_the_largest_block_fit_their_lanes():
    finals = said.Finals(2**62, (CHAIN,) * said.MAX_RUN, 2**62)
    member = said.Member(CHAIN, b"\xff" * 128, "\U0001d54f" * 256, "a" * 300, bytes(1024))
    signatures = (said.Signature(CHAIN, bytes(64)),) * said.MAX_VALIDATORS
    full = msgspec.structs.replace(
        block(*[bytes(209)] * 5000),
        change=said.Change(CHAIN, 0, (member,) * said.MAX_VALIDATORS, signatures),
        handover=signatures,
    )
    for message, lane in ((finals, Lane.VOTES), (said.Proposal(full), Lane.BLOCKS)):
        assert (frames.frames(message)[0], read(encoded(message))) == (lane, [message])

"""The decoder, and the machine behind it, on any bytes that a peer can send."""

import random
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snowray.node.rounds import messages as wire
from snowray.node.rounds.blocks import sign_block
from snowray.node.rounds.machine import Machine
from snowray.node.rounds.messages import FrameReader, PeerError, encode_frame
from tests.node.simulation.parts import Disk, by_id, committee_of, key

COMMITTEE = committee_of([1] * 5)

hashes = st.sampled_from([COMMITTEE.chain, bytes(32)]) | st.binary(min_size=32, max_size=32)
heights = st.sampled_from([1, 2, 3, 2**62])
counts = st.integers(0, 6) | st.just(2**62)
transactions = st.lists(st.binary(min_size=1, max_size=8), min_size=1, max_size=3).map(tuple)
blocks = st.builds(wire.Block, heights, hashes, counts, transactions, st.just(bytes(64))) | transactions.map(
    lambda some: sign_block(COMMITTEE.chain, 1, COMMITTEE.chain, 4, key(4), some).block
)
messages = st.one_of(
    st.builds(wire.Hello, hashes),
    st.builds(wire.Query, heights, counts, st.builds(wire.Answer, st.none() | hashes, st.booleans())),
    st.builds(wire.Finals, heights, st.lists(hashes, min_size=1, max_size=3).map(tuple)),
    st.builds(wire.Fetch, heights, hashes),
    st.builds(wire.Blocks, st.lists(blocks, min_size=1, max_size=3).map(tuple)),
    st.builds(wire.Transactions, transactions),
)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text(max_size=3) | hashes,
    lambda inner: st.lists(inner, max_size=5),
    max_leaves=10,
)


def framed(body):
    return b"\x01" + len(body).to_bytes(4) + body


def read(*chunks):
    reader, found = FrameReader(), []
    for chunk in chunks:
        reader.feed(chunk)
        found += reader
    return found


def refused_or_valid(stream):
    with suppress(PeerError):
        for message in read(stream):
            assert read(encode_frame(message)) == [message]


@given(st.lists(messages, max_size=4), st.integers(1, 200))
def test_messages_survive_any_cutting_of_the_stream(sent, size):
    stream = b"".join(map(encode_frame, sent))
    assert read(*(stream[at : at + size] for at in range(0, len(stream), size))) == sent


@settings(max_examples=300)
@given(st.binary(max_size=80), st.integers(-1, 6), st.lists(values, max_size=4))
def test_any_bytes_or_any_values_are_refused_or_valid(junk, tag, fields):
    for stream in (junk, framed(junk), framed(msgspec.msgpack.encode([tag, *fields]))):
        refused_or_valid(stream)


@settings(max_examples=300)
@given(messages, st.integers(0), st.integers(0, 255))
def test_a_changed_byte_is_refused_or_valid(message, at, byte):
    frame = bytearray(encode_frame(message))
    frame[at % len(frame)] = byte
    refused_or_valid(bytes(frame))


@pytest.mark.parametrize(
    ("stream", "reason"),
    [
        (b"\x02\x00\x00\x00\x01", "version 2"),
        (b"\x01\xff\xff\xff\xff", "over the limit"),
        (framed(b""), "malformed"),
        (framed(b"\x91" * 100_000), "malformed"),
        (framed(b"\x92\x05\xdd\xff\xff\xff\xff"), "malformed"),
        (framed(msgspec.msgpack.encode([5, [b""]])), "malformed"),
        (framed(msgspec.msgpack.encode([5, [b"a"] * 5001])), "malformed"),
        (framed(msgspec.msgpack.encode([1, 0, 0, [None, False]])), "malformed"),
    ],
    ids=range(8),
)
def test_what_breaks_a_limit_is_refused(stream, reason):
    with pytest.raises(PeerError, match=reason):
        read(stream)


def test_the_largest_run_of_blocks_fits_a_frame():
    size = wire.MAX_BLOCK_BYTES // wire.MAX_BLOCK_TRANSACTIONS + 1
    each = (bytes(size),) * (wire.MAX_BLOCK_TRANSACTIONS // wire.MAX_RUN + 1)
    run = wire.Blocks((wire.Block(2**62, bytes(32), 127, each, bytes(64)),) * wire.MAX_RUN)
    assert read(encode_frame(run)) == [run]


@given(st.lists(messages, max_size=12))
def test_nothing_that_one_peer_says_makes_a_block_final_or_raises(said):
    disk = Disk(COMMITTEE.chain)
    machine = Machine(COMMITTEE, 0, key(0), disk, random.Random(0).getrandbits)
    machine.submit(by_id(b"work"))
    for round, message in enumerate(said):
        machine.receive(4, message)
        machine.tick(round)
        output = machine.ready()
        disk.save(output.vote, output.final)
        assert all(read(encode_frame(reply)) == [reply] for _, reply in output.send)
    assert disk.final == []

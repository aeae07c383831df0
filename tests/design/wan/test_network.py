"""The timed network, with scripted machines in place of validators."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from snowray.design.wan.network import NEVER, Network, Station, framed_size
from snowray.design.wan.scenario import WanScenario
from snowray.design.wan.uplink import Uplink
from snowray.protocol.host import Arriving, Output, Received, Saved
from snowray.protocol.storage import Save
from snowray.protocol.wire.codec import Lane
from snowray.protocol.wire.messages import NO_HASH, Block, Proposal, Tip, Transactions, encode

A, B, C = KEYS = [bytes([number]) * 32 for number in range(3)]
BULK = Proposal(Block(1, NO_HASH, A, NO_HASH, (bytes(50_000),) * 5, bytes(64)))


class Script:
    """Gives each output at its time, and notes what it is given."""

    def __init__(self, outputs):
        self.outputs, self.steps = dict(outputs), []

    def step(self, now, events):
        if events and not isinstance(events[0], Saved):
            self.steps.append((now, list(events)))
        due = [time for time in self.outputs if time <= now]
        output = self.outputs.pop(min(due)) if due else Output()
        output.wake = min(self.outputs, default=NEVER)
        return output

    def arrivals(self, kind=Received):
        return [(now, event) for now, events in self.steps for event in events if isinstance(event, kind)]


def play(outputs, delays=((10_000,),), before=lambda network: None, **conditions):
    network = Network(WanScenario(**conditions), delays, random.Random(0))
    scripts = {key: Script(outputs.get(key, {})) for key in KEYS}
    for place, key in enumerate(KEYS):
        Station(network, key, place).start(scripts[key])
    before(network)
    while network.next_time < NEVER:
        network.advance()
    return network, scripts


def times(script):
    return [now for now, _ in script.arrivals()]


def test_a_message_takes_the_delay_between_its_regions_and_counts_its_real_size():
    network, scripts = play({A: {5: Output([([B, C], Tip(7))])}}, delays=((100, 3000), (9000, 100)))
    assert (times(scripts[B]), times(scripts[C])) == ([3005], [105])
    assert (network.stations[A].messages, network.stations[A].bytes) == (2, 2 * (len(encode(Tip(7))) + 4))


def test_what_arrives_at_one_instant_is_one_step():
    _, scripts = play({A: {0: Output([([C], Tip(1))])}, B: {0: Output([([C], Tip(2))])}})
    assert scripts[C].steps == [(10_000, [Received(A, Tip(1)), Received(B, Tip(2))])]


def test_a_sync_delays_what_is_sent_and_what_is_read():
    outputs = {A: {0: Output([([B], Tip(1))], Save())}, B: {0: Output([([A], Tip(2))])}}
    _, scripts = play(outputs, sync=30)
    assert (times(scripts[A]), times(scripts[B])) == ([30_000], [40_000])


def test_handling_queues_messages_in_their_order():
    sends = {time: Output([([B], Tip(time))]) for time in (0, 1, 2)}
    _, scripts = play({A: sends}, handle=2)
    assert [(now, event.message.height) for now, event in scripts[B].arrivals()] == [
        (12_000, 0),
        (16_000, 1),
        (16_000, 2),
    ]


def test_votes_overtake_blocks_and_blocks_overtake_the_pool():
    pool = Transactions((bytes(60_000),))
    outputs = {0: Output([([B], pool), ([B], BULK)]), 1000: Output([([B], Tip(1))])}
    _, scripts = play({A: outputs}, bandwidth=8)
    vote, block, rest = (framed_size(message) for message in (Tip(1), BULK, pool))
    assert [event.message for _, event in scripts[B].arrivals()] == [Tip(1), BULK, pool]
    expected = [1000 + vote, vote + block, vote + block + rest]
    assert times(scripts[B]) == pytest.approx([10_000 + time for time in expected], abs=100)
    assert len(scripts[B].arrivals(Arriving)) == block // 50_000


def test_jitter_keeps_the_order_of_a_link():
    _, scripts = play({A: {time: Output([([B], Tip(time))]) for time in range(0, 50_000, 500)}}, jitter=1)
    heights = [event.message.height for _, event in scripts[B].arrivals()]
    delays = [now - event.message.height for now, event in scripts[B].arrivals()]
    assert heights == list(range(0, 50_000, 500))
    assert 10_000 <= min(delays) < max(delays) <= 20_100


def test_loss_drops_its_share_and_still_counts_as_sent():
    network, scripts = play({A: {0: Output([([B], Tip(1))] * 2000)}}, loss=0.25)
    assert network.stations[A].messages == 2000
    assert len(times(scripts[B])) == pytest.approx(1500, abs=60)


def test_a_cut_loses_what_is_on_its_way_and_what_is_sent_across_it():
    def cut(network):
        network.stations[B].side = 1
        network.drop_across_cuts()

    outputs = {time: Output([([B, C], Tip(1))]) for time in (0, 20_000, 40_000)}
    _, scripts = play({A: outputs}, before=lambda network: network.at(25_000, lambda: cut(network)))
    assert (times(scripts[B]), times(scripts[C])) == ([10_000], [10_000, 30_000, 50_000])


def test_what_is_held_back_comes_when_it_is_released():
    def schedule(network):
        network.holds_back = lambda sender, to, message: to.key == B and network.now < 70_000
        network.at(50_000, network.release)
        network.at(70_000, network.release)

    _, scripts = play({A: {0: Output([([B, C], Tip(1))])}}, before=schedule)
    assert (times(scripts[B]), times(scripts[C])) == ([80_000], [10_000])


def slowly_sent(sends):
    """The oracle: a microsecond at a time, each given to the first lane with work, in even parts."""
    left, ends = {}, {}
    for now in range(100_000):
        left |= {number: float(send[3]) for number, send in enumerate(sends) if send[0] == now}
        time = 1.0
        while left and time > 1e-9:
            lane = min(sends[number][1] for number in left)
            heads = {}
            for number in left:
                if sends[number][1] == lane:
                    heads.setdefault(sends[number][2] if lane else None, number)
            each = min(time / len(heads), *(left[number] for number in heads.values()))
            time -= each * len(heads)
            for number in heads.values():
                left[number] -= each
                if left[number] < 1e-9:
                    del left[number]
                    ends[number] = now + 1 - time
        if len(ends) == len(sends):
            break
    return ends


@given(
    st.lists(
        st.tuples(st.integers(0, 100), st.sampled_from(Lane), st.integers(0, 2), st.integers(1, 60)),
        min_size=1,
        max_size=10,
    )
)
def test_the_uplink_agrees_with_a_slow_one(sends):
    sends.sort(key=lambda send: send[0])
    uplink, ends, now = Uplink(megabits=8), {}, 0

    def pump(until):
        while (due := uplink.next_sent()) is not None and due <= until:
            ends.update((number, max(now, due)) for _, number in uplink.take_sent(max(now, due)))

    for number, (time, lane, peer, size) in enumerate(sends):
        pump(time)
        now = time
        if lane is Lane.VOTES:
            ends[number] = uplink.send_vote(now, size)
        else:
            uplink.send_bulk(now, lane, peer, size, number)
    pump(NEVER)
    assert ends == pytest.approx(slowly_sent(sends), abs=1.001)

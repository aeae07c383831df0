"""One run of a whole network: its validators, their clients and its faults."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from hashlib import sha256
from itertools import accumulate
from random import Random

from snowray.design.wan.adversaries import Balancer, Liars
from snowray.design.wan.bft_liars import BftBalancer, BftEquivocator, BftSplitter
from snowray.design.wan.job import RAY_BFT, WanJob
from snowray.design.wan.ledger import Ledger, Library, SharedCrypto
from snowray.design.wan.network import NEVER, Network, Station
from snowray.design.wan.record import TrialRecord
from snowray.design.wan.scenario import WanScenario, microseconds
from snowray.design.wan.snowflake import Baseline, SnowflakeValidator
from snowray.design.wan.splitters import AsyncSplitter, SnowflakeSplitter
from snowray.design.wan.stalls import why_stalled
from snowray.finality.estimator import Estimator
from snowray.protocol.agreement.gauge import Gauge, peers_reached, sample_size
from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.digests import Hashed, transaction_ids
from snowray.protocol.chain.terms import Terms
from snowray.protocol.host import Event, LinkDown, LinkUp, Received, Stepper, Submit
from snowray.protocol.machine import Machine
from snowray.protocol.storage import Save
from snowray.protocol.wire.messages import Member

_WARM_DRAWS = 400
_CHAINS_TRIED = 1000
_SETTLING_TRIPS = 20
_INSTANTS_A_REPORT = 20


def committee_for(job: WanJob, trial: int) -> Committee:
    """Attackers get the first turn to propose, their best chance: we try chains' ids until they do."""
    members = [
        Member.of(sha256(b"validator %d" % place).digest(), stake)
        for place, stake in enumerate(job.cast.stakes)
    ]
    options, slot = job.options, microseconds((WanScenario if job.is_snowflake else job.scenario).slot)
    for attempt in range(_CHAINS_TRIED):
        chain = sha256(b"chain %d %d %d" % (job.scenario.seed, trial, attempt)).digest()
        terms = Terms(chain, options.max_faulty, options.bits, job.samples, slot)
        committee = Committee(replace(terms, rule=RAY_BFT) if job.rule == RAY_BFT else terms, 0, members)
        if not job.attacks or committee.places[committee.proposers(1)[0]] in job.cast.faulty:
            break
    return committee


def usual_trips(job: WanJob) -> list[int]:
    """From each region: the round trip within which three quarters of the stake replies."""
    delays, stakes = job.cast.regions.delays(), job.cast.stakes
    regions = range(len(delays))
    stake_in, usual = [sum(stakes[region :: len(delays)]) for region in regions], []
    for origin in regions:
        trips = sorted((delays[origin][to] + delays[to][origin], stake_in[to]) for to in regions)
        reached = list(accumulate(stake for _, stake in trips))
        trip, _ = trips[bisect_right(reached, 3 * reached[-1] // 4)]
        usual.append(round(trip * (1 + 0.75 * job.scenario.jitter)))
    return usual


def usual_backlog(job: WanJob, committee: Committee) -> int:
    """The time to handle the replies to a finalizing sample. Votes must be that much older to count in it."""
    if job.is_snowflake or not (job.samples and job.scenario.handle):
        return 0
    certificate = committee.certificate
    draws = sample_size(committee, 1 - job.dissent, certificate.finalize_share, certificate.threshold, 1)
    peers = len(committee.keys) if draws is None else peers_reached(committee, draws)
    return min(microseconds(job.scenario.handle * peers), committee.terms.slot)


def _adversary_class(job: WanJob) -> type[Liars]:
    if job.rule == RAY_BFT:
        return {"equivocator": BftEquivocator, "balancer": BftBalancer, "splitter": BftSplitter}[
            job.adversary
        ]
    if job.adversary == "splitter":
        return SnowflakeSplitter if job.is_snowflake else AsyncSplitter
    return Balancer if job.adversary == "balancer" else Liars


class Trial:
    def __init__(self, job: WanJob, number: int) -> None:
        self.job = job
        self.committee = committee = committee_for(job, number)
        self._random = Random(f"{job.scenario.seed} trial {number}")
        self.network = network = Network(job.scenario, job.cast.regions.delays(), self._fork_random())
        self._library = Library(committee.terms.chain, self._on_block)
        self._longest_trip = round(2 * max(map(max, network.delays)) * (1 + job.scenario.jitter))
        self._usual_trips, self._dissent = usual_trips(job), job.dissent
        self._backlog = usual_backlog(job, committee)
        self._baseline = Baseline(job, committee, self._longest_trip) if job.is_snowflake else None
        faulty, absent = set(job.cast.faulty), set(job.cast.absent)
        self._stations = [
            Station(network, key, place, unlimited=place in faulty)
            for place, key in enumerate(committee.keys)
        ]
        self._offline = absent if job.attacks else absent | faulty
        self.honest = [one for one in self._stations if one.place not in faulty and one.place not in absent]
        self._ledgers = {station.place: Ledger(self._library) for station in self.honest}
        self.record = TrialRecord(self._ledgers)
        self._leaders: dict[tuple[int, int], Station] = {}
        self._side_numbers: dict[tuple[bool, ...], int] = {}
        self._deadline = self._finished = 0
        self._adversary = None
        if job.lies:
            liars = [self._stations[place] for place in job.cast.faulty]
            self._adversary = _adversary_class(job)(
                job, committee, network, self._library, liars, self.honest, number
            )

    def play(self, progress: Callable[[float], None] = lambda share: None) -> TrialRecord:
        """`progress` is given about the share of the trial that is done."""
        network, record = self.network, self.record
        self._begin()
        instants = 0
        while self._finished < len(self.honest) and network.next_time <= self._deadline:
            network.advance()
            if (instants := instants + 1) % _INSTANTS_A_REPORT == 0:
                progress(self._share_done())
        if self._finished == len(self.honest):
            self._settle()
        record.heights = min(network.last_height, len(record.chain) + 1)
        if record.undecided():
            record.stall = why_stalled(self.job, self.committee, network, record)
        record.messages = [station.messages for station in self.honest]
        record.bytes = [station.bytes for station in self.honest]
        return record

    def _begin(self) -> None:
        network, faults = self.network, self.job.cast.faults
        changes = sorted({time for fault in faults for time in (fault.start, fault.end) if time})
        self._last_change = max(changes, default=0)
        network.last_height = self.job.scenario.heights or (NEVER if changes else 1)
        for time in changes:
            network.at(time, self._change)
        self._note_faults()
        sides = self._sides()
        for station in self.honest:
            station.write = partial(self._write, station)
            if station.side >= 0:
                station.start(self._machine(station, sides[station.side], first_start=True))
        if self.job.rule == RAY_BFT and not self.job.scenario.cold:
            self._follow_already()
        if self._adversary is not None:
            self._adversary.begin_height(self.record.chain)
        self._hand_out_work()

    def _follow_already(self) -> None:
        """Requests to follow stand across heights, so a warm run neither counts the first ones nor waits."""
        machines = {station.key: station.machine for station in self.honest if station.machine is not None}
        requests: dict[bytes, list[Event]] = defaultdict(list)
        for key, machine in machines.items():
            for peers, message in machine.step(0, ()).send:
                event = Received(key, message)
                for peer in peers:
                    requests[peer].append(event)
        for key, machine in machines.items():
            machine.step(0, requests.pop(key, ()))

    def _settle(self) -> None:
        """Count the replies that trail the last finality, until no message is on its way."""
        network = self.network
        for _ in range(_SETTLING_TRIPS):
            if (until := network.busy_until()) is None:
                return
            while network.next_time <= until:
                network.advance()

    def _share_done(self) -> float:
        network, limit = self.network, microseconds(self.job.scenario.time_limit)
        if self.job.scenario.heights is None and self._last_change:
            return min(0.95, network.now / (self._last_change + 5 * self._longest_trip))
        waited = max(0, network.now - self._deadline + limit)
        within = max(waited / limit, waited / (waited + 3 * self._longest_trip) / 2)
        done = len(self.record.chain)
        return min(1.0, (done + within) / (network.last_height + 0.5))

    def _fork_random(self) -> Random:
        return Random(self._random.getrandbits(128))

    def _machine(self, station: Station, side: Sequence[Station], *, first_start: bool) -> Stepper:
        crypto, ledger = SharedCrypto(station.key, self._library), self._ledgers[station.place]
        linked, now = [other.key for other in side if other is not station], self.network.now
        if self._baseline is not None:
            random, gauge = self._fork_random(), self._warm_gauge(station)
            return SnowflakeValidator(self._baseline, crypto, ledger, random, now, linked, gauge)
        return Machine(
            self.committee,
            crypto,
            ledger,
            self._fork_random().getrandbits,
            now,
            wall_offset=0,
            linked=linked,
            gauge=self._warm_gauge(station) if first_start and not self.job.scenario.cold else None,
            first_start=first_start,
        )

    def _warm_gauge(self, station: Station) -> Gauge:
        """As if the validator had long seen this network, with its dissent, its delays and its load."""
        estimator = Estimator.warm(_WARM_DRAWS, self._dissent, self.job.options.eta)
        gauge = Gauge(round_trip=self._usual_trips[station.region], estimator=estimator)
        gauge.note_busy(self._backlog)
        gauge.fade()
        return gauge

    def _on_block(self, hashed: Hashed) -> None:
        proposer = self.network.stations[hashed.block.proposer]
        self.record.proposed.setdefault(hashed.block.height, max(self.network.now, proposer.now()))

    def _write(self, station: Station, save: Save) -> None:
        network, record = self.network, self.record
        self._ledgers[station.place].write(save)
        for final in save.final:
            height, tip = final.hashed.block.height, len(record.chain)
            if height > network.last_height:
                return
            record.finalize(station.place, station.now(), final.hashed)
            if height > tip:
                self._extend_deadline(network.now)
                if self._adversary is not None and height < network.last_height:
                    self._adversary.begin_height(record.chain)
            if self._adversary is not None:
                self._adversary.see_final(final.hashed)
            if record.forked and network.last_height > len(record.chain):
                self._end_at(len(record.chain))
            elif height == network.last_height:
                self._finished += 1
        if save.final:
            self._offer_work(station)

    def _end_at(self, height: int) -> None:
        self.network.last_height, record = height, self.record
        self._finished = sum(
            place in record.gone or len(times) >= height for place, times in record.finals.items()
        )

    def _extend_deadline(self, start: int) -> None:
        self._deadline = max(self._deadline, start + microseconds(self.job.scenario.time_limit))

    def _hand_out_work(self) -> None:
        for station in self.honest:
            if station.machine is not None:
                self._offer_work(station)

    def _offer_work(self, station: Station) -> None:
        """Clients give a height's transactions to the first honest proposer on each side."""
        height, scenario = len(self.record.finals[station.place]) + 1, self.job.scenario
        if not len(self.record.chain) < height <= self.network.last_height:
            return
        if (height, station.side) not in self._leaders:
            order = (self.network.stations[key] for key in self.committee.proposers(height))  # type: ignore[attr-defined]
            self._leaders[height, station.side] = next(
                one for one in order if one.side == station.side and one.place in self._ledgers
            )
        if self._leaders[height, station.side] is station:
            self.record.submitted.setdefault(height, max(self.network.now, station.now()))
            numbers = range(height * scenario.transactions, (height + 1) * scenario.transactions)
            batch = [number.to_bytes(scenario.transaction_bytes) for number in numbers]
            station.give([Submit(dict(zip(transaction_ids(batch), batch, strict=True)))])

    def _sides(self) -> dict[int, list[Station]]:
        sides = defaultdict(list)
        for station in self._stations:
            sides[station.side].append(station)
        return sides

    def _note_faults(self) -> None:
        """Put each station on the side that the faults of this moment leave it on. A stopped one is alone."""
        network, record, faults = self.network, self.record, self.job.cast.faults
        lasting = [fault for fault in faults if fault.lasts_at(network.now)]
        down = self._offline.union(*(fault.places for fault in lasting if fault.kind == "outage"))
        cuts = [set(fault.places) for fault in lasting if fault.kind == "partition"]
        for station in self._stations:
            place, numbers = station.place, self._side_numbers
            within = tuple(place in cut for cut in cuts)
            station.side = -1 - place if place in down else numbers.setdefault(within, len(numbers))
        for fault in faults:
            if fault.start == network.now:
                record.begun.append(fault)
                self._extend_deadline(fault.end or fault.start)
                if fault.kind == "outage" and fault.end is None:
                    record.gone.update(fault.places)
            elif fault.end == network.now:
                record.tips[fault] = len(record.chain)
        self._extend_deadline(network.now)
        self._leaders.clear()
        open_ended = network.last_height == NEVER and network.now == self._last_change
        self._end_at(len(record.chain) + 1 if open_ended else network.last_height)

    def _change(self) -> None:
        """A fault begins or ends. A new link is known at once, and a lost one only after a while."""
        if self._finished == len(self.honest):
            return
        network, before = self.network, [station.side for station in self._stations]
        self._note_faults()
        network.drop_across_cuts()
        groups = defaultdict(list)
        for station in self._stations:
            groups[before[station.place], station.side].append(station)
        ups = {move: [LinkUp(one.key) for one in group] for move, group in groups.items()}
        for (was, side), group in groups.items():
            gained = [up for (old, new), some in ups.items() if new == side and old != was for up in some]
            lost = [one for (old, new), some in groups.items() if old == was and new != side for one in some]
            for station in group:
                self._move(station, gained)
            if lost and side >= 0:
                notice = network.now + microseconds(self.job.scenario.notice)
                network.at(notice, partial(_notice, group, lost))
        self._hand_out_work()

    def _move(self, station: Station, gained: Sequence[Event]) -> None:
        if station.place not in self._ledgers:
            return
        if station.side < 0:
            station.stop()
            return
        if station.machine is None:
            station.start(self._machine(station, (), first_start=False))
        station.give(gained)


def _notice(stations: Sequence[Station], lost: Sequence[Station]) -> None:
    downs = [(peer, LinkDown(peer.key)) for peer in lost]
    for station in stations:
        if station.machine is not None:
            station.give([down for peer, down in downs if peer.side != station.side])

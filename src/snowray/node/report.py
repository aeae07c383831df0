"""What `init` and `devnet` say."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from itertools import accumulate
from pathlib import Path

from rich.live import Live

from snowray.node.address import LOOPBACK, Address
from snowray.node.devnet import Sighting
from snowray.node.genesis import Network
from snowray.node.home import CERTIFICATE, GENESIS, KEY
from snowray.node.rounds.committee import Committee
from snowray.render.content import Report, Section, Table
from snowray.render.numbers import percent, percent_down, percent_up, rounds
from snowray.render.terminal import console, rich_table

Fields = dict[str, object]


def _tolerated(committee: Committee) -> int:
    """How many validators can be faulty, whichever they are."""
    largest_first = accumulate(sorted(committee.stakes, reverse=True))
    return sum(stake <= committee.faulty_stake for stake in largest_first)


def _tolerance(committee: Committee) -> list[str]:
    certificate, count, tolerated = committee.certificate, len(committee.stakes), _tolerated(committee)
    share = percent_down(certificate.max_faulty, 6)
    if tolerated:
        who = f"It tolerates {share} of stake lying or silent: any {tolerated} of the {count} validators."
    else:
        largest = percent_up(max(committee.stakes) / committee.total)
        who = (
            f"It tolerates {share} of stake lying or silent, but the largest validator has {largest}. "
            "That one can stall the chain alone, and the guarantee does not cover its lies."
        )
    return [
        who,
        f"Safety (proven bound): within that, a height forks with probability at most "
        f"2^-{certificate.bits:g} in {certificate.horizon:,} rounds, "
        "whatever the delays, partitions and clocks.",
        f"Progress (forecast): with k = {certificate.k:,} draws a poll, "
        f"{rounds(certificate.forecast(certificate.max_faulty))} polls finalize with all of that stake "
        "silent. With much more silent, the chain waits.",
    ]


def describe_network(directory: Path, network: Network, base_port: int | None) -> tuple[Report, Fields]:
    """`base_port` is None where only the genesis was made."""
    committee, members = network.committee, network.genesis.validators
    columns = ["Validator", "Stake", "Peer address"]
    rows = [[one.name, percent(one.stake / committee.total), one.address] for one in members]
    listed: list[Fields] = [{"name": one.name, "stake": one.stake, "address": one.address} for one in members]
    answer = f"Wrote {directory / GENESIS}. Each operator checks it, and copies it into their own directory."
    if base_port is not None:
        columns += ["Clients", "Directory"]
        for i, (row, fields) in enumerate(zip(rows, listed, strict=True)):
            url, path = f"http://{LOOPBACK}:{base_port + i}", str(directory / f"node-{i}")
            row += [url, path]
            fields.update(url=url, directory=path)
        answer = (
            f"Wrote {directory}. Start each validator: snowray node {shlex.quote(str(directory / 'node-0'))}"
        )
    report = Report(
        f"Chain {committee.chain.hex()[:12]}, with rounds of {network.genesis.round_ms} ms",
        answer,
        [Section("", [Table(columns, rows)]), Section("", _tolerance(committee))],
    )
    return report, {
        "chain": committee.chain.hex(),
        "round_ms": network.genesis.round_ms,
        "tolerated_validators": _tolerated(committee),
        "certificate": asdict(committee.certificate),
        "validators": listed,
    }


def describe_operator(directory: Path, address: Address) -> tuple[Report, Fields]:
    report = Report(
        f"A validator at {address}",
        f"Share {directory / CERTIFICATE} with whoever makes the genesis. Then copy their {GENESIS} into "
        f"{directory}, and run: snowray node {shlex.quote(str(directory))}",
        [Section("", [f"{directory / KEY} is its private key. Share it with nobody."])],
    )
    return report, {"address": str(address), "certificate_file": str(directory / CERTIFICATE)}


def describe_devnet(directory: Path, network: Network, base_port: int) -> Report:
    notes = [
        "Estimate, Bound and β* are indicators of dissent and speed, not of safety.",
        "Kill a validator to see dissent. Ctrl-C stops all.",
    ]
    return Report(
        f"A throwaway network in {directory}",
        f"Send a transaction: curl -d hello http://{LOOPBACK}:{base_port}/tx",
        [Section("", [*_tolerance(network.committee), *notes])],
    )


def devnet_table(sightings: Sequence[Sighting]) -> Table:
    rows = []
    for i, (url, pid, running, status) in enumerate(sightings):
        figures = ["-"] * 5 + ["silent" if running else "down"]
        if status is not None:
            latency = "-" if status.latency_ms is None else f"{status.latency_ms:,.0f} ms"
            dissent = [f"{status.estimate:.1%}", percent_up(max(status.upper_bound, 1e-4), 2)]
            forecast = [*dissent, rounds(status.beta_star, "waits")] if status.polls else ["-"] * 3
            figures = [f"{status.height:,}", *forecast, latency, f"{status.peers}/{len(sightings) - 1}"]
        rows.append([str(i), url.rpartition(":")[2], str(pid), *figures])
    return Table(("Node", "Port", "PID", "Height", "Estimate", "Bound", "β*", "Latency", "Peers"), rows)


@contextmanager
def live_table() -> Iterator[Callable[[Sequence[Sighting]], None]]:
    """Redrawn in place on a terminal. Elsewhere it is printed again whenever it changes."""
    out = console()
    last: Table | None = None

    def update(sightings: Sequence[Sighting]) -> None:
        nonlocal last
        if (table := devnet_table(sightings)) != last:
            last = table
            if out.is_terminal:
                live.update(rich_table(table), refresh=True)
            else:
                out.print(rich_table(table), "")

    out.print()
    with Live(console=out, auto_refresh=False) as live:
        yield update

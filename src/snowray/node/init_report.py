"""What `init` says."""

import shlex
from fractions import Fraction
from itertools import accumulate
from pathlib import Path

from snowray.finality.stakes import exact_share
from snowray.node.address import LOOPBACK, Address
from snowray.node.genesis import Charter, FullGenesis, certificate_fields
from snowray.node.home import CERTIFICATE, GENESIS, KEY
from snowray.protocol.chain.committee import Committee
from snowray.render.content import Report, Section, Table
from snowray.render.numbers import percent, percent_down, percent_up

Fields = dict[str, object]
_ROWS_SHOWN = 128


def _most_validators(committee: Committee, stake: int) -> int:
    """How many validators have at most this stake together, whichever they are."""
    return sum(total <= stake for total in accumulate(sorted(committee.stakes.values(), reverse=True)))


def _may_lie(committee: Committee) -> int:
    return _most_validators(committee, committee.faulty_stake)


def _may_be_offline(committee: Committee) -> int:
    return _most_validators(committee, committee.total - committee.thresholds.moving - 1)


def tolerated_validators(committee: Committee) -> int:
    """How many validators can lie or be silent, whichever they are, with the chain safe and moving."""
    return min(_may_lie(committee), _may_be_offline(committee))


def guarantee(committee: Committee) -> list[str]:
    """Sentences that say what this set tolerates, and what is proven."""
    return [_who_may_fail(committee), _safety(committee), _progress(committee)]


def _who_may_fail(committee: Committee) -> str:
    count, liars, offline = len(committee.keys), _may_lie(committee), _may_be_offline(committee)
    if liars == offline != 0:
        return f"It tolerates any {liars} of the {count} validators lying or silent."
    trusting = not committee.terms.max_faulty
    largest = f"The largest validator has {percent_up(max(committee.stakes.values()) / committee.total)}."
    sentences = [
        f"It stays safe with any {liars} of the {count} validators lying." if liars else "",
        f"It keeps moving with any {offline} of the {count} validators offline." if offline else "",
        "" if (liars or trusting) and offline else largest,
        "" if offline else "That one can halt the chain alone.",
        "" if liars or trusting else "The guarantee does not cover its lies.",
        "It survives crashes only: one validator that lies may fork it." if trusting else "",
    ]
    return " ".join(filter(None, sentences))


def _safety(committee: Committee) -> str:
    terms = committee.terms
    liars = f"at most {percent_down(terms.max_faulty, 6)} of stake" if terms.max_faulty else "no validator"
    if not terms.sampling:
        return (
            f"Safety (proven): votes are counted exactly. While {liars} lies, the chain cannot fork, "
            "whatever the delays, partitions and clocks."
        )
    return (
        f"Safety (proven bound): votes may be sampled. While {liars} lies, a height forks with probability "
        f"at most 2^-{terms.bits:g}, whatever the delays and partitions. This assumes that no honest clock "
        "runs more than 1.1 times as fast as another."
    )


def _progress(committee: Committee) -> str:
    faulty = exact_share(committee.terms.max_faulty)
    if committee.terms.rule == "ray-async":
        limit, advice = min(Fraction(1, 4), Fraction(1, 2) - faulty), "below 0.25"
        can_halt = limit <= faulty
    else:
        limit, advice = (1 - faulty) / 2, "of 1/3 or less"
        can_halt = limit < faulty
    failing = "lies or is offline" if faulty else "is offline"
    text = f"Progress: the chain moves while less than {percent_down(limit, 6)} of stake {failing}."
    if can_halt:
        text += f" So liars with {percent_down(faulty, 6)} can halt it. A --max-faulty {advice} avoids that."
    return text


def _ceremony(charter: Charter) -> str:
    scope = "all of the genesis"
    if not isinstance(charter.genesis, FullGenesis):
        scope += " but its names and addresses"
    return f"The chain's id, which covers {scope}, is {charter.committee.terms.chain.hex()}."


def describe_network(directory: Path, charter: Charter, base_port: int | None) -> tuple[Report, Fields]:
    """`base_port` is None where only the genesis was made."""
    committee = charter.committee
    members, terms = committee.members, committee.terms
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
    shown = rows if len(rows) <= _ROWS_SHOWN else rows[:10]
    rest = (
        [f"There are {len(rows) - len(shown):,} more. {GENESIS} lists them all."] if shown is not rows else []
    )
    ceremony = [_ceremony(charter)] if base_port is None else []
    report = Report(
        f"Chain {terms.chain.hex()[:12]}, under {terms.rule}, with slots of {terms.slot // 1000:,} ms",
        answer,
        [Section("", [Table(columns, shown), *rest]), Section("", [*guarantee(committee), *ceremony])],
    )
    return report, {
        "chain": terms.chain.hex(),
        "rule": terms.rule,
        "round_ms": charter.round_ms(terms),
        "slot_ms": terms.slot // 1000,
        "tolerated_validators": tolerated_validators(committee),
        "tolerated_liars": _may_lie(committee),
        "tolerated_offline": _may_be_offline(committee),
        "certificate": certificate_fields(committee),
        "validators": listed,
    }


def describe_operator(directory: Path, address: Address) -> tuple[Report, Fields]:
    latecomer = (
        "To follow or join a chain that is running, share the certificate with a member instead, "
        "and start with --join HOST:PORT, that member's peer address."
    )
    report = Report(
        f"A node at {address}",
        f"Share {directory / CERTIFICATE} with whoever makes the genesis. Then copy their {GENESIS} into "
        f"{directory}, and run: snowray node {shlex.quote(str(directory))}",
        [Section("", [f"{directory / KEY} is its private key. Share it with nobody.", latecomer])],
    )
    return report, {"address": str(address), "certificate_file": str(directory / CERTIFICATE)}

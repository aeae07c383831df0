"""The sections on time to finality, and on what `ray-async` would give on the same stakes."""

from collections.abc import Sequence
from dataclasses import dataclass

from snowray.audit.config.effective import Config
from snowray.audit.findings.words import duration
from snowray.audit.model.assessment import Assessment
from snowray.audit.model.timing import ray_async_ms
from snowray.finality.async_certificate import AsyncCertificate
from snowray.finality.bft_certificate import certify_bft
from snowray.render.content import Section, Table
from snowray.render.numbers import percent, percent_down


@dataclass(frozen=True)
class AsyncPace:
    """How `ray-async` would run with some stake offline, while nobody lies."""

    moves: bool
    draws: int | None
    """About the draws that finalize (an indicator). None if it waits, or must ask every validator."""
    distinct_peers: float | None
    median_ms: float | None
    """A model. None if it waits, or if no round trip was given."""


def async_pace(audit: Assessment, certificate: AsyncCertificate, online: int) -> AsyncPace:
    roster = audit.roster
    offline = (roster.total - online) / roster.total
    if not certificate.moves(offline):
        return AsyncPace(False, None, None, None)
    draws = certificate.draws_to_finalize(offline)
    peers = audit.peers(draws) if draws else float(len(roster.staked))
    return AsyncPace(True, draws, peers, audit.round_trip_ms and ray_async_ms(audit.round_trip_ms))


def _moments(audit: Assessment) -> dict[str, int]:
    """The online weight now and, if one takes any weight, in the outage."""
    now = {"Now": audit.roster.online}
    return now | {"In the outage": audit.online_in_outage} if audit.outage.weight else now


def times(audit: Assessment, named: Sequence[tuple[str, Config]]) -> Section:
    """It is empty without a round trip."""
    if audit.round_trip_ms is None:
        return Section("", [])
    moments = _moments(audit)
    rows = []
    for name, config in named:
        if waits := [wait for online in moments.values() if (wait := audit.wait(config, online))]:
            rows.append([name, *(duration(ms) for wait in waits for ms in (wait.median_ms, wait.p99_ms))])
    if certificate := audit.async_certificate:
        paces = [async_pace(audit, certificate, online) for online in moments.values()]
        rows.append(["ray-async", *(cell for pace in paces for cell in (duration(pace.median_ms), ""))])
    columns = [f"{moment}, {figure}" for moment in moments for figure in ("median", "p99")]
    return Section(
        "Time to finality (a model)",
        [
            Table(["Config", *columns], rows),
            f"Times run from a block's proposal, with a round trip of {audit.round_trip_ms:g} ms between any "
            "two validators. A node has concurrentRepolls polls in flight, and waits for no validator that "
            "is offline. Real nodes also spend time on building and checking blocks, and on peers that hang.",
        ],
    )


def ray_async(audit: Assessment) -> Section:
    heading = "The rule ray-async on the same stakes"
    liars = percent(audit.needs.liars)
    if not (certificate := audit.async_certificate):
        return Section(
            heading, [f"It has no certificate with {liars} of the stake lying."] * audit.uses_stakes
        )
    rows = []
    for moment, online in _moments(audit).items():
        pace = async_pace(audit, certificate, online)
        draws = f"{pace.draws:,}" if pace.draws else "asks all"
        cells = ("moves", draws, f"{pace.distinct_peers:,.1f}") if pace.moves else ("waits", "", "")
        rows.append((moment, percent_down(online / audit.roster.total), *cells))
    return Section(
        heading,
        [
            f"Its safety is a proven bound under any delay (model async): with at most {liars} of the stake "
            f"lying, a height forks with probability at most 2^-{certificate.bits:g}. It moves while less "
            f"than {percent_down(certificate.progress_limit)} of the stake is offline or lying.",
            Table(("When", "Online", "Chain", "Draws to finalize", "Distinct peers"), rows),
            "The draws and peers are indicators. A stock node cannot run this rule. "
            "Run snowray certify --model async for its assumptions in full.",
            _ray_bft(audit),
        ],
    )


def _ray_bft(audit: Assessment) -> str:
    """Without this, an outage that stops ray-async would read as one that stops all of Snowray's rules."""
    roster = audit.roster
    certificate = certify_bft(len(roster.staked), audit.needs.liars)
    moves = certificate.moves((roster.total - audit.online_in_outage) / roster.total)
    return (
        "Snowray's rule ray-bft, counting exact quorums, cannot fork with that share lying (proven). It "
        f"moves while less than {percent_down(certificate.progress_limit)} of the stake is offline or lying, "
        f"so it would {'move' if moves else 'wait'} {'in the outage' if audit.outage.weight else 'now'}."
    )

"""Leaders, signed texts and what reports justify, written again from the specification."""

from hashlib import sha256, sha512

from msgspec.structs import replace

from snowray.protocol.agreement.ray_bft.messages import Lead, Report
from tests.protocol.faults import oracle


def leader(chain, stakes, height, view):
    seed = b"leader" + chain + height.to_bytes(8) + view.to_bytes(8)
    ticket = int.from_bytes(sha512(seed).digest()) % sum(stakes.values())
    for key, stake in stakes.items():
        if (ticket := ticket - stake) < 0:
            return key
    raise AssertionError("the ticket is less than the total")


def _head(label, chain, seats, height, view):
    return (
        b"snowray %s 1\0" % label + chain + b"".join(one.to_bytes(8) for one in (seats.number, height, view))
    )


def _text(chain, seats, report):
    if report.final is not None:
        return oracle.final_text(chain, seats.number, report.height, report.final)
    votes = (
        b"\1" + vote.view.to_bytes(8) + vote.block if vote else bytes(41)
        for vote in (report.precommit, report.prevote)
    )
    return (
        _head(b"report", chain, seats, report.height, report.view)
        + b"".join(votes)
        + report.other.to_bytes(8)
    )


def signed_report(chain, seats, key, height, view, precommit=None, prevote=None, other=0, final=None):
    report = Report(height, view, key, precommit, prevote, other, final, b"")
    return replace(report, signature=oracle.sign(key, _text(chain, seats, report)))


def _lead_text(chain, seats, lead, hash):
    parts = (
        bytes([one.final is not None]) + one.key + one.signature + _text(chain, seats, one)
        for one in lead.reports
    )
    return _head(b"lead", chain, seats, lead.height, lead.view) + hash + sha256(b"".join(parts)).digest()


def signed_lead(chain, seats, key, view, block, reports):
    lead = Lead(view, block, tuple(reports), b"")
    text = _lead_text(chain, seats, lead, oracle.block_hash(chain, block))
    return replace(lead, signature=oracle.sign(key, text))


def is_led(chain, seats, lead, hash):
    """Whether the view's leader has signed it, for this block."""
    key = leader(chain, seats.stakes, lead.height, lead.view)
    return lead.signature == oracle.sign(key, _lead_text(chain, seats, lead, hash))


def is_signed(chain, seats, report):
    return report.signature == oracle.sign(report.key, _text(chain, seats, report))


def justify(chain, seats, height, view, block, reports):
    true = [
        one
        for one in reports
        if one.height == height and (one.final or one.view == view) and is_signed(chain, seats, one)
    ]

    def shows_another(one, precommit):
        if one.final:
            return one.final != precommit.block
        if one.prevote and one.prevote.block == precommit.block:
            return one.other > precommit.view
        return one.prevote is not None and one.prevote.view > precommit.view

    def allows(one):
        if one.final:
            return one.final == block
        if one.precommit is None or one.precommit.block == block:
            return True
        return seats.above(seats.faulty, [other.key for other in true if shows_another(other, one.precommit)])

    return seats.above(seats.finalize, [one.key for one in true if allows(one)])

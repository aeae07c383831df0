"""What a scripted liar can make with its own key, for the machines of `calm.py`."""

from msgspec.structs import replace

from snowray.protocol.agreement.ray_bft.messages import Lead, Report, lead_text, report_text
from snowray.protocol.chain import merkle
from snowray.protocol.chain.digests import hash_block, proposal_text
from snowray.protocol.wire.messages import Block
from tests.protocol.calm import CHAIN


def signed_block(liar, storage, *transactions):
    """A valid block of `ray-bft` on this disk's tip."""
    tip, parent = storage.tip()
    time = (storage.block(tip).time or 0) if tip else 0
    history = merkle.History(tip, storage.subtrees).root
    hashed = hash_block(CHAIN, Block(tip + 1, parent, liar.key, history, transactions, b"", time=time + 1))
    return hashed._replace(block=replace(hashed.block, signature=liar.sign(proposal_text(hashed))))


def signed_report(liar, height, view, precommit=None, prevote=None, other=0, final=None):
    report = Report(height, view, liar.key, precommit, prevote, other, final, b"")
    return replace(report, signature=liar.sign(report_text(CHAIN, 0, report)))


def signed_lead(liar, view, hashed, reports):
    lead = Lead(view, hashed.block, tuple(reports), b"")
    return replace(lead, signature=liar.sign(lead_text(CHAIN, 0, lead, hashed.hash)))

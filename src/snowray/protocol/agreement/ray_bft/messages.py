"""What validators say to each other under `ray-bft`, and the texts that they sign."""

from hashlib import sha256
from typing import Annotated

from msgspec import Meta

from snowray.protocol.chain.digests import final_text, place_text
from snowray.protocol.wire.messages import (
    MAX_VALIDATORS,
    NO_HASH,
    Block,
    Count,
    Hash,
    Height,
    Key,
    Record,
    SignatureBytes,
)

MAX_VIEW = 2**62


class Vote(Record, frozen=True, cache_hash=True):
    view: Count
    block: Hash


class Answer(Record, frozen=True, tag=21):
    """All that a validator has to say of one height, so that a later answer repairs a lost one."""

    height: Height
    wants: Count = 0
    prevote: Vote | None = None
    precommit: Vote | None = None
    prevote_age: Count = 0
    precommit_age: Count = 0
    """In microseconds. Only a chain that samples gives ages."""
    late: bool = False
    """Whether it now goes to everyone. Those who have finalized the height reply to it."""
    sits_out: bool = False
    """Whether the sender will neither propose nor prevote in view 0."""
    final: Hash | None = None
    signature: SignatureBytes | None = None
    """On the final block, for one who is late. It stands for a report in every view."""


class Follow(Record, frozen=True, tag=22):
    """Asks for each change of the receiver's answer, at every height, or withdraws that request."""

    on: bool


class Ask(Record, frozen=True, tag=23):
    """Asks once for the receiver's answer, because a sample drew it."""

    height: Height


class Report(Record, frozen=True, tag=24):
    """What a validator had promised when it was in `view`. It goes to that view's leader."""

    height: Height
    view: Count
    key: Key
    precommit: Vote | None
    prevote: Vote | None
    """Its last one after view 0."""
    other: Count
    """The latest view in which it prevoted another block than that one, or 0."""
    final: Hash | None
    """With this, the signature is on the final block, and the view, the votes and `other` are ignored."""
    signature: SignatureBytes

    @property
    def block(self) -> bytes | None:
        """The block that its sender has as final, or else last precommitted, and so can supply."""
        return self.final or (None if self.precommit is None else self.precommit.block)


class Lead(Record, frozen=True, tag=25):
    """A later view's block, with the reports that justify it. The view's leader signs both."""

    view: Height
    block: Block
    reports: Annotated[tuple[Report, ...], Meta(max_length=MAX_VALIDATORS)]
    signature: SignatureBytes
    relay: bool = False
    """Whether the receiver passes it down the leader's tree."""

    @property
    def height(self) -> int:
        return self.block.height


Message = Answer | Follow | Ask | Report | Lead


def _vote_bytes(vote: Vote | None) -> bytes:
    return b"\0" + bytes(8) + NO_HASH if vote is None else b"\1" + vote.view.to_bytes(8) + vote.block


def report_text(chain: bytes, set_number: int, report: Report) -> bytes:
    """What the report's signature is on."""
    if report.final is not None:
        return final_text(chain, set_number, report.height, report.final)
    votes = _vote_bytes(report.precommit) + _vote_bytes(report.prevote) + report.other.to_bytes(8)
    return place_text(b"report 1", chain, set_number, report.height) + report.view.to_bytes(8) + votes


def lead_text(chain: bytes, set_number: int, lead: Lead, block: bytes) -> bytes:
    """It covers all of the reports, so that a relay cannot spoil an honest leader's view."""
    reports = sha256()
    for one in lead.reports:
        kind = b"\0" if one.final is None else b"\1"
        reports.update(kind + one.key + one.signature + report_text(chain, set_number, one))
    head = place_text(b"lead 1", chain, set_number, lead.height)
    return head + lead.view.to_bytes(8) + block + reports.digest()

"""What nodes that run an application say to each other about its results and its state."""

from typing import Annotated

from msgspec import Meta

from snowray.protocol.wire.messages import Count, Hash, Height, Record, Signatures

PART_BYTES = 1024 * 1024


class Outcome(Record, frozen=True):
    """What executing one block gave. It is a leaf of the tree of all results, and names no chain."""

    count: Count
    ids: Hash
    """The Merkle root of the block's `count` ids."""
    results: Hash
    """The Merkle root of their results."""
    state: Hash


class StateSeal(Record, frozen=True, tag=31):
    """Signatures on the state after a final block, and on the root of every outcome up to it."""

    set_number: Count
    height: Height
    block: Hash
    state: Hash
    root: Hash
    signatures: Signatures


class StateSealRequest(Record, frozen=True, tag=32):
    height: Height


class Claim(Record, frozen=True, tag=33):
    """The sender's root of every outcome up to this height. It is not signed, and proves nothing."""

    height: Height
    root: Hash


class ClaimRequest(Record, frozen=True, tag=34):
    height: Height


class StateAnchor(Record, frozen=True):
    """Proves the outcome of one height: `path` leads from it to the sealed root."""

    height: Height
    outcome: Outcome
    path: Annotated[tuple[Hash, ...], Meta(max_length=64)]
    seal: StateSeal


class StateFetch(Record, frozen=True, tag=35):
    """Asks for a snapshot, or else for the results of one height.

    With no `offset` it asks for a `StateOffer`, and a snapshot of any later height will do too.
    """

    snapshot: bool
    height: Height
    offset: Count | None


class StateOffer(Record, frozen=True, tag=36):
    """With no `anchor` the sender has nothing to offer, unless it is still `preparing` it."""

    fetch: StateFetch
    anchor: StateAnchor | None = None
    size: Count = 0
    preparing: bool = False


class StatePart(Record, frozen=True, tag=37):
    """Every part but the last is full."""

    fetch: StateFetch
    data: Annotated[bytes, Meta(max_length=PART_BYTES)]


Transfer = StateFetch | StateOffer | StatePart
"""A host handles these itself, since they need files and the application."""
StateMessage = StateSeal | StateSealRequest | Claim | ClaimRequest

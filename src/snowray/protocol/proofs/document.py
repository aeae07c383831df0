"""A proof of finality as a JSON document, and its limits. docs/validator/proofs.md specifies it.

`proving.py` makes one and `verifying.py` checks one. The client imports this file, so it stays light.
"""

from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import UNSET, Meta, UnsetType

from snowray.protocol.wire.messages import (
    MAX_BLOCK_TRANSACTIONS,
    MAX_VALIDATORS,
    Count,
    Height,
    RuleName,
    SetTerms,
)

LATEST_VERSION = 3
MAX_PROOF_BYTES = 64 * 1024 * 1024
MAX_PROOF_CHANGES = 10_000
MAX_PROOF_SIGNATURES = 100_000

# Each value has one spelling, so that no altered text means the same.
Hex32 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Hex64 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{128}\Z")]
_Stake = Annotated[str, Meta(pattern=r"\A[1-9][0-9]{0,308}\Z")]
_Fraction = Annotated[str, Meta(pattern=r"\A(0|[1-9][0-9]{0,18})/[1-9][0-9]{0,18}\Z")]
_Data = Annotated[str, Meta(pattern=r"\A([0-9a-f]{2}){0,4096}\Z")]
_Path = Annotated[tuple[Hex32, ...], Meta(max_length=64)]


class ProofError(ValueError):
    """The document does not prove what it says. The message gives the first reason."""


class Pin(NamedTuple):
    """A block that the verifier knows to be final."""

    height: int
    hash: str


class Result(msgspec.Struct, frozen=True, gc=False):
    """What an application made of a transaction. The code is 0 for success."""

    code: int
    data: bytes


class Proven(msgspec.Struct, frozen=True, eq=False):
    """What a proof showed to be final. `id` and `index` are None if it was the proof of a block.

    Two are equal if they show the same thing, whoever signed. A proof that ends at a pinned block, or at the
    genesis, has no set, signers or shares. Shares are of a set's stake, and are rounded down.
    """

    chain: str
    height: int
    hash: str
    id: str | None
    index: int | None
    set_number: int | None = None
    signers: tuple[str, ...] = ()
    """Their keys, in hexadecimal."""
    signed_share: float | None = None
    weakest_share: float | None = None
    """The least that signed for any set that the proof trusts. Those keys alone could have made it all up."""
    state: str | None = None
    """The hash of the application's state after the block, if the proof covers execution."""
    result: Result | None = None
    """The transaction's, likewise. One that is final may still have failed."""

    def _shown(self) -> tuple[object, ...]:
        return self.chain, self.height, self.hash, self.id, self.index, self.state, self.result

    def __eq__(self, other: object) -> bool:
        return self._shown() == other._shown() if isinstance(other, Proven) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._shown())


class _Part(msgspec.Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    """A field that nobody checks could mislead a reader, so there are no unknown ones."""


class Signed(_Part, frozen=True):
    key: Hex32
    signature: Hex64


Signeds = Annotated[tuple[Signed, ...], Meta(max_length=MAX_VALIDATORS)]


class HeaderFields(_Part, frozen=True):
    """`messages.Header`, but for the height, which stands beside it."""

    parent: Hex32
    proposer: Hex32
    history: Hex32
    count: Count
    root: Hex32
    next_set: Hex32
    witnesses: Hex32
    time: Count | UnsetType = UNSET


class OldBlock(_Part, frozen=True):
    """A block of version 1 has no Merkle root, so its hash takes every id."""

    parent: Hex32
    place: Count
    ids: Annotated[tuple[Hex32, ...], Meta(max_length=MAX_BLOCK_TRANSACTIONS)]


class Descendant(_Part, frozen=True):
    """A later block, and the path from the proven one to its history."""

    height: Height
    header: HeaderFields
    path: _Path


class Seat(_Part, frozen=True):
    key: Hex32
    stake: _Stake
    """In a string, because many JSON readers round large numbers."""
    details: Hex32


class TermsFields(_Part, frozen=True):
    """`messages.SetTerms`, as proofs, the files of changes and `/validators` write it."""

    rule: RuleName
    max_faulty: _Fraction
    centibits: Count
    sampling: bool
    slot_ms: Count
    block_bytes: Count
    block_transactions: Count

    @classmethod
    def of(cls, terms: SetTerms) -> "TermsFields":
        rule, top, bottom, *rest = msgspec.structs.astuple(terms)
        return cls(rule, f"{top}/{bottom}", *rest)

    def stated(self) -> SetTerms:
        """The caller checks them with `terms_problem`."""
        rule, faulty, *rest = msgspec.structs.astuple(self)
        top, bottom = map(int, faulty.split("/"))
        return SetTerms(rule, top, bottom, *rest)


class Succession(_Part, frozen=True):
    """The block that ended a set, the set that it put in force, and the old set's seal on it."""

    height: Height
    header: HeaderFields
    members: Annotated[tuple[Seat, ...], Meta(min_length=1, max_length=MAX_VALIDATORS)]
    signatures: Signeds
    terms: TermsFields | UnsetType = UNSET
    """Those of the new set, if the change stated them."""


class ResultFields(_Part, frozen=True):
    code: Count
    data: _Data
    path: _Path
    """To the root of its block's results."""


class ExecutionFields(_Part, frozen=True):
    """The proven block's outcome, and its path to the root of all outcomes up to the signed block."""

    state: Hex32
    results: Hex32
    path: _Path
    sealed_state: Hex32
    """The state after the signed block."""
    result: ResultFields | UnsetType = UNSET


class Proof(_Part, frozen=True, kw_only=True):
    version: Literal[1, 2, 3]
    """Always `version_needed`."""
    chain: Hex32
    height: Height
    hash: Hex32
    id: Hex32 | UnsetType = UNSET
    index: Count | UnsetType = UNSET
    path: _Path | UnsetType = UNSET
    header: HeaderFields | UnsetType = UNSET
    old_block: OldBlock | UnsetType = UNSET
    inherited: _Path | UnsetType = UNSET
    """For a block from before a refounding: the path from it to the history that the genesis names."""
    descendant: Descendant | UnsetType = UNSET
    execution: ExecutionFields | UnsetType = UNSET
    """With it, `signatures` are a state seal, and `changes` lead to the set of the signed block."""
    signatures: Signeds
    """On the descendant, or without one on the block. A proof that ends at a pinned block has none."""
    changes: Annotated[tuple[Succession, ...], Meta(max_length=MAX_PROOF_CHANGES)]


def version_needed(proof: Proof) -> int:
    """The lowest that has all of its fields, so that older releases verify all that they can."""
    if proof.inherited is not UNSET or proof.execution is not UNSET:
        return 3
    headers = [proof.header, *(one.header for one in (proof.descendant, *proof.changes) if one is not UNSET)]
    is_timed = any(header is not UNSET and header.time is not UNSET for header in headers)
    return 2 if is_timed or any(change.terms is not UNSET for change in proof.changes) else 1


class _Versioned(msgspec.Struct):
    version: int = 1
    error: str | None = None


def parse_proof(text: bytes) -> Proof:
    if len(text) > MAX_PROOF_BYTES:
        raise ProofError(f"it is over the limit of {MAX_PROOF_BYTES:,} bytes")
    try:
        text = text.decode("utf-8-sig").encode()
        top = msgspec.json.decode(text, type=_Versioned)
        if top.error is not None:
            raise ProofError(f"it is a node's refusal, which says: {top.error[:200]}")
        if top.version > LATEST_VERSION:
            raise ProofError(f"it has version {top.version}, and this release reads up to {LATEST_VERSION}")
        proof = msgspec.json.decode(text, type=Proof)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ProofError(f"it is not a whole proof: {str(error)[:200]}") from None
    # Readers differ on which of two fields with one name counts. No value has a colon, so each is a field.
    if text.count(b":") != msgspec.json.encode(proof).count(b":"):
        raise ProofError("it has a field twice")
    if proof.version != (needed := version_needed(proof)):
        raise ProofError(f"it says version {proof.version}, and has the fields of version {needed}")
    if len(proof.signatures) + sum(len(one.signatures) for one in proof.changes) > MAX_PROOF_SIGNATURES:
        raise ProofError(f"it is over the limit of {MAX_PROOF_SIGNATURES:,} signatures")
    return proof

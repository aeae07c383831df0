"""The genesis file: who validates at first, with what stake, and on what terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from hashlib import sha256
from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from snowray.errors import InputError
from snowray.finality.draws import MAX_SAMPLES
from snowray.finality.parameters import check_count, check_share
from snowray.finality.stakes import exact_share, float_above
from snowray.inputs.shares import read_share
from snowray.node.address import Address, parse_address
from snowray.node.app_state import NO_STATE, canonical_state
from snowray.node.identity import parse_identity
from snowray.protocol.chain.committee import Ancestor, Committee
from snowray.protocol.chain.digests import set_digest
from snowray.protocol.chain.keys import key_problem
from snowray.protocol.chain.lineage import MAX_REFOUNDINGS
from snowray.protocol.chain.terms import MAX_SLOT_MS, MIN_SLOT_MS, Terms, terms_problem
from snowray.protocol.proofs.document import Hex32
from snowray.protocol.wire.messages import MAX_VALIDATORS, NO_HASH, Height, Member, RuleName

MIN_ROUND_MS, MAX_ROUND_MS = 5, 60_000
MAX_GENESIS_BYTES = 8 * 1024 * 1024
VERSION = 3
_MAX_DENOMINATOR = 2**62


class Founder(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A member of the first set, as the file writes it. The certificate is PEM."""

    name: str
    stake: Annotated[int, Meta(ge=1)]
    address: str
    certificate: str


class _File(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


class OldGenesis(_File, frozen=True, kw_only=True):
    """Version 1. Its `k` and `horizon` now count only toward the chain's id."""

    version: Literal[1]
    time_ms: Annotated[int, Meta(ge=0, le=2**53)]
    round_ms: int
    k: int
    max_faulty: float
    bits: float
    horizon: int
    validators: tuple[Founder, ...]


class Genesis(_File, frozen=True, kw_only=True):
    """Version 2. Its rule is `ray-async`, and releases that run only that rule can read it."""

    version: Literal[2]
    time_ms: Annotated[int, Meta(ge=0, le=2**53)]
    slot_ms: int
    sampling: bool
    max_faulty: float
    bits: float
    validators: tuple[Founder, ...]


class Continuation(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a genesis from `snowray refound` takes over: all blocks of an older one, up to `height`."""

    height: Height
    hash: Hex32
    history: Hex32
    """The Merkle root of their hashes."""
    set_number: Height
    """The number of the new set, which is one more than the last that those blocks put in force."""
    genesis: msgspec.Raw


class FullGenesis(_File, frozen=True, kw_only=True):
    """Version 3. It states all of the first set's terms, and the chain's id covers every field."""

    version: Literal[3]
    time_ms: Annotated[int, Meta(ge=0, le=2**53)]
    rule: RuleName
    max_faulty: str
    """Text, such as "1/3" or "0.2", because no JSON number is exactly a third."""
    sampling: bool
    bits: float
    slot_ms: int
    block_bytes: int
    block_transactions: int
    validators: tuple[Founder, ...]
    app_state: msgspec.Raw = msgspec.Raw(NO_STATE)
    continues: Continuation | UnsetType = UNSET


AnyGenesis = OldGenesis | Genesis | FullGenesis
_FORMS: dict[int, type[AnyGenesis]] = {1: OldGenesis, 2: Genesis, 3: FullGenesis}


class _Versioned(msgspec.Struct):
    version: int


@dataclass(frozen=True)
class Charter:
    """A genesis that has been checked, and the set that it puts in force."""

    genesis: AnyGenesis
    committee: Committee
    app_state: bytes = NO_STATE
    """Canonical JSON. It is `null` if the genesis has none. A refounded chain keeps that of its first."""

    def round_ms(self, terms: Terms) -> int:
        """The slot of these terms, or the round of a genesis of version 1 while its own terms last."""
        if isinstance(self.genesis, OldGenesis) and not terms.changed:
            return self.genesis.round_ms
        return terms.slot // 1000


def certificate_fields(committee: Committee) -> dict[str, object]:
    """The `certificate` of `init --json` and `/status`. docs/validator/openapi.yaml explains each field."""
    certificate, sampling = committee.certificate, committee.terms.sampling
    k = (sampling and certificate.k) or certificate.validators
    is_async = committee.terms.rule == "ray-async"
    tipping_point = Fraction(1, 2) if is_async else committee.thresholds.approval_share
    return {
        "k": k,
        "alpha": math.floor(k * tipping_point) + 1,
        "tipping_point": float_above(tipping_point),
        "support_limit": certificate.finalize_share,
        "threshold": certificate.threshold,
        "validators": certificate.validators,
        "max_faulty": certificate.max_faulty,
        "bits": certificate.bits,
        "model": certificate.model,
        "horizon": MAX_SAMPLES,
        "sampling": sampling,
        "progress_limit": certificate.progress_limit,
    }


def check_size(validators: int) -> int:
    return check_count("the number of validators in a network", validators, 1, MAX_VALIDATORS)


def check_round(round_ms: int) -> int:
    return check_count("a round, in milliseconds,", round_ms, MIN_ROUND_MS, MAX_ROUND_MS)


def check_slot(slot_ms: int) -> int:
    return check_count("a slot, in milliseconds,", slot_ms, MIN_SLOT_MS, MAX_SLOT_MS)


def parse_genesis(text: bytes, descendants: int = 0) -> Charter:
    try:
        text = text.decode("utf-8-sig").encode()
        version = msgspec.json.decode(text, type=_Versioned).version
        if version > VERSION:
            raise InputError(
                f"this genesis has version {version}, and this release reads {VERSION}. Upgrade snowray"
            )
        return check_genesis(msgspec.json.decode(text, type=_FORMS.get(version, FullGenesis)), descendants)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"this is not a genesis: {error}") from None


def check_genesis(genesis: AnyGenesis, descendants: int = 0) -> Charter:
    """`descendants` counts the geneses that this one is nested in."""
    check_size(len(genesis.validators))
    members = members_of(genesis.validators)
    if isinstance(genesis, FullGenesis):
        charter = _check_full(genesis, members)
        return charter if genesis.continues is UNSET else _continued(charter, genesis.continues, descendants)
    chain = _old_chain_id(genesis, members)
    if isinstance(genesis, OldGenesis):
        # A round had to fit one message and one sync. A slot must fit a census, the advice and a fetch.
        slot_ms = max(1000, 8 * check_round(genesis.round_ms))
        terms = Terms(chain, genesis.max_faulty, genesis.bits, False, 1000 * slot_ms, legacy=True)
    else:
        for member in members:
            check_fits(member)
        slot_ms = check_slot(genesis.slot_ms)
        terms = Terms(chain, genesis.max_faulty, genesis.bits, genesis.sampling, 1000 * slot_ms)
    return Charter(genesis, Committee(terms, 0, members))


def _check_full(genesis: FullGenesis, members: Sequence[Member]) -> Charter:
    for member in members:
        check_fits(member)
        if problem := key_problem(member.key):
            raise InputError(f"validator {member.name!r}: {problem}")
    faulty = read_share("max-faulty", genesis.max_faulty)
    check_share("max-faulty", faulty, below=0.5)
    if exact_share(faulty).denominator > _MAX_DENOMINATOR:
        raise InputError(f"max-faulty has too many digits: {genesis.max_faulty[:60]}")
    unnamed = Terms(
        NO_HASH,
        faulty,
        genesis.bits,
        genesis.sampling,
        1000 * genesis.slot_ms,
        rule=genesis.rule,
        block_bytes=genesis.block_bytes,
        block_transactions=genesis.block_transactions,
    )
    if problem := terms_problem(stated := unnamed.as_stated()):
        raise InputError(problem)
    app_state = canonical_state(bytes(genesis.app_state))
    parts = (genesis.time_ms.to_bytes(8), set_digest(members, stated), sha256(app_state).digest())
    chain = sha256(b"snowray genesis 3\0" + b"".join(parts)).digest()
    terms = replace(unnamed.replaced_by(stated), chain=chain, changed=False)
    return Charter(genesis, Committee(terms, 0, members), app_state)


def _continued(alone: Charter, continues: Continuation, descendants: int) -> Charter:
    """`alone` is what the genesis would found if it continued nothing."""
    if descendants >= MAX_REFOUNDINGS:
        raise InputError(f"a chain can be refounded at most {MAX_REFOUNDINGS} times")
    if alone.app_state != NO_STATE:
        raise InputError("a genesis that continues a chain takes its app_state from it, and cannot have one")
    before = parse_genesis(bytes(continues.genesis), descendants + 1)
    old, new, height, number = before.committee, alone.committee, continues.height, continues.set_number
    if number <= old.number or (old.ancestor is not None and height < old.ancestor.height):
        raise InputError("it continues a chain from a height or a set before that chain's own genesis")
    ancestor = Ancestor(old, height, bytes.fromhex(continues.hash), bytes.fromhex(continues.history))
    # Before version 3, an id leaves out names and addresses, so the old set's digest goes in too.
    whence = old.terms.chain + set_digest(old.members) + height.to_bytes(8) + ancestor.hash + ancestor.history
    chain = sha256(b"snowray refounding 1\0" + new.terms.chain + whence + number.to_bytes(8)).digest()
    committee = Committee(replace(new.terms, chain=chain), number, new.members, ancestor)
    return Charter(alone.genesis, committee, before.app_state)


def members_of(founders: Sequence[Founder]) -> list[Member]:
    members = []
    taken: dict[bytes | Address, str] = {}
    for founder in founders:
        try:
            # The chain's id covers each certificate, and init has checked their signatures.
            identity = parse_identity(founder.certificate.encode(), check_signature=False)
            address = parse_address(founder.address)
        except InputError as error:
            raise InputError(f"validator {founder.name!r}: {error}") from None
        key = identity.key.public_bytes_raw()
        for what, mark in (("key", key), ("address", address)):
            if mark in taken:
                raise InputError(f"validators {taken[mark]!r} and {founder.name!r} have the same {what}")
            taken[mark] = founder.name
        members.append(Member.of(key, founder.stake, founder.name, str(address), identity.der))
    return members


def check_fits(member: Member) -> None:
    """A change of the set repeats every member that stays, so each must be within a message's limits."""
    try:
        msgspec.convert(msgspec.structs.astuple(member), Member)
    except msgspec.ValidationError:
        raise InputError(
            f"validator {member.name[:60]!r} is over a limit: 256 characters for a name, 300 for an address, "
            "1,024 bytes for a certificate, or 1,024 bits for a stake"
        ) from None


def _old_chain_id(genesis: Genesis | OldGenesis, members: Sequence[Member]) -> bytes:
    """Before version 3, it leaves out names and addresses."""
    if isinstance(genesis, OldGenesis):
        numbers = [genesis.round_ms, genesis.k, genesis.horizon]
    else:
        numbers = [genesis.slot_ms, int(genesis.sampling)]
    lines = [
        f"snowray genesis {genesis.version}",
        *map(str, [genesis.time_ms, *numbers]),
        float(genesis.max_faulty).hex(),
        float(genesis.bits).hex(),
        *(f"{member.stake} {member.certificate.hex()}" for member in members),
    ]
    return sha256("\n".join(lines).encode()).digest()

"""The genesis file: who validates, with what stake, under which certificate."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from snowray.errors import InputError
from snowray.finality.certificate import Certificate, Certifier
from snowray.finality.parameters import BETA_MIN, MAX_K, check_count
from snowray.node.address import Address, parse_address
from snowray.node.identity import Identity, parse_identity
from snowray.node.rounds.committee import Committee
from snowray.node.rounds.messages import MAX_VALIDATORS

MIN_ROUND_MS, MAX_ROUND_MS = 5, 60_000


class Member(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    stake: Annotated[int, Meta(ge=1)]
    address: str
    certificate: str


class Genesis(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """It holds the certificate's inputs only. Every node works out the rest for itself."""

    version: Literal[1]
    time_ms: Annotated[int, Meta(ge=0, le=2**53)]
    round_ms: int
    k: int
    max_faulty: float
    bits: float
    horizon: int
    validators: tuple[Member, ...]

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


@dataclass(frozen=True)
class Network:
    """A genesis that has been checked."""

    genesis: Genesis
    committee: Committee
    identities: Sequence[Identity]
    addresses: Sequence[Address]

    def name(self, validator: int) -> str:
        return self.genesis.validators[validator].name


def live_certificate(stakes: Sequence[int], max_faulty: float, bits: float) -> Certificate:
    """The least k that is forecast to finalize in β_min polls with all of max-faulty silent.

    Draws cost no messages, so there is no reason to take a slower one.
    """
    certifier = Certifier(stakes, max_faulty=max_faulty, bits=bits, model="any-delay")
    certificate = certifier.least(lambda found: found.forecast(max_faulty) == BETA_MIN)
    if certificate is None:
        raise InputError(
            f"no k up to {MAX_K:,} is both certified and keeps finalizing with {max_faulty:g} of stake "
            "silent. Lower --max-faulty: the limit is about 0.23 at 128 bits"
        )
    return certificate


def check_size(validators: int) -> int:
    return check_count("the number of validators in a network", validators, 1, MAX_VALIDATORS)


def parse_genesis(text: bytes) -> Network:
    try:
        return check_genesis(msgspec.json.decode(text, type=Genesis))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"this is not a genesis of version 1: {error}") from None


def check_genesis(genesis: Genesis) -> Network:
    check_size(len(genesis.validators))
    check_count("a round, in milliseconds,", genesis.round_ms, MIN_ROUND_MS, MAX_ROUND_MS)
    identities, addresses = [], []
    taken: dict[bytes | Address, str] = {}
    for member in genesis.validators:
        try:
            identities.append(parse_identity(member.certificate.encode()))
            addresses.append(parse_address(member.address))
        except InputError as error:
            raise InputError(f"validator {member.name!r}: {error}") from None
        for what, mark in (("key", identities[-1].key.public_bytes_raw()), ("address", addresses[-1])):
            if mark in taken:
                raise InputError(f"validators {taken[mark]!r} and {member.name!r} have the same {what}")
            taken[mark] = member.name
    stakes = [member.stake for member in genesis.validators]
    certificate = Certifier(
        stakes, max_faulty=genesis.max_faulty, bits=genesis.bits, model="any-delay", horizon=genesis.horizon
    ).at(genesis.k)
    if certificate is None:
        raise InputError(f"k = {genesis.k} has no any-delay certificate for these validators")
    keys = [identity.key for identity in identities]
    committee = Committee(_chain_id(genesis, identities), stakes, keys, certificate)
    return Network(genesis, committee, identities, addresses)


def _chain_id(genesis: Genesis, identities: Sequence[Identity]) -> bytes:
    """A hash of all that validators must agree on. Names and addresses are not part of it, and can change."""
    numbers = (genesis.time_ms, genesis.round_ms, genesis.k, genesis.horizon)
    lines = [
        "snowray genesis 1",
        *map(str, numbers),
        float(genesis.max_faulty).hex(),
        float(genesis.bits).hex(),
    ]
    for member, identity in zip(genesis.validators, identities, strict=True):
        lines.append(f"{member.stake} {identity.der.hex()}")
    return sha256("\n".join(lines).encode()).digest()

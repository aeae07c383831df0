"""Making a network: on one machine all at once, or from operators who each keep their own key."""

import time
from collections.abc import Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from snowray.errors import InputError
from snowray.finality.bft_certificate import A_THIRD
from snowray.finality.parameters import DEFAULT_BITS, DEFAULT_MAX_FAULTY, check_bits, check_count
from snowray.inputs.validator_set import ValidatorSet
from snowray.node import home
from snowray.node.address import LOOPBACK, MAX_PORT, Address
from snowray.node.app_state import NO_STATE, canonical_state
from snowray.node.config import config_text
from snowray.node.disk import new_directory, write_new
from snowray.node.genesis import (
    MAX_GENESIS_BYTES,
    Charter,
    Founder,
    FullGenesis,
    Genesis,
    check_genesis,
    check_round,
    check_size,
    check_slot,
)
from snowray.node.identity import Identity, key_pem, new_identity, parse_identity
from snowray.node.store.database import Owner
from snowray.node.store.errors import FAULTS
from snowray.node.store.opening import create_store
from snowray.protocol.chain.committee import CENSUS_LIMIT
from snowray.protocol.wire.messages import MAX_BLOCK_BYTES, MAX_BLOCK_TRANSACTIONS, RuleName

_SLOT_MS_ON_ONE_MACHINE, _SLOT_MS_BETWEEN_HOSTS = 1000, 2000
_MOST_COPIES = 128


class Choices(NamedTuple):
    """What the founders of a chain may choose."""

    max_faulty: float | Fraction | None = None
    """By default, 1/3 under `ray-bft` and 0.2 under `ray-async`."""
    bits: float = DEFAULT_BITS
    round_ms: int | None = None
    """The slot is at least this long."""
    slot_ms: int | None = None
    sampling: bool = False
    """A chain of `ray-async` that is too large for censuses samples whatever this says."""
    rule: RuleName = "ray-bft"
    block_bytes: int = MAX_BLOCK_BYTES
    block_transactions: int = MAX_BLOCK_TRANSACTIONS
    app_state: bytes = NO_STATE
    """JSON text."""


DEFAULT_CHOICES = Choices()


def equal_stakes(count: int) -> dict[str, int]:
    return {f"node-{i}": 1 for i in range(check_size(count))}


def named_stakes(found: ValidatorSet) -> dict[str, int]:
    """With no stake, a validator is not part of the network."""
    return {validator.id: validator.stake for validator in found.validators if validator.stake}


def found_local(
    directory: Path, stakes: Mapping[str, int], base_port: int, choices: Choices = DEFAULT_CHOICES
) -> Charter:
    """Validator i of n listens on loopback: for clients on base_port + i, for peers on base_port + n + i."""
    count = check_size(len(stakes))
    check_count(f"the base port of {count} validators", base_port, 1, MAX_PORT + 1 - 2 * count)
    made = [new_identity(Address(LOOPBACK, base_port + count + i)) for i in range(count)]
    # Validators on one machine share its cores, and in a stuck height each takes a census in every slot.
    slot_ms = max(_SLOT_MS_ON_ONE_MACHINE, min(50 * count, 60_000))
    charter = _charter(stakes, [identity for _, identity in made], choices, slot_ms)
    genesis = charter.genesis.encode()
    with new_directory(directory, "init"):
        write_new(directory / home.GENESIS, genesis)
        for i, (key, identity) in enumerate(made):
            path = directory / f"node-{i}"
            path.mkdir(mode=0o700)
            if count <= _MOST_COPIES:
                write_new(path / home.GENESIS, genesis)
            else:
                # 2,000 copies of a genesis of 2,000 would take gigabytes.
                (path / home.GENESIS).hardlink_to(directory / home.GENESIS)
            _write_validator(path, key, identity, base_port + i, charter.committee.terms.chain)
    return charter


def found_operator(directory: Path, address: Address, client_port: int) -> None:
    """One validator's directory, complete but for the genesis."""
    check_count("the base port", client_port, 1, MAX_PORT)
    if client_port == address.port:
        raise InputError(
            f"clients and peers cannot share port {client_port}. Change --base-port or --address"
        )
    if address.host in ("0.0.0.0", "::"):
        raise InputError(f"--address is where peers can reach this host, which {address.host} is not")
    key, identity = new_identity(address)
    with new_directory(directory, "init"):
        _write_validator(directory, key, identity, client_port, None)


def found_shared(
    directory: Path, certificates: Path, stakes: Mapping[str, int] | None, choices: Choices
) -> Charter:
    """The genesis alone, from a folder with NAME.pem for each validator. Without `stakes`, all are equal."""
    files = {path.stem: path for path in sorted(certificates.iterdir()) if path.suffix.lower() == ".pem"}
    if not files:
        raise InputError(f"{certificates} has no certificates. Put each there as NAME.pem")
    stakes = stakes or dict.fromkeys(files, 1)
    check_size(len(stakes))
    if absent := [name for name in stakes if name not in files]:
        raise InputError(f"validator {absent[0]!r} has stake, but {certificates} has no {absent[0]}.pem")
    if extra := [name for name in files if name not in stakes]:
        raise InputError(f"{files[extra[0]]} has no stake in --validators. Give it some, or remove the file")
    identities = [home.read_file(files[name], parse_identity) for name in stakes]
    charter = _charter(stakes, identities, choices, max(_SLOT_MS_BETWEEN_HOSTS, 2 * len(stakes)))
    with new_directory(directory, "init"):
        write_new(directory / home.GENESIS, charter.genesis.encode())
    return charter


def _charter(
    stakes: Mapping[str, int], identities: Sequence[Identity], choices: Choices, default_slot_ms: int
) -> Charter:
    slot_ms = default_slot_ms if choices.slot_ms is None else check_slot(choices.slot_ms)
    founders = tuple(
        Founder(name, stake, str(identity.address), identity.pem)
        for (name, stake), identity in zip(stakes.items(), identities, strict=True)
    )
    if choices.round_ms is not None:
        slot_ms = max(slot_ms, check_round(choices.round_ms))
    genesis = _genesis(founders, choices, slot_ms)
    if len(genesis.encode()) > MAX_GENESIS_BYTES:
        raise InputError(f"the genesis would be over the limit of {MAX_GENESIS_BYTES:,} bytes")
    return check_genesis(genesis)


def _genesis(founders: tuple[Founder, ...], choices: Choices, slot_ms: int) -> Genesis | FullGenesis:
    """People choose `ray-async` for older nodes and clients, so it has version 2 if that says it all."""
    is_async, faulty = choices.rule == "ray-async", choices.max_faulty
    if faulty is None:
        faulty = DEFAULT_MAX_FAULTY if is_async else A_THIRD
    time_ms, app_state = time.time_ns() // 1_000_000, canonical_state(choices.app_state)
    sampling = choices.sampling or (is_async and len(founders) > CENSUS_LIMIT)
    additions = (choices.block_bytes, choices.block_transactions, app_state)
    is_plain = additions == (MAX_BLOCK_BYTES, MAX_BLOCK_TRANSACTIONS, NO_STATE)
    if is_async and is_plain and not isinstance(faulty, Fraction):
        return Genesis(
            version=2,
            time_ms=time_ms,
            slot_ms=slot_ms,
            sampling=sampling,
            max_faulty=faulty,
            bits=choices.bits,
            validators=founders,
        )
    return FullGenesis(
        version=3,
        time_ms=time_ms,
        rule=choices.rule,
        max_faulty=str(faulty),
        sampling=sampling,
        bits=check_bits(choices.bits),
        slot_ms=slot_ms,
        block_bytes=choices.block_bytes,
        block_transactions=choices.block_transactions,
        validators=founders,
        app_state=msgspec.Raw(app_state),
    )


def _write_validator(
    path: Path, key: Ed25519PrivateKey, identity: Identity, client_port: int, chain: bytes | None
) -> None:
    write_new(path / home.KEY, key_pem(key), 0o600)
    write_new(path / home.CERTIFICATE, identity.pem.encode())
    write_new(
        path / home.CONFIG, config_text(Address(LOOPBACK, client_port), identity.address).encode(), 0o600
    )
    try:
        # This syncs the directory too.
        create_store(path, Owner(identity.key.public_bytes_raw(), chain))
    except FAULTS as error:
        raise InputError(f"{path / home.STORE} cannot be written: {error}") from None

"""A node's directory: opening it, and the reasons to refuse it."""

import logging
import os
import ssl
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from snowray.errors import InputError
from snowray.node.address import DEFAULT_PORT, LOOPBACK, Address, parse_address
from snowray.node.config import HomeConfig, config_text, parse_config
from snowray.node.disk import write_whole
from snowray.node.genesis import MAX_GENESIS_BYTES, Charter, parse_genesis
from snowray.node.identity import Identity, parse_identity, parse_key
from snowray.node.store import Store
from snowray.node.store.database import DATABASE
from snowray.node.store.opening import is_tied, open_store

GENESIS, CONFIG, KEY, CERTIFICATE, STORE = (
    "genesis.json",
    "config.toml",
    "key.pem",
    "certificate.pem",
    DATABASE,
)

_log = logging.getLogger(__name__)
_Parsed = TypeVar("_Parsed")


@dataclass(frozen=True)
class Home:
    path: Path
    config: HomeConfig
    charter: Charter
    key: Ed25519PrivateKey
    identity: Identity
    store: Store


class Papers(NamedTuple):
    """All that is in a directory besides its store."""

    config: HomeConfig
    charter: Charter
    key: Ed25519PrivateKey
    identity: Identity


def read_file(path: Path, parse: Callable[[bytes], _Parsed], problem: str = "") -> _Parsed:
    with path.open("rb") as file:
        text = file.read(MAX_GENESIS_BYTES + 1)
    try:
        if len(text) > MAX_GENESIS_BYTES:
            raise InputError(f"it is over the limit of {MAX_GENESIS_BYTES:,} bytes")
        return parse(text)
    except InputError as error:
        raise InputError(f"{path}{problem}: {error}") from None


@contextmanager
def open_home(
    path: Path,
    *,
    recover: bool = False,
    joining: bool = False,
    cancel: bool = False,
    warn: Callable[[str], None] = _log.warning,
) -> Iterator[Home]:
    """Lock the directory, check it, and open its store.

    With `recover` it needs only its key and genesis, and the store is recovering from then on. With
    `joining` its key need not be in the genesis. `cancel` and `warn` are those of `open_store`.
    """
    check_files(path, (KEY,) if recover else (KEY, CONFIG, CERTIFICATE, STORE))
    with locked(path):
        if recover:
            _restore_papers(path)
        config, charter, key, identity = papers = read_papers(path)
        _check_chain(path, papers, joining)
        public = identity.key.public_bytes_raw()
        store = open_store(path, public, charter.committee, recover=recover, cancel=cancel, warn=warn)
        with closing(store):
            yield Home(path, config, charter, key, identity, store)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    # Windows lacks it, and commands that run there, such as verify, read files with this module.
    import fcntl

    lock = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{path} is in use by another snowray node") from None
        yield
    finally:
        os.close(lock)


def check_files(path: Path, needed: tuple[str, ...]) -> None:
    """Say why this is not a node's directory with a genesis and these files."""
    missing = [name for name in (KEY, CONFIG, CERTIFICATE, STORE) if not (path / name).is_file()]
    if (path / "node-0").is_dir() and KEY in missing:
        raise InputError(f"{path} holds a whole network. Name one validator, such as {path / 'node-0'}")
    if len(missing) == 4:
        raise InputError(f"{path} is not a validator's directory. Make one with snowray init")
    if KEY in missing:
        raise InputError(f"{path} is damaged: {KEY} is missing. Restore it from a backup")
    if absent := [name for name in missing if name in needed]:
        raise InputError(f"{path} is damaged: {absent[0]} is missing. Start the node with --recover")
    if not (path / GENESIS).is_file():
        raise InputError(f"{path} has no {GENESIS}. Copy the network's into it")


def read_papers(path: Path) -> Papers:
    config = read_file(path / CONFIG, parse_config)
    charter = read_file(path / GENESIS, parse_genesis, " is damaged")
    key = read_file(path / KEY, parse_key, " is damaged")
    identity = read_file(path / CERTIFICATE, parse_identity, " is damaged")
    if identity.key != key.public_key():
        raise InputError(f"{path} is damaged: {KEY} is not the key of {CERTIFICATE}")
    return Papers(config, charter, key, identity)


def _check_chain(path: Path, papers: Papers, joining: bool) -> None:
    committee = papers.charter.committee
    founder = any(member.certificate == papers.identity.der for member in committee.members)
    if not (founder or joining or papers.config.join or is_tied(path, committee.terms.chain)):
        raise InputError(
            f"{path} belongs to another genesis: its certificate is not in {path / GENESIS}. To follow this "
            "chain or to join it, give --join HOST:PORT, the peer address of a validator, or put it in "
            f'{CONFIG}: join = ["HOST:PORT"]'
        )
    above = path.resolve().parent / GENESIS
    if not above.is_file() or read_file(above, bytes) == read_file(path / GENESIS, bytes):
        return
    if read_file(above, parse_genesis, " is damaged").committee.terms.chain != committee.terms.chain:
        raise InputError(f"{path} belongs to another genesis than {above}")


def _restore_papers(path: Path) -> None:
    """Write a lost certificate again from the genesis, and a lost config as init would have."""
    if (path / CERTIFICATE).is_file() and (path / CONFIG).is_file():
        return
    committee = read_file(path / GENESIS, parse_genesis, " is damaged").committee
    place = committee.places.get(
        read_file(path / KEY, parse_key, " is damaged").public_key().public_bytes_raw()
    )
    if not (path / CERTIFICATE).is_file():
        if place is None:
            raise InputError(
                f"{path} has no {CERTIFICATE}, and its key is not in {path / GENESIS}. If it joined later, "
                "copy in its certificate, which any node lists at /validators, and give --join HOST:PORT"
            )
        write_whole(
            path / CERTIFICATE, ssl.DER_cert_to_PEM_cert(committee.members[place].certificate).encode()
        )
    if not (path / CONFIG).is_file():
        addresses = [parse_address(member.address) for member in committee.members]
        own = read_file(path / CERTIFICATE, parse_identity, " is damaged").address
        address = own if place is None else addresses[place]
        clients = Address(LOOPBACK, _client_port(address, addresses))
        write_whole(path / CONFIG, config_text(clients, address).encode(), 0o600)
        _log.warning("wrote a new %s, which serves clients on %s with no token", path / CONFIG, clients)


def _client_port(address: Address, founders: list[Address]) -> int:
    """A network on one machine has its client ports just below its peer ports."""
    first, count = founders[0].port, len(founders)
    if address in founders and first > count and founders == [(LOOPBACK, first + i) for i in range(count)]:
        return address.port - count
    return DEFAULT_PORT + (address.port == DEFAULT_PORT)

"""A node's config.toml."""

import re
import tomllib
from typing import Literal, NamedTuple

import msgspec

from snowray.errors import InputError
from snowray.node.address import Address, parse_address
from snowray.node.application.place import Place, parse_place
from snowray.node.store import MIN_KEEP_BLOCKS

_TOKEN = re.compile(r"[!-~]{16,256}")


class _ConfigFile(msgspec.Struct, forbid_unknown_fields=True):
    version: Literal[1]
    clients: str
    peers: str
    token: str | None = None
    read_tokens: tuple[str, ...] = ()
    keep_blocks: int | None = None
    validity: str | None = None
    join: tuple[str, ...] = ()
    application: str | None = None
    snapshot: bool = False


class HomeConfig(NamedTuple):
    clients: Address
    peers: Address
    token: str | None
    read_tokens: tuple[str, ...] = ()
    keep_blocks: int | None = None
    validity: str | None = None
    """FILE.py:name or module:name, as written. A file's path is relative to the node's directory."""
    join: tuple[Address, ...] = ()
    application: Place | None = None
    snapshot: bool = False
    """Whether an application that has executed nothing takes a peer's snapshot."""


def config_text(clients: Address, address: Address) -> str:
    """For a node that its peers reach at `address`."""
    everywhere = Address("0.0.0.0" if address.host.replace(".", "").isdigit() else "::", address.port)
    return (
        "version = 1\n\n"
        "# Where to listen for clients. Any address but loopback needs a token.\n"
        f'clients = "{clients}"\n'
        '# token = ""  # 16 or more random characters: openssl rand -hex 24\n'
        "# read_tokens = []  # Tokens that may read, and not submit.\n\n"
        "# Where to listen for other nodes. They dial this node's address in the validator set.\n"
        f'peers = "{address if address.is_loopback else everywhere}"\n'
        '# join = ["validator.example.org:7705"]  # For a follower, or a validator that joins later.\n\n'
        "# keep_blocks = 100000  # Prune the transactions of older blocks.\n"
        '# validity = "rules.py:check"  # A function that refuses transactions.\n'
        '# application = "ledger.py:Ledger"  # Or "http://127.0.0.1:PORT", or "unix:PATH".\n'
        "# snapshot = true  # A new node takes the application's state from its peers.\n"
    )


def parse_config(text: bytes) -> HomeConfig:
    try:
        file = msgspec.convert(tomllib.loads(text.decode("utf-8-sig")), _ConfigFile)
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise InputError(str(error)) from None
    clients, peers, *join = map(parse_address, (file.clients, file.peers, *file.join))
    _check_tokens(file, clients)
    if file.keep_blocks is not None and file.keep_blocks < MIN_KEEP_BLOCKS:
        raise InputError(f"keep_blocks must be at least {MIN_KEEP_BLOCKS}. Leave it out to keep every block")
    if file.validity is not None and not all(file.validity.rpartition(":")):
        raise InputError(f"validity must be FILE.py:name or module:name, not {file.validity!r}")
    if file.snapshot and file.application is None:
        raise InputError("snapshot is of an application's state. Set application, or leave snapshot out")
    application = None if file.application is None else parse_place(file.application)
    return HomeConfig(
        *(clients, peers, file.token, file.read_tokens, file.keep_blocks, file.validity),
        *(tuple(join), application, file.snapshot),
    )


def _check_tokens(file: _ConfigFile, clients: Address) -> None:
    if file.token is None and not clients.is_loopback:
        raise InputError(f"clients = {clients} is beyond loopback, which needs a token. Set token")
    if file.token is not None and not _TOKEN.fullmatch(file.token):
        raise InputError("the token must be 16 to 256 ASCII characters, with no spaces")
    if not all(map(_TOKEN.fullmatch, file.read_tokens)):
        raise InputError("each of read_tokens must be 16 to 256 ASCII characters, with no spaces")
    if file.read_tokens and file.token is None:
        raise InputError("read_tokens needs a token too, because without one anybody may submit. Set token")
    if file.token in file.read_tokens:
        raise InputError("the token is also in read_tokens, so its holders could submit. Use different ones")

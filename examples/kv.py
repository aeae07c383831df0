"""A replicated key-value store on the block stream. Start `snowray devnet`, and then:

    python examples/kv.py set colour red
    python examples/kv.py get colour --node http://127.0.0.1:7703

Every copy applies the same commands in the same order, so every copy holds the same values.

Anybody can change those values. A writer who signs commands has values that nobody else can change:

    python examples/kv.py keygen alice.key
    python examples/kv.py set colour blue --sign alice.key
    python examples/kv.py get colour --sign alice.key

To keep all but signed commands out of the chain, copy this file into each node's directory, and put
validity = "kv.py:check" in its config.toml.
"""

import argparse
import os
import secrets
import sys
from pathlib import Path

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from snowray.client import Client, NodeError

SIGNED = b"kv signed 1\0"
"""Begins a signed transaction. The writer's public key, the signature and the command follow."""
ANYBODY = b""


class Set(msgspec.Struct):
    key: str
    value: str
    nonce: str
    """The same bytes land only once, so a second `set` to the same value must differ from the first."""


class Marker(msgspec.Struct, forbid_unknown_fields=True):
    """It changes nothing. A reader sends one to learn how far it must read."""

    nonce: str


def sign(key: Ed25519PrivateKey, command: bytes) -> bytes:
    """The signature covers the exact bytes, so nobody can respell an old command to make it land again."""
    return SIGNED + key.public_key().public_bytes_raw() + key.sign(SIGNED + command) + command


def unwrap(transaction: bytes) -> tuple[bytes, bytes]:
    """The writer and the command. What has no true signature is anybody's."""
    if transaction.startswith(SIGNED):
        rest = transaction.removeprefix(SIGNED)
        writer, signature, command = rest[:32], rest[32:96], rest[96:]
        try:
            Ed25519PublicKey.from_public_bytes(writer).verify(signature, SIGNED + command)
        except (InvalidSignature, ValueError):
            return ANYBODY, b""
        return writer, command
    return ANYBODY, transaction


def parse(command: bytes, kind: type) -> object:
    try:
        return msgspec.json.decode(command, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def check(transaction: bytes) -> bool | str:
    """The validity function. It looks at nothing but the bytes, so every validator gives the same answer."""
    writer, command = unwrap(transaction)
    if writer == ANYBODY:
        return "this chain takes only commands with a true signature. Give --sign"
    return bool(parse(command, Set) or parse(command, Marker)) or "this is not a command"


class KeyValueStore:
    """The values of the writer with this key or, without one, those that anybody can change."""

    def __init__(self, client: Client, key: Ed25519PrivateKey | None = None) -> None:
        self._client = client
        self._key = key
        self._writer = ANYBODY if key is None else key.public_key().public_bytes_raw()
        self._values: dict[str, str] = {}
        self._height = 0

    def set(self, key: str, value: str) -> None:
        self._send(Set(key, value, secrets.token_hex(16)))

    def get(self, key: str) -> str | None:
        """Sees every `set` that returned before it: a marker of our own lands after all of those."""
        marked = self._send(Marker(secrets.token_hex(16)))
        for block in self._client.blocks(self._height + 1, to=marked):
            for transaction in block.transactions:
                self._apply(transaction)
            self._height = block.height
        return self._values.get(key)

    def _send(self, command: Set | Marker) -> int | None:
        text = msgspec.json.encode(command)
        return self._client.submit(text if self._key is None else sign(self._key, text)).height

    def _apply(self, transaction: bytes) -> None:
        """Blocks from before the chain had a validity function can hold anything, so readers check too."""
        writer, text = unwrap(transaction)
        if writer == self._writer and isinstance(command := parse(text, Set), Set):
            self._values[command.key] = command.value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["get", "set", "keygen"])
    parser.add_argument("key", help="the key to get or set, or the file that keygen writes")
    parser.add_argument("value", nargs="?", default="")
    parser.add_argument("--node", action="append", help="a node's URL. Repeat it to fail over")
    parser.add_argument("--sign", type=Path, metavar="FILE", help="a writer's key, made by keygen")
    arguments = parser.parse_args()
    nodes = arguments.node or ["http://127.0.0.1:7700"]
    try:
        if arguments.action == "keygen":
            with open(arguments.key, "x", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                print(secrets.token_hex(32), file=file)
            return
        key = arguments.sign and Ed25519PrivateKey.from_private_bytes(
            bytes.fromhex(arguments.sign.read_text())
        )
    except (OSError, ValueError) as error:
        sys.exit(f"{arguments.sign or arguments.key}: {error}")
    try:
        store = KeyValueStore(Client(nodes, token=os.environ.get("SNOWRAY_TOKEN")), key)
        if arguments.action == "set":
            store.set(arguments.key, arguments.value)
        else:
            print(store.get(arguments.key))
    except (NodeError, OSError, ValueError) as error:
        sys.exit(f"{', '.join(nodes)}: {error}")


if __name__ == "__main__":
    main()

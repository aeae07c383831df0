"""A token ledger with signed transfers, nonces and proven balances. Run it as `ledger.py:Ledger`.

python ledger.py key alice.key                            # makes a key, and prints its account
python ledger.py opening ACCOUNT 100 > opening.json       # for --app-state
python ledger.py transfer alice.key CHAIN TO 30 0 > tx    # the last is the nonce: 0, then 1, and so on
"""

import json
import os
import struct
import sys
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from snowray.app import Refusal

TRANSFER = struct.Struct(">32s32sQQ")  # sender, receiver, amount, nonce; a signature of 64 bytes follows
ACCOUNT = struct.Struct(">QQ")  # balance, next nonce; stored under the account's public key


def transfer(key, chain, receiver, amount, nonce):
    """The signature covers the chain's id, so the transfer is worth nothing on another chain."""
    body = TRANSFER.pack(key.public_key().public_bytes_raw(), receiver, amount, nonce)
    return body + key.sign(chain + body)


def account(state, owner):
    return ACCOUNT.unpack(state.get(owner, bytes(ACCOUNT.size)))


def verified(state, transaction):
    body, signature = transaction[:-64], transaction[-64:]
    if len(body) != TRANSFER.size:
        raise Refusal("this is not a transfer")
    try:
        Ed25519PublicKey.from_public_bytes(body[:32]).verify(signature, state[b"chain"] + body)
    except InvalidSignature:
        raise Refusal("the signature is not the sender's") from None
    return TRANSFER.unpack(body)


class Ledger:
    def init(self, state, chain, app_state):
        balances = app_state or {}
        if any(len(owner) != 64 or balance < 0 for owner, balance in balances.items()):
            raise Refusal("an account is 64 hex digits, and its balance cannot be negative")
        if sum(balances.values()) >= 2**64:
            raise Refusal("the balances must add up to less than 2**64")
        state[b"chain"] = chain
        for owner, balance in balances.items():
            state[bytes.fromhex(owner)] = ACCOUNT.pack(balance, 0)

    def check(self, state, transaction):
        # A later nonce is let in, because the transfers before it may still be on their way.
        sender, _, _, nonce = verified(state, transaction)
        if nonce < account(state, sender)[1]:
            raise Refusal("the nonce is used")

    def execute(self, state, transaction, block):
        sender, receiver, amount, nonce = verified(state, transaction)
        balance, due = account(state, sender)
        if nonce != due:
            raise Refusal(f"the nonce must be {due}", code=2)
        if amount > balance:
            raise Refusal(f"the balance is only {balance}", code=3)
        state[sender] = ACCOUNT.pack(balance - amount, nonce + 1)
        balance, due = account(state, receiver)
        state[receiver] = ACCOUNT.pack(balance + amount, due)

    def query(self, state, request):
        balance, nonce = account(state, bytes.fromhex(request["account"]))
        return {"balance": balance, "nonce": nonce}


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["key", file]:
            key = Ed25519PrivateKey.generate()
            os.umask(0o077)
            with Path(file).open("xb") as secret:
                secret.write(key.private_bytes_raw())
            print(key.public_key().public_bytes_raw().hex())
        case ["opening", *pairs] if len(pairs) % 2 == 0:
            print(json.dumps(dict(zip(pairs[::2], map(int, pairs[1::2]), strict=True))))
        case ["transfer", file, chain, to, amount, nonce] if len(chain) == len(to) == 64:
            key = Ed25519PrivateKey.from_private_bytes(Path(file).read_bytes())
            signed = transfer(key, bytes.fromhex(chain), bytes.fromhex(to), int(amount), int(nonce))
            sys.stdout.buffer.write(signed)
        case _:
            sys.exit(__doc__)

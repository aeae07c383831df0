"""A validator's key, and the checks of what a set has signed: seals, anchors and changes."""

from collections.abc import Callable, Sequence

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from snowray.protocol.chain import merkle
from snowray.protocol.chain.committee import Committee
from snowray.protocol.chain.digests import Hashed, change_text, final_text, hash_block, header_hash
from snowray.protocol.chain.keys import key_problem
from snowray.protocol.chain.terms import terms_problem
from snowray.protocol.wire.messages import MAX_CHANGE_BYTES, Anchor, Block, Change, Seal, Signature, encode

Verify = Callable[[bytes, bytes, bytes], bool]
"""Whether a key, a signature and a text belong together."""


def verify(key: bytes, signature: bytes, text: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, text)
    except InvalidSignature:
        return False
    return True


class Crypto:
    """The work that a simulator may share among its validators, or replace with something cheaper."""

    def __init__(self, private_key: Ed25519PrivateKey) -> None:
        self.key = private_key.public_key().public_bytes_raw()
        self._private_key = private_key

    def sign(self, text: bytes) -> bytes:
        return self._private_key.sign(text)

    def verify(self, key: bytes, signature: bytes, text: bytes) -> bool:
        return verify(key, signature, text)

    def hash_block(self, chain: bytes, block: Block) -> Hashed:
        return hash_block(chain, block)


def signed_stake(committee: Committee, signatures: Sequence[Signature], text: bytes, verify: Verify) -> int:
    """The signers' stake. It is 0 if any is a stranger, signs twice or has a false signature."""
    signers = {signature.key for signature in signatures}
    if len(signers) != len(signatures) or not signers <= committee.stakes.keys():
        return 0
    return committee.stake(signers) if all(verify(one.key, one.value, text) for one in signatures) else 0


def sealed_stake(committee: Committee, seal: Seal, verify: Verify) -> int:
    """The stake of this set that has signed. Past max-faulty, an honest member has the block as final."""
    text = final_text(committee.terms.chain, committee.number, seal.height, seal.block)
    return (
        signed_stake(committee, seal.signatures, text, verify) if seal.set_number == committee.number else 0
    )


def is_sealed(committee: Committee, seal: Seal, verify: Verify) -> bool:
    """Whether it has all the signatures that this set's rule asks of a proof."""
    return sealed_stake(committee, seal, verify) > committee.thresholds.proof


def is_anchored(chain: bytes, anchor: Anchor, height: int, block: bytes) -> bool:
    """Whether the block is the anchor's sealed one, or an ancestor of it. The seal is checked apart."""
    seal, header = anchor.seal, anchor.header
    if header is None:
        return (seal.height, seal.block, anchor.path) == (height, block, ())
    return (seal.height, seal.block) == (header.height, header_hash(chain, header)) and (
        merkle.root_by_path(block, height - 1, header.height - 1, anchor.path) == header.history
    )


def weak_member(change: Change) -> str | None:
    """What is wrong with the first member's key that no new set should have, or None."""
    problems = ((one.name, key_problem(one.key)) for one in change.members)
    return next((f"validator {name!r}: {problem}" for name, problem in problems if problem), None)


def change_problem(committee: Committee, change: Change, verify: Verify) -> str | None:
    """Why this set cannot be replaced by that change, or None if it can.

    Older releases take any key in a change without terms, and all must agree on which blocks are valid. So
    whoever puts such a change in a pool must also ask `weak_member`.
    """
    if change.chain != committee.terms.chain:
        return "the change is for another chain"
    if change.replaces != committee.number:
        return f"the change replaces set {change.replaces}, and set {committee.number} is in force"
    if len(encode(change)) > MAX_CHANGE_BYTES:
        return f"the change is over the limit of {MAX_CHANGE_BYTES:,} bytes"
    if len({member.key for member in change.members}) != len(change.members):
        return "two members of the new set have the same key"
    if not all(member.stake_bytes[:1].strip(b"\0") for member in change.members):
        return "a member of the new set has no stake, or one written with a leading zero"
    if change.terms is None and committee.terms.stated:
        return "the change does not state the new set's terms. Propose it again with this release"
    if change.terms is not None and (problem := terms_problem(change.terms) or weak_member(change)):
        return problem
    stake = signed_stake(committee, change.approvals, change_text(change), verify)
    if change.approvals and not stake:
        return "a signature of the change is false, repeated, or not from the set in force"
    if stake <= committee.thresholds.approval:
        signed = f"{stake:,} of {committee.total:,} in stake"
        return f"the change is signed by {signed}, and needs more than {committee.thresholds.approval_share}"
    return None

"""A change of the set as a JSON file, which is also the body of `POST /validators`."""

import fcntl
import os
import ssl
import stat
from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import replace

from snowray.errors import InputError
from snowray.node.disk import write_whole
from snowray.node.genesis import MAX_GENESIS_BYTES, Founder, check_fits, members_of
from snowray.node.home import read_file
from snowray.node.identity import parse_identity
from snowray.protocol.chain.digests import change_text
from snowray.protocol.chain.signing import verify
from snowray.protocol.chain.terms import terms_problem
from snowray.protocol.proofs.document import Hex32, Signed, Signeds, TermsFields
from snowray.protocol.wire.messages import MAX_VALIDATORS, Change, Count, Member, Signature

MAX_FILE_BYTES = MAX_GENESIS_BYTES
MAY_STILL_LAND = "It may still land: see whether /validators has a new number"


class _File(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """It has only what is signed, and the signatures, so nothing in it can mislead a signer."""

    version: Literal[1, 2]
    """2 exactly when it has terms. So older releases can sign every change that they can run."""
    chain: Hex32
    replaces: Count
    terms: TermsFields | UnsetType = UNSET
    validators: Annotated[tuple[Founder, ...], Meta(min_length=1, max_length=MAX_VALIDATORS)]
    signatures: Signeds


class _Versioned(msgspec.Struct):
    version: int


def checked_members(founders: Sequence[Founder]) -> tuple[Member, ...]:
    """Each key is read from its certificate, whose own signature shows that the two belong together."""
    members = members_of(founders)
    names: set[str] = set()
    for founder, member in zip(founders, members, strict=True):
        check_fits(member)
        try:
            parse_identity(founder.certificate.encode())
        except InputError as error:
            raise InputError(f"validator {member.name!r}: {error}") from None
        if member.name in names:
            raise InputError(f"two validators are named {member.name!r}")
        names.add(member.name)
    return tuple(members)


def as_founder(member: Member) -> Founder:
    return Founder(member.name, member.stake, member.address, ssl.DER_cert_to_PEM_cert(member.certificate))


def parse_change(text: bytes) -> Change:
    """It does not check the signatures."""
    try:
        json = text.decode("utf-8-sig")
        if (version := msgspec.json.decode(json, type=_Versioned).version) > 2:
            raise InputError(f"it has version {version}, and this release reads changes up to version 2")
        file = msgspec.json.decode(json, type=_File)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"this is not a change that snowray set propose made: {str(error)[:200]}") from None
    terms = None if file.terms is UNSET else file.terms.stated()
    if (file.version == 1) != (terms is None):
        raise InputError("a change of version 2 must have terms, and one of version 1 cannot")
    if terms is not None and (problem := terms_problem(terms)):
        raise InputError(f"in its terms, {problem}")
    approvals = (Signature(bytes.fromhex(one.key), bytes.fromhex(one.signature)) for one in file.signatures)
    members = checked_members(file.validators)
    return Change(bytes.fromhex(file.chain), file.replaces, members, tuple(approvals), terms)


def encode_change(change: Change) -> bytes:
    file = _File(
        version=1 if change.terms is None else 2,
        chain=change.chain.hex(),
        replaces=change.replaces,
        terms=UNSET if change.terms is None else TermsFields.of(change.terms),
        validators=tuple(map(as_founder, change.members)),
        signatures=tuple(Signed(one.key.hex(), one.value.hex()) for one in change.approvals),
    )
    return msgspec.json.format(msgspec.json.encode(file)) + b"\n"


def fingerprint(change: Change) -> str:
    """Of all that is signed. Operators compare it to know that they are signing the same change."""
    return sha256(change_text(change)).hexdigest()


def parse_signed(text: bytes) -> Change:
    change = parse_change(text)
    signed = change_text(change)
    if false := [one.key for one in change.approvals if not verify(one.key, one.value, signed)]:
        raise InputError(
            f"the signature of key {false[0].hex()[:12]} is false, so the file was edited after it was signed"
        )
    return change


def with_approvals(change: Change, approvals: Iterable[Signature]) -> Change:
    by_key = {one.key: one for one in (*change.approvals, *approvals)}
    if len(by_key) > MAX_VALIDATORS:
        raise InputError(f"a change has at most {MAX_VALIDATORS:,} signatures")
    return replace(change, approvals=tuple(by_key[key] for key in sorted(by_key)))


def update(path: Path, edit: Callable[[Change], Change]) -> Change:
    """Edit a change in place. A crash leaves the file whole, and two commands at once lose no signature."""
    while True:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            locked = os.fstat(file.fileno())
            # Whoever held the lock before us may have put a new file in its place.
            if os.path.samestat(locked, path.stat()):
                change = edit(read_file(path, parse_signed))
                write_whole(path.resolve(), encode_change(change), stat.S_IMODE(locked.st_mode))
                return change

"""Whom a node links to: the set in force, the set before it, and the followers that its operator admits."""

import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from snowray.errors import InputError
from snowray.node.address import Address, parse_address
from snowray.node.home import read_file
from snowray.node.identity import parse_identity
from snowray.protocol.chain.committee import Committee

FOLLOWERS = "followers"
MAX_FOLLOWERS = 256
GRACE_S = 10.0
"""How long a leaver is still served after the new set's first block, so that it learns of that block."""

_log = logging.getLogger("snowray.node")

Role = Literal["validator", "leaver", "follower"]


class Contact(NamedTuple):
    name: str
    role: Role
    certificate: bytes
    address: Address | None
    """Where to dial it. None for one that must dial us."""


def _contacts(committee: Committee, role: Role) -> dict[bytes, Contact]:
    found = {}
    for member in committee.members:
        address = None
        with suppress(InputError):
            address = parse_address(member.address)
        found[member.key] = Contact(member.name, role, member.certificate, address)
    return found


class PeerRoster:
    """Each method that can change `contacts` returns whether it did."""

    def __init__(self, directory: Path, me: bytes) -> None:
        self.contacts: dict[bytes, Contact] = {}
        """Everyone who is admitted, by key, except this node."""
        self._me = me
        self._folder = directory / FOLLOWERS
        self._listing: list[tuple[str, int, int]] = []
        self._followers: dict[bytes, Contact] = {}
        self._members: dict[bytes, Contact] = {}
        self._parting: dict[bytes, tuple[Contact, float]] = {}

    def follow_sets(self, committee: Committee, previous: Committee | None, now_s: float) -> bool:
        members = ({} if previous is None else _contacts(previous, "leaver")) | _contacts(
            committee, "validator"
        )
        for key in self._members.keys() - members.keys():
            self._parting[key] = (self._members[key]._replace(role="leaver", address=None), now_s + GRACE_S)
        self._members = members
        return self._gather()

    def refresh(self, now_s: float) -> bool:
        """End the leavers' grace, and notice changes to the folder of followers."""
        gone = [key for key, (_, until_s) in self._parting.items() if until_s <= now_s]
        for key in gone:
            del self._parting[key]
        return (self._read_followers() or bool(gone)) and self._gather()

    def _gather(self) -> bool:
        contacts = {key: contact for key, (contact, _) in self._parting.items()}
        contacts |= self._followers | self._members
        contacts.pop(self._me, None)
        changed, self.contacts = contacts != self.contacts, contacts
        return changed

    def _read_followers(self) -> bool:
        try:
            with os.scandir(self._folder) as entries:
                files = [(one.name, one.stat()) for one in entries if one.is_file() and one.name[0] != "."]
        except OSError as error:
            # A shortage of file descriptors, say, is no reason to turn followers out.
            if self._folder.is_dir() and not isinstance(error, PermissionError):
                return False
            files = []
        listing = sorted((name, facts.st_ctime_ns, facts.st_size) for name, facts in files)
        if listing == self._listing:
            return False
        self._listing, before, self._followers = listing, self._followers, {}
        if len(listing) > MAX_FOLLOWERS:
            _log.warning("%s has over %d files. Only the first, by name, count", self._folder, MAX_FOLLOWERS)
        for name, *_ in listing[:MAX_FOLLOWERS]:
            try:
                identity = read_file(self._folder / name, parse_identity)
            except (InputError, OSError) as error:
                _log.warning("did not admit a follower: %r", str(error))
                continue
            key = identity.key.public_bytes_raw()
            self._followers[key] = Contact(Path(name).stem, "follower", identity.der, None)
            if key not in before:
                _log.info("admitted the follower %r", Path(name).stem)
        return True

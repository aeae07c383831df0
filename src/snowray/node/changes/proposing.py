"""Working out a new set from the one in force and an operator's flags."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from snowray.errors import InputError
from snowray.inputs.numerals import ambiguity, is_ambiguous, readings
from snowray.node.changes.file import as_founder, checked_members
from snowray.node.changes.new_terms import TermEdits, terms_to_state
from snowray.node.genesis import Founder, check_size
from snowray.node.home import CERTIFICATE, read_file
from snowray.node.identity import Identity, parse_identity
from snowray.protocol.chain.committee import Committee
from snowray.protocol.wire.messages import Change, Member

_NAMES_SHOWN = 10


class Edits(NamedTuple):
    """The values of each flag, as they were typed."""

    add: Sequence[str] = ()
    remove: Sequence[str] = ()
    stake: Sequence[str] = ()
    key: Sequence[str] = ()
    address: Sequence[str] = ()


def propose(old: Committee, edits: Edits, term_edits: TermEdits) -> Change:
    members, terms = edited_members(old, edits), terms_to_state(old.terms, term_edits)
    if members == old.members and terms in (None, old.terms.as_stated()):
        raise InputError(
            "this would change nothing. Give --add, --remove, --stake, --key or --address, or a term such as "
            "--rule that differs from the one in force"
        )
    return Change(old.terms.chain, old.number, members, (), terms)


def edited_members(old: Committee, edits: Edits) -> tuple[Member, ...]:
    seats = {member.name: as_founder(member) for member in old.members}
    if len(seats) != len(old.members):
        raise InputError("two validators of the set in force have the same name. Write the change by hand")
    for name in dict.fromkeys(edits.remove):
        del seats[known_name(seats, "--remove", name)]
    for name, path in _pairs("--key", "CERTIFICATE", edits.key):
        identity = _identity(Path(path))
        stake = seats[known_name(seats, "--key", name)].stake
        seats[name] = Founder(name, stake, str(identity.address), identity.pem)
    stakes = {name: _stake(text) for name, text in _pairs("--stake", "STAKE", edits.stake)}
    for name, path in _pairs("--add", "CERTIFICATE", [_named(text) for text in edits.add]):
        if name in seats:
            raise InputError(f"--add: {name!r} is a validator already. To give it a new key, use --key")
        identity = _identity(Path(path))
        stake = stakes.get(name) or _usual_stake(old, name)
        seats[name] = Founder(name, stake, str(identity.address), identity.pem)
    for name, stake in stakes.items():
        seats[name] = replace(seats[known_name(seats, "--stake", name)], stake=stake)
    for name, address in _pairs("--address", "HOST:PORT", edits.address):
        seats[name] = replace(seats[known_name(seats, "--address", name)], address=address)
    check_size(len(seats))
    return checked_members(list(seats.values()))


def _pairs(flag: str, what: str, texts: Sequence[str]) -> Iterator[tuple[str, str]]:
    seen = set()
    for text in texts:
        name, _, value = map(str.strip, text.rpartition("="))
        if not name or not value:
            raise InputError(f"{flag} takes NAME={what}, not {text!r}")
        if name in seen:
            raise InputError(f"{flag} names {name!r} twice")
        seen.add(name)
        yield name, value


def known_name(seats: Collection[str], flag: str, name: str) -> str:
    if name not in seats:
        names = ", ".join(map(repr, list(seats)[:_NAMES_SHOWN])) + (", ..." * (len(seats) > _NAMES_SHOWN))
        raise InputError(f"{flag}: the set has no validator named {name!r}. It has {names or 'none left'}")
    return name


def _named(text: str) -> str:
    """A bare path is named as `init --certificates` would name it, or after its node's directory."""
    if "=" in text:
        return text
    path = Path(text).absolute()
    name = path.name if path.is_dir() else path.parent.name if path.name == CERTIFICATE else path.stem
    return f"{name}={text}"


def _identity(path: Path) -> Identity:
    # A shell does not expand the tilde in NAME=~/file.
    path = path.expanduser()
    return read_file(path / CERTIFICATE if path.is_dir() else path, parse_identity)


def _stake(text: str) -> int:
    # A stake is whole, so 1,000 is a thousand. But 1.000 is often typed for one.
    found = readings(text, ".") if "," in text and "." not in text else readings(text)
    if is_ambiguous(found):
        raise InputError(f"--stake: {text} {ambiguity(text)}")
    stake = next(iter(found.values()), None)
    if stake is None or stake.places or stake.digits < 1:
        raise InputError(f"--stake: {text!r} is not a whole number above 0. To take all stake, use --remove")
    return stake.digits


def _usual_stake(old: Committee, name: str) -> int:
    stakes = set(old.stakes.values())
    if len(stakes) > 1:
        raise InputError(
            f"the validators' stakes differ, from {min(stakes):,} to {max(stakes):,}. "
            f"Give the newcomer's with --stake {name}=STAKE"
        )
    return stakes.pop()

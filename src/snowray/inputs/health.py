"""A node's health reply, as the list of validators that are down.

The shape is that of avalanchego's snow/networking/handler/health.go. A reply has one check for each chain
that the node runs, under the chain's alias or id. It does not say which subnet a chain belongs to.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from snowray.errors import InputError
from snowray.inputs.documents import parse_json, quote
from snowray.inputs.text import quoted, read_small, some, without_fences
from snowray.inputs.validator_set import INACTIVE_NODE, PRIMARY_NETWORK, Validator, ValidatorSet

MAX_BYTES = 16 * 2**20
MAX_CHAINS = 1000
TOLERANCE = 0.005
"""How far the node's connected share may be from the set's, since stakes move between two replies."""

_HEALTH_KEY = re.compile(r'"(percentConnected|disconnectedValidators)"\s*:|"healthy"\s*:\s*(true|false)')
_LOG_RECORD = re.compile(r'\[\d\d-\d\d\|\d\d:|"msg"\s*:')
_DISCONNECTED = re.compile(r"not connected to enough stake|connected to|required at least|networking|[\d.]+%")
# A chain's check with no networking part, or the check that every chain has bootstrapped.
_ABOUT_A_CHAIN = re.compile(r"\w{32,}|bootstrapped")
_PRIMARY_CHAINS = ("P", "X", "C")
_ONE_SUBNET = "Ask a validator of the subnet for its chains alone, at /ext/health?tag=SUBNET_ID"


@dataclass(frozen=True)
class ChainHealth:
    name: str
    connected: float
    """The share of the chain's stake that the node is connected to."""
    disconnected: frozenset[str] | None
    """None from a release that does not list them."""

    @property
    def is_whole(self) -> bool:
        return not self.disconnected and self.connected == 1

    def lists(self, validator: Validator) -> bool:
        nodes = validator.id.split("+") if validator.active else [*validator.id.split("+"), INACTIVE_NODE]
        down = self.disconnected or ()
        return any(node in down or f"NodeID-{node}" in down for node in nodes)


@dataclass(frozen=True)
class _Fit:
    """One chain's check, held against a validator set."""

    chain: ChainHealth
    down: list[Validator]
    connected: float
    """The share of the set that is left without them, and without its inactive validators."""

    @classmethod
    def of(cls, chain: ChainHealth, validators: Sequence[Validator]) -> "_Fit":
        down = [v for v in validators if chain.lists(v)]
        if chain.disconnected is None and not chain.is_whole:
            down = [v for v in validators if v.connected is False or not v.active]
        away = {v.id for v in down}
        left = sum(v.stake for v in validators if v.active and v.id not in away)
        return cls(chain, down, left / sum(v.stake for v in validators))

    @property
    def agrees(self) -> bool:
        gap = self.connected - self.chain.connected
        # Nodes that share a key are one validator here, and all its weight goes down with any of them.
        merged = any("+" in v.id for v in self.down)
        return (abs(gap) <= TOLERANCE or (merged and gap < 0)) and (bool(self.down) or self.chain.is_whole)


@dataclass(frozen=True)
class Health:
    source: str
    chains: Sequence[ChainHealth]
    failing: dict[str, str]
    """The error of each check that fails."""

    def apply(self, found: ValidatorSet, subnet: str | None = None) -> ValidatorSet:
        """The set with `connected` filled in and notes on it. Refuses a reply that does not fit the set."""
        subnet = subnet or found.subnet
        fits = self._matching([_Fit.of(chain, found.validators) for chain in self._chains_of(subnet)])
        notes = [*found.notes, *self._notes(fits)]
        if subnet is None and all(f.chain.name in _PRIMARY_CHAINS and not f.down for f in fits):
            notes.append(
                f"{self.source} covers only the Primary Network. If these validators are an L1's, that node "
                "does not track it, and its reply says nothing of who is connected."
            )
            return replace(found, notes=notes)
        if found.is_count:
            return replace(found, notes=notes)
        down = {v.id for fit in fits for v in fit.down}
        marked = [
            replace(v, connected=v.id not in down and v.connected is not False) for v in found.validators
        ]
        return replace(found, validators=marked, notes=notes, untracked=False)

    def failures(self, found: ValidatorSet, subnet: str | None = None) -> list[str]:
        """The errors that may be this chain's, such as a stuck block. Who is disconnected is not one."""
        fits = [_Fit.of(chain, found.validators) for chain in self._chains_of(subnet or found.subnet)]
        ours = {fit.chain.name for fit in self._matching(fits)}
        ours |= {fit.chain.name for fit in fits if fit.agrees and fit.chain.name not in _PRIMARY_CHAINS}
        measured = {chain.name for chain in self.chains}
        return [
            f"In {self.source}, the check {quoted(name)} fails: {' '.join(error.split())[:300]}"
            for name, error in self.failing.items()
            if (name in ours and re.search(r"\w", _DISCONNECTED.sub("", error)))
            or (name not in measured and _ABOUT_A_CHAIN.fullmatch(name))
        ]

    def _chains_of(self, subnet: str | None) -> Sequence[ChainHealth]:
        """Those that may be the subnet's."""
        if subnet is None:
            return self.chains
        named = [chain for chain in self.chains if chain.name == subnet]
        primary = subnet == PRIMARY_NETWORK
        if chains := named or [chain for chain in self.chains if (chain.name in _PRIMARY_CHAINS) == primary]:
            return chains
        raise InputError(
            f"{self.source}: the node runs no chain of subnet {subnet}, so it cannot tell who is connected. "
            f"{self._failures()}{_ONE_SUBNET}"
        )

    def _matching(self, fits: list[_Fit]) -> list[_Fit]:
        """A chain with everyone connected fits any set, so it is believed only if no other may be meant."""
        if telling := [fit for fit in fits if fit.agrees and fit.down]:
            return telling
        likely = [fit for fit in fits if fit.down or fit.chain.name not in _PRIMARY_CHAINS] or fits
        if misfits := [fit for fit in likely if not fit.agrees]:
            worst = max(misfits, key=lambda fit: len(fit.down))
            several = f" If that chain is another subnet's: {_ONE_SUBNET}" if len(fits) > 1 else ""
            raise InputError(f"{self.source}: chain {worst.chain.name} {_misfit(worst)}{several}")
        return likely

    def _notes(self, fits: list[_Fit]) -> list[str]:
        lowest = min(fits, key=lambda fit: fit.chain.connected)
        down = list(dict.fromkeys(v.id for fit in fits for v in fit.down))
        note = (
            f"According to {self.source}, the node is connected to {_share(lowest.chain.connected)} of the "
            f"stake of chain {some([fit.chain.name for fit in fits])}"
        )
        note += f", and not to {some(down)}." if down else "."
        if _share(lowest.connected) != _share(lowest.chain.connected):
            note += (
                f" By the validator list that is {_share(lowest.connected)}, and the list is what is used."
            )
        return [note, *filter(None, [self._failures().strip()])]

    def _failures(self) -> str:
        said = [f"{name} ({error[:150]})" for name, error in self.failing.items()]
        return f"The node reports these checks as failing: {some(said)}. " if said else ""


def _share(share: float) -> str:
    """Rounded down."""
    return f"{int(share * 10_000 + 1e-9) / 100:g}%"


def _misfit(fit: _Fit) -> str:
    said = f"is connected to {_share(fit.chain.connected)} of its stake"
    listed = fit.chain.disconnected
    if listed is None and not fit.chain.is_whole:
        return f"{said}, and the reply does not say who is missing. Leave it out, and name them with --down."
    if listed and INACTIVE_NODE in listed and all(v.active for v in fit.down):
        return (
            f"{said}, and lists {INACTIVE_NODE}, which stands for inactive validators. The validator list "
            "shows none. Give a fresh reply of platform.getCurrentValidators, which has the balances."
        )
    if listed and not fit.down:
        return (
            f"{said}, and lists as disconnected {some(sorted(listed))}, which the validator list does not "
            "have. Give a list of that chain's validators, with their node ids."
        )
    return (
        f"{said}, but by the validator list that would be {_share(fit.connected)}. The list is out of date, "
        "or is another subnet's. Save both again at the same time."
    )


def read_health(path: str | Path, piped: bytes | None = None) -> Health | None:
    """None if the file is not a health reply. `piped` is its content, if it could be read only once."""
    if piped is None and Path(path).stat().st_size > MAX_BYTES:
        return None
    content = read_small(path, MAX_BYTES, "a health reply") if piped is None else piped
    return parse_health(content.decode("utf-8-sig", "replace"), str(path))


def parse_health(text: str, source: str) -> Health | None:
    """As `read_health`, for text in hand. It may be the whole reply, or only its `checks`."""
    # A log can quote a failing check.
    if not _HEALTH_KEY.search(text) or _LOG_RECORD.search(text):
        return None
    reply = parse_json(without_fences(text), source)
    reply = reply.get("result", reply) if isinstance(reply, dict) else None
    reply = reply if isinstance(reply, dict) else {}
    checks = reply.get("checks", reply)
    checks = checks if isinstance(checks, dict) else {}
    if _networking(checks):
        checks = {"(unnamed)": checks}
    if len(checks) > MAX_CHAINS:
        raise InputError(f"{source}: the limit is {MAX_CHAINS:,} health checks")
    chains = [_chain(name, said, source) for name, check in checks.items() if (said := _networking(check))]
    failing = {n: str(c["error"]) for n, c in checks.items() if isinstance(c, dict) and c.get("error")}
    if not chains:
        raise InputError(
            f"{source}: no check in this health reply has networking.percentConnected, so it does not say "
            "who is connected. Save all of /ext/health from a node that runs the chain"
        )
    return Health(source, chains, failing)


def _networking(check: Any) -> dict[str, Any] | None:
    for key in ("message", "networking"):
        check = check.get(key, check) if isinstance(check, dict) else None
    said = isinstance(check, dict) and ("percentConnected" in check or "disconnectedValidators" in check)
    return check if said else None


def _chain(name: str, networking: dict[str, Any], source: str) -> ChainHealth:
    share, nodes = networking.get("percentConnected"), networking.get("disconnectedValidators")
    place = f"{source}, check {quoted(name)}"
    if type(share) not in (int, Decimal) or share is None or not 0 <= share <= 1:
        raise InputError(f"{place}: percentConnected is {quote(share)}, and must be a share from 0 to 1")
    if nodes is not None and not (isinstance(nodes, list) and all(isinstance(n, str) for n in nodes)):
        raise InputError(f"{place}: disconnectedValidators must be a list of node ids")
    return ChainHealth(name, float(share), None if nodes is None else frozenset(nodes))

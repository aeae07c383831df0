"""What the steps of a change ask of a running node."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from snowray.client import Client, NodeError, NotFinalError, ValidatorSet
from snowray.errors import InputError
from snowray.node.changes.file import MAY_STILL_LAND, encode_change
from snowray.node.changes.releases import release_problem
from snowray.node.config import parse_config
from snowray.node.genesis import Founder, members_of, parse_genesis
from snowray.node.home import read_file
from snowray.protocol.chain.committee import Committee
from snowray.protocol.proofs.document import TermsFields
from snowray.protocol.wire.messages import Change
from snowray.protocol.wire.revisions import FIRST_REVISION

TOKEN_VARIABLE = "SNOWRAY_TOKEN"
_OLD_NODE = "this node's release cannot run a change of the terms. Upgrade it, and every member, first"


class NotMadeError(Exception):
    """The node refused the change, or did not have it final in time."""


@contextmanager
def connected(url: str, token_file: Path | None, timeout: float = 30) -> Iterator[Client]:
    """Whatever goes wrong with the node becomes an `InputError`."""
    token = _token(token_file)
    try:
        client = Client(url if "://" in url else f"http://{url}", token=token, timeout=timeout)
    except ValueError as error:
        raise InputError(str(error)) from None
    try:
        with client:
            yield client
    except NodeError as error:
        if error.status == 401:
            problem = "needs its token" if token is None else "does not take that token"
            raise InputError(f"{url} {problem}. Set {TOKEN_VARIABLE}, or give --token-file") from None
        advice = ". Is this a node's client address, and is the node upgraded?" * (error.status == 404)
        raise InputError(f"{url} answered {error}{advice}") from None
    except OSError as error:
        problem = error.strerror or str(error)
        raise InputError(f"no answer from {url}: {problem}. Is this a node's client address?") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"{url} is not a node's client address: {error}") from None


def _token(file: Path | None) -> str | None:
    if file is not None and file.suffix == ".toml":
        return read_file(file, parse_config).token
    text = os.environ.get(TOKEN_VARIABLE, "") if file is None else file.read_text("utf-8-sig", "replace")
    token = text.strip()
    if not (token.isascii() and token.isprintable()):
        raise InputError(f"{file or TOKEN_VARIABLE} is not a token, which is one line of ASCII")
    return token or None


def set_in_force(client: Client) -> Committee:
    found, terms = client.validators(), parse_genesis(client.genesis()).committee.terms
    founders = [Founder(one.name, one.stake, one.address, one.certificate) for one in found.validators]
    if found.terms_stated:
        terms = terms.replaced_by(msgspec.convert(found.terms, TermsFields).stated())
    return Committee(terms, found.number, members_of(founders))


class Links(NamedTuple):
    """What one node knows of the others, by their keys."""

    running: set[bytes]
    """Those that it is linked to, and itself if it is a member."""
    outdated: set[bytes]
    knows_terms: bool
    """Whether its own release does. If not, it cannot tell who is outdated."""

    def check(self, old: Committee, change: Change) -> None:
        if change.terms is not None and not self.knows_terms:
            raise InputError(_OLD_NODE)
        if problem := release_problem(old, change, self.outdated):
            raise InputError(problem)


def links_of(client: Client, old: Committee) -> Links:
    """A node lists every member but itself."""
    peers = {bytes.fromhex(peer["key"]): peer for peer in client.peers() if peer["key"]}
    return Links(
        {key for key in (*peers, *old.keys) if key not in peers or peers[key]["connected"]},
        {key for key, peer in peers.items() if peer.get("revision") == FIRST_REVISION},
        client.validators().terms is not None,
    )


def submit(client: Client, change: Change) -> ValidatorSet:
    """A signer who is offline cannot always tell that it is no member, so such signatures are left out."""
    found = client.validators()
    if change.terms is not None and found.terms is None:
        raise NotMadeError(_OLD_NODE)
    keys = {bytes.fromhex(one.key) for one in found.validators}
    change = replace(change, approvals=tuple(one for one in change.approvals if one.key in keys))
    try:
        return client.submit_change(encode_change(change))
    except NodeError as error:
        if isinstance(error, NotFinalError) or error.status in (409, 422):
            raise NotMadeError(str(error).removeprefix(f"{error.status}: ")) from None
        raise
    except OSError as error:
        raise NotMadeError(f"lost the node: {error.strerror or error}. {MAY_STILL_LAND}") from None

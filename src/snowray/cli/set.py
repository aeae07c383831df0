"""`snowray set`: propose, sign, merge and submit a change of the validator set."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from snowray.cli.options import NO, OK, Json, Share, show
from snowray.errors import InputError

set = App(name="set", help="Change a chain's validators or terms: propose, sign, merge and submit.")

Url = Annotated[str, Parameter(help="A node's client address, such as http://127.0.0.1:7700.")]
File = Annotated[Path, Parameter(help="The change, made by snowray set propose.")]
TokenFile = Annotated[
    Path | None, Parameter(help="A file with the node's token, or its config.toml. Default: $SNOWRAY_TOKEN.")
]
Add = Annotated[
    list[str] | None,
    Parameter(help="NAME=CERTIFICATE: a newcomer. A bare CERTIFICATE is named after its file or folder."),
]
Remove = Annotated[list[str] | None, Parameter(help="NAME: a validator that leaves.")]
Stakes = Annotated[
    list[str] | None, Parameter(help="NAME=STAKE. A newcomer needs it unless all stakes are equal.")
]
Keys = Annotated[
    list[str] | None, Parameter(help="NAME=CERTIFICATE: a member's new key, at the address that it names.")
]
Addresses = Annotated[list[str] | None, Parameter(help="NAME=HOST:PORT: a member's new peer address.")]


@Parameter(name="*", group="Terms (each stays as it is unless given)")
@dataclass(frozen=True, kw_only=True)
class TermFlags:
    rule: Annotated[
        Literal["ray-bft", "ray-async"] | None, Parameter(help="The rule that decides the new set's heights.")
    ] = None
    max_faulty: Annotated[
        Share,
        Parameter(
            help="The share of stake that may lie, as 0.2 or 1/3. A new rule brings its own default: 1/3 for "
            "ray-bft, and 0.2 for ray-async."
        ),
    ] = None
    sampling: Annotated[
        bool | None, Parameter(negative="--no-sampling", help="Whether a sample may stand for all votes.")
    ] = None
    bits: Annotated[
        float | None, Parameter(help="With sampling, a height forks with probability at most 2^-BITS.")
    ] = None
    slot_ms: Annotated[int | None, Parameter(help="The length of a slot, from 50 to 600,000 ms.")] = None
    block_bytes: Annotated[
        int | None, Parameter(help="The most bytes of transactions in a block, from 65,536 to 1,048,576.")
    ] = None
    block_transactions: Annotated[
        int | None, Parameter(help="The most transactions in a block, from 1 to 5,000.")
    ] = None


SAME_TERMS = TermFlags()


@set.command(sort_key=0)
def propose(
    url: Url,
    /,
    *,
    out: Annotated[Path, Parameter(help="The file to write the change to.")],
    add: Add = None,
    remove: Remove = None,
    stake: Stakes = None,
    key: Keys = None,
    address: Addresses = None,
    terms: TermFlags = SAME_TERMS,
    force: Annotated[bool, Parameter(help="Allow --out to overwrite a file.")] = False,
    token_file: TokenFile = None,
    json: Json = False,
) -> int:
    """Write a change of the set in force or of its terms, for its validators to sign.

    Flags that name a validator may be repeated. Warns if too little stake is running to sign, or if the new
    set would tolerate no failure or would halt the chain. Refuses terms that a linked member cannot run.
    """
    from snowray.node.changes import proposing, remote
    from snowray.node.changes.file import encode_change
    from snowray.node.changes.new_terms import TermEdits
    from snowray.node.changes.report import describe_proposal

    if out.exists() and not force:
        raise InputError(f"{out} exists, and may have signatures. Choose another name, or give --force")
    with remote.connected(url, token_file) as client:
        old = remote.set_in_force(client)
        links = remote.links_of(client, old)
    edits = proposing.Edits(*(one or () for one in (add, remove, stake, key, address)))
    term_edits = TermEdits(**vars(terms))
    change = proposing.propose(old, edits, term_edits)
    links.check(old, change)
    out.write_bytes(encode_change(change))
    show(*describe_proposal(out, change, old, links, term_edits), json=json)
    return OK


@set.command(sort_key=1)
def sign(
    file: File,
    directory: Annotated[Path, Parameter(help="Your validator's directory. Its node may be running.")],
    /,
    *,
    json: Json = False,
) -> int:
    """Add your validator's signature to a change, and print what was signed.

    It works offline. Nothing happens until you pass the file on, so read the output first.
    """
    from snowray.node.changes import signing
    from snowray.node.changes.report import describe_signing

    show(*describe_signing(file, signing.sign(file, directory)), json=json)
    return OK


@set.command(sort_key=2)
def merge(
    file: File,
    copies: Annotated[list[Path], Parameter(help="Copies of it that other operators have signed.")],
    /,
    *,
    json: Json = False,
) -> int:
    """Add the signatures in copies of a change to FILE."""
    from snowray.node.changes import signing
    from snowray.node.changes.report import describe_merge

    show(*describe_merge(file, signing.merge(file, copies)), json=json)
    return OK


@set.command(sort_key=3)
def submit(
    file: File,
    url: Url,
    /,
    *,
    timeout: Annotated[float, Parameter(help="The seconds to wait for finality, up to 300.")] = 60,
    token_file: TokenFile = None,
    json: Json = False,
) -> int:
    """Send a signed change to a node, and wait until it is final.

    Exits 1 if the change is refused, as it is while a linked member cannot run its terms, or is not final in
    time.
    """
    from snowray.node.changes import remote
    from snowray.node.changes.file import parse_change
    from snowray.node.changes.report import describe_result
    from snowray.node.home import read_file
    from snowray.render.terminal import print_error, print_json

    if not 0 < timeout <= 300:
        raise InputError(f"--timeout must be above 0 and at most 300, not {timeout:g}")
    change = read_file(file, parse_change)
    try:
        with remote.connected(url, token_file, timeout) as client:
            made = remote.submit(client, change)
    except remote.NotMadeError as error:
        print_error(f"{file}: {error}")
        if json:
            print_json({"error": str(error)})
        return NO
    show(*describe_result(change, made), json=json)
    return OK

"""`snowray set`: propose, sign, merge and submit a change of the validator set."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from snowray.cli.options import NO, OK, Json, show
from snowray.errors import InputError

set = App(name="set", help="Change a chain's validator set: propose, sign, merge and submit.")

Url = Annotated[str, Parameter(help="A node's client address, such as http://127.0.0.1:7700.")]
File = Annotated[Path, Parameter(help="The change, made by snowray set propose.")]
TokenFile = Annotated[
    Path | None, Parameter(help="A file with the node's token, or its config.toml. Default: $SNOWRAY_TOKEN.")
]


@set.command(sort_key=0)
def propose(
    url: Url,
    /,
    *,
    out: Annotated[Path, Parameter(help="The file to write the change to.")],
    add: Annotated[
        list[str] | None,
        Parameter(help="NAME=CERTIFICATE: a newcomer. A bare CERTIFICATE is named after its file or folder."),
    ] = None,
    remove: Annotated[list[str] | None, Parameter(help="NAME: a validator that leaves.")] = None,
    stake: Annotated[
        list[str] | None, Parameter(help="NAME=STAKE. A newcomer needs it unless all stakes are equal.")
    ] = None,
    key: Annotated[
        list[str] | None,
        Parameter(help="NAME=CERTIFICATE: a member's new key, at the address that it names."),
    ] = None,
    address: Annotated[
        list[str] | None, Parameter(help="NAME=HOST:PORT: a member's new peer address.")
    ] = None,
    force: Annotated[bool, Parameter(help="Allow --out to overwrite a file.")] = False,
    token_file: TokenFile = None,
    json: Json = False,
) -> int:
    """Write a change of the set in force, for its validators to sign.

    Flags may be repeated. Warns if the new set would tolerate no failure, or would halt the chain.
    """
    from snowray.node.changes import proposing, remote
    from snowray.node.changes.file import encode_change
    from snowray.node.changes.report import describe_proposal

    if out.exists() and not force:
        raise InputError(f"{out} exists, and may have signatures. Choose another name, or give --force")
    with remote.connected(url, token_file) as client:
        old = remote.set_in_force(client)
        running = remote.running_keys(client, old)
    change = proposing.propose(
        old, proposing.Edits(*(one or () for one in (add, remove, stake, key, address)))
    )
    out.write_bytes(encode_change(change))
    show(*describe_proposal(out, change, old, running), json=json)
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

    Exits 1 if the change is refused, or is not final in time.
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
